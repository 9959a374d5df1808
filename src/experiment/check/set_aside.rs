//! Tests the draws that are not taken for noise: weights, and the set-up of libraries.

use super::control::Control;
use super::culprit::Lead;
use super::perturb::{Attempt, Until, keys_of};
use crate::experiment::Step;
use crate::frames::FrameSet;
use crate::trace::{Fate, Origin, Role, Source};
use crate::trial::{Pick, Subject, Trial};
use crate::verdict::{Facts, RandomWeights};

/// A bare parameter of more values than this is tested even in frames that the seed moves, since it
/// may be the noise that a sampler starts from.
const MOST_VALUES_OF_A_GAIN: u64 = 256;

/// `open` are the frames that would be `deterministic` if no such draw moved them. Returns the draws
/// that turn out to be noise.
pub fn test<'e>(
    control: &Control<'e>,
    open: &FrameSet,
    facts: &mut Facts<'e>,
) -> Step<Vec<Lead<'e>>> {
    let all = control.set_aside();
    let is_cleared = open.is_empty() || keys_of(&all).is_subset(&control.screen.cleared);
    let moved = if is_cleared {
        FrameSet::default()
    } else {
        &once(control, &all, Subject::SetAside, facts)?.1 & open
    };

    let is_fixed = |it: &Source| control.pinned.origins.is(it.key.stream, Origin::Fixed);
    let mut doubtful = all.clone();
    if !moved.is_empty() {
        doubtful.retain(|it| it.role == Role::Setup || it.had(Fate::Bare));
    } else if open.len() < control.frames() && !facts.with_seed.is_empty() {
        let is_kept = |it: &Source| it.had(Fate::Bare) && !it.had(Fate::Replaced);
        doubtful.retain(|it| is_kept(it) && is_fixed(it) && it.fewest > MOST_VALUES_OF_A_GAIN);
    } else {
        return Ok(Vec::new());
    }

    let mut noisy = moved.clone();
    if doubtful.len() < all.len()
        || moved.is_empty()
        || doubtful.iter().any(|it| it.had(Fate::Bare))
    {
        let (trial, frames) = once(control, &doubtful, Subject::Parameters, facts)?;
        let is_applied = |it: &Source| {
            let again = trial.and_then(|trial| trial.trace.source(it.key));
            let is_applied =
                again.is_some_and(|it| it.had(Fate::Applied)) && !has_size_of_output(control, it);
            it.had(Fate::Replaced) || is_applied
        };
        let count = doubtful.len();
        doubtful.retain(|it| !is_applied(it));
        let is_settled = frames.is_empty() || doubtful.len() == count;
        noisy =
            if is_settled { frames } else { once(control, &doubtful, Subject::SetAside, facts)?.1 };
    }

    let frames = &moved - &noisy;
    let weights = all.iter().filter(|it| it.role == Role::Weights);
    let likeliest = weights.min_by_key(|it| it.had(Fate::Replaced));
    if let Some(source) = likeliest.filter(|_| !frames.is_empty()) {
        let chain = control.reference().trace.chain_of(source);
        facts.random_weights.get_or_insert(RandomWeights { chain, frames });
    }
    if noisy.is_empty() { Ok(Vec::new()) } else { as_noise(control, &doubtful, noisy, facts) }
}

/// Whether it has a value for each of a frame's, or of all the frames'. Adding such a parameter to a
/// picture is not how weights are used.
fn has_size_of_output(control: &Control, source: &Source) -> bool {
    let sizes =
        || control.reference().frames.iter().map(|it| it.shape.iter().product::<usize>() as u64);
    sizes().chain([sizes().sum()]).any(|size| size == source.fewest)
}

/// One trial with ordinary other values, and the frames that it moves.
fn once<'e>(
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

/// Together `sources` move `frames`, so they are judged by their origins like any other noise.
fn as_noise<'e>(
    control: &Control<'e>,
    sources: &[&'e Source],
    frames: FrameSet,
    facts: &mut Facts<'e>,
) -> Step<Vec<Lead<'e>>> {
    let (mut leads, mut unexplained) = (Vec::new(), frames.clone());
    for origin in [Origin::Fixed, Origin::Seeded, Origin::Unseeded] {
        let is_of = |it: &&Source| control.pinned.origins.is(it.key.stream, origin);
        let own: Vec<_> = sources.iter().copied().filter(is_of).collect();
        let (frames, first_move) = if own.is_empty() || unexplained.is_empty() {
            continue;
        } else if own.len() == sources.len() {
            (frames.clone(), Some((Attempt::first(Pick::Any), frames.clone())))
        } else {
            let outcome =
                control.perturb(&own, Subject::Noise(origin), Until::Moved(&frames), facts)?;
            (outcome.frames, outcome.first_move)
        };
        unexplained = &unexplained - &frames;
        *match origin {
            Origin::Seeded => &mut facts.with_seed,
            Origin::Fixed => &mut facts.with_fixed,
            Origin::Unseeded => &mut facts.with_unseeded,
        } |= &frames;
        if origin != Origin::Seeded && !frames.is_empty() {
            leads.push(Lead { origin, sources: own, frames, first_move });
        }
    }
    if !unexplained.is_empty() {
        facts.doubts.push(
            "the frames moved when the set-aside draws were perturbed, and did not do so again; \
             try more `--repeats`"
                .to_owned(),
        );
    }
    Ok(leads)
}
