//! What a sweep's trials depend on, so that it never mixes those of two different probes.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Sweep;
use crate::probe::{Entry, Renderer, Target};
use crate::report::shown_path;
use crate::trial::Stamp;

/// A larger file is known by its size and its time, since hashing it would hold up every start.
const MOST_BYTES_TO_HASH: u64 = 1 << 28;

/// Only digests are stored: a command may hold a token.
#[derive(Serialize, Deserialize)]
pub struct Inputs {
    /// By what a refusal calls them. One that only the earlier or the later run has is no change.
    settings: BTreeMap<String, String>,
    files: BTreeMap<String, Source>,
}

#[derive(Serialize, Deserialize)]
struct Source {
    digest: Option<String>,
    is_code: bool,
    #[serde(skip)]
    stamp: Option<Stamp>,
}

impl Inputs {
    pub fn of(sweep: &Sweep) -> Self {
        let first = &sweep.variants[0];
        let mut settings = BTreeMap::from([
            ("the command or the model".to_owned(), digest(first.target.identity().as_bytes())),
            ("`--metrics` or `--score`".to_owned(), digest(sweep.measure.identity().as_bytes())),
        ]);
        let mut inputs = Self { settings: BTreeMap::new(), files: BTreeMap::new() };
        for variant in &sweep.variants {
            let arguments = digest(variant.arguments.join("\0").as_bytes());
            settings.insert(format!("the variant `{}`", variant.name), arguments);
            files_of(&variant.target).for_each(|(path, is_code)| inputs.add(&path, is_code));
        }
        for path in sweep.measure.score_words().flat_map(|it| named_in(&first.target, it)) {
            inputs.add(&path, is_script(&path));
        }
        Self { settings, ..inputs }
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
        for (name, source) in &mut self.files {
            let found = Source::of(Path::new(name), source.is_code);
            if std::mem::replace(source, found).digest != source.digest {
                return Err(shown_path(Path::new(name)));
            }
        }
        // Any other file that is named and is new since then was written by a trial.
        self.files.extend(now.files.into_iter().filter(|(_, source)| source.is_code));
        Ok(())
    }

    /// Forgets the files that turn out to be written by the trials, and says whether there were
    /// any. Code that has been edited is an error.
    pub fn forget_outputs(&mut self) -> Result<bool, String> {
        let mut outputs = Vec::new();
        for (name, source) in &mut self.files {
            let path = Path::new(name);
            if Stamp::of(path).ok() == source.stamp {
                continue;
            }
            let found = Source::of(path, source.is_code);
            match (source.is_code, found.digest == source.digest) {
                (true, true) => *source = found,
                (true, false) => return Err(shown_path(path)),
                (false, _) => outputs.push(name.clone()),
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
        Self { stamp: Stamp::of(path).ok(), digest: read().ok(), is_code }
    }
}

fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_string()
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "py" || it == "sh")
}

/// A word may be a path, or end in one after `=`.
fn named_in(target: &Target, word: &str) -> impl Iterator<Item = PathBuf> {
    let parts = [word].into_iter().chain(word.split_once('=').map(|it| it.1));
    parts.map(|part| target.folder.join(part))
}

/// The paths that may be inputs, each with whether it is code or a model.
fn files_of(target: &Target) -> impl Iterator<Item = (PathBuf, bool)> {
    let (model, words) = match &target.renderer {
        Renderer::TorchScript(model) | Renderer::Python(Entry::Export(model)) => {
            (Some(model.clone()), Vec::new())
        }
        Renderer::Python(Entry::Call(call)) => {
            (call.rsplit_once(':').map(|(file, _)| target.folder.join(file)), Vec::new())
        }
        Renderer::Command(line) => (None, line.arguments.iter().flat_map(|it| it.text()).collect()),
        _ => (None, Vec::new()),
    };
    // Rebuilding or upgrading seedprobe's own worker is no change to the probe.
    let is_users = !matches!(target.renderer, Renderer::TorchScript(_));
    let program = Some(target.program.clone()).filter(|it| is_users && it.is_absolute());
    let words = words.into_iter().chain(target.args.values().map(String::as_str));
    let named =
        words.flat_map(|word| named_in(target, word)).map(|it| (it.clone(), is_script(&it)));
    program.into_iter().chain(model).map(|path| (path, true)).chain(named)
}
