//! The renders that a run has finished, as its directory holds them, so that it can be resumed.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use super::render::Rendered;
use crate::base::{OnFile, Result, SCHEMA, atomic, bail, read_json, secrets, shown_path};
use crate::exec::stop_leftovers;
use crate::trial::{Output, RunDir, read_trace};

const RECORD_FILE: &str = "trial.json";

/// `journal.json`.
#[derive(Serialize, Deserialize)]
struct Head {
    schema: u32,
    /// What kind of run it is, such as `a check`.
    kind: String,
    began: SystemTime,
    inputs: Inputs,
}

/// `trial.json`, which is written last of a trial's files.
#[derive(Serialize, Deserialize)]
struct Record<R> {
    schema: u32,
    /// By it, events that a crash of the machine has cut short are noticed.
    event_bytes: u64,
    rendered: R,
}

pub struct Journal {
    dir: RunDir,
    head: Mutex<Head>,
    pub began: SystemTime,
}

impl Journal {
    /// Begins the journal of a run of this `kind`, or opens the one in `dir` if its inputs are unchanged.
    pub fn open(dir: &RunDir, kind: &str, inputs: Inputs) -> Result<Self> {
        let mut head =
            Head { schema: SCHEMA, kind: kind.to_owned(), began: SystemTime::now(), inputs };
        if dir.journal().exists() {
            let (mut earlier, folder) =
                (read_json::<Head>(&dir.journal())?, shown_path(dir.path()));
            if earlier.kind != kind {
                bail!(
                    "{folder} holds {}, and this is {kind}; give `--run-dir` a new folder",
                    earlier.kind
                );
            }
            // With nothing finished there is nothing to mix, and a mistake can be mended in place.
            if dir.trials().iter().any(|(_, trial)| trial.join(RECORD_FILE).exists()) {
                if let Some(what) = earlier.inputs.first_change(&head.inputs) {
                    bail!(
                        "{what} has changed since the run in {folder} began; undo that to resume \
                         it, or give `--run-dir` a new folder"
                    );
                }
                head = earlier;
            }
        }
        save_head(dir, &head)?;
        Ok(Self { dir: dir.clone(), began: head.began, head: Mutex::new(head) })
    }

    /// Whether an input may have changed that it does not know of.
    pub fn may_miss_a_change(&self) -> bool {
        self.head.lock().unwrap_or_else(PoisonError::into_inner).inputs.is_partial
    }

    /// The finished renders, by their numbers. Any other is ended if it still runs, and set aside.
    pub(super) fn finished(&self, trust: &[String]) -> Result<BTreeMap<usize, Rendered>> {
        let mut finished = BTreeMap::new();
        for (number, folder) in self.dir.trials() {
            match self.read(number, trust) {
                Some(rendered) => drop(finished.insert(number, rendered)),
                None => {
                    stop_leftovers(&folder);
                    self.dir.set_aside(number)?;
                }
            }
        }
        self.dir.forget_its_end();
        Ok(finished)
    }

    fn read(&self, number: usize, trust: &[String]) -> Option<Rendered> {
        let folder = self.dir.trial(number);
        let record = read_json::<Record<Rendered>>(&folder.join(RECORD_FILE)).ok()?;
        let Record { event_bytes, mut rendered, .. } = record;
        let mut trace =
            read_trace(&folder).ok().filter(|_| event_bytes == self.dir.event_bytes(number))?;
        trace.trust(trust);
        rendered.trial = rendered.trial.with_trace(trace);
        let has_lost_frames = Output::is_saved(&folder) && Output::open(&folder).is_err();
        Some(rendered).filter(|rendered| rendered.trial.is_consistent() && !has_lost_frames)
    }

    /// Stores a finished render, after what it depends on.
    pub(super) fn add(&self, rendered: &Rendered) -> Result<()> {
        let mut head = self.head.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(what) = head.inputs.learn(&rendered.trial.trace, self.dir.path(), self.began) {
            bail!(
                "{what} was changed while the renders ran, so they cannot be compared; undo that to \
                 resume, or start again in a new run directory"
            );
        }
        save_head(&self.dir, &head)?;

        let number = rendered.trial.number;
        let path = self.dir.trial(number).join(RECORD_FILE);
        let record = Record { schema: SCHEMA, event_bytes: self.dir.event_bytes(number), rendered };
        let json = serde_json::to_string(&record).on_file("write", &path)?;
        atomic::replace(&path, secrets::hide_in_json(&json).as_bytes())
    }
}

fn save_head(dir: &RunDir, head: &Head) -> Result<()> {
    atomic::replace(&dir.journal(), &serde_json::to_vec(head).on_file("write", &dir.journal())?)
}
