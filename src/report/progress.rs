//! What is said while the renders go on: each one's question, the time left, leads and early answers.

use std::collections::HashMap;

use itertools::Itertools;

use super::summary::proved_so_far;
use crate::base::{Exit, listed};
use crate::facts::{Facts, Pair};
use crate::judge::{Lead, Level, Ruling, Verdict, side_names};
use crate::target::Target;
use crate::trace::SourceKey;
use crate::trial::{Ops, Perturbation, Spec, Trial};

/// A first render that takes longer than this many seconds is worth making cheaper.
const LONG_RENDER: f64 = 60.0;
const MOST_LINES_NAMED: usize = 2;

/// Words the question that each render answers, from what the earlier ones drew.
#[derive(Default)]
pub struct Questions {
    lines: HashMap<SourceKey, String>,
    has_rendered: bool,
}

impl Questions {
    pub fn learn(&mut self, trial: &Trial) {
        self.has_rendered = true;
        for source in &trial.trace.sources {
            if let Some(site) = trial.trace.chain_of(source).site() {
                self.lines.entry(source.key).or_insert_with(|| site.to_string());
            }
        }
    }

    pub fn of(&self, spec: &Spec) -> String {
        let seed = format!("seed {}", spec.seed_text());
        let subject = spec.side.as_ref().map_or(&seed, |side| &side.label);
        match spec {
            Spec { ops: Some(Ops::Record), .. } => "which op is the first to differ?".to_owned(),
            Spec { ops: Some(Ops::Capture(_)), .. } => {
                "by how much does that op differ?".to_owned()
            }
            Spec { perturbation: Some(change), .. } => self.of_perturbation(change),
            Spec { loans: Some(_), .. } => {
                format!("what does {subject} give with the other side's noise?")
            }
            Spec { reseeded_input: Some((place, _)), .. } => {
                format!("does seed input {} change the frames?", place + 1)
            }
            _ if !spec.flags.is_empty() => format!("do the frames repeat with {}?", spec.flags),
            _ if !spec.zeroed_memory.is_empty() => {
                "does uninitialised memory change the frames?".to_owned()
            }
            _ if !spec.hidden_files.is_empty() => "is a file that it reads a cache?".to_owned(),
            _ if !spec.concurrent_seeds.is_empty() => {
                "do requests at once change each other?".to_owned()
            }
            _ if !spec.after.is_empty() => format!("does an earlier call change {seed}?"),
            _ if !spec.watched => "does watching change the frames?".to_owned(),
            _ if !self.has_rendered => format!("what does {subject} draw?"),
            _ if spec.repeat > 0 && spec.ends.is_some() && spec.repeat != 1 => {
                format!("does {subject} repeat with its unseeded draws held?")
            }
            _ if spec.repeat > 0 || spec.needs_new_process => format!("does {subject} repeat?"),
            _ => format!("does {subject} give other frames?"),
        }
    }

    fn of_perturbation(&self, change: &Perturbation) -> String {
        match &self.lines_of(change)[..] {
            _ if change.sources.is_empty() => "does the hash seed change the frames?".to_owned(),
            [] => format!("do the {} draws change the frames?", change.subject),
            [line] => format!("does the draw at {line} change the frames?"),
            lines => {
                format!("do the draws at {} change the frames?", listed(lines, MOST_LINES_NAMED))
            }
        }
    }

    fn lines_of(&self, change: &Perturbation) -> Vec<&String> {
        change.sources.iter().filter_map(|key| self.lines.get(key)).sorted().dedup().collect()
    }

    /// How many renders are likely to be left, this one included. A search halves its lines with each.
    pub fn renders_left(&self, spec: &Spec, later: &[Spec]) -> usize {
        let lines = spec.perturbation.as_ref().map_or(0, |change| self.lines_of(change).len());
        1 + later.len() + lines.next_power_of_two().ilog2() as usize
    }
}

pub fn lead_in_words(lead: &Lead) -> String {
    format!("not yet proved: {}", lead.message)
}

/// The answer, if the check is sure to fail whatever its other renders show.
pub fn early_answer(facts: &Facts, ruling: &Ruling) -> Option<String> {
    let error = ruling.findings.iter().find(|finding| finding.level == Level::Error);
    let found = match ruling.verdict {
        Verdict::Inconclusive
            if facts.repeats.outputs == 1 && facts.frames.outweighed.is_empty() =>
        {
            error?.message.clone()
        }
        Verdict::Inconclusive => proved_so_far(facts),
        verdict => format!("{verdict}, as {}", proved_so_far(facts)),
    };
    let is_sure = ruling.exit == Exit::Failed || ruling.verdict.exit() == Exit::Failed;
    is_sure.then(|| format!("proved: {found}; the search for the cause goes on"))
}

/// The same for a `verify` whose frames are not the baseline's.
pub const EARLY_DRIFT: &str =
    "proved: the frames differ from the baseline; the search for the cause goes on";

/// The same for two sides that differ.
pub fn early_difference(pair: &Pair) -> String {
    format!("proved: {}; the search for the cause goes on", difference_in_words(pair))
}

pub fn difference_in_words(pair: &Pair) -> String {
    let [reference, other] = side_names(pair);
    let frames = pair.other.name_of(&pair.contrast.changed);
    format!("{other} differs from {reference} in {frames}")
}

/// The advice to make the renders cheaper, if the first took these `seconds` and that is long.
pub fn cheaper_trials(target: &Target, seconds: f64) -> Option<String> {
    let how = match target.steps_argument() {
        Some(name) => format!("lower `{name}`"),
        None => "give it fewer steps".to_owned(),
    };
    (seconds > LONG_RENDER).then(|| {
        format!(
            "that render took {seconds:.0} s. Most seed paths are the same at 2 steps as at 50, so \
             for a quicker check, {how}"
        )
    })
}
