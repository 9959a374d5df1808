//! What the renders of a check or a comparison depend on. It is resumed only if all of that is unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::shown_path;
use crate::experiment::evidence_file::EXPERIMENT;
use crate::experiment::input_file::{
    InputFile, digest, files_of, is_code, is_side_effect, named_in,
};
use crate::experiment::probe::{CheckDesign, Comparison, Probe};
use crate::target::{Pattern, Target, on_path};
use crate::trace::Trace;

/// A larger file is known by its size and its time. Every check pays for hashing the others.
const MOST_BYTES_TO_HASH: u64 = 1 << 20;

/// The beginnings of the names of the variables that libraries read.
const VARIABLES_OF_LIBRARIES: [&str; 8] = [
    "CUBLAS_",
    "MKL_",
    "OMP_",
    "OPENBLAS_",
    "PYTHONHASHSEED",
    "PYTHONPATH",
    "TORCH_",
    "NVIDIA_TF32",
];
/// The same for those that say where a job runs. They differ when it is resumed on another node.
const VARIABLES_OF_A_PLACE: [&str; 14] = [
    "CUDA_VISIBLE_DEVICES",
    "GITHUB_",
    "HOST",
    "LOCAL_RANK",
    "MASTER_",
    "OLDPWD",
    "PATH",
    "PWD",
    "SHLVL",
    "SLURM",
    "SSH_",
    "TERM",
    "TMP",
    "_",
];
/// A variable may hold a secret, so too little of its digest is kept to confirm a guess by.
const DIGITS_OF_A_VARIABLE: usize = 6;

/// Digests, by the name that a refusal calls each by.
type Digests = BTreeMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
pub struct Inputs {
    settings: Digests,
    variables: Digests,
    files: BTreeMap<String, InputFile>,
    /// Whether a render has finished.
    has_learnt: bool,
    /// Whether the renders may depend on more: on what a program read unseen, or on a file that changed
    /// while they ran.
    #[serde(default)]
    pub is_partial: bool,
    /// The words of the command, in which a variable may be named.
    #[serde(skip)]
    command: String,
}

impl Inputs {
    /// The budget, the policy, the launcher and the time limit are not among them, and may change.
    pub fn of_check(probe: &Probe) -> Self {
        let design = CheckDesign { can_hide_files: false, ..probe.design };
        Self::of(&[&probe.target], &json!(design))
    }

    pub fn of_comparison(Comparison { targets, design, .. }: &Comparison) -> Self {
        let options = json!([design.sides, design.tolerance, design.locate]);
        Self::of(&Vec::from_iter(targets), &options)
    }

    fn of(targets: &[&Target], design: &serde_json::Value) -> Self {
        let command = String::from_iter(targets.iter().map(|target| target.identity()));
        let options = json!([design, targets[0].trust, targets[0].is_warm]);
        let settings = [
            ("the command or the model", digest(&command)),
            ("an option that chooses the renders", digest(&options.to_string())),
            ("the release of seedprobe", format!("{} {EXPERIMENT}", env!("CARGO_PKG_VERSION"))),
        ];
        let variables = env::vars_os().filter_map(|(name, value)| {
            let value = format!("{:.DIGITS_OF_A_VARIABLE$}", digest(&value.to_string_lossy()));
            Some((name.into_string().ok()?, value))
        });
        let mut inputs = Self {
            settings: settings.map(|(name, value)| (name.to_owned(), value)).into(),
            variables: variables.collect(),
            files: BTreeMap::new(),
            has_learnt: false,
            is_partial: false,
            command,
        };
        for (path, is_code) in targets.iter().flat_map(|target| named_files(target)) {
            inputs.add(&path, is_code);
        }
        inputs
    }

    fn add(&mut self, path: &Path, is_code: bool) {
        let Some(name) = path.to_str().filter(|name| !self.files.contains_key(*name)) else {
            return;
        };
        let found = path.metadata().ok();
        if found.as_ref().is_none_or(|found| found.is_file() || found.is_dir()) {
            let is_large = found.is_some_and(|found| found.len() > MOST_BYTES_TO_HASH);
            let read = if is_large { InputFile::by_time } else { InputFile::of };
            self.files.insert(name.to_owned(), read(path, is_code));
        }
    }

    /// Adds the files that a render used, if they are from before the `run` `began`, and forgets those
    /// that the renders turn out to write. The error names one that something else has changed.
    pub fn learn(&mut self, trace: &Trace, run: &Path, began: SystemTime) -> Result<(), String> {
        let renamed = trace.renamed.iter().map(|(_, new)| new);
        let written = Vec::from_iter(trace.written.iter().chain(&trace.appended).chain(renamed));
        let explains = |path: &Path| written.iter().any(|own| own.starts_with(path));
        self.is_partial |= !trace.is_complete() || !trace.trusted.is_empty();
        let mut outputs = Vec::new();
        for (name, file) in &mut self.files {
            let path = Path::new(name);
            if !file.was_touched(path) || !file.has_changed(path) {
                continue;
            }
            // No recorder sees native code or a shell write, but they do so from the first render on.
            let may_be_output =
                !file.is_code && (!self.has_learnt || !file.was_a_file || !path.is_file());
            if !may_be_output && !explains(path) {
                return Err(in_words(path));
            }
            self.is_partial |= path.is_dir() || !explains(path);
            outputs.push(name.clone());
        }
        self.files.retain(|name, _| !outputs.contains(name));
        self.has_learnt = true;

        let code = trace
            .environment
            .iter()
            .flat_map(|found| found.modules.iter().chain(&found.package_files));
        let data = trace.reads.iter().map(|read| &read.path).chain(&trace.consulted);
        for (path, is_code) in code.map(|path| (path, true)).chain(data.map(|path| (path, false))) {
            let is_old =
                path.metadata().and_then(|found| found.modified()).map(|time| time < began);
            if is_old.unwrap_or(trace.consulted.contains(path) && !trace.written.contains(path)) {
                self.add(path, is_code);
            } else if path.to_str().is_none_or(|name| !self.files.contains_key(name)) {
                self.is_partial |=
                    !explains(path) && !path.starts_with(run) && !is_side_effect(path);
            }
        }
        Ok(())
    }

    /// The first of them that is not the same `now`.
    pub fn first_change(&mut self, now: &Self) -> Option<String> {
        let mut settings = self.settings.iter().rev();
        if let Some((name, _)) = settings.find(|&(name, old)| now.settings.get(name) != Some(old)) {
            return Some(name.clone());
        }
        for (name, file) in &mut self.files {
            if file.has_changed(Path::new(name)) {
                return Some(in_words(Path::new(name)));
            }
        }
        let names: BTreeSet<_> = self.variables.keys().chain(now.variables.keys()).collect();
        let mut changed =
            names.into_iter().filter(|&name| self.variables.get(name) != now.variables.get(name));
        let name = changed.find(|name| self.may_read_variable(name, &now.command))?;
        Some(format!("the variable {name}"))
    }

    /// Whether a library reads the variable, or the command or the renderer's own code names it.
    fn may_read_variable(&self, name: &str, command: &str) -> bool {
        let is_among = |beginnings: &[&str]| beginnings.iter().any(|start| name.starts_with(start));
        let names_it = |text: &str| {
            text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| {
                word == name || (word.len() > 2 && word.ends_with('_') && name.starts_with(word))
            })
        };
        let mut code = self.files.keys().map(Path::new).filter(|path| is_code(path));
        if is_among(&VARIABLES_OF_A_PLACE) {
            return false;
        }
        is_among(&VARIABLES_OF_LIBRARIES)
            || names_it(command)
            || code.any(|path| fs::read_to_string(path).is_ok_and(|text| names_it(&text)))
    }
}

/// The files that a target's commands name, each with whether it is code or a model.
fn named_files(target: &Target) -> Vec<(PathBuf, bool)> {
    let mut files = files_of(target);
    if target.command().is_some() && target.program.is_relative() {
        files.extend(on_path(&target.program).map(|program| (program, true)));
    }
    for word in target.server.iter().flat_map(|server| Pattern::texts(&server.arguments)) {
        files
            .extend(named_in(target, &word).into_iter().map(|path| (path.clone(), is_code(&path))));
    }
    // A shell's script may run others, and no recorder sees it read them.
    let scripts =
        files.iter().filter(|(path, _)| path.extension().is_some_and(|ending| ending == "sh"));
    let texts = Vec::from_iter(scripts.flat_map(|(path, _)| fs::read_to_string(path)));
    let named = texts.iter().flat_map(|text| named_in(target, text)).filter(|path| is_code(path));
    files.extend(named.map(|path| (path, true)));
    // An empty word names the renderer's folder, which holds much else than its inputs.
    files.retain(|(path, _)| {
        path.canonicalize().is_ok_and(|whole| !target.folder.starts_with(whole))
    });
    files
}

fn in_words(file: &Path) -> String {
    let folder = file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    match folder.strip_suffix(".dist-info") {
        Some(package) => format!("the package {package}"),
        None => shown_path(file),
    }
}
