//! Finds the user's files that a render may overwrite: its outputs outside `{out}`, and what lies
//! beside them.

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::base::Result;
use crate::frames::files_behind;
use crate::target::{Pattern, Placeholder, Target};
use crate::trial::{DEFAULT_PARENT, RunDir};

/// The bit of a folder's mode that marks it as everyone's, as `/tmp` is.
const STICKY: u32 = 0o1000;

pub struct FixedPlaces {
    /// Each file, folder and link, with whether it is an output.
    pub files: BTreeMap<PathBuf, bool>,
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
        let (mut files, mut folders) = (BTreeMap::new(), Vec::new());
        for target in targets {
            let patterns = target.outputs().iter().chain(metrics);
            for pattern in patterns.filter(|pattern| !pattern.has(Placeholder::Out)) {
                let glob = target.folder.join(pattern.fill(&|_| "*".into()));
                let mut outputs = files_behind(&glob)?;
                outputs.retain(|output| !is_seedprobes(&resolved(output), dir));
                let folder = folder_of(&glob);
                for neighbour in neighbours(&folder, &outputs, &target.folder, dir) {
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
        Ok(Some(Self { files, top }))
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

/// All that is in `folder`, which a renderer may clear. If that holds much else, as the one that it
/// is run in does, only the files that are named after an output.
fn neighbours(folder: &Path, outputs: &[PathBuf], start: &Path, dir: &RunDir) -> Vec<PathBuf> {
    let is_kept = |entry: &DirEntry| {
        let kind = entry.file_type();
        (kind.is_file() || kind.is_dir() || kind.is_symlink()) && !is_seedprobes(entry.path(), dir)
    };
    let holds = |inner: &Path| inner.canonicalize().is_ok_and(|inner| inner.starts_with(folder));
    let is_shared = holds(start)
        || env::home_dir().is_some_and(|home| holds(&home))
        || folder.metadata().is_ok_and(|found| found.permissions().mode() & STICKY != 0);
    if !is_shared {
        let entries = WalkDir::new(folder).into_iter().filter_entry(is_kept).flatten();
        return entries.map(DirEntry::into_path).collect();
    }
    let stems: HashSet<_> = outputs.iter().filter_map(|output| output.file_prefix()).collect();
    let entries = WalkDir::new(folder).min_depth(1).max_depth(1).into_iter().flatten();
    let is_namesake = |entry: &DirEntry| {
        entry.file_type().is_file()
            && entry.path().file_prefix().is_some_and(|it| stems.contains(it))
    };
    entries.filter(is_namesake).map(DirEntry::into_path).collect()
}

fn is_seedprobes(path: &Path, dir: &RunDir) -> bool {
    path.starts_with(dir.path()) || path.iter().any(|part| part == DEFAULT_PARENT)
}
