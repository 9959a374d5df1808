//! Finds the user's files that a render may overwrite: its outputs outside `{out}`, and what lies
//! beside them.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::base::{Result, base_name};
use crate::frames::files_behind;
use crate::target::{Pattern, Placeholder, Target};
use crate::trial::{DEFAULT_PARENT, RunDir};

/// The bit of a folder's mode that marks it as everyone's, as `/tmp` is.
const STICKY: u32 = 0o1000;
/// The most files that are kept beyond the outputs' own folder.
const MOST_RELATIVES: usize = 10_000;

pub struct FixedPlaces {
    /// Each file, folder and link, with whether it is an output.
    pub files: BTreeMap<PathBuf, bool>,
    /// The folders that hold outputs and little else.
    pub own_folders: Vec<PathBuf>,
    /// The deepest folder that holds them all.
    pub top: PathBuf,
}

impl FixedPlaces {
    /// None if every output is within `{out}`.
    pub fn of(
        targets: &[&Target],
        metrics: Option<&Pattern>,
        dir: &RunDir,
    ) -> Result<Option<Self>> {
        let (mut files, mut folders, mut own_folders) = (BTreeMap::new(), Vec::new(), Vec::new());
        for target in targets {
            let patterns = target.outputs().iter().chain(metrics);
            for pattern in patterns.filter(|pattern| !pattern.has(Placeholder::Out)) {
                let glob = target.folder.join(pattern.fill(&|_| "*".into()));
                let mut outputs = files_behind(&glob)?;
                outputs.retain(|output| !is_seedprobes(&resolved(output), dir));
                let folder = folder_of(&glob);
                let mut neighbours = relatives(&glob, &target.folder, dir);
                if is_shared(&folder, &target.folder) {
                    neighbours.extend(namesakes(&folder, &glob));
                } else {
                    neighbours.extend(all_in(&folder, dir));
                    own_folders.push(folder.clone());
                }
                for neighbour in neighbours {
                    files.entry(neighbour).or_insert(false);
                }
                for output in &outputs {
                    let is_output = !target.command().is_some_and(|line| line.excludes(output));
                    // A render may write through a link, or replace it.
                    for path in output.canonicalize().into_iter().chain([resolved(output)]) {
                        *files.entry(path).or_default() |= is_output;
                    }
                }
                folders.push(folder);
            }
        }
        let Some(mut top) = folders.first().cloned() else { return Ok(None) };
        for path in folders.iter().chain(files.keys()) {
            while !path.starts_with(&top) && top.pop() {}
        }
        Ok(Some(Self { files, own_folders, top }))
    }
}

/// A path with the links among its folders followed, so that each file has one.
pub fn resolved(path: &Path) -> PathBuf {
    match (path.parent().map(Path::canonicalize), path.file_name()) {
        (Some(Ok(folder)), Some(name)) => folder.join(name),
        _ => path.to_owned(),
    }
}

/// The deepest folder that exists, and holds all that `glob` can match.
fn folder_of(glob: &Path) -> PathBuf {
    let folder = glob.ancestors().find(|ancestor| ancestor.is_dir()).unwrap_or(glob);
    folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
}

/// Whether a folder holds much else than outputs, as the one does that the renderer runs in.
fn is_shared(folder: &Path, start: &Path) -> bool {
    let holds = |inner: &Path| inner.canonicalize().is_ok_and(|inner| inner.starts_with(folder));
    holds(start)
        || env::home_dir().is_some_and(|home| holds(&home))
        || folder.metadata().is_ok_and(|found| found.permissions().mode() & STICKY != 0)
}

/// All that is in `folder`, which a renderer may clear.
fn all_in(folder: &Path, dir: &RunDir) -> impl Iterator<Item = PathBuf> {
    let is_kept = |entry: &DirEntry| {
        let kind = entry.file_type();
        (kind.is_file() || kind.is_dir() || kind.is_symlink()) && !is_seedprobes(entry.path(), dir)
    };
    WalkDir::new(folder).into_iter().filter_entry(is_kept).flatten().map(DirEntry::into_path)
}

/// All that is in the first folder on the way from `start` to `glob`, and behind the links there,
/// unless that is much. With `outputs/latest/*.png`, a render may write anywhere in `outputs`.
fn relatives(glob: &Path, start: &Path, dir: &RunDir) -> Vec<PathBuf> {
    let first = glob.strip_prefix(start).ok().and_then(|rest| rest.components().next());
    let Some(Component::Normal(name)) = first else { return Vec::new() };
    let (mut found, mut roots) = (BTreeSet::new(), vec![start.join(name)]);
    while let Some(root) = roots.pop() {
        let Ok(root) = root.canonicalize() else { continue };
        if root.is_dir() && !is_shared(&root, start) && !found.contains(&root) {
            let entries = Vec::from_iter(all_in(&root, dir).take(MOST_RELATIVES + 1));
            if found.len() + entries.len() <= MOST_RELATIVES {
                roots.extend(entries.iter().filter(|entry| entry.is_symlink()).cloned());
                found.extend(entries);
            }
        }
    }
    found.into_iter().collect()
}

/// The files in `folder` that have the ending of `glob`, or whose names begin as its name does.
fn namesakes(folder: &Path, glob: &Path) -> impl Iterator<Item = PathBuf> {
    let name = base_name(glob);
    let stem = name.split(['.', '*', '?', '[', '{']).next().unwrap_or_default().to_owned();
    let entries = WalkDir::new(folder).min_depth(1).max_depth(1).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path);
    files.filter(move |file| {
        let has_ending = glob.extension().is_some() && file.extension() == glob.extension();
        has_ending || (!stem.is_empty() && base_name(file).starts_with(&stem))
    })
}

fn is_seedprobes(path: &Path, dir: &RunDir) -> bool {
    path.starts_with(dir.path()) || path.iter().any(|part| part == DEFAULT_PARENT)
}
