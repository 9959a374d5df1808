//! The result of `seedprobe diff` on two run directories.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::Both;
use crate::base::{Exit, SCHEMA, shown_path};
use crate::judge::{Changes, Drift, GateOutcome, Verdict, outcome_for_runs, run_varies};
use crate::report::check::Report;
use crate::report::text::{BOLD, answer, note_lines, paragraphs, printable};
use crate::report::{drift, github};

/// The result of `diff` on two run directories.
#[derive(Serialize, JsonSchema)]
pub struct RunsReport {
    schema: u32,
    /// Within the tolerance, if there is one.
    same: bool,
    pub exit_code: Exit,
    /// Null if the frames are identical.
    drift: Option<Drift>,
    summary: String,
    runs: Both<RunRow>,
    /// A is `before`, and B is `after`.
    changes: Changes,
    notes: Vec<String>,
    #[serde(skip)]
    outcome: GateOutcome,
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
        let vary = reports.map(|it| run_varies(it.repeats.distinct, &it.frame_verdicts));
        let (outcome, exit_code) = outcome_for_runs(&changes, vary);
        let mut notes = Vec::new();
        for (letter, report, varies) in itertools::izip!(["A", "B"], reports, vary) {
            let is_alone = |&seed: &_| changes.renders.iter().all(|it| it.seed != seed);
            let alone = report.seeds.into_iter().filter(is_alone);
            notes.extend(alone.map(|seed| format!("seed {seed} of {letter} was not compared")));
            if varies {
                notes.push(format!("{letter} does not repeat, so it differs from itself too"));
            }
        }
        let has_maps = changes.renders.iter().any(|it| it.worst.is_some());
        if let Some(folder) = heat_maps.filter(|_| has_maps).map(shown_path) {
            notes.push(format!("heat maps are in {folder}, in a folder for each seed"));
        }
        let [a, b] = reports.map(|report| RunRow {
            path: report.run_dir.clone(),
            target: report.target.clone(),
            verdict: report.verdict,
            device: report.platform.device.clone(),
        });
        Self {
            schema: SCHEMA,
            same: exit_code == Exit::Passed,
            exit_code,
            drift: changes.cause(),
            summary: drift::summary(&changes),
            runs: Both { a, b },
            changes,
            notes,
            outcome,
        }
    }

    pub fn for_terminal(&self) -> String {
        let run = |name: &str, RunRow { path, target, verdict, device }: &RunRow| {
            let text = printable(&format!("{path}: {target} on {device}, {verdict}"));
            format!("  {BOLD}{name}{BOLD:#}  {text}\n")
        };
        github::defuse(&paragraphs(&[
            &answer(self.exit_code, drift::word(self.outcome, self.drift), &self.summary),
            &(run("A (before)", &self.runs.a) + &run("B (now)   ", &self.runs.b)),
            &drift::for_terminal(&self.changes),
            &note_lines(&self.notes),
        ]))
    }
}
