//! A check, and beside its facts the frames and the noise that a baseline holds.

use std::collections::BTreeSet;

use super::check::{check, first_render};
use super::{Evidence, Step};
use crate::baseline::{Render, Snapshot};
use crate::probe::{Design, Seeds};
use crate::trace::{Origin, Origins, Role, Source};
use crate::trial::{Perturbation, Pick, Spec, Subject, Trial};
use crate::verdict::{Culprit, Facts};

#[derive(Clone, Copy)]
pub enum Purpose<'b> {
    Check,
    Record,
    /// The design must have the baseline's seeds.
    Verify {
        baseline: &'b Snapshot,
        update: bool,
    },
}

pub struct Survey<'e> {
    pub facts: Facts<'e>,
    pub renders: Vec<Render>,
    pub steadiness: Steadiness,
}

/// Whether each seed always gives the frames that it gave.
pub enum Steadiness {
    Steady,
    Varies,
    /// With what is missing.
    Unproved(String),
}

pub fn survey<'e>(evidence: &'e Evidence, design: &Design, purpose: Purpose) -> Step<Survey<'e>> {
    // Frames that are those of the baseline have repeated already, and need no explaining.
    let in_full = match purpose {
        Purpose::Check => false,
        Purpose::Record => true,
        Purpose::Verify { baseline, update } => {
            first_render(evidence, &Design { repeat_both: update, ..*design })?;
            let mut changed = false;
            for render in &baseline.renders {
                changed |= evidence.trial(Spec::plain(render.seed))?.hashes() != render.frames;
            }
            changed || update
        }
    };
    let facts = check(evidence, &Design { repeat_both: in_full, ..*design })?;

    let mut origins = facts.origins.clone();
    let Seeds(a, b) = if let Purpose::Verify { .. } = purpose { design.seeds } else { facts.seeds };
    let plain = |seed| {
        let trials = evidence.trials().iter();
        trials.filter(|it| it.spec.seed == seed && it.spec.is_plain()).collect::<Vec<_>>()
    };
    let mut renders = Vec::new();
    for (seed, other) in [(a, b), (b, a)] {
        // A check gives up on a seed whose output is blank, and `verify` must still explain it.
        if in_full && matches!(purpose, Purpose::Verify { .. }) && !facts.varies() {
            evidence.trial(Spec::plain(seed).repeated(1))?;
        }
        let (repeats, others) = (plain(seed), plain(other));
        let Some(&first) = repeats.first() else { continue };
        if let ([_, _, ..], Some(other)) = (&repeats[..], others.first()) {
            let traces: Vec<_> = repeats.iter().map(|trial| &trial.trace).collect();
            origins.absorb(&Origins::compare(&traces, &other.trace));
        }
        renders.push(Render::of(first, |source| origin_to_record(source, &origins, &facts)));
    }
    if in_full && !facts.varies() && !weights_matter(evidence, plain(a)[0], &origins)? {
        renders.iter_mut().for_each(|render| render.weights = None);
    }
    let steadiness = steadiness(&facts, [plain(a), plain(b)]);
    Ok(Survey { facts, renders, steadiness })
}

/// An unseeded draw counts only if it may reach the frames, and then no baseline is written.
fn origin_to_record(source: &Source, origins: &Origins, facts: &Facts) -> Option<Origin> {
    let is_culprit = || {
        let mut culprits = facts.culprits.iter().flat_map(Culprit::all_sources);
        culprits.any(|culprit| culprit.key == source.key)
    };
    match origins.get(source.key.stream).unwrap_or(Origin::Unseeded) {
        Origin::Unseeded => {
            let is_suspect = facts.culprits.is_empty() && !facts.with_unseeded.is_empty();
            (is_culprit() || (is_suspect && source.is_noise())).then_some(Origin::Unseeded)
        }
        origin => (source.role != Role::Setup).then_some(origin),
    }
}

/// Whether other initial weights give other frames, as they do unless a checkpoint replaces them.
fn weights_matter(evidence: &Evidence, plain: &Trial, origins: &Origins) -> Step<bool> {
    let is_steady_weight = |source: &&Source| {
        source.role == Role::Weights && !origins.is(source.key.stream, Origin::Unseeded)
    };
    let sources: BTreeSet<_> =
        plain.trace.sources.iter().filter(is_steady_weight).map(|source| source.key).collect();
    if sources.is_empty() {
        return Ok(false);
    }
    let change = Perturbation { sources, subject: Subject::SetAside, pick: Pick::Any, salt: 0 };
    let spec = Spec { perturbation: Some(change), may_fail: true, ..plain.spec.clone() };
    Ok(!plain.differs_from(evidence.trial(spec)?).is_empty())
}

/// Unlike a verdict, a baseline goes by every bit, the sign of a zero included.
fn steadiness(facts: &Facts, seeds: [Vec<&Trial>; 2]) -> Steadiness {
    let differs =
        |repeats: &Vec<&Trial>| repeats.windows(2).any(|it| it[0].hashes() != it[1].hashes());
    let blank = seeds.iter().flatten().find(|trial| trial.is_blank());
    if facts.varies() || seeds.iter().any(differs) {
        Steadiness::Varies
    } else if let Some(doubt) = facts.doubts.iter().find(|it| *it != Facts::LOSSY) {
        Steadiness::Unproved(doubt.clone())
    } else if let Some(trial) = blank {
        Steadiness::Unproved(format!(
            "the output is a flat colour or NaN with seed {}; `seedprobe record` chooses another",
            trial.spec.seed
        ))
    } else {
        Steadiness::Steady
    }
}
