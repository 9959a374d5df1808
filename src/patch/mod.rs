//! Turns the remedies of findings into edits of Python source, and those into a diff.
//!
//! It reads source files and writes none. An edit is a guess until a check has passed with it.

mod diff;
mod edit;
mod frame;
mod generators;
mod models;
mod optional_seed;
mod seeds;
mod syntax;
mod zero;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use self::edit::Edit;
use self::frame::Frame;
use self::seeds::SeedOffsets;
use self::syntax::Module;
use crate::base::shown_path;
use crate::judge::{Action, Call, Finding, LineChange, Remedy};

/// Edits, or why there are none.
type Attempt = Result<Vec<Edit>, String>;

/// Changes to some source files, which are kept in memory.
pub struct Patch {
    /// The folder that the relative paths of sites start from.
    root: PathBuf,
    /// By resolved path.
    files: BTreeMap<PathBuf, ChangedFile>,
    offsets: SeedOffsets,
    changes_library: bool,
}

struct ChangedFile {
    original: String,
    patched: String,
}

impl Patch {
    pub fn new(root: &Path) -> Self {
        let (files, offsets) = Default::default();
        Self { root: root.to_owned(), files, offsets, changes_library: false }
    }

    /// Adds the edits for `findings`, which are of the source as it is patched so far. Gives the reason
    /// if there is none to add.
    pub fn mend(&mut self, findings: &[&Finding]) -> Result<(), String> {
        let remedies = findings.iter().flat_map(|finding| &finding.repair.remedies).flatten();
        let modules = self.parse_files_of(remedies);
        let mut edits: Vec<Edit> = Vec::new();
        let mut obstacle = None;
        let mut seeded_globals = Vec::new();
        for choices in findings.iter().flat_map(|finding| &finding.repair.remedies) {
            if choices.iter().any(|remedy| seeded_globals.contains(&&remedy.generator)) {
                continue;
            }
            match self.best_of(choices, &modules) {
                Ok((remedy, new)) => {
                    if matches!(remedy.action, Action::SeedGlobal | Action::SeedEarlier { .. }) {
                        seeded_globals.push(&remedy.generator);
                    }
                    edit::add_all(&mut edits, new);
                }
                Err(reason) => obstacle = obstacle.or(reason),
            }
        }
        if edits.is_empty() {
            let codes = findings.iter().map(|finding| format!("`{}`", finding.code)).unique();
            let unknown = || format!("no edit is known for {}", codes.clone().join(" or "));
            return Err(obstacle.unwrap_or_else(unknown));
        }
        self.apply(edits, &modules);
        Ok(())
    }

    /// The first of `choices` that can be written in the user's own code, or else in a library's.
    fn best_of<'r>(
        &mut self,
        choices: &'r [Remedy],
        modules: &Modules,
    ) -> Result<(&'r Remedy, Vec<Edit>), Option<String>> {
        let (mut in_library, mut obstacle) = (None, None);
        for remedy in choices {
            match edits_for(remedy, modules, &mut self.offsets) {
                Ok(edits) if edits.iter().any(|edit| edit.is_in_library) => {
                    in_library.get_or_insert((remedy, edits));
                }
                Ok(edits) => return Ok((remedy, edits)),
                Err(reason) => drop(obstacle.get_or_insert(reason)),
            }
        }
        in_library.ok_or(obstacle)
    }

    fn parse_files_of<'r>(&self, remedies: impl Iterator<Item = &'r Remedy>) -> Modules {
        let mut modules = Modules::new();
        for remedy in remedies {
            let more = match &remedy.action {
                Action::SeedEarlier { seeding } => &seeding[..],
                _ => &[],
            };
            for Call { site, .. } in remedy.calls.iter().chain(more) {
                let parse = || self.parse(Path::new(&site.file), site.library);
                modules.entry(site.file.clone()).or_insert_with(parse);
            }
        }
        modules
    }

    fn parse(&self, file: &Path, is_library: bool) -> Result<Module, String> {
        let name = shown_path(file);
        let path = self.root.join(file).canonicalize().ok().filter(|path| path.is_file());
        let path = path.ok_or_else(|| format!("{name} is no file"))?;
        let text = match self.files.get(&path) {
            Some(changed) => changed.patched.clone(),
            None => {
                fs::read_to_string(&path).map_err(|cause| format!("cannot read {name}: {cause}"))?
            }
        };
        Module::parse(path, text, is_library).ok_or_else(|| format!("{name} is not Python"))
    }

    fn apply(&mut self, edits: Vec<Edit>, modules: &Modules) {
        self.changes_library |= edits.iter().any(|edit| edit.is_in_library);
        for (path, edits) in edits.into_iter().into_group_map_by(|edit| edit.path.clone()) {
            let Some(module) = modules.values().flatten().find(|it| it.path == path) else {
                continue;
            };
            let unchanged =
                || ChangedFile { original: module.text.clone(), patched: String::new() };
            self.files.entry(path).or_insert_with(unchanged).patched =
                edit::apply(&module.text, edits);
        }
    }

    /// The resolved path of each changed file, with its new text.
    pub fn sources(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.files.iter().map(|(path, file)| (&**path, &*file.patched))
    }

    pub fn changes_library(&self) -> bool {
        self.changes_library
    }

    /// The folder in which the diff is to be applied. Neither `patch` nor git takes a path that leaves it.
    pub fn folder(&self) -> PathBuf {
        let holds_all = |folder: &&Path| self.files.keys().all(|path| path.starts_with(folder));
        let root = self.root.canonicalize().unwrap_or_else(|_| self.root.clone());
        let first = self.files.keys().next().filter(|_| !holds_all(&&*root));
        let Some(first) = first else { return root };
        let mut common = first.ancestors().skip(1).filter(holds_all).peekable();
        let nearest = common.peek().copied().unwrap_or(first);
        let is_top = |folder: &&Path| {
            folder.join(".git").exists()
                || folder.ends_with("site-packages")
                || folder.ends_with("dist-packages")
        };
        common.find(is_top).unwrap_or(nearest).to_owned()
    }

    pub fn unified_diff(&self) -> Vec<u8> {
        let folder = self.folder();
        let of_file = |(path, file): (&PathBuf, &ChangedFile)| {
            diff::unified(path.strip_prefix(&folder).unwrap_or(path), &file.original, &file.patched)
        };
        self.files.iter().flat_map(of_file).collect()
    }

    /// The changed lines, as a report shows them.
    pub fn line_changes(&self) -> Vec<LineChange> {
        let of_file = |(path, file): (&PathBuf, &ChangedFile)| {
            diff::line_changes(&shown_path(path), &file.original, &file.patched)
        };
        self.files.iter().flat_map(of_file).collect()
    }
}

/// By the file that a site names: its syntax, or why that cannot be had.
type Modules = HashMap<String, Result<Module, String>>;

fn edits_for(remedy: &Remedy, modules: &Modules, offsets: &mut SeedOffsets) -> Attempt {
    let frames = Frame::all(&remedy.calls, modules)?;
    match &remedy.action {
        Action::PassGenerator { helpers } => generators::pass(remedy, &frames, *helpers),
        Action::SeedGlobal => seeds::seed_global(remedy, &frames, offsets),
        Action::SeedEarlier { seeding } => seeds::move_up(&Frame::all(seeding, modules)?, &frames),
        Action::GiveSeed { is_fixed } => seeds::give(remedy, &frames, *is_fixed, offsets),
        Action::ReuseGenerator => seeds::reuse(remedy, frames[0]),
        Action::KeepSeed => seeds::keep(&frames),
        Action::AcceptZero => zero::accept(&frames),
        Action::Evaluate => models::evaluate(&frames),
    }
}

/// Gives each finding the edit that is likely to mend it. `root` is where their relative paths start.
pub fn add_likely_edits(findings: &mut [Finding], root: &Path) {
    for finding in findings.iter_mut().filter(|finding| !finding.repair.remedies.is_empty()) {
        let mut patch = Patch::new(root);
        if patch.mend(&[finding]).is_ok() {
            finding.likely_edit = patch.line_changes();
        }
    }
}

#[cfg(test)]
#[path = "../../tests/unit/patch/mod.rs"]
mod tests;
