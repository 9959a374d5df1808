//! Gives factors other values, and sees what moves. Only this module knows at which points of a range
//! a draw is tried, and what to do about a blank output.

use std::collections::BTreeSet;

use super::RETRIES;
use super::control::Control;
use super::lab::Lab;
use super::opening::{LOW_HASH_SEED, OTHER_HASH_SEEDS};
use crate::experiment::evidence::Step;
use crate::facts::{
    BETWEEN, Doubt, Effect, Factor, MOST_VALUES_FOR_BETWEEN, Note, Topic, has_reordered_every_set,
};
use crate::frames::FrameSet;
use crate::protocol::Pick;
use crate::trace::{Origin, Source, SourceKey};
use crate::trial::{Level, Perturbation, Spec, Subject, Trial};

/// If the draws have more outcomes than this between them, the six points stand in for those.
const MOST_POINTS: usize = 2 * BETWEEN.len();

/// Some factors that are varied together.
#[derive(Clone)]
pub struct Variation {
    pub factors: Vec<Factor>,
    pub subject: Subject,
    pub topic: Topic,
}

/// When to stop trying further values.
#[derive(Clone, Copy)]
pub enum Until<'f> {
    /// A frame or a file has moved.
    AnyMoved,
    AllMoved(&'f FrameSet),
    Exhausted,
}

/// An effect, and the values that gave it.
#[derive(Clone)]
pub struct Outcome<'e> {
    pub level: Level,
    pub effect: Effect<'e>,
}

impl Variation {
    /// Of sources that all have this origin.
    pub fn of(sources: &[&Source], origin: Origin) -> Self {
        Self { topic: Topic::Draws(origin), ..Self::mixed(sources, Subject::Noise(origin)) }
    }

    /// Of sources whose effect, if they have one, is yet to be put down to an origin.
    pub fn mixed(sources: &[&Source], subject: Subject) -> Self {
        let factors = sources.iter().map(|source| Factor::of(source)).collect();
        Self { factors, subject, topic: Topic::Mixed }
    }

    pub fn with(&self, factors: Vec<Factor>) -> Self {
        Self { factors, subject: self.subject, topic: self.topic }
    }

    fn draws(&self) -> BTreeSet<SourceKey> {
        let key = |factor: &Factor| if let Factor::Draws(key) = factor { Some(*key) } else { None };
        self.factors.iter().filter_map(key).collect()
    }

    /// `recipe` with these factors at `level`.
    fn spec(&self, recipe: &Spec, level: Level) -> Spec {
        let mut spec = recipe.clone();
        let sources = self.draws();
        if !sources.is_empty() || self.factors.contains(&Factor::HashSeed) {
            spec.perturbation = Some(Perturbation { sources, subject: self.subject, level });
        }
        // No real seed sends every value of a draw to one point, so a renderer may balk.
        spec.may_fail |= matches!(level.pick, Pick::EachValue(_));
        for factor in &self.factors {
            match *factor {
                Factor::HashSeed => spec.hash_seed = Some(LOW_HASH_SEED + level.salt),
                Factor::Memory(chain) => drop(spec.zeroed_memory.insert(chain)),
                _ => {}
            }
        }
        spec
    }
}

impl Until<'_> {
    fn is_met(self, outcomes: &[Outcome]) -> bool {
        match self {
            Self::AnyMoved => outcomes.iter().any(|outcome| outcome.effect.moves_anything()),
            Self::AllMoved(wanted) => !outcomes.is_empty() && moved_in(outcomes).covers(wanted),
            Self::Exhausted => false,
        }
    }
}

/// The frames that moved in any of `outcomes`.
pub fn moved_in(outcomes: &[Outcome]) -> FrameSet {
    outcomes.iter().flat_map(|outcome| outcome.effect.moved.iter()).collect()
}

impl<'e> Control<'e> {
    /// Tries `variation` at `first_levels`, then between the ends of its small draws, and then under
    /// further hash seeds, until `until` is met. Each effect is noted.
    pub fn vary(
        &self,
        lab: &mut Lab<'e>,
        variation: &Variation,
        first_levels: &[Level],
        until: Until,
    ) -> Step<Vec<Outcome<'e>>> {
        let mut outcomes: Vec<Outcome> = Vec::new();
        let mut first_levels = first_levels.iter().copied();
        while !until.is_met(&outcomes) && !variation.factors.is_empty() {
            let next = first_levels.next().or_else(|| self.next_level(lab, variation, &outcomes));
            let Some(level) = next else { break };
            let Some(effect) = self.try_level(lab, variation, level)? else { break };
            outcomes.push(Outcome { level, effect });
        }
        Ok(outcomes)
    }

    /// The levels to try first for draws that repeat: ordinary values, or the ends of the range if
    /// one may be a choice. A larger draw gets ordinary values at any level.
    pub fn usual_levels(sources: &[&Source]) -> Vec<Level> {
        match sources.iter().any(|source| source.can_be_picked()) {
            true => vec![Level::HIGH, Level::LOW],
            false => vec![Level::ORDINARY],
        }
    }

    /// A level that could move what those of `outcomes` did not.
    fn next_level(&self, lab: &Lab, variation: &Variation, outcomes: &[Outcome]) -> Option<Level> {
        let varied = outcomes.iter().map(|outcome| outcome.effect.varied);
        let trials = Vec::from_iter(self.repeats.iter().copied().chain(varied));
        let sources =
            variation.draws().into_iter().filter_map(|key| self.reference.trace.source(key));
        let points = self.middle_points(lab, sources, &trials).into_iter();
        let middles = points.map(|point| Level { pick: Pick::EachValue(point), salt: 0 });

        let needs_hash_seeds = variation.factors.contains(&Factor::HashSeed)
            && !has_reordered_every_set(&self.reference.trace, &trials);
        let is_unused = |&seed: &u32| trials.iter().all(|trial| trial.spec.hash_seed != Some(seed));
        let hash_seeds = OTHER_HASH_SEEDS.filter(|_| needs_hash_seeds).filter(is_unused);
        let reordering =
            hash_seeds.map(|seed| Level { salt: seed - LOW_HASH_SEED, ..Level::ORDINARY });
        middles.chain(reordering).find(|&level| outcomes.iter().all(|old| old.level != level))
    }

    /// The percentiles between the ends that `sources` need. The recorder saw how each draw is used in
    /// those of `trials` that sent it to an end.
    pub fn middle_points<'s>(
        &self,
        lab: &Lab,
        sources: impl Iterator<Item = &'s Source>,
        trials: &[&Trial],
    ) -> Vec<u8> {
        let mut points = BTreeSet::new();
        let mut needs_grid = false;
        let seeds_agree = self.reference.matches(self.other);
        for source in sources
            .filter(|source| source.can_be_picked() && source.fewest <= MOST_VALUES_FOR_BETWEEN)
        {
            let seen =
                trials.iter().filter_map(|trial| trial.trace.source(source.key)?.middle.as_ref());
            let seen = Vec::from_iter(seen);
            points.extend(seen.iter().flat_map(|middle| &middle.points));
            // The harness, which has no processes to tell apart, does not count a draw's outcomes.
            let may_have_options = self.reference.trace.stream_of(source).process.is_none()
                && !["uniform_", "normal_"].iter().any(|op| source.op.ends_with(op));
            let is_unknown = seen.is_empty() && (seeds_agree || may_have_options);
            needs_grid |= seen.iter().any(|middle| middle.banded)
                || (source.is_noise() && !source.is_key() && (lab.design.thorough || is_unknown));
        }
        if points.len() > MOST_POINTS {
            return BETWEEN.to_vec();
        }
        let grid = BETWEEN.into_iter().filter(|point| needs_grid && !points.contains(point));
        points.iter().copied().chain(grid).collect()
    }

    /// Renders `variation` at one level, and notes its effect. None if no trial is usable, which is
    /// noted as a doubt.
    pub fn try_level(
        &self,
        lab: &mut Lab<'e>,
        variation: &Variation,
        level: Level,
    ) -> Step<Option<Effect<'e>>> {
        let Some(trial) = self.render_at(lab, variation, level)? else { return Ok(None) };
        let mut effect = self.effect(trial, variation.topic, variation.factors.clone())?;
        if effect.topic == Topic::Draws(Origin::Fixed) {
            // The two seeds may have agreed on a file by luck.
            let seeded = Vec::from_iter(
                lab.effects().filter(|old| old.topic == Topic::Draws(Origin::Seeded)),
            );
            effect
                .moved_files
                .retain(|name| seeded.iter().all(|old| !old.moved_files.contains(name)));
        }
        let is_elsewhere = trial.turn.load != self.reference.turn.load;
        if is_elsewhere && effect.moves_anything() {
            lab.require_alike_processes(trial, self.reference, &self.recipe)?;
        }
        if self.unsteady.is_empty() {
            lab.watch_process(trial, self.reference, &self.recipe);
        }
        lab.note(Note::Effect(effect.clone()));
        Ok(Some(effect))
    }

    /// Renders `variation` at `level`, and at milder ones for as long as the output is blank.
    pub fn render_at(
        &self,
        lab: &mut Lab<'e>,
        variation: &Variation,
        mut level: Level,
    ) -> Step<Option<&'e Trial>> {
        let (keys, subject) = (variation.draws(), variation.subject);
        // A library may set itself up only once, and keep the result in a cache of its own.
        let is_noise =
            |&key: &SourceKey| self.reference.trace.source(key).is_some_and(Source::is_noise);
        for _ in 0..=RETRIES {
            let trial = lab.render(variation.spec(&self.recipe, level))?;
            let made = Vec::from_iter(keys.iter().filter_map(|&key| trial.trace.source(key)));
            let is_missing =
                made.is_empty() && keys.iter().any(is_noise) && !trial.frames.is_empty();
            if is_missing || !made.iter().all(|source| source.altered) {
                lab.doubt_unless_warm(Doubt::DrawsNotMade { render: trial.number, subject })?;
                return Ok(None);
            }
            if !trial.is_blank() {
                return Ok(Some(trial));
            }
            level = level.milder();
        }
        lab.note(Note::Doubt(Doubt::BlankWhenPerturbed(subject)));
        Ok(None)
    }
}
