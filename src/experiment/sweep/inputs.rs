//! What a sweep's trials depend on, so that it never mixes those of two different probes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Sweep;
use crate::base::shown_path;
use crate::experiment::input_file::{InputFile, digest, files_of, is_code, named_in};
use crate::facts::TrialRecord;
use crate::target::Pattern;

const MEASURE: &str = "`--metrics` or `--score`";

/// Digests, by the name that a refusal calls each by. The texts themselves may hold a token.
type Digests = BTreeMap<String, String>;

/// The settings and files of a sweep. One that only the earlier or the later run has is no change.
#[derive(Serialize, Deserialize)]
pub struct Inputs {
    settings: Digests,
    variants: Digests,
    files: BTreeMap<String, InputFile>,
}

impl Inputs {
    pub fn of(sweep: &Sweep) -> Self {
        let (target, measure) = (&sweep.variants[0].target, &sweep.measure);
        let patterns = Pattern::texts(measure.file.iter().chain(&measure.score));
        let settings = BTreeMap::from([
            ("the command or the model".to_owned(), digest(&target.identity())),
            (MEASURE.to_owned(), digest(&patterns.join("\0"))),
        ]);
        let mut inputs = Self { settings, variants: BTreeMap::new(), files: BTreeMap::new() };
        for variant in &sweep.variants {
            inputs.variants.insert(variant.name.clone(), digest(&variant.arguments.join("\0")));
            files_of(&variant.target).iter().for_each(|(path, is_code)| inputs.add(path, *is_code));
        }
        let own: Vec<_> = inputs.files.keys().cloned().collect();
        for path in named_in(target, &Pattern::texts(&measure.score).join(" ")) {
            inputs.add(&path, is_code(&path));
        }
        inputs.files.iter_mut().for_each(|(name, file)| file.is_scorers = !own.contains(name));
        inputs
    }

    /// Forgets the inputs that have gone into none of `records`, so that the user can correct them.
    pub fn keep_what_was_used(&mut self, records: &[&TrialRecord]) {
        self.variants.retain(|name, _| records.iter().any(|it| it.key.variant == *name));
        if records.iter().all(|record| record.error.is_some()) {
            self.settings.remove(MEASURE);
            self.files.retain(|_, file| !file.is_scorers);
        }
    }

    /// Starts to track `path`, if it is a file.
    pub fn add(&mut self, path: &Path, is_code: bool) {
        if let Some(name) = path.to_str().filter(|_| path.is_file()) {
            self.files.entry(name.to_owned()).or_insert_with(|| InputFile::of(path, is_code));
        }
    }

    /// Takes on the inputs that a resumed sweep adds, or names the first that it has changed.
    pub fn carry_on(&mut self, now: Self) -> Result<(), String> {
        merge(&mut self.settings, now.settings)?;
        merge(&mut self.variants, now.variants).map_err(|name| format!("the variant `{name}`"))?;
        for (name, file) in &mut self.files {
            if file.has_changed(Path::new(name)) {
                return Err(shown_path(Path::new(name)));
            }
        }
        // Any other file that is named and is new since then was written by a trial.
        for (name, file) in now.files.into_iter().filter(|(_, file)| file.is_code) {
            self.files.entry(name).or_insert(file);
        }
        Ok(())
    }

    /// Forgets the files that turn out to be written by the trials, and says whether there were
    /// any. Code that has been edited is an error.
    pub fn forget_outputs(&mut self) -> Result<bool, String> {
        let mut outputs = Vec::new();
        for (name, file) in &mut self.files {
            let path = Path::new(name);
            if file.was_touched(path) && file.has_changed(path) {
                if file.is_code {
                    return Err(shown_path(path));
                }
                outputs.push(name.clone());
            }
        }
        self.files.retain(|name, _| !outputs.contains(name));
        Ok(!outputs.is_empty())
    }
}

/// Adds `now` to `earlier`, or gives the first name that has another digest in each.
fn merge(earlier: &mut Digests, now: Digests) -> Result<(), String> {
    let changed = now.iter().find(|&(name, now)| earlier.get(name).is_some_and(|it| it != now));
    changed.map_or(Ok(()), |(name, _)| Err(name.clone()))?;
    earlier.extend(now);
    Ok(())
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/sweep/inputs.rs"]
mod tests;
