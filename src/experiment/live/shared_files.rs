//! Finds the files that renders which ran at once may have shared.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use crate::exec::FileStamp;
use crate::experiment::input_file::is_side_effect;
use crate::trial::{RunDir, Trial};

/// How much of the renderer's folder is looked at, from the top down.
const MOST_LEVELS: usize = 4;
const MOST_ENTRIES: usize = 20_000;

/// The renderer's folder as it was before the renders. What a shell or native code writes there shows
/// only as a change.
pub struct SharedFiles<'a> {
    folder: &'a Path,
    dir: &'a RunDir,
    before: HashMap<PathBuf, Metadata>,
}

impl<'a> SharedFiles<'a> {
    pub fn watch(folder: &'a Path, dir: &'a RunDir) -> Self {
        Self { folder, dir, before: entries_of(folder, dir) }
    }

    /// The first path that several of `trials` wrote, or that changed with no trial seen to write it.
    /// A log that is only added to disturbs no render.
    pub fn first(&self, trials: &[&Trial]) -> Option<PathBuf> {
        let own = trials.iter().flat_map(|trial| HashSet::<_>::from_iter(self.written_by(trial)));
        let writers = own.counts();
        let twice = writers.iter().filter(|(_, count)| **count > 1).map(|(path, _)| *path);
        if let Some(path) = twice.min() {
            return Some(path.clone());
        }
        let appended = trials.iter().flat_map(|trial| &trial.trace.appended);
        let seen: HashSet<_> = writers.into_keys().chain(appended).collect();
        let now = entries_of(self.folder, self.dir);
        let changed = now.iter().filter(|(path, found)| {
            self.before.get(*path).is_none_or(|old| FileStamp::from(old) != FileStamp::from(*found))
        });
        let (folders, files): (Vec<_>, Vec<_>) = changed.partition(|(_, found)| found.is_dir());
        let unseen_files =
            files.iter().filter(|(path, found)| !seen.contains(path) && !is_a_log(path, found));
        // A folder in which nothing else has changed has had a scratch file that is gone again.
        let has_other_change = |folder: &Path| {
            let mut changes =
                seen.iter().copied().chain(files.iter().chain(&folders).map(|(path, _)| *path));
            changes.any(|path| path.parent() == Some(folder)) || self.has_new_side_effect(folder)
        };
        let with_scratch = folders
            .iter()
            .filter(|(path, _)| self.before.contains_key(*path) && !has_other_change(path));
        unseen_files.chain(with_scratch).map(|(path, _)| (*path).clone()).min()
    }

    /// Whether Python's bytecode or the like has appeared in `folder` since the renders began.
    fn has_new_side_effect(&self, folder: &Path) -> bool {
        let was_changed = self.before.get(folder).and_then(|old| old.modified().ok());
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut births = entries
            .filter(|entry| is_side_effect(&entry.path()))
            .map(|entry| entry.metadata().and_then(|found| found.created()).ok());
        births.any(|birth| birth > was_changed)
    }

    /// The files outside the run directory that a render was seen to write anew.
    fn written_by<'t>(&self, trial: &'t Trial) -> impl Iterator<Item = &'t PathBuf> {
        let trace = &trial.trace;
        let written = trace.written.iter().chain(trace.renamed.iter().map(|(_, new)| new));
        written.filter(|path| {
            !path.starts_with(self.dir.path())
                && !path.starts_with("/dev")
                && !trace.appended.contains(*path)
        })
    }

    /// Whether a render alone shows no sign that it shared a file.
    pub fn is_apart(&self, trial: &Trial) -> bool {
        self.written_by(trial).next().is_none() && self.first(&[trial]).is_none()
    }
}

fn entries_of(folder: &Path, dir: &RunDir) -> HashMap<PathBuf, Metadata> {
    let mut found = HashMap::new();
    for level in 0..=MOST_LEVELS {
        let walk = WalkDir::new(folder).max_depth(level).into_iter();
        let is_wanted =
            |path: &Path| path == folder || !(is_side_effect(path) || path == dir.path());
        let entries = walk.filter_entry(|entry| is_wanted(entry.path())).flatten();
        let at_level =
            entries.filter(|entry| entry.depth() == level).take(MOST_ENTRIES + 1).collect_vec();
        // A level that is only partly known would show its other files as new.
        if found.len() + at_level.len() > MOST_ENTRIES {
            break;
        }
        let with_metadata = at_level.into_iter().map(|entry| entry.into_path());
        found.extend(
            with_metadata.filter_map(|path| Some((path.clone(), path.symlink_metadata().ok()?))),
        );
    }
    found
}

/// Whether a file is named as a log, or is where seedprobe's own output goes.
fn is_a_log(path: &Path, found: &Metadata) -> bool {
    let own = ["/proc/self/fd/1", "/proc/self/fd/2"]
        .into_iter()
        .flat_map(|stream| Path::new(stream).metadata());
    path.extension().is_some_and(|ending| ending == "log")
        || own.into_iter().any(|own| (own.dev(), own.ino()) == (found.dev(), found.ino()))
}
