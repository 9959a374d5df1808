//! Tells which of the fixed draws that were set aside, as weights or as a library's set-up, are noise.

use std::collections::HashSet;

use itertools::Itertools;

use super::control::Control;
use super::lab::Lab;
use super::steady::{is_sound, require_no_kept_result};
use super::vary::{Outcome, Until, Variation, moved_in};
use crate::experiment::evidence::Step;
use crate::facts::{Note, RandomWeights};
use crate::frames::FrameSet;
use crate::protocol::{Fate, MOST_VALUES_OF_A_CHOICE, Role};
use crate::trace::Source;
use crate::trial::Subject;

/// Those of `set_aside` that are to be weighed as fixed noise. Any others that move frames are noted as
/// random weights.
///
/// The parameters of torch's layers are weights. A *bare* one lies outside those, and may be the noise
/// that a sampler starts from.
pub fn noise_among<'e>(
    lab: &mut Lab<'e>,
    control: &Control<'e>,
    set_aside: &[&'e Source],
) -> Step<Vec<&'e Source>> {
    let frames = lab.facts().frames;
    let seeded = &frames.with_seed - &frames.like_a_caption;
    let settled = [&seeded, &frames.with_unseeded, &frames.unsteady, &frames.with_memory];
    let open = settled.into_iter().fold(control.all_frames(), |open, known| &open - known);
    let open = &open - &frames.ignoring(&frames.with_fixed);
    let may_be_noise = |source: &&Source| {
        source.role == Role::Setup || (source.had(Fate::Bare) && !source.had(Fate::Replaced))
    };
    let mut doubtful = set_aside.iter().copied().filter(may_be_noise).collect_vec();

    if !frames.with_seed.is_empty() {
        // A generator whose state cannot be read may be the very one that has the seed.
        doubtful.retain(|source| source.is_counted());
    }

    let mut moved = FrameSet::default();
    if frames.with_seed.is_empty() {
        if open.is_empty() {
            return Ok(Vec::new());
        }
        if doubtful.len() < set_aside.len() {
            let outcomes = try_together(lab, control, set_aside, Subject::SetAside)?;
            require_no_kept_result(lab, &outcomes, &open)?;
            moved = &moved_in(&outcomes) & &open;
            if moved.is_empty() {
                return Ok(Vec::new());
            }
        }
    } else if open.iter().all(|frame| is_sound(control, frame)) {
        // Where the seed moves every picture, only a large draw could outweigh it.
        let is_large = |source: &Source| source.fewest > MOST_VALUES_OF_A_CHOICE;
        doubtful.retain(|source| is_large(source) && (source.at_import || source.had(Fate::Bare)));
    }

    let tested = if moved.is_empty() { doubtful.clone() } else { set_aside.to_vec() };
    if doubtful.iter().any(|source| source.had(Fate::Bare)) {
        let outcomes = try_together(lab, control, &doubtful, Subject::Parameters)?;
        doubtful.retain(|source| !is_applied(control, source, &outcomes));
        if frames.with_seed.is_empty() {
            moved |= &(&moved_in(&outcomes) & &open);
        }
    }
    let noise: HashSet<_> = doubtful.iter().map(|source| source.key).collect();
    let weights = tested.iter().filter(|source| !noise.contains(&source.key)).collect_vec();
    if let Some(likeliest) = weights.iter().min_by_key(|source| source.had(Fate::Replaced)) {
        lab.note(Note::RandomWeights(RandomWeights {
            sources: weights.iter().map(|source| source.key).collect(),
            chain: control.reference.trace.chain_of(likeliest),
            frames: moved,
        }));
    }
    Ok(doubtful)
}

fn try_together<'e>(
    lab: &mut Lab<'e>,
    control: &Control<'e>,
    sources: &[&Source],
    subject: Subject,
) -> Step<Vec<Outcome<'e>>> {
    let variation = Variation::mixed(sources, subject);
    control.vary(lab, &variation, &Control::usual_levels(sources), Until::AnyMoved)
}

/// Whether the agent saw a bare parameter applied to other data, as a layer applies its weights. One
/// with as many values as a frame, or as all of them, is added to the picture instead.
fn is_applied(control: &Control, source: &Source, outcomes: &[Outcome]) -> bool {
    let mut twins =
        outcomes.iter().filter_map(|outcome| outcome.effect.varied.trace.source(source.key));
    let sizes =
        control.reference.frames.iter().map(|frame| frame.shape.iter().product::<usize>() as u64);
    let has_size_of_output = sizes.clone().chain([sizes.sum()]).any(|size| size == source.fewest);
    twins.any(|twin| twin.had(Fate::Applied)) && !has_size_of_output
}
