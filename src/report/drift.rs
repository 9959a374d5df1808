//! What `record` and `verify` add to the result of a check, and the changes between two snapshots
//! in words and tables.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::Report;
use super::diagnostic::{self, Diagnostic};
use super::gaps::doubt_in_words;
use super::summary::trust_in_words;
use super::text::{Table, likeness, note_lines, paragraphs, prefixed, psnr, table};
use crate::base::{counted, figure, listed};
use crate::facts::Draws;
use crate::judge::{
    Changes, DrawChange, Drift, Finding, GateFacts, GateOutcome, GateRuling, Level, Refusal,
    RenderChange, SettingChange, SettingKind,
};
use crate::trace::Origin;

const MOST_PACKAGES: usize = 8;

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Gate {
    pub baseline: String,
    pub outcome: GateOutcome,
    /// A sentence whose wording may change.
    pub reason: String,
    /// Null if the frames are identical, and for `record`.
    pub drift: Option<Drift>,
    /// Null for `record`.
    pub changes: Option<Changes>,
}

impl Gate {
    /// `report` is of the check alone.
    pub fn new(baseline: String, facts: &GateFacts, ruling: &GateRuling, report: &Report) -> Self {
        let why = ruling.refusal.as_ref().map(|refusal| match refusal {
            Refusal::Varies => "the renderer does not repeat".to_owned(),
            Refusal::Unproved(doubt) => doubt_in_words(doubt),
            Refusal::CheckFails => "the check fails".to_owned(),
            Refusal::CheckFailsAnew(verdict) => format!("the check fails, and is now {verdict}"),
        });
        let reason = match (why, facts.changes.map(summary)) {
            (None, None) => {
                let sounds = report.sounds.len();
                let kinds = [
                    (report.frame_verdicts.len().saturating_sub(sounds), "frame"),
                    (sounds, "sound"),
                ];
                let held = kinds.into_iter().filter(|kind| kind.0 > 0);
                let frames =
                    Vec::from_iter(held.map(|(count, noun)| counted(count, noun))).join(" and ");
                let [a, b] = report.seeds;
                let now = if facts.earlier.is_some() { "was replaced, and now " } else { "" };
                format!("{baseline} {now}holds {frames} for each of seeds {a} and {b}")
            }
            (Some(why), None) if facts.writes => format!("{baseline} was not written: {why}"),
            (Some(why), None) if ruling.outcome == GateOutcome::Drifted => {
                format!("the frames differ from {baseline}, and the cause is not known: {why}")
            }
            (Some(why), None) => why,
            (None, Some(found)) if facts.writes => format!("{found}; {baseline} is up to date now"),
            (None, Some(found)) => found,
            (Some(why), Some(found)) => {
                let link = if ruling.outcome == GateOutcome::Drifted { "; also," } else { ", but" };
                let left = if facts.writes { &format!(", so {baseline} is unchanged") } else { "" };
                format!("{found}{link} {why}{left}")
            }
        };
        let trusted = report.trusted.iter().filter(|_| ruling.refusal.is_none());
        let reason = reason + &trust_in_words(trusted);
        let (drift, changes) = (facts.changes.and_then(Changes::cause), facts.changes.cloned());
        Self { baseline, outcome: ruling.outcome, reason, drift, changes }
    }

    pub fn word(&self) -> &'static str {
        word(self.outcome, self.drift)
    }
}

/// The first word of the answer. A drift is called by its cause.
pub fn word(outcome: GateOutcome, drift: Option<Drift>) -> &'static str {
    match (outcome, drift) {
        (GateOutcome::Drifted, _) => drift.unwrap_or(Drift::Unknown).into(),
        _ => outcome.into(),
    }
}

/// What changed and why, in one sentence.
pub fn summary(changes: &Changes) -> String {
    let count = |of: fn(&RenderChange) -> usize| changes.renders.iter().map(of).sum::<usize>();
    let total = count(|it| it.before.len().max(it.after.len()));
    let sounds = (count(|it| (&it.changed & &it.sounds).len()), count(|it| it.sounds.len()));
    let pictures = (count(|it| it.changed.len()) - sounds.0, total.saturating_sub(sounds.1));
    let has_change = pictures.0 + sounds.0 > 0;
    let in_words = |((changed, all), noun): ((usize, usize), &str)| match changed {
        _ if all == 0 || (has_change && changed == 0) => None,
        _ if all == 1 => Some(format!("the {noun}")),
        0 | 2 if all == 2 => Some(format!("both {noun}s")),
        _ if changed == all || changed == 0 => Some(format!("all {all} {noun}s")),
        _ => Some(format!("{changed} of {all} {noun}s")),
    };
    let kinds = [(pictures, "frame"), (sounds, "sound")];
    let frames = Vec::from_iter(kinds.into_iter().filter_map(in_words)).join(" and ");
    match (changes.cause(), changes.tolerance.filter(|_| changes.are_tolerated())) {
        (None, _) => format!("{frames} {} identical", if total == 1 { "is" } else { "are" }),
        (Some(Drift::Noise), _) => format!("the draws changed, and {frames} with them"),
        (Some(Drift::Arithmetic), None) => format!("the same noise gave other values in {frames}"),
        (Some(Drift::Arithmetic), Some(most)) => {
            format!("the same noise gave other values in {frames}, within {}", figure(most))
        }
        (Some(Drift::Unknown), _) if changes.renders.iter().any(|it| it.rests_on_removal) => {
            format!("{frames} changed as by rounding, and a draw that is gone cannot be tested")
        }
        (Some(Drift::Unknown), _) => {
            format!("{frames} changed, and what may have drawn their noise cannot be watched")
        }
    }
}

/// The first draw that differs, shown like a finding.
pub fn diagnostic(changes: &Changes) -> Option<Diagnostic> {
    let DrawChange { seed, before, after, .. } = changes.draw.as_ref()?;
    let size = |it: &Draws| {
        let (draws, values) = (counted(it.draws, "draw"), counted(it.values, "value"));
        let values = prefixed(" and ", (it.values > 0).then_some(values));
        format!("{draws}{values} from {}, {}", it.generator, it.origin)
    };
    let (message, label) = match (before, after) {
        (_, Some(after)) if after.origin == Origin::Unseeded => {
            ("an unseeded draw reaches the frames", "this differs in every render")
        }
        (None, _) => ("a draw was added", "this draw is new"),
        (_, None) => ("a draw was removed", "this draw is no longer made"),
        (Some(before), Some(after)) if before.draws != after.draws => {
            ("a line draws more or less often", "the first draw that differs")
        }
        _ => ("a draw gives other values", "the first draw that differs"),
    };
    let proof = match (before.as_ref().map(size), after.as_ref().map(size)) {
        (Some(before), Some(after)) if before == after => format!("on both sides, {after}"),
        (Some(before), Some(after)) => format!("before, {before}; now, {after}"),
        (before, after) => before.or(after)?,
    };
    let level = changes.draw_level();
    let is_untested = changes.renders.iter().any(|it| it.rests_on_removal);
    let effect =
        if level == Level::Note && !is_untested { ", with no effect on the frames" } else { "" };
    let draws = after.as_ref().or(before.as_ref())?;
    let found = if draws.sites.is_empty() && !draws.at.is_empty() {
        Finding::new("noise", level, format!("{message}{effect}: {}", draws.at.join(", from ")))
    } else {
        Finding::new("noise", level, message.to_owned() + effect).at_sites(&draws.sites, label)
    };
    Some(found.proof(format!("with seed {seed}: {proof}")))
}

/// A row for each seed, if any frame changed.
pub fn frames(changes: &Changes) -> Table {
    let row = |change: &RenderChange| {
        let (before, after) = (change.before.len(), change.after.len());
        let changed = match change.changed.among_with(before.max(after), &change.sounds) {
            _ if change.changed.is_empty() => "none".to_owned(),
            frames if before == after => frames,
            frames => format!("{frames}; {before} became {after}"),
        };
        let [largest, psnr, looks] = change.worst.map_or_else(Default::default, |worst| {
            // Here `noise` alone would be taken for the drift.
            let looks = likeness(&worst).replace("noise", "faint speckle");
            [figure(worst.largest), psnr(&worst), looks]
        });
        [change.seed.to_string(), changed, largest, psnr, looks]
    };
    let changed = changes.renders.iter().filter(|_| changes.cause().is_some());
    table([">seed", "changed", ">largest", ">PSNR", "looks like"], changed.map(row))
}

/// A row for each option, argument or file that differs.
pub fn inputs(changes: &Changes) -> Table {
    let inputs = changes.environment.iter().filter(|it| it.is_input());
    table(["input", "before", "now"], inputs.map(setting_row))
}

/// A row for each setting or version that differs.
pub fn environment(changes: &Changes) -> Table {
    let settings = changes.environment.iter().filter(|it| !it.is_input() && !it.is_lone_package());
    table(["environment", "before", "now"], settings.map(setting_row))
}

fn setting_row(change: &SettingChange) -> [String; 3] {
    let [before, after] =
        [&change.before, &change.after].map(|it| it.clone().unwrap_or("-".into()));
    let kind = match change.kind {
        SettingKind::Argument => "--arg ",
        SettingKind::File => "the file ",
        _ => "",
    };
    [format!("{kind}{}", change.name), before, after]
}

pub fn notes(changes: &Changes) -> Vec<String> {
    let mut notes = Vec::new();
    for (when, was_there) in [("before", true), ("now", false)] {
        let lone = changes.environment.iter().filter(|it| it.is_lone_package());
        let names = lone.filter(|it| it.before.is_some() == was_there).map(|it| &it.name);
        let names = listed(names, MOST_PACKAGES);
        notes.extend((!names.is_empty()).then(|| format!("imported only {when}: {names}")));
    }

    let any = |test: fn(&RenderChange) -> bool| changes.renders.iter().any(test);
    let mut note = |applies: bool, text: &str| notes.extend(applies.then(|| text.to_owned()));
    let is_arithmetic = changes.cause() == Some(Drift::Arithmetic);
    let is_weights = changes.cause() == Some(Drift::Noise) && changes.draw.is_none();
    note(
        any(|it| it.has_new_sound),
        "the baseline does not say whether there was a sound, so the sound is not compared; `--update` adds it",
    );
    note(is_weights, "the draws that differ are those of the initial weights");
    note(
        is_arithmetic && changes.environment.is_empty(),
        "nothing that the baseline records differs, so look at the code, and at what it does not record",
    );
    let lacks_frames = any(|it| {
        (&it.changed - &it.compared).iter().any(|frame| frame < it.before.len().min(it.after.len()))
    });
    note(
        lacks_frames,
        "some of the frames were not kept, or are damaged, so their change cannot be measured",
    );
    note(any(|it| it.measured != it.compared), "some frames have another shape or type");
    if changes.tolerance.is_some() && !changes.are_acceptable() {
        let is_measured = !any(|it| it.measured != it.changed);
        note(!is_arithmetic, "a tolerance accepts only a drift in arithmetic");
        note(is_arithmetic && is_measured, "the change is over the tolerance");
        note(!is_measured, "a tolerance accepts only what can be measured");
    }
    notes
}

pub fn for_terminal(changes: &Changes) -> String {
    let draw = diagnostic::render_all(diagnostic(changes));
    let notes = note_lines(&notes(changes));
    paragraphs(&[&inputs(changes), &draw, &frames(changes), &environment(changes), &notes])
}
