//! Results as a run directory holds them, from which any format can be made later.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::Report;
use super::compare::CompareReport;
use super::draws::DrawReport;
use super::flags::FlagsReport;
use super::overview::{Case, Failure};
use super::sweep::SweepReport;
use crate::base::{
    Exit, OnFile, Result, SCHEMA, Seed, read_json, relative_to, shown_path, write_report,
};
use crate::trial::{Output, RunDir};

/// A pass keeps an output with replaced values only up to this size, for the pictures of a later page.
const MOST_BYTES_OF_A_VARIATION: u64 = 4 << 20;

/// What became of one probe.
pub type ProbeResult = Result<Box<Run>, Failure>;

/// A report, and the evidence behind it.
pub struct Run {
    pub report: Report,
    pub dir: RunDir,
}

/// The result of any command that makes a run directory.
pub enum StoredRun {
    Probe(ProbeResult),
    Folder(Vec<ProbeResult>, RunDir),
    Trace(Box<DrawReport>),
    Flags(Box<FlagsReport>),
    Sweep(Box<SweepReport>, RunDir),
    Compare(Box<CompareReport>, RunDir),
}

/// The report of a folder of probes.
#[derive(Deserialize, Serialize)]
struct Contents {
    schema: u32,
    probes: Vec<FolderEntry>,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum FolderEntry {
    /// Its own run directory, within the folder's.
    Judged(PathBuf),
    Failed(Failure),
}

pub fn case_of(result: &ProbeResult) -> Case<'_> {
    result.as_ref().map(|run| run.report.overview())
}

impl Run {
    /// The number of the first trial that rendered `seed` with no intervention.
    pub fn plain_trial(&self, seed: Seed) -> Option<usize> {
        let plain = (1..).zip(&self.report.trials).filter(|(_, row)| row.plain && row.seed == seed);
        plain.min_by_key(|(_, row)| row.replaced).map(|(number, _)| number)
    }

    /// The frames of that trial.
    pub fn output(&self, seed: Seed) -> Result<Output> {
        let number = self.plain_trial(seed).ok_or(format!("it has no render with seed {seed}"));
        Output::open(&self.dir.trial(number.on_file("use", self.dir.path())?))
    }

    /// The folders of a pass's trials whose output is large, and that no plain render has. A later trial
    /// may refer to the files of an earlier one, so it comes first.
    fn large_variations(&self) -> Vec<PathBuf> {
        let Report { trials, verdict, exit_code, .. } = &self.report;
        if *exit_code != Exit::Passed || !verdict.passes() {
            return Vec::new();
        }
        let plain: HashSet<_> =
            trials.iter().filter(|row| row.plain).map(|row| &row.frames).collect();
        let varied = trials.iter().enumerate().filter(|(_, row)| !plain.contains(&row.frames));
        let is_large = |folder: &PathBuf| {
            Output::open(folder).is_ok_and(|output| output.bytes() > MOST_BYTES_OF_A_VARIATION)
        };
        varied.rev().map(|(place, _)| self.dir.trial(place + 1)).filter(is_large).collect()
    }
}

impl StoredRun {
    /// Leaves each pass with one output for each seed, once its documents have been made.
    pub fn free_variations(&self) {
        let (results, dir) = match self {
            Self::Probe(one @ Ok(run)) => (std::slice::from_ref(one), &run.dir),
            Self::Folder(all, dir) => (&all[..], dir),
            _ => return,
        };
        let folders =
            Vec::from_iter(results.iter().flatten().flat_map(|run| run.large_variations()));
        if !folders.is_empty() {
            dir.remove_under_seal(|| folders.iter().for_each(|folder| Output::free(folder)));
        }
    }

    /// One for each probe. A trace has none, as it has no verdict.
    pub fn cases(&self) -> Vec<Case<'_>> {
        match self {
            Self::Probe(one) => vec![case_of(one)],
            Self::Folder(all, _) => all.iter().map(case_of).collect(),
            Self::Trace(_) => Vec::new(),
            Self::Flags(report) => vec![Ok(report.overview())],
            Self::Compare(report, _) => vec![Ok(report.overview())],
            Self::Sweep(report, _) => vec![Ok(report.overview())],
        }
    }

    /// Whether `path` is a run directory. A folder of frames may have a `report.json` too.
    pub fn is_at(path: &Path) -> bool {
        let has_report = || {
            let report = read_json::<Value>(&path.join("report.json")).unwrap_or_default();
            ["run_dir", "probes", "exit_code"].iter().any(|field| report.get(field).is_some())
        };
        path.join("trials/01/plan.json").is_file() || has_report()
    }

    /// Reads a run, whose kind is told by the fields of its report.
    pub fn open(path: &Path) -> Result<Self> {
        let dir = RunDir::open(path)?;
        let file = dir.report();
        if !file.is_file() {
            let cause = if path.join("sweep.json").exists() {
                "that sweep did not finish; run it again with this `--run-dir` to resume it"
            } else if dir.journal().exists() {
                "that run did not finish; run it again with this `--run-dir` to resume it"
            } else if dir.trial(1).exists() {
                "that run did not finish"
            } else {
                "it is not a run directory; a report names its own after `evidence in`"
            };
            return Err(cause).on_file("report on", path);
        }
        let value: Value = read_json(&file)?;
        let has = |field| value.get(field).is_some();
        if has("probes") {
            let Contents { probes, .. } = read_json(&file)?;
            let open = |entry| match entry {
                FolderEntry::Judged(name) => open_check(RunDir::open(&path.join(name))?).map(Ok),
                FolderEntry::Failed(failure) => Ok(Err(failure)),
            };
            probes.into_iter().map(open).collect::<Result<_>>().map(|all| Self::Folder(all, dir))
        } else if has("error") && !has("stopped") {
            Ok(Self::Probe(Err(read_json(&file)?)))
        } else if has("needed") {
            Ok(Self::Flags(read_report(&dir)?))
        } else if has("comparisons") {
            Ok(Self::Compare(read_report(&dir)?, dir))
        } else if has("metrics") {
            Ok(Self::Sweep(read_report(&dir)?, dir))
        } else if has("complete") {
            Ok(Self::Trace(read_report(&dir)?))
        } else {
            Ok(Self::Probe(Ok(open_check(dir)?)))
        }
    }

    /// Writes the report of a folder, which lists where each probe's own is.
    pub fn save_folder(dir: &RunDir, results: &[ProbeResult]) -> Result<()> {
        let entry = |result: &ProbeResult| match result {
            Ok(run) => FolderEntry::Judged(relative_to(dir.path(), run.dir.path()).to_owned()),
            Err(failure) => FolderEntry::Failed(failure.clone()),
        };
        let probes = results.iter().map(entry).collect();
        write_report(&dir.report(), &Contents { schema: SCHEMA, probes })
    }
}

impl From<Run> for StoredRun {
    fn from(run: Run) -> Self {
        Self::Probe(Ok(Box::new(run)))
    }
}

fn open_check(dir: RunDir) -> Result<Box<Run>> {
    Ok(Box::new(Run { report: read_report(&dir)?, dir }))
}

/// The report in `dir`, with the place where that is now: it may have been moved.
fn read_report<T: DeserializeOwned>(dir: &RunDir) -> Result<T> {
    let mut report: Value = read_json(&dir.report())?;
    report["run_dir"] = shown_path(dir.path()).into();
    let report = T::deserialize(report).map_err(|cause| format!("it is damaged: {cause}"));
    report.on_file("read", &dir.report())
}
