//! The files that a run's trials depend on, so that one which is resumed never mixes two probes.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::base_name;
use crate::exec::FileStamp;
use crate::target::{Pattern, Renderer, Target};
use crate::trial::{DEFAULT_PARENT, hash_file};

/// A larger file is known by its size and its time, since hashing it would hold up every start.
const MOST_BYTES_TO_HASH: u64 = 1 << 28;

#[derive(Serialize, Deserialize)]
pub struct InputFile {
    digest: Option<String>,
    /// A program, a model or a configuration, which no trial is expected to write.
    pub is_code: bool,
    /// Only a sweep's scoring command names it.
    pub is_scorers: bool,
    /// False for a folder, and for a file that was missing.
    #[serde(default)]
    pub was_a_file: bool,
    /// Whether it is known by its size and its time, however small it is.
    #[serde(default)]
    is_known_by_time: bool,
    #[serde(skip)]
    stamp: Option<FileStamp>,
}

impl InputFile {
    pub fn of(path: &Path, is_code: bool) -> Self {
        Self::read(path, is_code, false)
    }

    /// The same without reading the file.
    pub fn by_time(path: &Path, is_code: bool) -> Self {
        Self::read(path, is_code, true)
    }

    fn read(path: &Path, is_code: bool, is_known_by_time: bool) -> Self {
        let read = || {
            let about = path.metadata()?;
            if about.is_dir() {
                return listing_of(path).map(|listing| digest(&listing));
            }
            if is_known_by_time || about.len() > MOST_BYTES_TO_HASH {
                return Ok(digest(&format!("{} {:?}", about.len(), about.modified()?)));
            }
            hash_file(path).map(|hash| hash.to_string())
        };
        let stamp = FileStamp::of(path).ok();
        Self {
            stamp,
            digest: read().ok(),
            is_code,
            is_scorers: false,
            was_a_file: path.is_file(),
            is_known_by_time,
        }
    }

    /// Whether it may have changed since it was last read, which is quick to tell.
    pub fn was_touched(&self, path: &Path) -> bool {
        FileStamp::of(path).ok() != self.stamp || path.is_dir()
    }

    /// Whether its content differs. A changed file keeps its old stamp, so that each trial that was
    /// running at the time finds it changed.
    pub fn has_changed(&mut self, path: &Path) -> bool {
        let found = Self::read(path, self.is_code, self.is_known_by_time);
        if found.digest == self.digest {
            self.stamp = found.stamp;
        }
        found.digest != self.digest
    }
}

/// The names in a folder, with the size and the time of each file.
fn listing_of(folder: &Path) -> std::io::Result<String> {
    let entries = folder.read_dir()?.flatten().filter(|entry| !is_side_effect(&entry.path()));
    let lines = entries.map(|entry| {
        let file = entry.metadata().ok().filter(Metadata::is_file);
        format!(
            "{:?} {:?}\n",
            entry.file_name(),
            file.map(|file| (file.len(), file.modified().ok()))
        )
    });
    Ok(lines.sorted().collect())
}

/// Whether a file or a folder is one that running any probe may add to.
pub fn is_side_effect(path: &Path) -> bool {
    let name = base_name(path);
    [DEFAULT_PARENT, "__pycache__", ".git", "nohup.out"].contains(&&*name)
        || name.starts_with("slurm-")
}

/// What stands for a text in a journal. The text itself may hold a token.
pub fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

pub fn is_code(path: &Path) -> bool {
    let endings = ["py", "sh", "yaml", "yml", "toml", "ini", "cfg"];
    path.extension().is_some_and(|ending| endings.iter().any(|it| ending == *it))
}

/// The paths that a word may name: itself, what follows `=`, or its pieces as a line for a shell.
pub fn named_in(target: &Target, word: &str) -> Vec<PathBuf> {
    let pieces = word.split(|letter: char| letter.is_whitespace() || "=;&|'\"".contains(letter));
    let parts = [word].into_iter().chain(word.split_once('=').map(|it| it.1)).chain(pieces);
    parts.map(|part| target.folder.join(part)).collect()
}

/// The paths that may be inputs, each with whether it is code or a model.
pub fn files_of(target: &Target) -> Vec<(PathBuf, bool)> {
    let program = Some(target.program.clone()).filter(|it| it.is_absolute());
    let (program, model, words) = match &target.renderer {
        // Rebuilding or upgrading seedprobe's own worker is no change to the probe.
        Renderer::TorchScript(model) => (None, Some(model.clone()), Vec::new()),
        Renderer::Python(entry) => (program, entry.file.clone(), Vec::new()),
        Renderer::Command(line) => (program, None, Pattern::texts(&line.arguments)),
        _ => (program, None, Vec::new()),
    };
    let named = words.iter().chain(target.args.values()).flat_map(|word| named_in(target, word));
    let named = named.map(|path| (path.clone(), is_code(&path)));
    program.into_iter().chain(model).map(|path| (path, true)).chain(named).collect()
}
