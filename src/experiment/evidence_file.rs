//! `evidence.json`, which keeps a check's trials so that it can be judged again.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use super::probe::CheckDesign;
use crate::base::{OnFile, Result, SCHEMA, read_json, secrets};
use crate::judge::{Policy, Verdict};
use crate::trial::{EVENTS_FILE, RunDir, read_trace};

/// The version of the experiment. One asks for other trials than the next, so it cannot judge the
/// evidence of another.
pub const EXPERIMENT: u32 = 2;

/// What a check was asked, which its trials alone do not tell.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub design: CheckDesign,
    pub policy: Policy,
    pub trust: Vec<String>,
    /// The verdict in the baseline that `verify` compared with.
    pub baseline_verdict: Option<Verdict>,
    /// Whether `verify` was given `--update`.
    pub updates_baseline: bool,
}

/// The part of the file that every version has.
#[derive(Serialize, Deserialize)]
pub struct EvidenceHeader {
    schema: u32,
    experiment: Option<u32>,
    pub question: Question,
}

/// The traces are not in it, since each trial's events are stored already.
#[derive(Serialize, Deserialize)]
struct EvidenceFile {
    #[serde(flatten)]
    header: EvidenceHeader,
    #[serde(flatten)]
    evidence: Evidence,
    /// The size of each trial's events, by which a file that has lost some is noticed.
    event_bytes: Vec<u64>,
}

pub fn save_evidence(dir: &RunDir, question: Question, evidence: Evidence) -> Result<()> {
    let event_bytes = evidence.trials().iter().map(|trial| dir.event_bytes(trial.number)).collect();
    let header = EvidenceHeader { schema: SCHEMA, experiment: Some(EXPERIMENT), question };
    let file = EvidenceFile { header, evidence, event_bytes };
    let path = dir.evidence();
    let json = serde_json::to_string(&file).on_file("write", &path)?;
    fs::write(&path, secrets::hide_in_json(&json)).on_file("write", &path)
}

impl EvidenceHeader {
    pub fn read(dir: &RunDir) -> Result<Self> {
        read_json(&dir.evidence())
    }

    /// Whether the trials are those that this release's experiment asks for.
    pub fn can_be_judged(&self) -> bool {
        self.experiment == Some(EXPERIMENT)
    }

    /// Reads the trials. Paths below `working_dir` are made relative to it, so that they read as they
    /// did in the run's own report.
    pub fn load_evidence(&self, dir: &RunDir, working_dir: &Path) -> Result<Evidence> {
        let EvidenceFile { evidence, event_bytes: sizes, .. } = read_json(&dir.evidence())?;
        let mut sizes = sizes.into_iter();
        evidence.restored(|trial| {
            let folder = dir.trial(trial.number);
            if sizes.next() != Some(dir.event_bytes(trial.number)) {
                let events = folder.join(EVENTS_FILE);
                return Err("it is missing, or has changed").on_file("use", &events);
            }
            let mut trace = read_trace(&folder)?;
            trace.trust(&self.question.trust);
            trace.shorten_paths(working_dir);
            let trial = trial.with_trace(trace);
            if !trial.is_consistent() {
                return Err("it is damaged").on_file("read", &dir.evidence());
            }
            Ok(trial)
        })
    }
}
