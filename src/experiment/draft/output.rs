//! Finds where a run put its frames, and whether an argument chose that place.

use std::path::{Component, Path, PathBuf};

use itertools::Itertools;

use super::run_files::{RunFiles, absolute};
use super::words::Words;
use crate::base::{base_name, relative_to};
use crate::target::Pattern;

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

/// Puts `{out}` in the arguments that say where the frames go, or else finds globs for them.
pub fn find(words: &mut Words, folder: &Path, run: &RunFiles) -> OutputPlace {
    let files = &run.frames;
    let (mut names, mut directed) = (Vec::new(), Vec::new());
    for value in words.values() {
        let path = absolute(folder, value.text);
        // A prompt may begin a file's name too, but is no path.
        let is_path = !value.text.is_empty() && (value.text.contains('/') || path.exists());
        // An empty `{out}` would take the program's inputs away.
        let is_input = run.inputs.iter().any(|input| input.starts_with(&path));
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
    let globs = files.iter().map(|it| glob_for(it, folder, &run.inputs)).unique().collect_vec();
    let others = shown(&run.others);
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
fn glob_for(file: &Path, folder: &Path, inputs: &[PathBuf]) -> String {
    let mut so_far = folder.to_owned();
    let mut parts = file.components().map(|part| {
        so_far.push(part);
        let name = part.as_os_str().to_string_lossy();
        let is_given = folder.starts_with(&so_far)
            || inputs
                .iter()
                .filter_map(|input| input.parent())
                .any(|parent| parent.starts_with(&so_far));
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
