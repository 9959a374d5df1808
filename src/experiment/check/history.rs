//! Decides whether the calls of one process can be compared with each other.
//!
//! Where they cannot, a warm check starts again with a process for each trial. An attached process
//! cannot be replaced, so there a renderer that keeps state is told from a race by what has changed in
//! it, and gets no pass.

use super::call_order::{describe, in_calls};
use super::control::{Control, origins_of};
use super::lab::Lab;
use super::opening::Opening;
use super::{cache, server};
use crate::base::Seeds;
use crate::experiment::evidence::{Need, Step};
use crate::facts::{Doubt, Effect, Factor, Note, Reference, Topic, Untested};
use crate::protocol::Kept;
use crate::trace::Source;
use crate::trial::{Reuse, Spec, Trial};

/// How many calls one process makes at least, if each changes something that the renderer keeps.
const CALLS_IN_A_ROW: u32 = 4;
/// How many processes get the chance to make them.
const MOST_PROCESSES: u32 = 3;

/// Looks at the opening. False if the notes then have all that can be known.
pub fn can_compare_calls<'e>(lab: &mut Lab<'e>, opening: &Opening<'e>) -> Step<bool> {
    match lab.evidence.reuse() {
        Reuse::Fresh => Ok(true),
        // A renderer that leaves a worker running has been given a process for each trial already.
        Reuse::Warm if lab.evidence.counted().all(|trial| trial.turn.earlier == 0) => {
            Err(Need::Afresh)
        }
        Reuse::Warm if lab.design.is_server && !server::can_share(lab, opening)? => Ok(false),
        Reuse::Warm if hides_an_origin(opening) => Err(Need::Afresh),
        Reuse::Warm => Ok(true),
        Reuse::Attached => Ok(!keeps_noise_of_first_call(lab, opening)?),
    }
}

/// Whether some noise of a first call is from a stream that the later call does not begin, and that
/// may therefore be seeded or unseeded.
fn hides_an_origin(&Opening { survey, low, high }: &Opening) -> bool {
    let may_matter =
        |source: &&Source| source.call > 0 && (source.is_noise() || source.can_be_picked());
    let sources = high.trace.sources.iter().filter(may_matter);
    sources.filter(|source| low.trace.source(source.key).is_none()).any(|source| {
        let stream = high.trace.stream_of(source);
        let is_from_another_stream =
            low.trace.sources.iter().any(|twin| twin.key.chain == source.key.chain);
        let has_changed =
            survey.trace.stream(stream.id).is_some_and(|twin| twin.state != stream.state);
        let is_not_begun = low.trace.stream(stream.id).is_none();
        is_not_begun && (is_from_another_stream || (has_changed && !stream.entropy))
    })
}

/// Notes noise that only an attached process's first call drew, and returns whether that ends the
/// check. It may have been a warm-up, and nothing can tell.
fn keeps_noise_of_first_call<'e>(lab: &mut Lab<'e>, opening: &Opening<'e>) -> Step<bool> {
    let &Opening { survey, low, high } = opening;
    let is_skipped = |source: &Source| {
        [survey, high].iter().all(|later| later.trace.source(source.key).is_none())
    };
    let has_chance = low
        .trace
        .noise()
        .any(|source| source.altered && source.can_be_picked() && !source.is_key());
    if !in_calls(&low.trace).any(is_skipped) || has_chance {
        return Ok(false);
    }
    let Seeds(a, b) = lab.seeds;
    let origins = origins_of(lab.evidence, &[low, high], survey);
    lab.note(Note::CallOrder(describe(low, high, vec![a, b], &origins)));
    // A line that goes on drawing from a kept generator can still be tested. If the seed has no effect,
    // the kept noise is a cache whose key lacks the seed.
    let is_never_drawn_again =
        |source: &Source| [survey, high].iter().all(|later| !cache::draws_at(later, source));
    let is_open = in_calls(&low.trace).any(is_never_drawn_again) && !low.matches(survey);
    if is_open {
        note_only_the_seeds(lab, opening, Doubt::DrawnInFirstCall)?;
    }
    Ok(is_open)
}

/// Ends a check with what its opening shows by itself.
pub fn note_only_the_seeds<'e>(lab: &mut Lab<'e>, opening: &Opening<'e>, doubt: Doubt) -> Step<()> {
    let &Opening { survey, low, high } = opening;
    let origins = origins_of(lab.evidence, &[high, low], survey);
    lab.note(Note::Reference(Reference { trial: low, origins, frame_count: survey.frames.len() }));
    let effect = Effect::between(low, survey, Topic::Seed, vec![Factor::Seed]);
    lab.note(Note::Effect(Effect { sizes: lab.evidence.distances(low, survey)?, ..effect }));
    lab.note(Note::Doubt(doubt));
    Ok(())
}

/// Two renders have differed, and no factor that `control` holds explains that.
pub fn suspect<'e>(
    lab: &mut Lab<'e>,
    control: &Control<'e>,
    differing: [&'e Trial; 2],
) -> Step<()> {
    match lab.evidence.reuse() {
        // First calls have been seen to differ too, so that is a race.
        Reuse::Warm if !control.unsteady.is_empty() => Ok(()),
        Reuse::Warm => Err(Need::Afresh),
        Reuse::Fresh => Ok(()),
        Reuse::Attached => blame_state(lab, control, differing[0]),
    }
}

/// Blames what an attached renderer keeps, if that has settled or is building up.
fn blame_state<'e>(lab: &mut Lab<'e>, control: &Control<'e>, first: &'e Trial) -> Step<()> {
    let Seeds(a, b) = lab.seeds;
    let later = lab.render(Spec { after: vec![a], ..control.recipe.clone() })?;
    // A library's objects note much about their first call.
    let has_settled = control.unsteady.is_empty() && later.matches(control.reference);
    let is_cause = |kept: &Kept| has_settled || (kept.is_telling() && kept.again);
    if later.trace.kept.iter().any(is_cause) {
        let mut order = describe(first, later, vec![a, b], &control.origins);
        order.frames |= &control.unsteady;
        order.frames |= &first.differs_from(control.reference);
        lab.note(Note::CallOrder(order));
        lab.note(Note::Doubt(Doubt::KeepsState));
    }
    Ok(())
}

/// Makes sure, after the last variation, that earlier calls had no part in what was found.
pub fn review<'e>(lab: &mut Lab<'e>, control: &Control<'e>, opening: &Opening<'e>) -> Step<()> {
    lab.confirm_process()?;
    match lab.evidence.reuse() {
        Reuse::Fresh => Ok(()),
        Reuse::Warm => follow_changing_state(lab, control, opening),
        Reuse::Attached => review_attached(lab, control, opening),
    }
}

/// Has a renderer that has passed make more calls in a row, if its second call changed something that
/// it keeps. A count or a growing list may show only later.
fn follow_changing_state(lab: &mut Lab, control: &Control, opening: &Opening) -> Step<()> {
    let Some(kept) = opening.low.trace.kept.iter().find(|kept| kept.is_telling()) else {
        return Ok(());
    };
    if !lab.passes() {
        return Ok(());
    }
    // The count begins again in a new process, as when the check is resumed.
    for repeat in 2..=CALLS_IN_A_ROW * MOST_PROCESSES {
        let trial = lab.render(control.recipe.repeated(repeat))?;
        if !trial.matches(control.reference) {
            return Err(Need::Afresh);
        }
        if repeat >= CALLS_IN_A_ROW && trial.turn.earlier as u32 + 1 >= CALLS_IN_A_ROW {
            lab.note(Note::Untested(Untested::LaterCalls(kept.name.clone())));
            return Ok(());
        }
    }
    lab.note(Note::Doubt(Doubt::TooFewCallsInARow(kept.name.clone())));
    Ok(())
}

fn review_attached<'e>(
    lab: &mut Lab<'e>,
    control: &Control<'e>,
    opening: &Opening<'e>,
) -> Step<()> {
    let own_state = || opening.high.trace.kept.iter().filter(|kept| kept.is_telling());
    // State that has changed may show only in every second call, or from the fourth on.
    let may_change = own_state().next().is_some() && control.unsteady.is_empty();
    if may_change && !lab.render(control.recipe.repeated(2))?.matches(control.reference) {
        lab.note(Note::Doubt(Doubt::KeepsState));
    }
    let facts = lab.facts();
    if facts.gaps.doubts.contains(&Doubt::KeepsState) && facts.repeats.call_order.is_none() {
        return super::call_order::after_each(lab, opening.low, &[lab.seeds.0, lab.seeds.1]);
    } else if !lab.passes() {
        return Ok(());
    }

    // The renderer may return what an earlier call made, perhaps one from before the check.
    let is_noise_idle = match facts.frames.with_seed.len() {
        0 => facts.draws.has_noise(),
        moved => {
            moved < facts.frames.count
                && opening
                    .high
                    .trace
                    .noise()
                    .any(|source| facts.draws.is_idle(source) && !source.is_key())
        }
    };
    if let Some(kept) = own_state().find(|kept| is_noise_idle && !kept.again) {
        lab.note(Note::Doubt(Doubt::StateMayReplaceNoise(kept.name.clone())));
    } else if let Some(kept) = own_state().find(|kept| kept.again) {
        lab.note(Note::Untested(Untested::ChangingState(kept.name.clone())));
    }
    if !facts.draws.has_noise() && !facts.frames.with_seed.is_empty() {
        cache::try_new_seed(lab)?;
    }
    Ok(())
}
