//! Withholds a pass from a renderer whose seed may hold the date or the hour.
//!
//! No trial can vary those, since a renderer that is told another time may prune or misfile its
//! user's work. So each seeding that follows a reading of the clock must be explained by its value.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::lab::Lab;
use crate::base::Seed;
use crate::facts::{ClockSeed, Doubt, Facts, Note, SeedFault, Untested};
use crate::judge::Verdict;
use crate::protocol::{Chain, Fate, Id, Role, TimedSeeding};
use crate::trace::{Origin, Source, Trace};

/// Notes each seeding that the clock may have had a part in.
pub fn review(lab: &mut Lab) {
    let facts = lab.facts();
    if !Verdict::of(&facts).passes() {
        return;
    }
    // What seed 0 becomes has a finding of its own.
    let loses_zero =
        facts.seed_faults.iter().any(|fault| matches!(fault, SeedFault::ZeroSeed { .. }));
    let plain = lab.evidence.counted().filter(|trial| trial.spec.is_plain());
    let plain = plain.filter(|trial| !loses_zero || trial.spec.seed != Seed(0));
    let doubtful = plain.flat_map(|trial| doubtful_seedings(&trial.trace, &facts));
    let doubtful = doubtful.unique_by(|found| found.seeding.id).collect_vec();
    let place = |chain: &Chain| chain.site().map(ToString::to_string).unwrap_or_default();
    let trace = &lab.survey.trace;
    match doubtful.first() {
        Some(ClockSeed { seeding, reading }) if !trace.trusts_clock => {
            let (seeding, reading) = (place(seeding), place(reading));
            lab.note(Note::Doubt(Doubt::SeedMayBeFromClock { seeding, reading }));
            lab.notes.extend(doubtful.into_iter().map(Note::ClockSeed));
            return;
        }
        Some(_) => lab.note(Note::TrustedClock),
        None => {}
    }
    if let Some(reading) = trace.clock_readings.first().and_then(|&id| trace.chain(id)) {
        lab.note(Note::Untested(Untested::OtherDate(place(reading))));
    }
}

fn doubtful_seedings<'e>(trace: &'e Trace, facts: &Facts) -> Vec<ClockSeed<'e>> {
    let by_line = trace.timed_seedings.iter().into_group_map_by(|seeding| seeding.chain);
    let chains = trace.timed_seedings.iter().map(|seeding| seeding.chain).unique();
    let doubtful = chains.filter_map(|chain| {
        let seedings = &by_line[&chain];
        let (seeding, reading) = trace.chain(chain).zip(trace.chain(seedings[0].reading))?;
        let is_doubtful = is_one_line(seeding, reading) || !are_explained(seedings);
        (is_doubtful && may_reach_frames(trace, chain, facts))
            .then_some(ClockSeed { seeding, reading })
    });
    doubtful.collect()
}

/// Whether the seeding's own line reads the clock. Its value may then be explained by chance, as
/// `seed + weekday` is on a Monday.
fn is_one_line(seeding: &Chain, reading: &Chain) -> bool {
    let sites = seeding.site().zip(reading.site());
    sites.is_some_and(|(one, other)| (&one.file, one.line) == (&other.file, other.line))
}

/// Whether a stream that this chain seeds is steady, and has draws that are not known to be idle. An
/// unseeded one has been tested like any other.
fn may_reach_frames(trace: &Trace, chain: Id, facts: &Facts) -> bool {
    let may_matter = |source: &Source| {
        source.role != Role::Setup && !source.had(Fate::Replaced) && !facts.draws.is_idle(source)
    };
    trace.sources.iter().any(|source| {
        // Where no hook saw the seeding, the recorder names the first draw.
        trace.stream_of(source).chain.unwrap_or(source.key.chain) == chain
            && !facts.draws.origins.is(source.key.stream, Origin::Unseeded)
            && may_matter(source)
    })
}

/// Whether each number in the values that one line seeds with is explained, or is counted to.
fn are_explained(seedings: &[&TimedSeeding]) -> bool {
    let parts = seedings.iter().flat_map(|seeding| seeding.parts.iter().copied().enumerate());
    parts.into_group_map().values().all(|numbers| is_a_count(numbers))
}

/// Whether each number is explained, or is one step above a number that is. A step is 1, or the
/// distance between two that the recorder could explain.
fn is_a_count(numbers: &[(u64, bool)]) -> bool {
    let explained = numbers.iter().filter(|(_, is_explained)| *is_explained);
    let mut reached: BTreeSet<u64> = explained.map(|&(number, _)| number).collect();
    let gaps = reached.iter().tuple_windows().map(|(low, high)| high - low);
    let steps: BTreeSet<u64> = gaps.chain([1]).collect();
    for &(number, is_explained) in numbers.iter().sorted() {
        let follows =
            |&step: &u64| number.checked_sub(step).is_some_and(|below| reached.contains(&below));
        if !is_explained && !steps.iter().any(follows) {
            return false;
        }
        reached.insert(number);
    }
    true
}
