//! The experiment behind `record` and `verify`: a check, with the frames and the noise that a
//! baseline holds.

mod changed_draws;
mod inputs;
mod kept;
mod snapshot;

use std::collections::BTreeSet;

pub use self::inputs::input_files;
pub use self::kept::{Earlier, KeptFrames, measure_change};
pub use self::snapshot::{
    as_written_today, read_snapshot, settings_and_packages, take_snapshot, write_snapshot,
};
use super::check::{Opening, check};
use super::evidence::{Evidence, Step};
use super::probe::CheckDesign;
use crate::base::{Seed, Seeds};
use crate::facts::{Culprit, Facts, Render};
use crate::judge::{Repeatability, Snapshot, TestedDraws};
use crate::protocol::Role;
use crate::trace::{Origin, Origins, Source};
use crate::trial::{Spec, Subject, Trial};

/// The command that a check is for.
#[derive(Clone, Copy)]
pub enum Purpose<'b> {
    Check,
    Record,
    /// The design must have the baseline's seeds.
    Verify {
        baseline: &'b Snapshot,
        update: bool,
        /// Whether any change of a frame fails, as it does without a tolerance.
        is_exact: bool,
    },
}

pub struct CheckWithRenders<'e> {
    pub facts: Facts<'e>,
    pub renders: Vec<Render>,
    pub tested: Vec<TestedDraws>,
    pub repeatability: Repeatability,
    /// The design as the check ran it, which judging it again needs.
    pub design: CheckDesign,
}

/// Runs a check, and describes each seed's render as a baseline would.
pub fn check_with_renders<'e>(
    evidence: &'e Evidence,
    design: &CheckDesign,
    purpose: Purpose,
) -> Step<CheckWithRenders<'e>> {
    // Frames that are those of the baseline have repeated already, and need no explaining.
    let repeat_both = match purpose {
        Purpose::Check => false,
        Purpose::Record => true,
        Purpose::Verify { baseline, update, .. } => {
            drop(Opening::render(evidence, design)?);
            for render in &baseline.renders {
                unreplaced(evidence, render.seed)?;
            }
            has_drifted(evidence, baseline) || update
        }
    };
    let design = CheckDesign { repeat_both, ..*design };
    let facts = check(evidence, &design)?;

    let mut origins = facts.draws.origins.clone();
    let Seeds(a, b) = if let Purpose::Verify { .. } = purpose { design.seeds } else { facts.seeds };
    let plain = |seed| evidence.plain_trials(seed);
    let (mut renders, mut tested) = (Vec::new(), Vec::new());
    for (seed, other) in [(a, b), (b, a)] {
        // A check gives up on a seed whose output is blank, and `verify` must still explain it.
        let is_verify = matches!(purpose, Purpose::Verify { .. });
        if repeat_both && is_verify && !facts.frames.vary() && plain(seed).len() < 2 {
            evidence.trial(Spec::plain(seed).repeated(1))?;
        }
        let describing = plain(seed).into_iter().find(|trial| trial.spec.describes_itself());
        let first = match (purpose, describing) {
            (_, None) => continue,
            (Purpose::Check, Some(trial)) => trial,
            (Purpose::Record | Purpose::Verify { .. }, _) => unreplaced(evidence, seed)?,
        };
        let (repeats, others) = (plain(seed), plain(other));
        if let ([_, _, ..], Some(other)) = (&repeats[..], others.first()) {
            let traces: Vec<_> = repeats.iter().map(|trial| &trial.trace).collect();
            origins.absorb(&Origins::compare(&traces, &other.trace));
        }
        let (render, places) =
            Render::of(first, |source| origin_to_record(source, &origins, &facts));
        if let Purpose::Verify { baseline, .. } = purpose
            && let Some(before) = baseline.render(seed).filter(|_| !facts.frames.vary())
        {
            tested.extend(changed_draws::test(evidence, before, (first, &render, &places))?);
        }
        renders.push(render);
    }
    if let Some(first) = plain(a).first().filter(|_| repeat_both && !facts.frames.vary())
        && !weights_matter(evidence, first, &origins)?
    {
        renders.iter_mut().for_each(|render| render.weights = None);
    }
    if !needs_names(&plain(a), purpose) {
        renders.iter_mut().for_each(|render| render.names.clear());
    }
    let repeatability = Repeatability::of(&facts, [plain(a), plain(b)]);
    Ok(CheckWithRenders { facts, renders, tested, repeatability, design })
}

/// Whether a render so far has other frames than the `baseline` has for its seed.
pub fn has_drifted(evidence: &Evidence, baseline: &Snapshot) -> bool {
    baseline.renders.iter().any(|before| {
        let now = unreplaced(evidence, before.seed).map(|trial| Render::of(trial, |_| None).0);
        now.is_ok_and(|now| !now.changed_since(before).is_empty())
    })
}

/// A render of `seed` in whose call no draw was replaced, which is all that a baseline may keep.
fn unreplaced(evidence: &Evidence, seed: Seed) -> Step<&Trial> {
    let is_fit = |trial: &&Trial| {
        trial.is_plain() && trial.spec.describes_itself() && !trial.frames.is_empty()
    };
    let known = evidence.plain_trials(seed).into_iter().find(is_fit);
    known.map_or_else(|| evidence.trial(Spec::plain(seed)), Ok)
}

/// Whether it takes the names of the files to pair the frames of these `repeats` with another run's.
/// Names that are not needed are left out, so that a folder named for the day changes no baseline.
fn needs_names(repeats: &[&Trial], purpose: Purpose) -> bool {
    let baseline_has_names = match purpose {
        Purpose::Verify { baseline, .. } => {
            baseline.renders.iter().any(|render| !render.names.is_empty())
        }
        Purpose::Check | Purpose::Record => false,
    };
    baseline_has_names || repeats.windows(2).any(|pair| pair[0].has_unsteady_order(pair[1]))
}

/// The origin that a baseline gives `source`, or None to leave it out. An unseeded draw counts only
/// if it may reach the frames, and then no baseline is written.
fn origin_to_record(source: &Source, origins: &Origins, facts: &Facts) -> Option<Origin> {
    let Facts { draws, frames, .. } = facts;
    let origin = origins.get(source.key.stream).unwrap_or(Origin::Unseeded);
    if origin != Origin::Unseeded {
        return (source.role != Role::Setup).then_some(origin);
    }
    let is_culprit =
        draws.culprits.iter().flat_map(Culprit::all_sources).any(|it| it.key == source.key);
    let is_suspect = draws.culprits.is_empty() && !frames.with_unseeded.is_empty();
    (is_culprit || (is_suspect && source.is_noise())).then_some(origin)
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
    let spec =
        Spec { may_fail: true, ..plain.spec.original().perturbed(sources, Subject::SetAside, 0) };
    Ok(!plain.matches(evidence.trial(spec)?))
}
