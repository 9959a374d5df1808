//! Gives draws other values, and sees which frames move.

use std::collections::BTreeSet;

use super::RETRIES;
use super::control::Control;
use super::renders::MOST_HASH_SEEDS;
use crate::experiment::evidence::Step;
use crate::facts::{Doubt, DrawTest, Facts};
use crate::frames::FrameSet;
use crate::protocol::{Id, Pick};
use crate::trace::{Origin, Source, SourceKey, reseeded};
use crate::trial::{Perturbation, Spec, Subject, Trial};

/// The two ends of a draw's range, which a possible choice is sent to first.
pub const ENDS: [Pick; 2] = [Pick::EachValue(100), Pick::EachValue(0)];

/// With the ends, these percentiles fall one in each eighth of the range, so they reach every option
/// of a choice among up to six. They cost six renders, so only the smallest draws get them.
const BETWEEN: [u8; 6] = [44, 56, 31, 69, 19, 81];
const MOST_VALUES_FOR_BETWEEN: u64 = 16;
/// If the draws have more outcomes than this between them, the six points stand in for those.
const MOST_POINTS: usize = 2 * BETWEEN.len();

/// When to stop trying further values.
#[derive(Clone, Copy)]
pub enum Until<'a> {
    AllMoved(&'a FrameSet),
    AnyMoved(&'a FrameSet),
    Exhausted,
}

impl Until<'_> {
    pub fn is_met(self, moved: &FrameSet) -> bool {
        match self {
            Self::AllMoved(wanted) => moved.covers(wanted),
            Self::AnyMoved(wanted) => !(moved & wanted).is_empty(),
            Self::Exhausted => false,
        }
    }
}

/// One way of choosing the other values.
#[derive(Clone, Copy, PartialEq)]
pub struct Attempt {
    pub pick: Pick,
    pub salt: u32,
}

impl Attempt {
    pub fn first(pick: Pick) -> Self {
        Self { pick, salt: 0 }
    }
}

/// The trials of one perturbation, and all the frames that they moved.
#[derive(Default)]
pub struct PerturbResult<'e> {
    pub frames: FrameSet,
    pub trials: Vec<&'e Trial>,
    /// The first attempt that moved any frame, and the frames that it moved.
    pub first_move: Option<(Attempt, FrameSet)>,
}

pub fn keys_of(sources: &[&Source]) -> BTreeSet<SourceKey> {
    sources.iter().map(|source| source.key).collect()
}

impl<'e> Control<'e> {
    /// The picks to try first: ordinary values, or the ends of the range if a draw may be a choice.
    /// A larger draw gets ordinary values under any pick.
    pub fn first_picks(&self, sources: &[&Source]) -> Vec<Pick> {
        if !sources.iter().any(|source| source.may_be_a_choice()) {
            return vec![Pick::Any];
        }
        let hint = self.screen.pick.filter(|_| self.plain.is_loose(sources[0]));
        hint.into_iter().chain(ENDS.into_iter().filter(|&it| Some(it) != hint)).collect()
    }

    /// The points between the ends that could move what the ends did not. `trials` are those of the
    /// ends, in which the recorder saw how each draw is used.
    pub fn middle_picks(&self, sources: &[&Source], trials: &[&Trial]) -> Vec<Pick> {
        let reference = self.reference();
        let (mut points, mut needs_grid) = (BTreeSet::new(), false);
        let is_tiny = |it: &&&Source| it.may_be_a_choice() && it.fewest <= MOST_VALUES_FOR_BETWEEN;
        for source in sources.iter().filter(is_tiny).filter(|it| it.is_noise()) {
            let seen = trials.iter().filter_map(|it| it.trace.source(source.key)?.middle.as_ref());
            let seen: Vec<_> = seen.collect();
            points.extend(seen.iter().flat_map(|middle| &middle.points));
            // The harness, which has no processes to tell apart, does not count a draw's outcomes.
            let may_have_options = reference.trace.stream_of(source).process.is_none()
                && !["uniform_", "normal_"].iter().any(|op| source.op.ends_with(op));
            needs_grid |= self.design.thorough
                || seen.iter().any(|middle| middle.banded)
                || (seen.is_empty() && (self.seeds_agree() || may_have_options));
        }
        if points.len() > MOST_POINTS {
            (points, needs_grid) = (BTreeSet::new(), true);
        }
        let grid = BETWEEN.into_iter().filter(|it| needs_grid && !points.contains(it));
        points.iter().copied().chain(grid).map(Pick::EachValue).collect()
    }

    /// Tries other values for `sources` until `until` is met or none are left to try.
    pub fn perturb(
        &self,
        sources: &[&Source],
        subject: Subject,
        until: Until,
        facts: &mut Facts,
    ) -> Step<PerturbResult<'e>> {
        let (keys, mut outcome) = (keys_of(sources), PerturbResult::default());
        if self.files.is_empty() && keys.is_subset(&self.screen.cleared) {
            return Ok(outcome);
        }
        let mut picks = self.first_picks(sources);
        let first_count = picks.len();
        while let Some(attempt) = picks.get(outcome.trials.len()).copied().map(Attempt::first) {
            let Some((trial, moved)) = self.attempt(&keys, subject, attempt, facts)? else {
                return Ok(outcome);
            };
            outcome.frames |= &moved;
            outcome.trials.push(trial);
            if !moved.is_empty() {
                outcome.first_move.get_or_insert((attempt, moved));
            }
            if until.is_met(&outcome.frames) {
                break;
            }
            // Fixed noise in an undecoded output has settled the verdict already.
            let is_settled = subject == Subject::Noise(Origin::Fixed)
                && self.seeds_agree()
                && self.changes_a_file(trial);
            if outcome.trials.len() == first_count && !is_settled {
                let middle = self.middle_picks(sources, &outcome.trials);
                picks.extend(Vec::from_iter(middle.into_iter().filter(|it| !picks.contains(it))));
            }
        }
        self.note_test(keys, &outcome.frames, facts);
        Ok(outcome)
    }

    /// Whether `trial` lacks an undecoded output that every plain render wrote alike.
    fn changes_a_file(&self, trial: &Trial) -> bool {
        let is_constant =
            |hash| self.plain.repeats.iter().chain([&self.plain.other]).all(|it| it.wrote(hash));
        self.reference().undecoded.iter().any(|it| is_constant(&it.hash) && !trial.wrote(&it.hash))
    }

    /// Records that other values for `sources` moved `frames`, and no others.
    pub fn note_test(&self, sources: BTreeSet<SourceKey>, frames: &FrameSet, facts: &mut Facts) {
        // Where the repeats differ visibly, a draw may do as much and not stand out.
        if self.files.is_empty() && (!frames.is_empty() || !self.noise.is_visible()) {
            facts.draws.tests.push(DrawTest { sources, frames: frames.clone() });
        }
    }

    /// Perturbs the reference once, and returns the trial and the frames that it moved. If no trial
    /// is usable, `facts` gets the doubt.
    pub fn attempt(
        &self,
        sources: &BTreeSet<SourceKey>,
        subject: Subject,
        attempt: Attempt,
        facts: &mut Facts,
    ) -> Step<Option<(&'e Trial, FrameSet)>> {
        match self.try_values(self.reference(), sources, subject, attempt)? {
            Ok(trial) => Ok(Some((trial, self.moved(trial)?))),
            Err(doubt) => {
                facts.gaps.doubts.push(doubt);
                Ok(None)
            }
        }
    }

    /// Looks for other values of these unseeded draws that move frames, and that do so alike when
    /// rendered again. That tells their effect from a race.
    pub fn repeatable_effect(&self, sources: &[&Source]) -> Step<Option<(Attempt, FrameSet)>> {
        let tries = if self.pinned.unsteady.is_empty() { MOST_HASH_SEEDS } else { 1 + RETRIES };
        let (spec, subject) = (&self.reference().spec, Subject::Noise(Origin::Unseeded));
        for salt in 0..tries {
            let trial = self.evidence.trial(spec.perturbed(keys_of(sources), subject, salt))?;
            let moved = self.moved(trial)?;
            if !moved.is_empty() {
                let again = self.evidence.trial(trial.spec.repeated(1))?;
                let is_steady = self.moved_between(trial, again)?.is_empty();
                return Ok(is_steady.then_some((Attempt { pick: Pick::Any, salt }, moved)));
            }
        }
        Ok(None)
    }

    /// Renders `base` with other values for `sources`, and with yet others while the output is
    /// blank. The doubt says why no trial is usable.
    pub fn try_values(
        &self,
        base: &Trial,
        sources: &BTreeSet<SourceKey>,
        subject: Subject,
        Attempt { mut pick, salt }: Attempt,
    ) -> Step<Result<&'e Trial, Doubt>> {
        for salt in salt..=salt + RETRIES {
            let perturbation = Some(Perturbation { sources: sources.clone(), subject, pick, salt });
            // No real seed sends every value of a draw to one point, so a renderer may balk.
            let may_fail = matches!(pick, Pick::EachValue(_));
            let trial =
                self.evidence.trial(Spec { perturbation, may_fail, ..base.spec.clone() })?;
            let made: Vec<_> = sources.iter().filter_map(|&key| trial.trace.source(key)).collect();
            // A library may set itself up only once, and keep the result in a cache of its own.
            let is_noise = |&key: &SourceKey| base.trace.source(key).is_some_and(Source::is_noise);
            let is_missing = made.is_empty() && sources.iter().any(is_noise);
            if is_missing || !made.iter().all(|source| source.altered) {
                return Ok(Err(Doubt::DrawsNotMade { render: trial.number, subject }));
            }
            if !trial.is_blank() {
                return Ok(Ok(trial));
            }
            if let Pick::EachValue(percentile) = pick {
                pick = Pick::WholeDraw(percentile);
            }
        }
        Ok(Err(Doubt::BlankWhenPerturbed(subject)))
    }

    /// The streams that the perturbed draws turn out to seed.
    pub fn streams_changed_in(&self, outcome: &PerturbResult) -> Vec<Id> {
        let reference = &self.reference().trace;
        outcome.trials.iter().flat_map(|trial| reseeded(reference, &trial.trace)).collect()
    }
}
