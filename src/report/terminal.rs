//! The result of a check for a terminal: the answer first, and the proof after it.

use itertools::Itertools;

use super::check::{RepeatCount, Report, TrialRow};
use super::streams::StreamRow;
use super::text::{DIM, Table, answer, coloured, paragraphs, prefixed, printable, table, times};
use super::{diagnostic, drift};
use crate::base::{Exit, counted};
use crate::judge::{Finding, Level};

const MOST_HASHES: usize = 8;
const MOST_RENDERS: usize = 6;

pub fn check(report: &Report) -> String {
    let gate = report.gate.as_ref().map(|it| answer(report.exit_code, it.word(), &it.reason));
    // Against a baseline, the proof of a sound seed path is not what the reader has come for.
    let in_full = report.gate.is_none() || !report.verdict.passes();
    let findings = report.findings.iter().filter(|it| in_full || it.level != Level::Note);
    paragraphs(&[
        &gate.unwrap_or_default(),
        &report.changes().map(drift::for_terminal).unwrap_or_default(),
        &answer(report.verdict.exit(), report.verdict.name(), &report.summary),
        &if in_full {
            paragraphs(&[&hashes(report), &report.node_table(), &streams(report)])
        } else {
            String::new()
        },
        &diagnostic::render_all(findings.map(Finding::named)),
        &closing(report),
    ])
}

/// One line for a probe among many, and under it the whole report if it failed.
pub fn in_folder(report: &Report, name_width: usize) -> String {
    let name = printable(report.name());
    let codes = report.findings.iter().map(|finding| finding.code).dedup().join(", ");
    let line = format!("{name:name_width$}  {:16}  {codes}", report.verdict);
    match report.exit_code {
        Exit::Passed => format!("{}  {}\n", coloured(Exit::Passed, "ok    "), line.trim_end()),
        exit => format!("{}  {}\n\n{}\n", coloured(exit, "FAILED"), line.trim_end(), check(report)),
    }
}

/// The hashes of the plain renders, which the user would have seen by hand.
fn hashes(report: &Report) -> String {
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
    let mut text = table(["render", heading], plain.map(row)).to_string();
    if let RepeatCount { renders: renders @ 3.., distinct } = report.repeats {
        let outputs = counted(distinct, "distinct output");
        text += &format!("  {renders} renders with seed {} gave {outputs}\n", report.seeds[0]);
    }
    text
}

fn streams(report: &Report) -> Table {
    let row = |row: &StreamRow| {
        let (seeded_at, reach) = (times(&row.seeded_at, row.count), row.reach_in_words(report));
        [row.generator.clone(), row.origin_name(), seeded_at, row.draws.to_string(), reach]
    };
    let headings = ["generator", "origin", "seeded at", ">draws", "reaches the frames"];
    table(headings, report.streams.iter().map(row))
}

/// What was waived and what was not tested, the footer, and whether the expectation was met.
fn closing(report: &Report) -> String {
    let mut lines = Vec::new();
    for Finding { code, site, .. } in &report.allowed {
        lines.push(printable(&format!("allowed: {code}{}", prefixed(" at ", site.as_ref()))));
    }
    for (index, item) in report.limits().iter().enumerate() {
        let lead = if index == 0 { "not tested:" } else { "" };
        lines.push(format!("{DIM}{lead:11} {}{DIM:#}", printable(item)));
    }
    lines.push(report.footer());
    let mark = |word| coloured(report.exit_code, word);
    lines.extend(report.expected.and_then(|expected| match &report.unmet[..] {
        [] => report.gate.is_none().then(|| format!("{}: {expected}, as expected", mark("ok"))),
        unmet => Some(format!("{}: {}", mark("FAILED"), unmet.join("; "))),
    }));
    lines.join("\n") + "\n"
}
