//! Gives draws other values, and sees which frames move.

use std::collections::BTreeSet;

use super::RETRIES;
use super::control::Control;
use crate::experiment::Step;
use crate::frames::FrameSet;
use crate::trace::{Id, Origin, Source, SourceKey, reseeded};
use crate::trial::{Perturbation, Pick, Trial};
use crate::verdict::{Facts, Test};

/// The percentiles that a possible choice is sent to.
const ENDS: [u8; 2] = [0, 100];

/// With the ends, these fall one in each eighth of the range, so they reach every option of a
/// choice among up to six. They cost six renders, so only the smallest draws get them.
const BETWEEN: [u8; 6] = [44, 56, 31, 69, 19, 81];
const MOST_VALUES_FOR_BETWEEN: u64 = 16;

/// Each hash seed leaves a set of two in the same order half of the time.
const TRIES_FOR_AN_ORDER: u32 = 12;

/// When to stop trying further values.
#[derive(Clone, Copy)]
pub enum Until<'a> {
    /// Once these frames have moved.
    Moved(&'a FrameSet),
    Exhausted,
}

impl Until<'_> {
    pub fn is_met(self, moved: &FrameSet) -> bool {
        matches!(self, Self::Moved(wanted) if moved.covers(wanted))
    }
}

#[derive(Default)]
pub struct Outcome<'e> {
    pub frames: FrameSet,
    pub trials: Vec<&'e Trial>,
}

impl<'e> Control<'e> {
    /// Tries ordinary values, and then points across the range of any draw that may be a choice.
    pub fn perturb(
        &self,
        sources: &[&Source],
        origin: Origin,
        until: Until,
        facts: &mut Facts,
    ) -> Step<Outcome<'e>> {
        let mut picks = vec![Pick::Any];
        if sources.iter().any(|source| source.may_be_a_choice()) {
            picks.extend(ENDS.map(Pick::EachValue));
        }
        if sources.iter().any(|it| it.may_be_a_choice() && it.fewest <= MOST_VALUES_FOR_BETWEEN) {
            picks.extend(BETWEEN.map(Pick::EachValue));
        }
        let sources: BTreeSet<_> = sources.iter().map(|source| source.key).collect();
        let mut outcome = Outcome::default();
        for pick in picks {
            match self.try_values(&sources, origin, pick)? {
                Ok(trial) => {
                    outcome.frames |= &self.moved(trial)?;
                    outcome.trials.push(trial);
                }
                Err(doubt) => {
                    facts.doubts.push(doubt);
                    return Ok(outcome);
                }
            }
            if until.is_met(&outcome.frames) {
                break;
            }
        }
        // Where the repeats differ visibly, a draw may do as much and not stand out.
        if !outcome.frames.is_empty() || !self.noise.is_visible() {
            facts.tests.push(Test { sources, frames: outcome.frames.clone() });
        }
        Ok(outcome)
    }

    /// Whether some other values for these unseeded draws move the frames, and do so twice.
    pub fn has_a_steady_effect(&self, sources: &[&Source]) -> Step<bool> {
        let sources: BTreeSet<_> = sources.iter().map(|source| source.key).collect();
        let tries = if self.pinned.unsteady.is_empty() { TRIES_FOR_AN_ORDER } else { 1 + RETRIES };
        for salt in 0..tries {
            let (sources, origin, pick) = (sources.clone(), Origin::Unseeded, Pick::Any);
            let change = Some(Perturbation { sources, origin, pick, salt });
            let trial = self.render(|spec| spec.perturbation = change)?;
            if !self.moved(trial)?.is_empty() {
                let again = self.render(|spec| *spec = trial.spec.repeated(1))?;
                return Ok(self.moved_between(trial, again)?.is_empty());
            }
        }
        Ok(false)
    }

    /// A trial that really had the other values and is not blank, or the reason that there is none.
    fn try_values(
        &self,
        sources: &BTreeSet<SourceKey>,
        origin: Origin,
        mut pick: Pick,
    ) -> Step<Result<&'e Trial, String>> {
        for salt in 0..=RETRIES {
            let trial = self.render(|spec| {
                spec.perturbation =
                    Some(Perturbation { sources: sources.clone(), origin, pick, salt });
                // No real seed sends every value of a draw to one point, so a renderer may balk.
                spec.may_fail = matches!(pick, Pick::EachValue(_));
            })?;
            let made: Vec<_> = sources.iter().filter_map(|&key| trial.trace.source(key)).collect();
            if made.is_empty() || !made.iter().all(|source| source.altered) {
                return Ok(Err(format!(
                    "render {} did not make the {origin} draws that it was to change, as if a \
                     cache had answered; turn it off",
                    trial.number
                )));
            }
            if !trial.is_blank() {
                return Ok(Ok(trial));
            }
            if let Pick::EachValue(percentile) = pick {
                pick = Pick::WholeDraw(percentile);
            }
        }
        Ok(Err(format!(
            "the output is blank or NaN for some values of the {origin} draws; turn off any \
             safety checker"
        )))
    }

    /// The streams that the perturbed draws turn out to seed.
    pub fn streams_changed_in(&self, outcome: &Outcome) -> Vec<Id> {
        let reference = &self.reference().trace;
        outcome.trials.iter().flat_map(|trial| reseeded(reference, &trial.trace)).collect()
    }
}
