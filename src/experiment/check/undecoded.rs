//! Tests the outputs that are hashed and not decoded, such as sound beside pictures.

use std::collections::BTreeSet;

use super::control::Control;
use super::culprit::{self, Lead};
use super::perturb::Until;
use crate::experiment::Step;
use crate::frames::FrameSet;
use crate::trace::Origin;
use crate::trial::{Spec, Subject, Trial, Undecoded};
use crate::verdict::{Facts, Verdict};

/// For a renderer whose frames pass.
pub fn test<'e>(control: &Control<'e>, facts: &mut Facts<'e>) -> Step<()> {
    let (reference, other) = (control.reference(), control.pinned.other);
    let repeats = || control.plain.repeats.iter().chain(&control.pinned.repeats);
    let (steady, unsteady): (Vec<_>, Vec<_>) =
        reference.undecoded.iter().partition(|file| repeats().all(|it| it.wrote(&file.hash)));
    let is_perturbation_of = |trial: &Trial, base: &Trial| {
        let unperturbed = Spec { perturbation: None, may_fail: false, ..trial.spec.clone() };
        !trial.is_blank() && unperturbed == base.spec
    };
    let moves_with_a_draw = |file: &&Undecoded| {
        let bases = [reference, other].into_iter().filter(|base| base.wrote(&file.hash));
        let mut trials = bases.flat_map(|base| {
            control.evidence.trials().iter().filter(move |it| is_perturbation_of(it, base))
        });
        trials.any(|trial| !trial.wrote(&file.hash))
    };
    let mut moving: Vec<_> = steady.into_iter().filter(moves_with_a_draw).collect();

    let ignoring: Vec<_> = moving.iter().copied().filter(|it| other.wrote(&it.hash)).collect();
    blame_fixed_noise(control, &ignoring, facts)?;
    facts
        .untested
        .extend(names(&unsteady).iter().map(|name| format!("why {name} differs between repeats")));
    if facts.verdict() != Verdict::Deterministic {
        facts.unsteady_files =
            names(&Vec::from_iter(unsteady.into_iter().filter(|it| it.is_opaque)));
        return Ok(());
    }
    if facts.draws_noise() && !unsteady.is_empty() {
        moving.extend(may_hold_noise(control, unsteady)?);
    }
    if !moving.is_empty() {
        facts.doubts.push(format!(
            "the frames hold no noise, but {} may, and is not decoded; if it is no part of the \
             result, leave it out with `--exclude`",
            names(&moving).join(" and ")
        ));
    }
    Ok(())
}

fn names(files: &[&Undecoded]) -> Vec<String> {
    BTreeSet::from_iter(files.iter().map(|file| file.name.clone())).into_iter().collect()
}

/// `files` move with some draw and not with the seed.
fn blame_fixed_noise<'e>(
    control: &Control<'e>,
    files: &[&Undecoded],
    facts: &mut Facts<'e>,
) -> Step<()> {
    let (origin, trace) = (Origin::Fixed, &control.reference().trace);
    let sources = facts.origins.noise(trace, origin);
    if files.is_empty() || sources.is_empty() {
        return Ok(());
    }
    let control =
        Control { files: files.iter().map(|file| file.hash).collect(), ..control.clone() };
    let until = Until::Touched(&FrameSet::all(1));
    let outcome = control.perturb(&sources, Subject::Noise(origin), until, facts)?;
    let Some(trial) = outcome.trials.last().filter(|_| !outcome.frames.is_empty()) else {
        return Ok(());
    };
    let moved = names(&Vec::from_iter(files.iter().copied().filter(|it| !trial.wrote(&it.hash))));
    let already = facts.culprits.len();
    let lead = Lead { origin, sources, frames: outcome.frames, first_move: outcome.first_move };
    culprit::search(&control, lead, facts)?;
    for culprit in &mut facts.culprits[already..] {
        (culprit.frames, culprit.files) = (FrameSet::default(), moved.clone());
    }
    Ok(())
}

/// Of files that differ between repeats, those that pinning the unseeded draws stills, and those
/// that are too opaque to pass for a log with the time in it.
fn may_hold_noise<'e>(
    control: &Control<'e>,
    mut files: Vec<&'e Undecoded>,
) -> Step<Vec<&'e Undecoded>> {
    let (plain, reference) = (&control.plain, control.reference());
    let loose = plain.origins.noise(&reference.trace, Origin::Unseeded);
    let mut stilled = Vec::new();
    if !loose.is_empty() && files.iter().any(|file| !file.is_opaque) {
        let mut spec = Spec { may_fail: true, ..reference.spec.clone() };
        spec.pins.draws.extend(loose.iter().map(|source| (source.key.stream, None)));
        let pair = control.evidence.all(&[spec.clone(), spec.repeated(1)])?;
        let is_stilled = |it: &&Undecoded| {
            pair[1].wrote(&it.hash) && !plain.repeats.iter().all(|trial| trial.wrote(&it.hash))
        };
        stilled.extend(pair[0].undecoded.iter().filter(is_stilled));
    }
    files.retain(|file| file.is_opaque);
    Ok([files, stilled].concat())
}
