//! What a sweep's trials depend on, so that it never mixes those of two different probes.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Record, Sweep};
use crate::probe::{Entry, Renderer, Target};
use crate::report::shown_path;
use crate::trial::Stamp;

/// A larger file is known by its size and its time, since hashing it would hold up every start.
const MOST_BYTES_TO_HASH: u64 = 1 << 28;

const MEASURE: &str = "`--metrics` or `--score`";

/// Only digests are stored: a command may hold a token.
#[derive(Serialize, Deserialize)]
pub struct Inputs {
    /// By what a refusal calls them. One that only the earlier or the later run has is no change.
    settings: BTreeMap<String, String>,
    variants: BTreeMap<String, String>,
    files: BTreeMap<String, Source>,
}

#[derive(Serialize, Deserialize)]
struct Source {
    digest: Option<String>,
    /// A program, a model or a configuration, which no trial is expected to write.
    is_code: bool,
    is_scorers: bool,
    #[serde(skip)]
    stamp: Option<Stamp>,
}

impl Inputs {
    pub fn of(sweep: &Sweep) -> Self {
        let first = &sweep.variants[0];
        let settings = BTreeMap::from([
            ("the command or the model".to_owned(), digest(first.target.identity().as_bytes())),
            (MEASURE.to_owned(), digest(sweep.measure.identity().as_bytes())),
        ]);
        let mut inputs = Self { settings, variants: BTreeMap::new(), files: BTreeMap::new() };
        for variant in &sweep.variants {
            let arguments = digest(variant.arguments.join("\0").as_bytes());
            inputs.variants.insert(variant.name.clone(), arguments);
            files_of(&variant.target).iter().for_each(|(path, is_code)| inputs.add(path, *is_code));
        }
        let own: Vec<_> = inputs.files.keys().cloned().collect();
        for path in named_in(&first.target, &sweep.measure.score_text()) {
            inputs.add(&path, is_code(&path));
        }
        inputs.files.iter_mut().for_each(|(name, source)| source.is_scorers = !own.contains(name));
        inputs
    }

    /// What has gone into no result can be corrected in place.
    pub fn keep_what_was_used<'a>(&mut self, records: impl Iterator<Item = &'a Record> + Clone) {
        self.variants.retain(|name, _| records.clone().any(|it| it.key.variant == *name));
        if records.clone().all(|record| record.error.is_some()) {
            self.settings.remove(MEASURE);
            self.files.retain(|_, source| !source.is_scorers);
        }
    }

    /// Nothing happens unless it is a file.
    pub fn add(&mut self, path: &Path, is_code: bool) {
        if let Some(name) = path.to_str().filter(|_| path.is_file()) {
            self.files.entry(name.to_owned()).or_insert_with(|| Source::of(path, is_code));
        }
    }

    /// Takes on what `now` adds, or names the first thing that it has changed.
    pub fn carry_on(&mut self, now: Self) -> Result<(), String> {
        for (name, digest) in now.settings {
            if *self.settings.entry(name.clone()).or_insert(digest.clone()) != digest {
                return Err(name);
            }
        }
        for (name, digest) in now.variants {
            if *self.variants.entry(name.clone()).or_insert(digest.clone()) != digest {
                return Err(format!("the variant `{name}`"));
            }
        }
        for (name, source) in &mut self.files {
            if source.has_changed(Path::new(name)) {
                return Err(shown_path(Path::new(name)));
            }
        }
        // Any other file that is named and is new since then was written by a trial.
        for (name, source) in now.files.into_iter().filter(|(_, source)| source.is_code) {
            self.files.entry(name).or_insert(source);
        }
        Ok(())
    }

    /// Forgets the files that turn out to be written by the trials, and says whether there were
    /// any. Code that has been edited is an error.
    pub fn forget_outputs(&mut self) -> Result<bool, String> {
        let mut outputs = Vec::new();
        for (name, source) in &mut self.files {
            let path = Path::new(name);
            if Stamp::of(path).ok() != source.stamp && source.has_changed(path) {
                if source.is_code {
                    return Err(shown_path(path));
                }
                outputs.push(name.clone());
            }
        }
        self.files.retain(|name, _| !outputs.contains(name));
        Ok(!outputs.is_empty())
    }
}

impl Source {
    fn of(path: &Path, is_code: bool) -> Self {
        let read = || {
            let (file, about) = (File::open(path)?, path.metadata()?);
            if about.len() > MOST_BYTES_TO_HASH {
                return Ok(digest(format!("{} {:?}", about.len(), about.modified()?).as_bytes()));
            }
            std::io::Result::Ok(blake3::Hasher::new().update_reader(file)?.finalize().to_string())
        };
        Self { stamp: Stamp::of(path).ok(), digest: read().ok(), is_code, is_scorers: false }
    }

    fn has_changed(&mut self, path: &Path) -> bool {
        let found = Self::of(path, self.is_code);
        self.stamp = found.stamp;
        found.digest != self.digest
    }
}

fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_string()
}

fn is_code(path: &Path) -> bool {
    let endings = ["py", "sh", "yaml", "yml", "toml", "ini", "cfg"];
    path.extension().is_some_and(|ending| endings.iter().any(|it| ending == *it))
}

/// A word may be a path, end in one after `=`, or be a line for a shell with paths in it.
fn named_in(target: &Target, word: &str) -> Vec<PathBuf> {
    let pieces = word.split(|letter: char| letter.is_whitespace() || "=;&|'\"".contains(letter));
    let parts = [word].into_iter().chain(word.split_once('=').map(|it| it.1)).chain(pieces);
    parts.map(|part| target.folder.join(part)).collect()
}

/// The paths that may be inputs, each with whether it is code or a model.
fn files_of(target: &Target) -> Vec<(PathBuf, bool)> {
    let (model, words) = match &target.renderer {
        Renderer::TorchScript(model) | Renderer::Python(Entry::Export(model)) => {
            (Some(model.clone()), Vec::new())
        }
        Renderer::Python(Entry::Call(call)) => {
            (call.rsplit_once(':').map(|(file, _)| target.folder.join(file)), Vec::new())
        }
        Renderer::Command(line) => (None, line.arguments.iter().map(ToString::to_string).collect()),
        _ => (None, Vec::new()),
    };
    // Rebuilding or upgrading seedprobe's own worker is no change to the probe.
    let is_users = !matches!(target.renderer, Renderer::TorchScript(_));
    let program = Some(target.program.clone()).filter(|it| is_users && it.is_absolute());
    let named = words.iter().chain(target.args.values()).flat_map(|word| named_in(target, word));
    let named = named.map(|path| (path.clone(), is_code(&path)));
    program.into_iter().chain(model).map(|path| (path, true)).chain(named).collect()
}
