//! The result of a check for a terminal: the answer first, and the proof after it.

use itertools::Itertools;

use super::check::{RepeatCount, Report, TrialRow};
use super::patch::PatchReport;
use super::streams::StreamRow;
use super::text::{DIM, answer, coloured, paragraphs, prefixed, printable, status, table, times};
use super::{diagnostic, drift};
use crate::base::{Exit, counted};
use crate::judge::{Finding, Level};

const MOST_HASHES: usize = 8;
const MOST_RENDERS: usize = 6;

/// How much of a report is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// What bears on the answer.
    Brief,
    Full,
}

pub fn check(report: &Report, detail: Detail) -> String {
    // Against a baseline, the proof of a sound seed path is not what the reader has come for.
    let has_proof = detail == Detail::Full || report.gate.is_none() || !report.verdict.passes();
    let findings = report.diagnostics().filter(|found| has_proof || found.level != Level::Note);
    let tables = [hashes(report, detail), report.node_table().to_string(), streams(report, detail)];
    paragraphs(&[
        &opening(report, has_proof),
        &report.changes().map(drift::for_terminal).unwrap_or_default(),
        &diagnostic::render_all(findings),
        &report.patch.as_ref().map(PatchReport::for_terminal).unwrap_or_default(),
        &tables.iter().filter(|table| has_proof && !table.is_empty()).join("\n"),
        &closing(report, detail),
    ])
}

/// The first line, and under it what the renders showed, unless that is the same.
fn opening(report: &Report, has_proof: bool) -> String {
    let headline = report.headline();
    let mut text = answer(report.exit_code, report.word(), &headline);
    if report.gate.is_some() {
        for line in report
            .unmet
            .iter()
            .cloned()
            .chain(has_proof.then(|| format!("{}: {}", report.verdict, report.cause())))
        {
            text += &format!("{}\n", printable(&line));
        }
    } else if !headline.ends_with(&report.summary) {
        text += &format!("{}\n", printable(&report.summary));
    }
    text
}

/// One line for a probe among many, and under it the whole report if it failed.
pub fn in_folder(report: &Report, name_width: usize, detail: Detail) -> String {
    let name = printable(report.name());
    let codes = report.findings.iter().map(|finding| finding.code).dedup().join(", ");
    let line = format!("{name:name_width$}  {:16}  {codes}", report.verdict);
    let row =
        format!("{}  {}\n", coloured(report.exit_code, status(report.exit_code)), line.trim_end());
    match report.exit_code {
        Exit::Passed => row,
        _ => format!("{row}\n{}\n", check(report, detail)),
    }
}

/// The hashes of the plain renders, which the user would have seen by hand.
fn hashes(report: &Report, detail: Detail) -> String {
    let row = |trial: &TrialRow| {
        let shown = trial.frames.iter().take(MOST_HASHES).map(|hash| format!("{hash:.6}"));
        let more = trial.frames.len().saturating_sub(MOST_HASHES);
        let more = (more > 0).then(|| format!("and {more} more"));
        let blank = trial.blank.then(|| "(blank)".to_owned());
        [trial.description.clone(), shown.chain(more).chain(blank).join(" ")]
    };
    let plain = report.trials.iter().filter(|trial| trial.plain).take(MOST_RENDERS);
    let heading = match report.frame_shape {
        None => "frame hashes",
        Some([samples, channels, _]) if report.is_sound => {
            &format!("hashes ({}, {})", counted(samples, "sample"), counted(channels, "channel"))
        }
        Some([1, length, 1]) => &format!("frame hashes ({})", counted(length, "value")),
        Some([h, w, c]) => &format!("frame hashes ({h}x{w}, {})", counted(c, "channel")),
    };
    let shown = plain.filter(|_| detail == Detail::Full);
    let mut text = table(["render", heading], shown.map(row)).to_string();
    if let RepeatCount { renders: renders @ 3.., distinct } = report.repeats {
        let outputs = counted(distinct, "distinct output");
        text += &format!("  {renders} renders with seed {} gave {outputs}\n", report.seeds[0]);
    }
    text
}

fn streams(report: &Report, detail: Detail) -> String {
    let row = |row: &StreamRow| {
        let (seeded_at, reach) = (times(&row.seeded_at, row.count), row.reach_in_words(report));
        [row.generator.clone(), row.origin_name(), seeded_at, row.draws.to_string(), reach]
    };
    let headings = ["generator", "origin", "seeded at", ">draws", "reaches the frames"];
    let shown =
        report.streams.iter().filter(|row| detail == Detail::Full || row.is_telling(report));
    table(headings, shown.map(row)).to_string()
}

/// What was waived and what was not tested, and the footer.
fn closing(report: &Report, detail: Detail) -> String {
    let mut lines = Vec::new();
    for Finding { code, site, .. } in &report.allowed {
        lines.push(printable(&format!("allowed: {code}{}", prefixed(" at ", site.as_ref()))));
    }
    let usual = if detail == Detail::Full { report.usual_limits() } else { Vec::new() };
    for (index, item) in report.limits().iter().chain(&usual).enumerate() {
        let lead = if index == 0 { "not tested:" } else { "" };
        lines.push(format!("{DIM}{lead:11} {}{DIM:#}", printable(item)));
    }
    lines.push(report.footer());
    lines.join("\n") + "\n"
}
