//! The files that a run read and wrote. Native code and other programs write unseen, so the files
//! themselves are asked when they changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use super::words::Words;
use crate::frames::{Input, is_text_file};
use crate::trace::Trace;
use crate::trial::RunDir;

/// Seconds and nanoseconds, by a file system's clock.
type ChangeTime = (i64, i64);

pub struct RunFiles {
    /// Those that it read, and that are as they were before it. What it wrote and read back is no input.
    pub inputs: Vec<PathBuf>,
    /// Those that it wrote and that hold frames.
    pub frames: Vec<PathBuf>,
    /// The text that it wrote, and whatever else Python did.
    pub others: Vec<PathBuf>,
}

impl RunFiles {
    /// Written files are sought below `folder`, at and beside each argument that is a path, and where
    /// Python opened a file to write.
    pub fn find(
        words: &Words,
        trace: &Trace,
        folder: &Path,
        dir: &RunDir,
        began: Option<ChangeTime>,
    ) -> Self {
        let is_new = |file: &PathBuf| file.is_file() && change_time(file) >= began;
        let is_cached = |file: &&PathBuf| file.iter().any(|part| part == ".cache");
        let opened = trace.written.iter().filter(|file| !is_cached(file)).cloned();
        let written = files_nearby(words, folder, dir).chain(opened).filter(is_new);
        let (frames, mut others): (Vec<_>, Vec<_>) =
            written.sorted().dedup().partition(|file| Input::open(&[file]).is_ok());

        // Beside an argument, as in /tmp, other programs may be writing logs.
        let named = words.values().iter().map(|value| absolute(folder, value.text)).collect_vec();
        let is_within_reach = |file: &PathBuf| {
            file.starts_with(folder) || named.iter().any(|path| file.starts_with(path))
        };
        others.retain(|file| {
            trace.written.contains(file)
                || (is_within_reach(file) && is_text_file(file) && !is_own_log(file))
        });
        let read = trace.reads.iter().map(|read| read.path.clone());
        let inputs = read.filter(|file| file.exists() && !is_new(file)).collect();
        Self { inputs, frames, others }
    }
}

pub fn change_time(path: &Path) -> Option<ChangeTime> {
    path.metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()))
}

/// What lies below `folder`, and at and beside each argument.
fn files_nearby(words: &Words, folder: &Path, dir: &RunDir) -> impl Iterator<Item = PathBuf> {
    let is_sought = |entry: &DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        !is_hidden && !entry.path().starts_with(dir.path()) && entry.file_name() != "site-packages"
    };
    let mut walks = vec![WalkDir::new(folder)];
    for path in words.values().iter().map(|value| absolute(folder, value.text)) {
        walks.extend(path.parent().map(|parent| WalkDir::new(parent).max_depth(1)));
        walks.extend((!folder.starts_with(&path)).then(|| WalkDir::new(path)));
    }
    let entries = walks.into_iter().flat_map(move |walk| walk.into_iter().filter_entry(is_sought));
    entries.flatten().map(DirEntry::into_path)
}

/// Whether seedprobe's own output is being sent to this file.
fn is_own_log(file: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    ["/dev/stdout", "/dev/stderr"]
        .iter()
        .any(|stream| identity(Path::new(stream)) == identity(file))
}

/// The path that a program in `folder` means by `text`, without `.` and `..`.
pub fn absolute(folder: &Path, text: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in folder.join(text).components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}
