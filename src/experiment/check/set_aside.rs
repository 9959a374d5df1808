//! Tests the draws that are not taken for noise: weights, and the set-up of libraries.

use super::control::Control;
use super::culprit::SuspectDraws;
use super::perturb::{Attempt, Until, keys_of};
use crate::experiment::evidence::Step;
use crate::facts::{Doubt, Facts, RandomWeights};
use crate::frames::FrameSet;
use crate::protocol::{Fate, Pick, Role};
use crate::trace::{Origin, Source};
use crate::trial::{Subject, Trial};

/// A *bare* parameter is one outside torch's layers. With more values than this, it may be the
/// noise that a sampler starts from, so it is tested even in frames that the seed moves.
const MOST_VALUES_OF_A_GAIN: u64 = 256;

/// Finds which set-aside draws are noise after all, and returns them as suspects. `open` are the
/// frames that would be `deterministic` if no such draw moved them.
pub fn test<'e>(
    control: &Control<'e>,
    open: &FrameSet,
    facts: &mut Facts<'e>,
) -> Step<Vec<SuspectDraws<'e>>> {
    let all = control.set_aside();
    let is_cleared = open.is_empty() || keys_of(&all).is_subset(&control.screen.cleared);
    let mut moved = FrameSet::default();
    if !is_cleared {
        moved = &perturb_once(control, &all, Subject::SetAside, facts)?.1 & open;
    }

    // Only set-up and bare parameters can be noise. The parameters of torch's layers are weights.
    let is_fixed = |it: &Source| control.pinned.origins.is(it.key.stream, Origin::Fixed);
    let mut doubtful = all.clone();
    if !moved.is_empty() {
        doubtful.retain(|it| it.role == Role::Setup || it.had(Fate::Bare));
    } else if open.len() < control.frame_count() && !facts.frames.with_seed.is_empty() {
        let is_kept = |it: &Source| it.had(Fate::Bare) && !it.had(Fate::Replaced);
        doubtful.retain(|it| is_kept(it) && is_fixed(it) && it.fewest > MOST_VALUES_OF_A_GAIN);
    } else {
        return Ok(Vec::new());
    }

    // A bare parameter is a weight too if a checkpoint replaces it, or if it is applied to data.
    let mut noisy = moved.clone();
    let has_bare = doubtful.iter().any(|it| it.had(Fate::Bare));
    if doubtful.len() < all.len() || moved.is_empty() || has_bare {
        let (trial, frames) = perturb_once(control, &doubtful, Subject::Parameters, facts)?;
        let is_applied = |it: &Source| {
            let again = trial.and_then(|trial| trial.trace.source(it.key));
            let is_applied =
                again.is_some_and(|it| it.had(Fate::Applied)) && !has_size_of_output(control, it);
            it.had(Fate::Replaced) || is_applied
        };
        let count = doubtful.len();
        doubtful.retain(|it| !is_applied(it));
        noisy = frames;
        if !noisy.is_empty() && doubtful.len() < count {
            noisy = perturb_once(control, &doubtful, Subject::SetAside, facts)?.1;
        }
    }

    // Whatever moved, and not with that noise, is the work of random weights.
    let frames = &moved - &noisy;
    let weights = all.iter().filter(|it| it.role == Role::Weights);
    let likeliest = weights.min_by_key(|it| it.had(Fate::Replaced));
    if let Some(source) = likeliest.filter(|_| !frames.is_empty()) {
        let chain = control.reference().trace.chain_of(source);
        facts.draws.random_weights.get_or_insert(RandomWeights { chain, frames });
    }
    if noisy.is_empty() { Ok(Vec::new()) } else { as_noise(control, &doubtful, noisy, facts) }
}

/// Whether `source` has as many values as one frame, or as all of them. Such a parameter is added
/// to the picture, which is not how weights are used.
fn has_size_of_output(control: &Control, source: &Source) -> bool {
    let sizes =
        control.reference().frames.iter().map(|it| it.shape.iter().product::<usize>() as u64);
    sizes.clone().chain([sizes.sum()]).any(|size| size == source.fewest)
}

/// Gives `sources` ordinary other values in one trial, and returns it with the frames that moved.
fn perturb_once<'e>(
    control: &Control<'e>,
    sources: &[&Source],
    subject: Subject,
    facts: &mut Facts,
) -> Step<(Option<&'e Trial>, FrameSet)> {
    let (keys, attempt) = (keys_of(sources), Attempt::first(Pick::Any));
    let found =
        if keys.is_empty() { None } else { control.attempt(&keys, subject, attempt, facts)? };
    let Some((trial, moved)) = found else { return Ok(Default::default()) };
    control.note_test(keys, &moved, facts);
    Ok((Some(trial), moved))
}

/// Judges `sources`, which together move `frames`, by their origins like any other noise.
fn as_noise<'e>(
    control: &Control<'e>,
    sources: &[&'e Source],
    frames: FrameSet,
    facts: &mut Facts<'e>,
) -> Step<Vec<SuspectDraws<'e>>> {
    let (mut suspects, mut unexplained) = (Vec::new(), frames.clone());
    for origin in [Origin::Fixed, Origin::Seeded, Origin::Unseeded] {
        let is_of = |it: &&Source| control.pinned.origins.is(it.key.stream, origin);
        let own: Vec<_> = sources.iter().copied().filter(is_of).collect();
        let (frames, first_move) = if own.is_empty() || unexplained.is_empty() {
            continue;
        } else if own.len() == sources.len() {
            (frames.clone(), Some((Attempt::first(Pick::Any), frames.clone())))
        } else {
            let outcome =
                control.perturb(&own, Subject::Noise(origin), Until::AllMoved(&frames), facts)?;
            (outcome.frames, outcome.first_move)
        };
        unexplained = &unexplained - &frames;
        *match origin {
            Origin::Seeded => &mut facts.frames.with_seed,
            Origin::Fixed => &mut facts.frames.with_fixed,
            Origin::Unseeded => &mut facts.frames.with_unseeded,
        } |= &frames;
        if origin != Origin::Seeded && !frames.is_empty() {
            suspects.push(SuspectDraws { origin, sources: own, frames, first_move });
        }
    }
    if !unexplained.is_empty() {
        facts.gaps.doubts.push(Doubt::SetAsideUnsteady);
    }
    Ok(suspects)
}
