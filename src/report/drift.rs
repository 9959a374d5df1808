//! The changes between two snapshots in words and tables, for every format that shows them.

use serde::Serialize;

use super::text::{DIM, counted, figure, likeness, listed, printable, table};
use super::{Diagnostic, diagnostic};
use crate::baseline::{Cause, Changes, DrawChange, Draws, Setting, Shift};
use crate::trace::Origin;
use crate::verdict::{Finding, Level};

const MOST_PACKAGES: usize = 8;

pub fn summary(changes: &Changes) -> String {
    let count = |of: fn(&Shift) -> usize| changes.renders.iter().map(of).sum::<usize>();
    let total = count(|it| it.before.len().max(it.after.len()));
    let frames = match count(|it| it.changed.len()) {
        _ if total == 1 => "the frame".to_owned(),
        0 if total == 2 => "both frames".to_owned(),
        2 if total == 2 => "both frames".to_owned(),
        changed if changed == total || changed == 0 => format!("all {total} frames"),
        changed => format!("{changed} of {total} frames"),
    };
    match (changes.cause(), changes.tolerance.filter(|_| changes.are_tolerated())) {
        (None, _) => format!("{frames} {} identical", if total == 1 { "is" } else { "are" }),
        (Some(Cause::Noise), _) => format!("the draws changed, and {frames} with them"),
        (Some(Cause::Arithmetic), None) => format!("the same noise gave other values in {frames}"),
        (Some(Cause::Arithmetic), Some(most)) => {
            format!("the same noise gave other values in {frames}, within {}", figure(most))
        }
        (Some(Cause::Unknown), _) => {
            format!("{frames} changed, and what may have drawn their noise cannot be watched")
        }
    }
}

pub fn diagnostic(changes: &Changes) -> Option<Diagnostic> {
    let DrawChange { seed, before, after, .. } = changes.draw.as_ref()?;
    let size = |it: &Draws| {
        let (draws, values) = (counted(it.draws, "draw"), counted(it.values, "value"));
        format!("{draws} and {values} from {}, {}", it.generator, it.origin)
    };
    let (message, label) = match (before, after) {
        (_, Some(after)) if after.origin == Origin::Unseeded => {
            ("an unseeded draw reaches the frames", "this differs in every render")
        }
        (None, _) => ("a draw was added", "this draw is new"),
        (_, None) => ("a draw was removed", "this draw is no longer made"),
        _ => ("a draw gives other values", "the first draw that differs"),
    };
    let proof = match (before.as_ref().map(size), after.as_ref().map(size)) {
        (Some(before), Some(after)) if before == after => format!("on both sides, {after}"),
        (Some(before), Some(after)) => format!("before, {before}; now, {after}"),
        (before, after) => before.or(after)?,
    };
    let level = if changes.cause() == Some(Cause::Noise) { Level::Error } else { Level::Note };
    let effect = if level == Level::Note { ", with no effect on the frames" } else { "" };
    let draws = after.as_ref().or(before.as_ref())?;
    let found = match &draws.at[..] {
        at @ [_, ..] if draws.sites.is_empty() => {
            Finding::new("noise", level, format!("{message}{effect}: {}", at.join(", from ")))
        }
        _ => {
            Finding::new("noise", level, message.to_owned() + effect).at_sites(&draws.sites, label)
        }
    };
    Some(found.proof(format!("with seed {seed}: {proof}")))
}

#[derive(Serialize)]
pub struct Tables {
    /// The seed, its frames, the largest difference, PSNR, and what that looks like.
    pub frames: Vec<[String; 5]>,
    /// A name, before, and after.
    pub environment: Vec<[String; 3]>,
    pub notes: Vec<String>,
}

impl Tables {
    pub fn of(changes: &Changes) -> Self {
        let setting = |it: &Setting| {
            let [before, after] =
                [&it.before, &it.after].map(|it| it.clone().unwrap_or("-".into()));
            [it.title(), before, after]
        };
        let changed = changes.renders.iter().filter(|_| changes.cause().is_some());
        let settings = changes.environment.iter().filter(|it| !it.is_lone_package());
        Self {
            frames: changed.map(frames).collect(),
            environment: settings.map(setting).collect(),
            notes: notes(changes),
        }
    }
}

fn frames(shift: &Shift) -> [String; 5] {
    let (before, after) = (shift.before.len(), shift.after.len());
    let changed = match shift.changed.among(before.max(after)) {
        _ if shift.changed.is_empty() => "none".to_owned(),
        frames if before == after => frames,
        frames => format!("{frames}; {before} became {after}"),
    };
    let [largest, psnr, looks] = shift.worst.map_or_else(Default::default, |worst| {
        let psnr = worst.psnr.map_or("-".to_owned(), |psnr| format!("{psnr:.1} dB"));
        // Here `noise` alone would be taken for the drift.
        [figure(worst.largest), psnr, likeness(&worst).replace("noise", "faint speckle")]
    });
    [shift.seed.to_string(), changed, largest, psnr, looks]
}

fn notes(changes: &Changes) -> Vec<String> {
    let mut notes = Vec::new();
    let lone = |side: fn(&Setting) -> bool| {
        let packages = changes.environment.iter().filter(|it| it.is_lone_package() && side(it));
        let names: Vec<_> = packages.map(|it| it.name.clone()).collect();
        (!names.is_empty()).then(|| listed(&names, MOST_PACKAGES))
    };
    notes.extend(lone(|it| it.before.is_some()).map(|it| format!("imported only before: {it}")));
    notes.extend(lone(|it| it.after.is_some()).map(|it| format!("imported only now: {it}")));

    let any = |test: fn(&Shift) -> bool| changes.renders.iter().any(test);
    let mut note = |applies: bool, text: &str| notes.extend(applies.then(|| text.to_owned()));
    let cause = changes.cause();
    note(
        cause == Some(Cause::Noise) && changes.draw.is_none(),
        "the draws that differ are those of the initial weights",
    );
    note(
        cause == Some(Cause::Arithmetic) && changes.environment.is_empty(),
        "nothing in the environment differs, so look at the code, the weights and the inputs",
    );
    note(
        any(|it| {
            it.changed.iter().any(|frame| {
                frame < it.before.len().min(it.after.len()) && !it.compared.contains(frame)
            })
        }),
        "some of the frames were not kept, or are damaged, so their change cannot be measured",
    );
    note(any(|it| it.measured != it.compared), "some frames have another shape or type");
    if changes.tolerance.is_some() && !changes.are_acceptable() {
        let is_measured = !any(|it| it.measured != it.changed);
        note(cause != Some(Cause::Arithmetic), "a tolerance accepts only a drift in arithmetic");
        note(cause == Some(Cause::Arithmetic) && is_measured, "the change is over the tolerance");
        note(!is_measured, "a tolerance accepts only what can be measured");
    }
    notes
}

/// Paragraphs.
pub fn for_terminal(changes: &Changes) -> Vec<String> {
    let Tables { frames, environment, notes } = Tables::of(changes);
    let mut parts = Vec::from_iter(diagnostic(changes).map(|it| diagnostic::render(&it) + "\n"));
    if !frames.is_empty() {
        parts.push(table([">seed", "changed", ">largest", ">PSNR", "looks like"], &frames));
    }
    if !environment.is_empty() {
        parts.push(table(["environment", "before", "now"], &environment));
    }
    if !notes.is_empty() {
        parts.push(
            notes.iter().map(|it| format!("{DIM}note:{DIM:#} {}\n", printable(it))).collect(),
        );
    }
    parts
}
