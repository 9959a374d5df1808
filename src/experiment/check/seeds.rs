//! Tests the seeds that a renderer may treat unlike others: 0, the value that means "random", and with
//! `--thorough` large ones and those that take a rare branch.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::control::Control;
use super::control::origins_of;
use super::draws_something_new;
use super::lab::Lab;
use super::opening::{Opening, at_level, plain};
use super::pinning::pin;
use super::vary::{Until, Variation};
use crate::base::{Seed, Seeds};
use crate::experiment::evidence::Step;
use crate::facts::{Doubt, Note, SeedFault, Untested};
use crate::protocol::{Chain, Id};
use crate::trace::{Origin, Source, SourceKey, Stream, Trace};
use crate::trial::{Level, Spec, Subject, Trial};

/// Pairs of seeds that a clamp or a float makes equal, and that torch's 32 bits keep apart. The
/// second pair is for renderers that refuse the first, as numpy does.
const LARGE_SEEDS: [Seeds; 2] = [
    Seeds(Seed((1 << 62) + 1234), Seed((1 << 62) + 1235)),
    Seeds(Seed((1 << 32) - 3), Seed((1 << 32) - 2)),
];
/// A step that any power of two up to 2^24, and of ten up to 1000, divides. It is below 2^31.
const STEP_OF_MANY_DIVISORS: u64 = 125 << 24;
/// So many seeds in a row have every last digit.
const SEEDS_IN_A_ROW: u64 = 10;
/// How far a generator's seed may be from the renderer's, for `--thorough` to take it for an offset.
const MOST_OFFSET: u64 = 1 << 16;

/// The streams that each line draws noise from, with the least seed first. Threads reach a line in any
/// order.
fn streams_by_line(trace: &Trace) -> HashMap<Id, Vec<&Stream>> {
    let streams = trace.noise().map(|source| (source.key.chain, trace.stream_of(source)));
    streams.sorted_by_key(|(_, stream)| stream.seed.map(|seed| seed.0)).into_group_map()
}

/// Whether the repeated seed is 0, and goes another way through the renderer than the survey's does.
/// It then cannot stand for all seeds, and [`test`] judges it by itself.
pub fn is_zero_special(&Opening { survey, low, high }: &Opening) -> bool {
    let (usual, under_zero) = (streams_by_line(&survey.trace), streams_by_line(&high.trace));
    let has_seed =
        |streams: &[&Stream], seed| streams.iter().any(|stream| stream.seed == Some(seed));
    let is_seeded_otherwise = |(line, streams): (&Id, &Vec<&Stream>)| match usual.get(line) {
        Some(twins) => {
            let is_like_a_twin =
                |stream: &&Stream| twins.iter().any(|twin| twin.group() == stream.group());
            !streams.iter().all(is_like_a_twin)
                || (has_seed(twins, survey.spec.seed) && !has_seed(streams, Seed(0)))
        }
        None => !low.matches(high),
    };
    low.spec.seed == Seed(0) && under_zero.iter().any(is_seeded_otherwise)
}

/// Whether `zero` gives a generator 0 where the `survey` gives it a multiple of its seed. The factor is
/// then untested, unless it is a round number, which only a constant is.
pub fn zero_hides_a_factor(zero: &Trial, survey: &Trial) -> bool {
    let usual = streams_by_line(&survey.trace);
    let is_round =
        |factor: u64| factor.is_power_of_two() || factor == 10_u64.pow(factor.max(1).ilog10());
    let hides_one = |(line, streams): (&Id, &Vec<&Stream>)| {
        let Some(twin) = usual.get(line).and_then(|twins| twins[0].seed) else { return false };
        let seed = survey.spec.seed.0;
        let is_plain = twin.0 == 0 || (twin.0.is_multiple_of(seed) && is_round(twin.0 / seed));
        streams[0].seed == Some(Seed(0)) && !is_plain
    };
    zero.spec.seed == Seed(0) && streams_by_line(&zero.trace).iter().any(hides_one)
}

/// Tests the unusual seeds of a renderer whose ordinary ones pass.
pub fn test(lab: &mut Lab) -> Step<()> {
    let design = lab.design;
    let facts = lab.facts();
    let passes = lab.passes();
    let mut seeded = facts.draws.origins.noise(&lab.survey.trace, Origin::Seeded);
    seeded.retain(|source| !facts.frames.with_seed.is_empty() && !facts.draws.is_idle(source));

    let means_random = design.random_seed == Some(0);
    let is_wanted = design.seeds.0 == Seed(0) || design.tests_zero || design.thorough;
    if passes && lab.seeds.0 != Seed(0) && is_wanted && !means_random {
        test_zero(lab, &seeded)?;
    } else if !is_wanted && !means_random && lab.seeds.1 != Seed(0) {
        lab.note(Note::Untested(Untested::ZeroSeed));
    }
    if let Some(value) = design.random_seed.filter(|_| passes && !facts.frames.with_seed.is_empty())
    {
        test_random_value(lab, value, &seeded)?;
    }
    if !design.thorough || !passes {
        let has_later_call = lab.evidence.trials().iter().any(|trial| trial.turn.earlier > 0);
        let lacks_second_call = design.can_call_twice && !has_later_call;
        lab.note(Note::Untested(Untested::Thorough {
            was_asked: design.thorough,
            lacks_second_call,
        }));
        return Ok(());
    }

    let unwatched = lab.render(Spec { watched: false, ..Spec::plain(lab.seeds.1) })?;
    if !lab.survey.matches(unwatched) {
        lab.note(Note::Doubt(Doubt::WatchingChangesFrames { render: unwatched.number }));
    } else if !facts.frames.with_seed.is_empty() {
        if lab.seeds.0 == Seed(0) {
            test_zero(lab, &seeded)?;
        }
        test_large_seeds(lab, &seeded)?;
    }
    lab.notes.extend((!design.can_call_twice).then_some(Note::Untested(Untested::SecondCall)));
    Ok(())
}

/// The renders, among those of some seeds in a row, that draw where no `examined` one does.
pub fn that_take_other_branches<'e>(
    lab: &mut Lab<'e>,
    examined: &[&'e Trial],
) -> Step<Vec<&'e Trial>> {
    let mut known = examined.to_vec();
    for step in 1..SEEDS_IN_A_ROW {
        let trial = unusual_seed(lab, Seed(lab.seeds.1.0.wrapping_add(step)))?;
        known.extend(trial.filter(|trial| draws_something_new(trial, &known)));
    }
    Ok(known.split_off(examined.len()))
}

/// The plain render of `seed`, or None if the renderer refuses it or leaves it blank.
fn unusual_seed<'e>(lab: &mut Lab<'e>, seed: Seed) -> Step<Option<&'e Trial>> {
    if lab.design.random_seed.is_some_and(|value| value.cast_unsigned() == seed.0) {
        return Ok(None);
    }
    let trial = lab.render(Spec { may_fail: true, ..Spec::plain(seed) })?;
    Ok(Some(trial).filter(|trial| !trial.is_blank()))
}

/// The line that seeds `source`, or the line that draws if the harness seeded it.
fn place_of<'e>(trace: &'e Trace, source: &Source) -> &'e Chain {
    trace.seeding_of(trace.stream_of(source)).unwrap_or(trace.chain_of(source))
}

/// Whether two trials gave the same frames from the same seeded noise, and so not by luck. Two seeds
/// that seedprobe itself made equal, to fit the range of a node's input, are no fault of the node's.
fn collide(one: &Trial, other: &Trial, seeded: &[&Source]) -> bool {
    let chains: HashSet<Id> = seeded.iter().map(|source| source.key.chain).collect();
    let states = |trial: &Trial| -> Vec<Id> {
        let own = trial.trace.noise().filter(|source| chains.contains(&source.key.chain));
        own.map(|source| source.state).collect()
    };
    let mut given = one.trace.seed_values.iter().zip(&other.trace.seed_values);
    one.matches(other) && states(one) == states(other) && given.all(|(own, theirs)| own != theirs)
}

/// The line at which `trial` gives a generator the value that another seed would, and that seed, once a
/// render has shown it. The values only suggest which seed to try.
fn stand_in<'e>(
    lab: &mut Lab<'e>,
    trial: &Trial,
    seeded: &[&Source],
) -> Step<Option<(&'e Chain, Seed)>> {
    let survey = lab.survey;
    let (usual, own) = (streams_by_line(&survey.trace), streams_by_line(&trial.trace));
    let most_offset = if lab.design.thorough { MOST_OFFSET } else { 0 };
    let suggestion = seeded.iter().find_map(|source| {
        let offset = usual.get(&source.key.chain)?[0].seed?.0.checked_sub(survey.spec.seed.0)?;
        let seed = Seed(own.get(&source.key.chain)?[0].seed?.0.checked_sub(offset)?);
        let is_another = seed.0 as u32 != trial.spec.seed.0 as u32;
        (offset <= most_offset && is_another).then_some((place_of(&survey.trace, source), seed))
    });
    let Some((_, seed)) = suggestion else { return Ok(None) };
    let twin = unusual_seed(lab, seed)?;
    Ok(suggestion.filter(|_| twin.is_some_and(|twin| collide(trial, twin, seeded))))
}

/// Tests whether seed 0 is taken for no seed, or for another. `seeded` is the survey's seeded noise.
fn test_zero(lab: &mut Lab, seeded: &[&Source]) -> Step<()> {
    let survey = lab.survey;
    let low = at_level(lab, &plain(Seed(0)), Level::LOW)?;
    if low.is_blank() {
        lab.note(Note::Untested(Untested::UnusualSeed(Seed(0))));
        return Ok(());
    }
    let high = at_level(lab, &Spec::plain(Seed(0)), Level::HIGH)?;
    let origins = origins_of(lab.evidence, &[high, low], survey);
    let under_zero = streams_by_line(&high.trace);
    let lost = seeded.iter().find(|source| {
        let chain = source.key.chain;
        // A line may also draw before any seeding, as in a warm-up, and then does so under every seed.
        let is_seeds_own = |stream: &&&Stream| {
            stream.id == source.key.stream
                || survey.trace.source(SourceKey { stream: stream.id, chain }).is_none()
        };
        let mut streams = under_zero.get(&chain).into_iter().flatten().filter(is_seeds_own);
        streams.any(|stream| origins.is(stream.id, Origin::Unseeded))
    });
    if lost.is_some() || !low.matches(high) {
        let place = lost.map(|source| place_of(&survey.trace, source));
        let mut timed = high
            .trace
            .timed_seedings
            .iter()
            .filter(|timed| place.is_some_and(|place| place.id == timed.chain));
        let only_for_zero =
            timed.find(|timed| !survey.trace.clock_readings.contains(&timed.reading));
        let clock = only_for_zero.and_then(|timed| high.trace.chain(timed.reading));
        lab.note(Note::SeedFault(SeedFault::ZeroSeed { place, becomes: None, clock }));
    } else if let Some((place, seed)) = stand_in(lab, high, seeded)? {
        lab.note(Note::SeedFault(SeedFault::ZeroSeed {
            place: Some(place),
            becomes: Some(seed),
            clock: None,
        }));
    }
    Ok(())
}

/// Tests whether a seed is cut to a few bits, and whether two large ones give the same frames.
fn test_large_seeds(lab: &mut Lab, seeded: &[&Source]) -> Step<()> {
    let survey = lab.survey;
    let place = seeded.first().map(|source| place_of(&survey.trace, source));
    let far = Seed(survey.spec.seed.0.wrapping_add(STEP_OF_MANY_DIVISORS));
    if let Some(trial) = unusual_seed(lab, far)? {
        let cut = match collide(trial, survey, seeded) {
            true => Some((place, survey.spec.seed)),
            false => stand_in(lab, trial, seeded)?.map(|(place, seed)| (Some(place), seed)),
        };
        if let Some((place, seed)) = cut {
            lab.note(Note::SeedFault(SeedFault::TruncatedSeed { place, seeds: Seeds(seed, far) }));
            return Ok(());
        }
    }
    for seeds in LARGE_SEEDS {
        if let Some(one) = unusual_seed(lab, seeds.0)?
            && let Some(other) = unusual_seed(lab, seeds.1)?
        {
            if collide(one, other, seeded) {
                lab.note(Note::SeedFault(SeedFault::TruncatedSeed { place, seeds }));
            }
            break;
        }
        lab.note(Note::Untested(Untested::UnusualSeed(seeds.0)));
    }
    Ok(())
}

/// Tests that under the `value` which means "random", all the noise varies that follows other seeds.
fn test_random_value(lab: &mut Lab, value: i64, seeded: &[&Source]) -> Step<()> {
    let base = Spec { is_negative: value < 0, ..Spec::plain(Seed(value.cast_unsigned())) };
    let low = at_level(lab, &base, Level::LOW)?;
    let high = at_level(lab, &base, Level::HIGH)?;
    let plain = Control::new(lab, base, vec![high, low], lab.survey);
    let lines: HashSet<Id> = seeded.iter().map(|source| source.key.chain).collect();
    let is_steady = |source: &&Source| !plain.origins.is(source.key.stream, Origin::Unseeded);
    let steady =
        high.trace.noise().filter(is_steady).filter(|source| lines.contains(&source.key.chain));
    let steady = steady.collect_vec();

    // These trials are no evidence about ordinary seeds, so their notes are kept apart.
    let mut own_lab = Lab::new(lab.evidence, lab.design, lab.survey, lab.seeds);
    let mut found = None;
    if !steady.is_empty()
        && let Some(pinned) = pin(&mut own_lab, &plain)?
    {
        for sources in steady.chunk_by(|one, next| one.key.chain == next.key.chain) {
            let variation = Variation::mixed(sources, Subject::Noise(Origin::Fixed));
            let levels = Control::usual_levels(sources);
            let outcomes = pinned.vary(&mut own_lab, &variation, &levels, Until::AnyMoved)?;
            if outcomes.iter().any(|outcome| !outcome.effect.moved.is_empty()) {
                found = Some(sources[0]);
                break;
            }
        }
    }
    if found.is_some() || low.matches(high) {
        let draw = found.map(|source| high.trace.chain_of(source));
        let seeding = found.and_then(|source| high.trace.seeding_of(high.trace.stream_of(source)));
        lab.note(Note::SeedFault(SeedFault::NotRandom { value, draw, seeding }));
    }
    Ok(())
}
