//! Results for a terminal: the answer first, and the proof after it.

use std::collections::HashMap;

use anstyle::{AnsiColor, Style};

use super::check::{Repeats, Report, TrialRow};
use super::draws::{DrawReport, TracedStream};
use super::streams::StreamRow;
use super::text::{BOLD, DIM, counted, table};
use super::{diagnostic, drift, printable};
use crate::error::Exit;
use crate::trace::{Role, Site};
use crate::verdict::Level;

const MOST_HASHES: usize = 8;
const MOST_RENDERS: usize = 6;

pub fn style_of(exit: Exit) -> Style {
    let colour = match exit {
        Exit::Passed => AnsiColor::Green,
        Exit::Inconclusive => AnsiColor::Yellow,
        _ => AnsiColor::Red,
    };
    colour.on_default().bold()
}

pub fn check(report: &Report) -> String {
    let mut parts = Vec::new();
    if let Some(gate) = &report.gate {
        parts.push(answer(report.exit_code, gate.word(), &gate.reason));
        parts.extend(gate.changes.iter().flat_map(drift::for_terminal));
    }
    parts.push(answer(report.verdict.exit(), report.verdict.name(), &report.summary));
    // Against a baseline, the proof of a sound seed path is not what the reader has come for.
    let in_full = report.gate.is_none() || !report.verdict.passes();
    if in_full {
        parts.push(hashes(report));
        parts.extend((!report.streams.is_empty()).then(|| streams(report)));
    }
    for finding in report.findings.iter().filter(|it| in_full || it.level != Level::Note) {
        parts.push(diagnostic::render(&finding.clone().with_code(finding.code.name())) + "\n");
    }
    parts.push(closing(report));
    parts.join("\n")
}

pub(super) fn answer(exit: Exit, word: &str, sentence: &str) -> String {
    let style = style_of(exit);
    format!("{style}{word}{style:#}  {}\n", printable(sentence))
}

/// One line for a probe among many.
pub fn line(report: &Report, name_width: usize) -> String {
    let style = style_of(report.exit_code);
    let mark = if report.exit_code == Exit::Passed { "ok    " } else { "FAILED" };
    let name = printable(report.name());
    let mut codes: Vec<_> = report.findings.iter().map(|finding| finding.code.name()).collect();
    codes.dedup();
    let line = format!("{name:name_width$}  {:16}  {}", report.verdict, codes.join(", "));
    format!("{style}{mark}{style:#}  {}\n", line.trim_end())
}

/// The hashes that the user would have seen by hand.
fn hashes(report: &Report) -> String {
    let row = |trial: &TrialRow| {
        let shown = trial.frames.iter().take(MOST_HASHES).map(|hash| format!("{hash:.6}"));
        let mut cells: Vec<_> = shown.collect();
        if trial.frames.len() > MOST_HASHES {
            cells.push(format!("and {} more", trial.frames.len() - MOST_HASHES));
        }
        cells.extend(trial.blank.then(|| "(blank)".to_owned()));
        [trial.description.clone(), cells.join(" ")]
    };
    let plain = report.trials.iter().filter(|trial| trial.plain).take(MOST_RENDERS);
    let shape = report.frame_shape.map(|shape| match shape {
        [1, length, 1] => format!(" ({})", counted(length, "value")),
        [h, w, c] => format!(" ({h}x{w}, {})", counted(c, "channel")),
    });
    let heading = format!("frame hashes{}", shape.unwrap_or_default());
    let text = table(["render", &heading], &plain.map(row).collect::<Vec<_>>());
    match report.repeats {
        Repeats { renders: ..3, .. } => text,
        Repeats { renders, distinct } => format!(
            "{text}  {renders} renders with seed {} gave {}\n",
            report.seeds[0],
            counted(distinct, "distinct output")
        ),
    }
}

fn streams(report: &Report) -> String {
    let row = |row: &StreamRow| {
        let reach = row.reach_in_words(report);
        let origin = row.origin.map_or("unknown".to_owned(), |origin| origin.to_string());
        let seeded_at = times(&row.seeded_at, row.count);
        [row.generator.clone(), origin, seeded_at, row.draws.to_string(), reach]
    };
    let headings = ["generator", "origin", "seeded at", ">draws", "reaches the frames"];
    table(headings, &report.streams.iter().map(row).collect::<Vec<_>>())
}

pub(super) fn times(text: &str, count: usize) -> String {
    if count == 1 || text.is_empty() { text.to_owned() } else { format!("{text} (x{count})") }
}

fn closing(report: &Report) -> String {
    let mut lines = Vec::new();
    for finding in &report.allowed {
        let place = finding.site.as_ref().map(|site| format!(" at {site}")).unwrap_or_default();
        lines.push(printable(&format!("allowed: {}{place}", finding.code)));
    }
    for (index, item) in report.limits().iter().enumerate() {
        let lead = if index == 0 { "not tested:" } else { "" };
        lines.push(format!("{DIM}{lead:11} {}{DIM:#}", printable(item)));
    }
    lines.push(report.footer());
    let style = style_of(report.exit_code);
    match (report.expected, &report.unmet[..]) {
        (Some(_), []) if report.gate.is_some() => {}
        (None, _) => {}
        (Some(expected), []) => lines.push(format!("{style}ok{style:#}: {expected}, as expected")),
        (Some(_), unmet) => lines.push(format!("{style}FAILED{style:#}: {}", unmet.join("; "))),
    }
    lines.join("\n") + "\n"
}

pub(super) fn footer(
    (count, noun): (usize, &str),
    on: &impl std::fmt::Display,
    seconds: f64,
    run_dir: &str,
) -> String {
    let renders = counted(count, noun);
    printable(&format!("{renders} on {on} in {seconds:.1} s; evidence in {run_dir}"))
}

pub fn draws(report: &DrawReport) -> String {
    let drawing = || report.streams.iter().filter(|stream| stream.draws > 0 && !stream.is_setup);
    let mut parts = vec![format!(
        "{BOLD}{}{BOLD:#} from {} with seed {}\n",
        counted(drawing().map(|stream| stream.draws).sum::<u64>(), "draw"),
        counted(drawing().count(), "stream"),
        report.seed
    )];
    let mut families: Vec<Vec<&TracedStream>> = Vec::new();
    let mut places = HashMap::new();
    for stream in report.streams.iter().filter(|stream| !stream.is_setup) {
        let place = *places
            .entry((&stream.generator, &stream.seeded_at, stream.rank))
            .or_insert(families.len());
        families.resize_with(families.len().max(place + 1), Vec::new);
        families[place].push(stream);
    }
    parts.extend(families.iter().map(|family| family_of_streams(family)));
    let calls = report.streams.iter().flat_map(|stream| &stream.calls);
    let setup: u64 = calls.filter(|call| call.role == Role::Setup).map(|call| call.draws).sum();
    if setup > 0 {
        parts.push(format!(
            "{} during imports and set-up; --json lists them\n",
            counted(setup, "draw")
        ));
    }
    if !report.complete {
        let causes: String =
            report.unseen.iter().map(|what| format!("\n  {}", printable(what))).collect();
        parts.push(format!("this list is incomplete: some draws could not be observed{causes}\n"));
    }
    parts.push(footer((1, "render"), &report.platform, report.seconds, &report.run_dir) + "\n");
    parts.join("\n")
}

/// Streams that one line began, and the lines that drew from any of them.
fn family_of_streams(family: &[&TracedStream]) -> String {
    const MOST_SEEDS: usize = 4;
    let mut seeds: Vec<_> = family.iter().filter_map(|it| Some(it.seed?.to_string())).collect();
    seeds.dedup();
    if seeds.len() > MOST_SEEDS {
        seeds.splice(MOST_SEEDS.., ["...".to_owned()]);
    }
    let value =
        if seeds.is_empty() { String::new() } else { format!(", seed {}", seeds.join(", ")) };
    let seeded = printable(&times(&family[0].seeded_at, family.len()));
    let name = printable(&family[0].generator);
    let rank = family[0].rank.map(|rank| format!(" in rank {rank}")).unwrap_or_default();
    let heading = format!("{BOLD}{name}{BOLD:#}{rank}  seeded at: {seeded}{value}\n");

    let mut lines: Vec<(u64, u64, String, String)> = Vec::new();
    let mut places = HashMap::new();
    for call in family.iter().flat_map(|stream| &stream.calls).filter(|it| it.role != Role::Setup) {
        let own = call.called_from.iter().find(|site| !site.library).or(call.called_from.first());
        let at =
            call.site.iter().chain(own).map(Site::to_string).collect::<Vec<_>>().join(", from ");
        let api = call.api.clone() + if call.role == Role::Weights { " (weights)" } else { "" };
        let place = *places.entry((api.clone(), at.clone())).or_insert(lines.len());
        if place == lines.len() {
            lines.push((0, 0, api, if at.is_empty() { "an unknown line".to_owned() } else { at }));
        }
        lines[place].0 += call.draws;
        lines[place].1 += call.values;
    }
    if lines.is_empty() {
        return heading + "  no draws\n";
    }
    let row = |(draws, values, api, at): (u64, u64, _, _)| {
        [draws.to_string(), values.to_string(), api, at]
    };
    heading
        + &table([">draws", ">values", "call", "at"], &Vec::from_iter(lines.into_iter().map(row)))
}
