//! Finds where a run put its frames, and whether an argument chose that place.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use super::words::Words;
use crate::base::{base_name, relative_to};
use crate::frames::Input;
use crate::target::Pattern;
use crate::trace::Trace;
use crate::trial::RunDir;

/// Where a command leaves its frames.
pub enum OutputPlace {
    /// The named arguments say where these files go, and now hold `{out}`.
    Arguments {
        names: Vec<String>,
        files: Vec<PathBuf>,
    },
    /// The program chooses where they go.
    Globs {
        globs: Vec<String>,
        files: Vec<PathBuf>,
    },
    /// These files hold no frames, and the result may be in them or in what was printed.
    Unclear(Vec<PathBuf>),
    NoFiles,
}

/// When a file last changed, by its file system's clock.
pub fn change_time(path: &Path) -> Option<(i64, i64)> {
    path.metadata().ok().map(|it| (it.ctime(), it.ctime_nsec()))
}

/// The files of frames that have changed since the run `began`. They are sought below `folder`, at and
/// beside each argument that is a path, and where Python opened a file to write. Native code and other
/// programs write unseen, so the files themselves are asked.
pub fn frames_written(
    words: &Words,
    trace: &Trace,
    folder: &Path,
    dir: &RunDir,
    began: Option<(i64, i64)>,
) -> Vec<PathBuf> {
    let is_sought = |it: &DirEntry| {
        let is_hidden = it.depth() > 0 && it.file_name().as_encoded_bytes().starts_with(b".");
        !is_hidden && !it.path().starts_with(dir.path()) && it.file_name() != "site-packages"
    };
    let mut walks = vec![WalkDir::new(folder)];
    for path in words.values().iter().map(|it| absolute(folder, it.text)) {
        walks.extend(path.parent().map(|it| WalkDir::new(it).max_depth(1)));
        walks.extend((!folder.starts_with(&path)).then(|| WalkDir::new(path)));
    }
    let walked =
        walks.into_iter().flat_map(|walk| walk.into_iter().filter_entry(is_sought)).flatten();
    let opened = opened_by_python(trace).cloned();
    let files = walked.map(DirEntry::into_path).chain(opened).sorted().dedup();
    files
        .filter(|it| it.is_file() && change_time(it) >= began && Input::open(&[it]).is_ok())
        .collect()
}

fn opened_by_python(trace: &Trace) -> impl Iterator<Item = &PathBuf> {
    trace.written.iter().filter(|file| file.iter().all(|part| part != ".cache"))
}

/// Puts `{out}` in the arguments that say where the `files` go, or else finds globs for them.
pub fn find(words: &mut Words, trace: &Trace, folder: &Path, files: &[PathBuf]) -> OutputPlace {
    let (mut names, mut directed) = (Vec::new(), Vec::new());
    for value in words.values() {
        let path = absolute(folder, value.text);
        // A prompt may begin a file's name too, but is no path.
        let is_path = !value.text.is_empty() && (value.text.contains('/') || path.exists());
        // An empty `{out}` would take the program's inputs away.
        let is_input =
            trace.reads.iter().any(|it| it.path.starts_with(&path) && !files.contains(&it.path));
        if let Some((pattern, own)) =
            redirected(&path, value.text, files).filter(|_| is_path && !is_input)
        {
            names.push(value.in_words());
            words.replace(&value, pattern);
            directed.extend(own);
        }
    }
    let shown = |files: &[PathBuf]| {
        files.iter().map(|it| relative_to(folder, it).to_owned()).unique().collect_vec()
    };
    if !names.is_empty() {
        return OutputPlace::Arguments { names, files: shown(&directed) };
    }
    let files = shown(files);
    let globs = files.iter().map(|it| glob_for(it, folder, trace)).unique().collect_vec();
    let others = shown(&opened_by_python(trace).filter(|it| it.is_file()).cloned().collect_vec());
    match (&files[..], &others[..]) {
        ([], []) => OutputPlace::NoFiles,
        ([], _) => OutputPlace::Unclear(others),
        _ => OutputPlace::Globs { globs, files },
    }
}

/// What to write for an argument that is one of the `files`, their folder or the start of their names,
/// with the files that it accounts for.
fn redirected(path: &Path, text: &str, files: &[PathBuf]) -> Option<(String, Vec<PathBuf>)> {
    let name = base_name(path);
    let (pattern, own) = if path.is_dir() {
        let slash = if text.ends_with('/') { "/" } else { "" };
        (
            format!("{{out}}{slash}"),
            files.iter().filter(|it| it.starts_with(path)).cloned().collect_vec(),
        )
    } else {
        // A name may be a pattern, as `frame_%04d.png` is, or get a number before its ending.
        let stem = name.split(['%', '{', '.']).next().unwrap_or_default();
        let is_own =
            |file: &&PathBuf| file.parent() == path.parent() && base_name(file).starts_with(stem);
        let is_input = path.exists() && !files.iter().any(|it| it == path);
        let own = files.iter().filter(|it| !is_input && is_own(it)).cloned().collect();
        (format!("{{out}}/{}", Pattern::escape(&name)), own)
    };
    (!own.is_empty()).then_some((pattern, own))
}

/// A glob for a file and for its like in another run, whose numbers may count, or tell the time or the seed.
fn glob_for(file: &Path, folder: &Path, trace: &Trace) -> String {
    let mut so_far = folder.to_owned();
    let mut parts = file.components().map(|part| {
        so_far.push(part);
        let name = part.as_os_str().to_string_lossy();
        let is_given = folder.starts_with(&so_far)
            || trace
                .reads
                .iter()
                .any(|it| it.path.parent().is_some_and(|it| it.starts_with(&so_far)));
        let (stem, ending) =
            name.rsplit_once('.').filter(|_| so_far.is_file()).unwrap_or((&name, ""));
        let is_fixed =
            is_given || !stem.contains(|it: char| it.is_ascii_digit() || "*?[]{}".contains(it));
        match (part, is_fixed, ending) {
            (Component::RootDir, ..) => String::new(),
            (_, true, _) => name.to_string(),
            (.., "") => "*".to_owned(),
            _ => format!("*.{ending}"),
        }
    });
    parts.join("/")
}

/// The path that a program in `folder` means by `text`, without `.` and `..`.
fn absolute(folder: &Path, text: &str) -> PathBuf {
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
