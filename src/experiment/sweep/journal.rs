//! The trials that a sweep has finished, as its run directory holds them.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use crate::base::{
    Error, OnFile, Result, SCHEMA, atomic, bail, from_here, read_json, shell_option, shown_path,
    write_report,
};
use crate::exec::stop_leftovers;
use crate::facts::{TrialKey, TrialRecord};
use crate::trial::{RunDir, SWEEP_LOCK, close_to_others};

const HEAD: &str = "sweep.json";
const RECORD: &str = "result.json";

/// The option that resumes the sweep in `dir`, as a shell takes it.
pub fn resume_option(dir: &RunDir) -> String {
    shell_option("--run-dir", from_here(dir.path()))
}

/// `sweep.json`.
#[derive(Serialize, Deserialize)]
struct Head {
    schema: u32,
    inputs: Inputs,
}

pub struct Journal {
    dir: RunDir,
    head: Head,
    records: HashMap<TrialKey, TrialRecord>,
    last_number: usize,
    /// Keeps a second sweep out of the folder.
    _lock: File,
}

impl Journal {
    /// Resumes the sweep in `chosen` if that holds one, and otherwise begins a new one.
    pub fn open(chosen: Option<&Path>, inputs: Inputs) -> Result<Self> {
        let earlier = chosen.filter(|path| path.join(HEAD).is_file());
        let dir = earlier.map_or_else(|| RunDir::create(chosen), RunDir::open)?;
        close_to_others(dir.path());
        let (_lock, head) = (lock(dir.path())?, Head { schema: SCHEMA, inputs });
        let mut journal = Self { dir, head, records: HashMap::new(), last_number: 0, _lock };
        if earlier.is_some() {
            journal.resume()?;
        }
        journal.save_inputs().map(|()| journal)
    }

    /// Reads the finished trials, and fails if what they depend on has changed since.
    fn resume(&mut self) -> Result<()> {
        let mut earlier = read_json::<Head>(&self.dir.path().join(HEAD))?.inputs;
        for (number, folder) in self.dir.trials() {
            self.last_number = number;
            // A trial with no whole record was cut off, and its processes may still be running.
            let Ok(record) = read_json::<TrialRecord>(&folder.join(RECORD)) else {
                stop_leftovers(&folder);
                continue;
            };
            self.records.insert(record.key.clone(), TrialRecord { number, ..record });
        }
        self.records.retain(|_, record| record.error.is_none() || record.has_output);
        earlier.keep_what_was_used(&Vec::from_iter(self.records.values()));
        // With nothing finished there is nothing to mix, and a mistake can be mended in place.
        if !self.records.is_empty() {
            let now = std::mem::replace(&mut self.head.inputs, earlier);
            if let Err(what) = self.head.inputs.carry_on(now) {
                let folder = shown_path(self.dir.path());
                bail!(
                    "{what} has changed since the sweep in {folder} began; undo that to resume it, \
                     or give `--run-dir` a new folder"
                );
            }
        }
        // The old report tells of fewer trials than there are about to be.
        let _ = fs::remove_file(self.dir.report());
        Ok(())
    }

    fn save_inputs(&self) -> Result<()> {
        let path = self.dir.path().join(HEAD);
        atomic::replace(&path, &serde_json::to_vec_pretty(&self.head).on_file("write", &path)?)
    }

    pub fn dir(&self) -> &RunDir {
        &self.dir
    }

    /// The record of a trial that ran and was measured without an error.
    pub fn finished(&self, key: &TrialKey) -> Option<&TrialRecord> {
        self.records.get(key).filter(|record| record.error.is_none())
    }

    /// Removes a trial's record from memory, whether or not it has an error.
    pub fn take(&mut self, key: &TrialKey) -> Option<TrialRecord> {
        self.records.remove(key)
    }

    pub fn next_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    /// Stores a trial's record. `modules` are the user's own files that the trial imported.
    pub fn add(&mut self, record: TrialRecord, modules: &[PathBuf]) -> Result<()> {
        let has_outputs = self.head.inputs.forget_outputs().map_err(|code| {
            Error::Input(format!(
                "{code} was edited during the sweep; undo that, and resume with `{}`",
                resume_option(&self.dir)
            ))
        })?;
        modules.iter().for_each(|module| self.head.inputs.add(module, true));
        if has_outputs || !modules.is_empty() {
            self.save_inputs()?;
        }
        write_report(&self.dir.trial(record.number).join(RECORD), &record)?;
        self.records.insert(record.key.clone(), record);
        Ok(())
    }
}

/// Locks the folder. Some shared file systems have no locks, and there nothing stops a second
/// sweep.
fn lock(folder: &Path) -> Result<File> {
    let path = folder.join(SWEEP_LOCK);
    let file = File::create(&path).on_file("create", &path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err("another sweep is running there").on_file("use", folder)
        }
        _ => Ok(file),
    }
}
