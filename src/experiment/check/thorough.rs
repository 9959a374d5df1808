//! The extra trials of `--thorough`, for a renderer that has passed with ordinary seeds.

use std::collections::{HashMap, HashSet};

use crate::experiment::{Evidence, Step};
use crate::probe::{Design, Seed, Seeds};
use crate::trace::{Chain, Id, Origin, Origins, Source, Trace};
use crate::trial::{Spec, Trial};
use crate::verdict::{Facts, Lapse};

/// Neighbours that a clamp or a float makes equal, and that torch's 32 bits keep apart. The second
/// pair is for renderers that refuse the first, as numpy does.
const LARGE_SEEDS: [Seeds; 2] = [
    Seeds(Seed((1 << 62) + 1234), Seed((1 << 62) + 1235)),
    Seeds(Seed((1 << 32) - 3), Seed((1 << 32) - 2)),
];

pub fn run<'e>(evidence: &'e Evidence, design: &Design, facts: &mut Facts<'e>) -> Step<()> {
    let unwatched = evidence.trial(Spec { watched: false, ..Spec::plain(facts.seeds.0) })?;
    if !facts.first.differs_from(unwatched).is_empty() {
        facts.doubts.push(format!(
            "render {} was not watched and gave other frames, so either watching changes them or \
             they do not always repeat; try more `--repeats`",
            unwatched.number
        ));
        return Ok(());
    }
    let seeded = if facts.with_seed.is_empty() {
        Vec::new()
    } else {
        facts.origins.noise(&facts.first.trace, Origin::Seeded)
    };
    zero_seed(evidence, &seeded, facts)?;
    if !facts.with_seed.is_empty() {
        large_seeds(evidence, &seeded, facts)?;
    }
    if design.can_call_twice {
        return call_order(evidence, &seeded, facts);
    }
    facts.untested.push("a second call in one process (use --call)".to_owned());
    Ok(())
}

fn unusual_seed(evidence: &Evidence, seed: Seed, repeat: u32) -> Step<Option<&Trial>> {
    let trial = evidence.trial(Spec { may_fail: true, repeat, ..Spec::plain(seed) })?;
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
    one.differs_from(other).is_empty() && states(one) == states(other)
}

fn zero_seed<'e>(evidence: &'e Evidence, seeded: &[&Source], facts: &mut Facts<'e>) -> Step<()> {
    let Some(zero) = unusual_seed(evidence, Seed(0), 0)? else {
        facts.untested.push("seed 0, which the renderer refused or left blank".to_owned());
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
    if lost.is_some() || !zero.differs_from(again).is_empty() {
        let place = lost.map(|source| place_of(first, source));
        facts.lapses.push(Lapse::ZeroSeed { place, becomes: None });
        return Ok(());
    }

    let Seeds(a, b) = facts.seeds;
    let second = evidence.trial(Spec::plain(b))?;
    for trial in [facts.first, second].into_iter().filter(|it| it.spec.seed.0 as u32 != 0) {
        if !seeded.is_empty() && collide(zero, trial, seeded) {
            let (place, seeds) = (place_of(first, seeded[0]), Seeds(Seed(0), trial.spec.seed));
            facts.lapses.push(Lapse::TruncatedSeed { place: Some(place), seeds });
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
        && unusual_seed(evidence, seed, 0)?.is_some_and(|trial| collide(zero, trial, seeded))
    {
        let place = Some(place_of(first, source));
        facts.lapses.push(Lapse::ZeroSeed { place, becomes: Some(seed) });
    }
    Ok(())
}

fn large_seeds<'e>(evidence: &'e Evidence, seeded: &[&Source], facts: &mut Facts<'e>) -> Step<()> {
    for seeds in LARGE_SEEDS {
        if let Some(one) = unusual_seed(evidence, seeds.0, 0)?
            && let Some(other) = unusual_seed(evidence, seeds.1, 0)?
        {
            if collide(one, other, seeded) {
                let place = seeded.first().map(|source| place_of(&facts.first.trace, source));
                facts.lapses.push(Lapse::TruncatedSeed { place, seeds });
            }
            break;
        }
        let seed = seeds.0;
        facts.untested.push(format!("seeds near {seed}, which the renderer refused or left blank"));
    }
    Ok(())
}

/// A kept generator shows after a call with the same seed; kept noise only after another.
fn call_order<'e>(evidence: &'e Evidence, seeded: &[&Source], facts: &mut Facts<'e>) -> Step<()> {
    let Seeds(a, b) = facts.seeds;
    for after in [a, b] {
        let trial = evidence.trial(Spec { after: Some(after), ..Spec::plain(a) })?;
        let frames = facts.first.differs_from(trial);
        if frames.is_empty() {
            continue;
        }
        let trace = &trial.trace;
        let reseeded = |it: &&Source| it.call == trace.calls && trace.stream_of(it).call == it.call;
        let renewed: HashSet<Id> = trace.noise().filter(reseeded).map(|it| it.key.chain).collect();
        let stale = || trace.noise().filter(|source| !renewed.contains(&source.key.chain));
        let was_seeded = |it: &&Source| seeded.iter().any(|known| known.key.chain == it.key.chain);
        let place = stale().find(was_seeded).or(stale().next()).map(|it| trace.chain_of(it));
        facts.lapses.push(Lapse::CallOrder { place, after, frames });
        break;
    }
    Ok(())
}
