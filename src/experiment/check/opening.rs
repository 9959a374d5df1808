//! The three renders that every check begins with.
//!
//! One seed is rendered once, as it comes. The other is rendered twice, with all that is unseeded at
//! its low end and then at its high end, under two hash seeds and in two processes. If those two
//! agree, every factor but the seed is cleared at once.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::lab::Lab;
use super::{RETRIES, concurrent, seeds};
use crate::base::{Seed, Seeds};
use crate::experiment::evidence::{Evidence, Need, Step};
use crate::experiment::probe::CheckDesign;
use crate::facts::{Doubt, MOST_HASH_SEEDS, Note};
use crate::trial::{Ends, Level, Reuse, Spec, Trial};

/// The step from a seed to its replacement. It is even, so that an odd and an even seed stay so.
const SEED_STRIDE: u64 = 7918;

/// The hash seed of the survey, and of whatever is at its low end.
pub const LOW_HASH_SEED: u32 = 1;
/// The others. Each leaves a set of two in the same order half of the time.
pub const OTHER_HASH_SEEDS: RangeInclusive<u32> = 2..=MOST_HASH_SEEDS;

pub struct Opening<'e> {
    pub survey: &'e Trial,
    pub low: &'e Trial,
    pub high: &'e Trial,
}

/// A seed whose output is blank, and that of each replacement too.
pub struct BlankSeed<'e> {
    seed: Seed,
    first_trial: &'e Trial,
}

impl<'e> BlankSeed<'e> {
    pub fn into_lab(self, evidence: &'e Evidence, design: &CheckDesign) -> Lab<'e> {
        let mut lab = Lab::new(evidence, *design, self.first_trial, design.seeds);
        lab.note(Note::Doubt(Doubt::BlankOutput { seed: self.seed, retries: RETRIES }));
        lab
    }
}

impl<'e> Opening<'e> {
    /// Makes the three renders. A seed is replaced if its output is blank, and so is seed 0 if the
    /// renderer treats it unlike others.
    pub fn render(
        evidence: &'e Evidence,
        design: &CheckDesign,
    ) -> Step<Result<Self, BlankSeed<'e>>> {
        let Seeds(repeated, surveyed) = design.seeds;
        let low = spec_at(&plain(repeated), Level::LOW, None);
        let high = spec_at(&Spec::plain(repeated), Level::HIGH, None);
        if evidence.reuse() == Reuse::Attached {
            // There is only one first call, and it must be one of the two that are compared.
            evidence.trial(low.clone())?;
        }
        let survey = survey_spec(evidence, surveyed);
        let opening = [survey, low, high];
        let first_trial = evidence.trial_before(&opening[0], &opening)?;
        let Some(survey) = usable_survey(evidence, design)? else {
            return Ok(Err(BlankSeed { seed: surveyed, first_trial }));
        };

        let first_candidate = if repeated == Seed(0) { Seed::USUAL } else { repeated };
        let zero = (repeated == Seed(0)).then_some(repeated);
        for seed in zero.into_iter().chain(candidates(first_candidate, survey.spec.seed, design)) {
            let next = spec_at(&Spec::plain(seed), Level::HIGH, Some(survey));
            evidence.trial_before(&spec_at(&plain(seed), Level::LOW, None), &[next])?;
            let low = first_usable(evidence, &plain(seed), Level::LOW, survey)?;
            if low.is_blank() {
                continue;
            }
            concurrent::prepare(evidence, design, survey, seed)?;
            let high = first_usable(evidence, &Spec::plain(seed), Level::HIGH, survey)?;
            let opening = Self { survey, low, high };
            if !high.is_blank() && !seeds::is_zero_special(&opening) {
                return Ok(Ok(opening));
            }
        }
        if evidence.is_warm() {
            return Err(Need::Afresh);
        }
        Ok(Err(BlankSeed { seed: repeated, first_trial: survey }))
    }

    pub fn seeds(&self) -> Seeds {
        Seeds(self.low.spec.seed, self.survey.spec.seed)
    }
}

/// The plain render of `seed`. A renderer may refuse seed 0.
pub fn plain(seed: Seed) -> Spec {
    Spec { may_fail: seed == Seed(0), ..Spec::plain(seed) }
}

/// The survey of a process that stays loaded. That goes on to the repeat at the low ends, so it loads
/// with those.
pub fn warm_survey(seed: Seed) -> Spec {
    let ends = Some(Ends { level: Level::LOW, only_while_loading: true });
    Spec { ends, hash_seed: Some(LOW_HASH_SEED), ..Spec::plain(seed) }
}

fn survey_spec(evidence: &Evidence, seed: Seed) -> Spec {
    let survey = warm_survey(seed);
    Spec { ends: survey.ends.filter(|_| evidence.is_warm()), ..survey }
}

/// The survey, with the first seed whose output is not blank.
fn usable_survey<'e>(evidence: &'e Evidence, design: &CheckDesign) -> Step<Option<&'e Trial>> {
    let Seeds(repeated, surveyed) = design.seeds;
    for seed in candidates(surveyed, repeated, design) {
        let survey = evidence.trial(survey_spec(evidence, seed))?;
        if survey.is_blank() && has_any_replaced(survey) && evidence.is_warm() {
            // The values that it loaded with may be the cause.
            return Err(Need::Afresh);
        }
        if !survey.is_blank() {
            return Ok(Some(survey));
        } else if survey.trace.has_no_seed_input() {
            // Another seed would give the same prompt.
            break;
        }
    }
    Ok(None)
}

/// `wanted` and its replacements, without any that a generator takes for `taken`.
fn candidates(wanted: Seed, taken: Seed, design: &CheckDesign) -> impl Iterator<Item = Seed> {
    let random = design.random_seed.map(|value| Seed(value.cast_unsigned()));
    let all = (0..).map(move |step| Seed(wanted.0.wrapping_add(step * SEED_STRIDE)));
    let distinct = all.filter(move |&seed| Seeds::try_from(vec![seed, taken]).is_ok());
    distinct.filter(move |&seed| Some(seed) != random).take(1 + RETRIES as usize)
}

fn has_any_replaced(trial: &Trial) -> bool {
    trial.trace.sources.iter().any(|source| source.altered)
}

/// `base` with all that is unseeded at one end. The high one counts as the repeat, and has the hash
/// seed that is likeliest to reorder the sets of the `survey`.
fn spec_at(base: &Spec, level: Level, survey: Option<&Trial>) -> Spec {
    let is_high = level.salt % 2 == 1;
    let forecast = survey.map_or(&[][..], |survey| &survey.trace.reordering_seeds);
    let votes = |&seed: &u32| Reverse(forecast.iter().filter(|&&known| known == seed).count());
    let hash_seed = if is_high { OTHER_HASH_SEEDS.min_by_key(votes) } else { Some(LOW_HASH_SEED) };
    let ends = Some(Ends { level, only_while_loading: false });
    Spec { ends, hash_seed, repeat: u32::from(is_high), ..base.clone() }
}

/// The specs of `base` at `level`, and then at ever milder ones.
pub fn specs_from(base: &Spec, level: Level, survey: &Trial) -> Vec<Spec> {
    let levels = std::iter::successors(Some(level), |level| Some(level.milder()));
    levels.take(1 + RETRIES as usize).map(|level| spec_at(base, level, Some(survey))).collect()
}

/// The first of those that is not blank for the sake of its replaced values, or else the render with
/// none replaced.
fn first_usable_by<'e>(
    specs: Vec<Spec>,
    mut render: impl FnMut(Spec) -> Step<&'e Trial>,
) -> Step<&'e Trial> {
    let unreplaced = Spec { ends: None, ..specs[0].clone() };
    for spec in specs {
        let trial = render(spec)?;
        if !trial.is_blank() || !has_any_replaced(trial) {
            return Ok(trial);
        }
    }
    render(unreplaced)
}

fn first_usable<'e>(
    evidence: &'e Evidence,
    base: &Spec,
    level: Level,
    survey: &Trial,
) -> Step<&'e Trial> {
    first_usable_by(specs_from(base, level, survey), |spec| evidence.trial(spec))
}

/// The render of `base` with all that is unseeded at `level`.
pub fn at_level<'e>(lab: &mut Lab<'e>, base: &Spec, level: Level) -> Step<&'e Trial> {
    first_usable_by(specs_from(base, level, lab.survey), |spec| lab.render(spec))
}
