//! The extra trials of `--thorough`, for a renderer that has passed with ordinary seeds.

use std::collections::{HashMap, HashSet};

use crate::base::{Seed, Seeds};
use crate::experiment::evidence::{Evidence, Step};
use crate::experiment::probe::CheckDesign;
use crate::facts::{Doubt, Facts, ThoroughFault, Untested};
use crate::protocol::{Chain, Id};
use crate::trace::{Origin, Origins, Source, Trace};
use crate::trial::{Spec, Trial};

/// Pairs of seeds that a clamp or a float makes equal, and that torch's 32 bits keep apart. The
/// second pair is for renderers that refuse the first, as numpy does.
const LARGE_SEEDS: [Seeds; 2] = [
    Seeds(Seed((1 << 62) + 1234), Seed((1 << 62) + 1235)),
    Seeds(Seed((1 << 32) - 3), Seed((1 << 32) - 2)),
];

/// Tests an unwatched render, seed 0 and large seeds.
pub fn run<'e>(evidence: &'e Evidence, design: &CheckDesign, facts: &mut Facts<'e>) -> Step<()> {
    let unwatched = evidence.trial(Spec { watched: false, ..Spec::plain(facts.seeds.0) })?;
    if !facts.first.matches(unwatched) {
        facts.gaps.doubts.push(Doubt::WatchingChangesFrames { render: unwatched.number });
        return Ok(());
    }
    let has_effect = !facts.frames.with_seed.is_empty();
    let mut seeded = facts.draws.origins.noise(&facts.first.trace, Origin::Seeded);
    seeded.retain(|_| has_effect);
    zero_seed(evidence, &seeded, facts)?;
    if has_effect {
        large_seeds(evidence, &seeded, facts)?;
    }
    facts.gaps.untested.extend((!design.can_call_twice).then_some(Untested::SecondCall));
    Ok(())
}

/// The plain render of `seed`, or None if the renderer refuses it or leaves it blank.
fn unusual_seed(evidence: &Evidence, seed: Seed) -> Step<Option<&Trial>> {
    let trial = evidence.trial(Spec { may_fail: true, ..Spec::plain(seed) })?;
    Ok(Some(trial).filter(|trial| !trial.is_blank()))
}

/// The line that seeds `source`, or the line that draws if the harness seeded it.
fn place_of<'e>(trace: &'e Trace, source: &Source) -> &'e Chain {
    trace.seeding_of(trace.stream_of(source)).unwrap_or(trace.chain_of(source))
}

/// Whether two trials gave the same frames from the same seeded noise, and so not by luck.
fn collide(one: &Trial, other: &Trial, seeded: &[&Source]) -> bool {
    let chains: HashSet<Id> = seeded.iter().map(|source| source.key.chain).collect();
    let states = |trial: &Trial| -> Vec<Id> {
        trial.trace.noise().filter(|it| chains.contains(&it.key.chain)).map(|it| it.state).collect()
    };
    one.matches(other) && states(one) == states(other)
}

/// Tests whether seed 0 is taken for no seed, or for another seed. `seeded` is the seeded noise.
fn zero_seed<'e>(evidence: &'e Evidence, seeded: &[&Source], facts: &mut Facts<'e>) -> Step<()> {
    let Some(zero) = unusual_seed(evidence, Seed(0))? else {
        facts.gaps.untested.push(Untested::UnusualSeed(Seed(0)));
        return Ok(());
    };
    let again = evidence.trial(zero.spec.repeated(1))?;
    let first = &facts.first.trace;
    let mut under_zero = HashMap::new();
    for source in zero.trace.noise() {
        under_zero.entry(source.key.chain).or_insert(zero.trace.stream_of(source));
    }

    let origins = Origins::compare(&[&zero.trace, &again.trace], first);
    let lost = seeded.iter().find(|source| {
        under_zero.get(&source.key.chain).is_some_and(|it| origins.is(it.id, Origin::Unseeded))
    });
    if lost.is_some() || !zero.matches(again) {
        let place = lost.map(|source| place_of(first, source));
        facts.thorough.push(ThoroughFault::ZeroSeed { place, becomes: None });
        return Ok(());
    }

    let Seeds(a, b) = facts.seeds;
    let second = evidence.trial(Spec::plain(b))?;
    for trial in [facts.first, second].into_iter().filter(|it| it.spec.seed.0 as u32 != 0) {
        if !seeded.is_empty() && collide(zero, trial, seeded) {
            let (place, seeds) = (place_of(first, seeded[0]), Seeds(Seed(0), trial.spec.seed));
            facts.thorough.push(ThoroughFault::TruncatedSeed { place: Some(place), seeds });
        }
    }

    // `seed or 42` repeats. The value that reaches the generator suggests which seed stands in for
    // zero, and a render with that seed decides.
    let stand_in = seeded.iter().find_map(|&source| {
        let offset = first.stream_of(source).seed?.0.wrapping_sub(a.0);
        let holds = second.trace.stream(source.key.stream)?.seed?.0.wrapping_sub(b.0) == offset;
        let seed = under_zero.get(&source.key.chain)?.seed?.0.wrapping_sub(offset);
        (holds && seed as u32 != 0).then_some((source, Seed(seed)))
    });
    if let Some((source, seed)) = stand_in
        && unusual_seed(evidence, seed)?.is_some_and(|trial| collide(zero, trial, seeded))
    {
        let place = Some(place_of(first, source));
        facts.thorough.push(ThoroughFault::ZeroSeed { place, becomes: Some(seed) });
    }
    Ok(())
}

/// Tests whether two large seeds give the same frames.
fn large_seeds<'e>(evidence: &'e Evidence, seeded: &[&Source], facts: &mut Facts<'e>) -> Step<()> {
    for seeds in LARGE_SEEDS {
        if let Some(one) = unusual_seed(evidence, seeds.0)?
            && let Some(other) = unusual_seed(evidence, seeds.1)?
        {
            if collide(one, other, seeded) {
                let place = seeded.first().map(|source| place_of(&facts.first.trace, source));
                facts.thorough.push(ThoroughFault::TruncatedSeed { place, seeds });
            }
            break;
        }
        facts.gaps.untested.push(Untested::UnusualSeed(seeds.0));
    }
    Ok(())
}
