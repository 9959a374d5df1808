//! The result of `seedprobe diff` on two run directories.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::super::terminal::answer;
use super::super::text::{BOLD, DIM, printable, shown_path};
use super::super::{Report, SCHEMA, drift, github};
use super::Both;
use crate::baseline::{Cause, Changes};
use crate::error::Exit;
use crate::verdict::Verdict;

/// The result of `diff` on two run directories.
#[derive(Serialize, JsonSchema)]
pub struct RunsReport {
    schema: u32,
    /// Within the tolerance, if there is one.
    same: bool,
    pub exit_code: Exit,
    /// Null if the frames are identical.
    drift: Option<Cause>,
    summary: String,
    runs: Both<RunRow>,
    /// A is `before`, and B is `after`.
    changes: Changes,
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct RunRow {
    path: String,
    target: String,
    verdict: Verdict,
    device: String,
}

impl RunsReport {
    pub fn new(reports: [&Report; 2], changes: Changes, heat_maps: Option<&Path>) -> Self {
        let same = changes.are_acceptable() && !reports.iter().any(|report| report.varies());
        let mut notes = Vec::new();
        for (letter, report) in ["A", "B"].into_iter().zip(reports) {
            let alone = report
                .seeds
                .iter()
                .filter(|&&seed| changes.renders.iter().all(|it| it.seed != seed));
            notes.extend(alone.map(|seed| format!("seed {seed} of {letter} was not compared")));
            if report.varies() {
                notes.push(format!("{letter} does not repeat, so it differs from itself too"));
            }
        }
        if let Some(folder) =
            heat_maps.filter(|_| changes.renders.iter().any(|it| it.worst.is_some()))
        {
            notes.push(format!(
                "heat maps are in {}, in a folder for each seed",
                shown_path(folder)
            ));
        }
        let [a, b] = reports.map(|report| RunRow {
            path: report.run_dir.clone(),
            target: report.target.clone(),
            verdict: report.verdict,
            device: report.platform.device.clone(),
        });
        Self {
            schema: SCHEMA,
            same,
            exit_code: if same { Exit::Passed } else { Exit::Failed },
            drift: changes.cause(),
            summary: drift::summary(&changes),
            runs: Both { a, b },
            changes,
            notes,
        }
    }

    pub fn for_terminal(&self) -> String {
        let word = match self.drift {
            _ if !self.same && self.changes.are_acceptable() => "refused",
            None => "same",
            Some(_) if self.same => "tolerated",
            Some(cause) => cause.name(),
        };
        let run = |name: &str, RunRow { path, target, verdict, device }: &RunRow| {
            let text = printable(&format!("{path}: {target} on {device}, {verdict}"));
            format!("  {BOLD}{name}{BOLD:#}  {text}\n")
        };
        let mut parts = vec![answer(self.exit_code, word, &self.summary)];
        parts.push(run("A (before)", &self.runs.a) + &run("B (now)   ", &self.runs.b));
        parts.extend(drift::for_terminal(&self.changes));
        let notes = self.notes.iter().map(|it| format!("{DIM}note:{DIM:#} {}\n", printable(it)));
        parts.extend(Some(notes.collect::<String>()).filter(|it| !it.is_empty()));
        github::defuse(&parts.join("\n"))
    }
}
