//! Results as a run directory holds them, from which any format can be made later.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Case, DrawReport, Failure, FlagsReport, Report, SCHEMA, SweepReport, shown_path};
use crate::error::{Exit, OnFile, Result};
use crate::probe::Seed;
use crate::trial::{Output, RunDir, read_json, write_json};

/// What became of one probe.
pub type Outcome = std::result::Result<Box<Run>, Failure>;

/// A report, and the evidence behind it.
pub struct Run {
    pub report: Report,
    pub dir: RunDir,
}

pub enum Stored {
    Probe(Outcome),
    Folder(Vec<Outcome>),
    Trace(Box<DrawReport>),
    Flags(Box<FlagsReport>),
    Sweep(Box<SweepReport>, RunDir),
}

/// The report of a folder of probes.
#[derive(Deserialize, Serialize)]
struct Contents {
    schema: u32,
    probes: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum Entry {
    /// Its own run directory, within the folder's.
    Judged(PathBuf),
    Failed(Failure),
}

pub fn case_of(outcome: &Outcome) -> Case<'_> {
    outcome.as_ref().map(|run| run.report.brief())
}

pub fn exit_of(outcome: &Outcome) -> Exit {
    outcome.as_ref().map_or_else(|failure| failure.exit_code, |run| run.report.exit_code)
}

impl Run {
    /// The number of the first trial that rendered `seed` with no intervention.
    pub fn plain_trial(&self, seed: Seed) -> Option<usize> {
        self.report.trials.iter().position(|it| it.plain && it.seed == seed).map(|it| it + 1)
    }

    pub fn output(&self, seed: Seed) -> Result<Output> {
        let number = self.plain_trial(seed).ok_or(format!("it has no render with seed {seed}"));
        Output::open(&self.dir.trial(number.on_file("use", self.dir.path())?))
    }
}

impl Stored {
    /// A folder of frames may hold a `report.json` of the renderer's own.
    pub fn is_at(path: &Path) -> bool {
        let has_report = || {
            let report = read_json::<Value>(&path.join("report.json")).unwrap_or_default();
            ["run_dir", "probes", "exit_code"].iter().any(|field| report.get(field).is_some())
        };
        path.join("trials/01/plan.json").is_file() || has_report()
    }

    pub fn open(path: &Path) -> Result<Self> {
        let dir = RunDir::open(path)?;
        let file = dir.report();
        if !file.is_file() {
            let cause = if path.join("sweep.json").exists() {
                "that sweep did not finish; run it again with this `--run-dir` to resume it"
            } else if dir.trial(1).exists() {
                "that run did not finish"
            } else {
                "it is not a run directory; a report names its own after `evidence in`"
            };
            return Err(cause).on_file("report on", path);
        }
        let value: Value = read_json(&file)?;
        let has = |field| value.get(field).is_some();
        let run_dir = shown_path(dir.path());
        if has("probes") {
            let Contents { probes, .. } = read_json(&file)?;
            let open = |entry| match entry {
                Entry::Judged(name) => Ok(Ok(Self::open_run(RunDir::open(&path.join(name))?)?)),
                Entry::Failed(failure) => Ok(Err(failure)),
            };
            probes.into_iter().map(open).collect::<Result<_>>().map(Self::Folder)
        } else if has("error") {
            Ok(Self::Probe(Err(read_json(&file)?)))
        } else if has("needed") {
            let mut report: Box<FlagsReport> = read_json(&file)?;
            report.run_dir = run_dir;
            Ok(Self::Flags(report))
        } else if has("metrics") {
            let mut report: Box<SweepReport> = read_json(&file)?;
            report.run_dir = run_dir;
            Ok(Self::Sweep(report, dir))
        } else if has("complete") {
            let mut report: Box<DrawReport> = read_json(&file)?;
            report.run_dir = run_dir;
            Ok(Self::Trace(report))
        } else {
            Ok(Self::Probe(Ok(Self::open_run(dir)?)))
        }
    }

    fn open_run(dir: RunDir) -> Result<Box<Run>> {
        let mut report: Report = read_json(&dir.report())?;
        report.run_dir = shown_path(dir.path());
        Ok(Box::new(Run { report, dir }))
    }

    pub fn save_folder(dir: &RunDir, outcomes: &[Outcome]) -> Result<()> {
        let entry = |outcome: &Outcome| match outcome {
            Ok(run) => {
                let own = run.dir.path();
                Entry::Judged(own.strip_prefix(dir.path()).unwrap_or(own).to_owned())
            }
            Err(failure) => Entry::Failed(failure.clone()),
        };
        let probes = outcomes.iter().map(entry).collect();
        write_json(&dir.report(), &Contents { schema: SCHEMA, probes })
    }
}
