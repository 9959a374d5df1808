//! Tests the outputs that are hashed and not decoded, such as sound beside pictures.

use itertools::Itertools;

use super::control::Control;
use super::culprit::{self, SuspectDraws};
use super::perturb::{PerturbResult, Until};
use crate::experiment::evidence::Step;
use crate::facts::{Doubt, Facts, Untested};
use crate::frames::FrameSet;
use crate::judge::Verdict;
use crate::trace::Origin;
use crate::trial::{Spec, Subject, Trial, Undecoded};

/// Looks for noise in the undecoded outputs of a renderer whose frames pass.
pub fn test<'e>(control: &Control<'e>, facts: &mut Facts<'e>) -> Step<()> {
    let (reference, other) = (control.reference(), control.pinned.other);
    let repeats = || control.plain.repeats.iter().chain(&control.pinned.repeats);
    let (steady, unsteady): (Vec<_>, Vec<_>) =
        reference.undecoded.iter().partition(|file| repeats().all(|it| it.wrote(&file.hash)));
    let is_perturbation_of =
        |it: &Trial, base: &Trial| !it.is_blank() && it.spec.unperturbed() == base.spec;
    let moves_with_a_draw = |file: &&Undecoded| {
        let bases = [reference, other].into_iter().filter(|base| base.wrote(&file.hash));
        let mut trials = bases.flat_map(|base| {
            control.evidence.counted().filter(move |it| is_perturbation_of(it, base))
        });
        trials.any(|trial| !trial.wrote(&file.hash))
    };
    let mut moving: Vec<_> = steady.into_iter().filter(moves_with_a_draw).collect();

    let seedless: Vec<_> = moving.iter().copied().filter(|it| other.wrote(&it.hash)).collect();
    blame_fixed_noise(control, &seedless, facts)?;
    facts.gaps.untested.extend(names(&unsteady).into_iter().map(Untested::UnsteadyFile));
    if Verdict::of(facts) != Verdict::Deterministic {
        facts.repeats.unsteady_files = names(unsteady.iter().filter(|it| it.is_opaque));
        return Ok(());
    }
    if facts.draws.has_noise() {
        let others = written_aside(facts.first);
        facts.gaps.untested.extend((!others.is_empty()).then_some(Untested::OtherFiles(others)));
        if !unsteady.is_empty() {
            moving.extend(may_hold_noise(control, unsteady)?);
        }
    }
    if !moving.is_empty() {
        facts.gaps.doubts.push(Doubt::UndecodedMayHoldNoise(names(&moving)));
    }
    Ok(())
}

/// The names of the files that Python wrote, and that are no part of the output.
fn written_aside(trial: &Trial) -> Vec<String> {
    let frames = trial.labels.iter().map(|it| &*it.file);
    let outputs = frames.chain(trial.undecoded.iter().map(|it| &*it.name)).dedup().collect_vec();
    let names = trial.trace.writes.iter().map(|it| &it.0).unique();
    names.filter(|name| !outputs.iter().any(|it| it.contains(*name))).cloned().collect()
}

fn names<'a>(files: impl IntoIterator<Item = &'a &'a Undecoded>) -> Vec<String> {
    files.into_iter().map(|file| file.name.clone()).sorted().dedup().collect()
}

/// Finds the fixed draws, if any, that move `files`, which move with some draw and not with the
/// seed.
fn blame_fixed_noise<'e>(
    control: &Control<'e>,
    files: &[&Undecoded],
    facts: &mut Facts<'e>,
) -> Step<()> {
    let (origin, trace) = (Origin::Fixed, &control.reference().trace);
    let sources = facts.draws.origins.noise(trace, origin);
    if files.is_empty() || sources.is_empty() {
        return Ok(());
    }
    let control =
        Control { files: files.iter().map(|file| file.hash).collect(), ..control.clone() };
    let until = Until::AnyMoved(&FrameSet::all(1));
    let PerturbResult { frames, trials, first_move } =
        control.perturb(&sources, Subject::Noise(origin), until, facts)?;
    let Some(trial) = trials.last().filter(|_| !frames.is_empty()) else { return Ok(()) };
    let moved = names(files.iter().filter(|it| !trial.wrote(&it.hash)));
    let already = facts.draws.culprits.len();
    culprit::search(&control, SuspectDraws { origin, sources, frames, first_move }, facts)?;
    for culprit in &mut facts.draws.culprits[already..] {
        (culprit.frames, culprit.files) = (FrameSet::default(), moved.clone());
    }
    Ok(())
}

/// Of `files` that differ between repeats, those that may hold noise: they repeat once the unseeded
/// draws are pinned, or are too opaque to pass for a log with the time in it.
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
