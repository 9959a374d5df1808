//! The trials that a sweep has finished, as its run directory holds them.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use super::metrics::Metrics;
use super::{Key, Looks};
use crate::atomic;
use crate::error::{Error, OnFile, Result};
use crate::report::{Platform, SCHEMA, shown_path};
use crate::trial::{RunDir, read_json, stop_leftovers, write_json};

const HEAD: &str = "sweep.json";
const RECORD: &str = "result.json";

/// What became of one trial.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    schema: u32,
    #[serde(flatten)]
    pub key: Key,
    /// Of its folder.
    pub number: usize,
    pub seconds: f64,
    /// A trial that failed is run again when the sweep is resumed, or with an output only measured.
    pub error: Option<String>,
    pub has_output: bool,
    pub platform: Option<Platform>,
    pub metrics: Metrics,
    pub looks: Option<Looks>,
}

#[derive(Serialize, Deserialize)]
struct Head<I> {
    schema: u32,
    inputs: I,
}

pub struct Journal {
    dir: RunDir,
    inputs: Inputs,
    records: HashMap<Key, Record>,
    last_number: usize,
    /// Held for as long as this process lives.
    _lock: File,
}

impl Record {
    pub fn new(key: Key, number: usize) -> Self {
        let (seconds, error, has_output, platform, metrics, looks) = Default::default();
        Self { schema: SCHEMA, key, number, seconds, error, has_output, platform, metrics, looks }
    }
}

impl Journal {
    /// Resumes the sweep in `chosen`, if that holds one.
    pub fn open(chosen: Option<&Path>, inputs: Inputs) -> Result<Self> {
        let earlier = chosen.filter(|path| path.join(HEAD).is_file());
        let dir = earlier.map_or_else(|| RunDir::create(chosen), RunDir::open)?;
        let lock = lock(dir.path())?;
        let mut journal =
            Self { dir, inputs, records: HashMap::new(), last_number: 0, _lock: lock };
        if earlier.is_some() {
            journal.resume()?;
        }
        journal.save_inputs().map(|()| journal)
    }

    fn resume(&mut self) -> Result<()> {
        let Head { inputs: mut earlier, .. } =
            read_json::<Head<Inputs>>(&self.dir.path().join(HEAD))?;
        for (number, folder) in self.folders() {
            self.last_number = number;
            // One that was cut off as it was written is not finished.
            match read_json::<Record>(&folder.join(RECORD)) {
                Ok(record) => {
                    drop(self.records.insert(record.key.clone(), Record { number, ..record }))
                }
                Err(_) => stop_leftovers(&folder.join("plan.json")),
            }
        }
        self.records.retain(|_, record| record.error.is_none() || record.has_output);
        earlier.keep_what_was_used(self.records.values());
        // With nothing finished there is nothing to mix, and a mistake can be mended in place.
        if !self.records.is_empty() {
            std::mem::swap(&mut self.inputs, &mut earlier);
            self.inputs.carry_on(earlier).map_err(|what| {
                Error::Input(format!(
                    "{what} has changed since the sweep in {} began; undo that to resume it, or \
                     give `--run-dir` a new folder",
                    shown_path(self.dir.path())
                ))
            })?;
        }
        // It tells of fewer trials than there are about to be.
        let _ = fs::remove_file(self.dir.report());
        Ok(())
    }

    /// In the order that they were begun.
    fn folders(&self) -> Vec<(usize, PathBuf)> {
        let entries = self.dir.path().join("trials").read_dir().into_iter().flatten().flatten();
        let numbered =
            entries.filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, it.path())));
        let mut folders: Vec<_> = numbered.collect();
        folders.sort();
        folders
    }

    fn save_inputs(&self) -> Result<()> {
        let path = self.dir.path().join(HEAD);
        let text = serde_json::to_vec_pretty(&Head { schema: SCHEMA, inputs: &self.inputs });
        atomic::replace(&path, &text.on_file("write", &path)?)
    }

    pub fn dir(&self) -> &RunDir {
        &self.dir
    }

    pub fn finished(&self, key: &Key) -> Option<&Record> {
        self.records.get(key).filter(|record| record.error.is_none())
    }

    pub fn take(&mut self, key: &Key) -> Option<Record> {
        self.records.remove(key)
    }

    pub fn next_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    /// `modules` are the user's own files that the trial imported.
    pub fn add(&mut self, record: Record, modules: &[PathBuf]) -> Result<()> {
        let has_outputs = self.inputs.forget_outputs().map_err(|code| {
            Error::Input(format!(
                "{code} was edited during the sweep; undo that, and resume with `--run-dir {}`",
                shown_path(self.dir.path())
            ))
        })?;
        modules.iter().for_each(|module| self.inputs.add(module, true));
        if has_outputs || !modules.is_empty() {
            self.save_inputs()?;
        }
        write_json(&self.dir.trial(record.number).join(RECORD), &record)?;
        self.records.insert(record.key.clone(), record);
        Ok(())
    }
}

/// Some shared file systems have no locks, and there nothing stops a second sweep.
fn lock(folder: &Path) -> Result<File> {
    let path = folder.join("sweep.lock");
    let file = File::create(&path).on_file("create", &path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err("another sweep is running there").on_file("use", folder)
        }
        _ => Ok(file),
    }
}
