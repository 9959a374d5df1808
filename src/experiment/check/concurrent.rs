//! Sends a server several requests at once, and compares each with the same request alone.

use std::ops::Range;

use itertools::Itertools;

use super::call_order::in_calls;
use super::lab::Lab;
use super::opening::Opening;
use super::server::{MOST_WORKERS, workers_of};
use crate::base::{Seed, Seeds};
use crate::experiment::evidence::{Evidence, Step};
use crate::experiment::probe::CheckDesign;
use crate::facts::{Doubt, Effect, Factor, Facts, Note, RequestRace, Untested};
use crate::frames::FrameSet;
use crate::judge::Verdict;
use crate::protocol::Id;
use crate::trace::{Draw, Origin, Source};
use crate::trial::{Spec, Trial};

/// How often a round sends its requests: in step, and with one ahead.
const PACES: usize = 2;

/// How many requests are sent at once where the user has not said.
const USUAL_COUNT: usize = 2;

/// How many requests to send at once: as many as were asked for, or two if the requests run in threads
/// or tasks and draw from a generator that they share.
fn count_for(design: &CheckDesign, survey: &Trial) -> Option<usize> {
    let is_shared = |source: &Source| {
        !survey.trace.is_random_name(source) && survey.trace.stream_of(source).shared
    };
    let may_race = design.can_send_at_once && in_calls(&survey.trace).any(is_shared);
    design.concurrent.or(may_race.then_some(USUAL_COUNT))
}

/// Makes the requests alone now, so that the next server can get them at once.
pub fn prepare(evidence: &Evidence, design: &CheckDesign, survey: &Trial, seed: Seed) -> Step<()> {
    let Some(count) = count_for(design, survey).filter(|_| evidence.is_warm()) else {
        return Ok(());
    };
    // With so many workers, the number of requests is likely to be doubled once.
    let count = if survey.trace.workers >= count { 3 * count } else { count };
    alone(evidence, design, Seeds(seed, survey.spec.seed), 0..PACES * count).map(drop)
}

/// Looks for a race among the requests to a server that has passed with one at a time.
///
/// Each round has seeds of its own, and a server that has not had them, so that no cache can answer.
pub fn test<'e>(lab: &mut Lab<'e>, opening: &Opening) -> Step<()> {
    let (evidence, design, facts) = (lab.evidence, lab.design, lab.facts());
    let is_sound = Verdict::of(&facts).passes()
        && facts.repeats.call_order.is_none()
        && facts.repeats.later_failure.is_none();
    let wanted = count_for(&design, lab.survey);
    let Some(mut count) = wanted.filter(|_| is_sound) else {
        lab.note(Note::Untested(Untested::AtOnce { was_asked: wanted.is_some() }));
        return Ok(());
    };
    let mut used = 0;
    let mut refused = None;
    loop {
        let all = alone(evidence, &design, lab.seeds, used..used + PACES * count)?;
        let has_had_them = all.iter().any(|trial| trial.turn.load >= opening.high.turn.load);
        let mut trials = Vec::new();
        for (repeat, alone) in (0..).zip(all.chunks(count)) {
            let trial = lab.render(Spec {
                concurrent_seeds: alone[1..].iter().map(|trial| trial.spec.seed).collect(),
                repeat,
                needs_new_process: evidence.is_warm() && has_had_them && repeat == 0,
                may_fail: true,
                ..alone[0].spec.clone()
            })?;
            trials.push(trial);
            // A server may refuse a request while it is busy, or give up on one that is held back.
            if trial.frames.is_empty() && trial.trace.raised.is_none() {
                refused = Some(trial.number);
                continue;
            }
            let clearing = Effect::clearing(alone[0], trial, vec![Factor::Neighbours]);
            if let Some(race) = compare(trial, alone, &facts) {
                lab.note(Note::Effect(Effect {
                    moved: FrameSet::all(facts.frames.count),
                    ..clearing
                }));
                lab.note(Note::Race(race));
                return Ok(());
            }
            lab.note(Note::Effect(clearing));
        }
        let has_overlap = trials.iter().any(|trial| trial.trace.has_overlap);
        // A race may show at one pace only, so each pace must have had two requests in one worker.
        let were_apart =
            |trial: &&Trial| !trial.trace.has_overlap && workers_of(trial).len() >= count;
        if refused.is_some() || !trials.iter().any(were_apart) || count >= MOST_WORKERS {
            lab.note(match refused {
                Some(render) if design.concurrent.is_some() => {
                    Note::Doubt(Doubt::FailedAtOnce { render })
                }
                Some(_) => Note::Untested(Untested::RefusedAtOnce),
                None if has_overlap => Note::AgreedAtOnce(count),
                None => Note::Untested(Untested::Overlap),
            });
            return Ok(());
        }
        used += PACES * count;
        count *= 2;
    }
}

/// The renders of the seeds at these `places` among those that no other trial has.
fn alone<'e>(
    evidence: &'e Evidence,
    design: &CheckDesign,
    Seeds(a, b): Seeds,
    places: Range<usize>,
) -> Step<Vec<&'e Trial>> {
    let random = design.random_seed.map(|value| Seed(value.cast_unsigned()));
    let seeds = (1..).map(|step| Seed(a.0.wrapping_add(step)));
    let seeds = seeds.filter(|&seed| seed != b && seed != Seed(0) && Some(seed) != random);
    evidence.all(&seeds.take(places.end).skip(places.start).map(Spec::plain).collect_vec())
}

/// How the replies in `together`, which follow each other, differ from those `alone`.
fn compare<'e>(together: &'e Trial, alone: &[&Trial], facts: &Facts) -> Option<RequestRace<'e>> {
    let (mut replies, mut differing) = (together.contents().into_iter(), Vec::new());
    let mut frames = FrameSet::default();
    for (place, own) in alone.iter().enumerate() {
        let count = if place + 1 == alone.len() { usize::MAX } else { own.frames.len() };
        let (reply, wanted) = (replies.by_ref().take(count).collect_vec(), own.contents());
        // A client may give its files names that change their order.
        if reply.iter().counts() != wanted.iter().counts() {
            differing.push(own.spec.seed);
            frames |= &FrameSet::differing(&wanted, &reply);
        }
    }
    let frames = frames.iter().filter(|&frame| frame < facts.frames.count).collect();
    let (trace, requests, has_failed) = (&together.trace, alone.len(), together.frames.is_empty());
    let draw = stray_draw(together, alone, facts);
    let at_line =
        trace.noise().filter(|source| draw.is_some_and(|draw| source.key.chain == draw.key.chain));
    let shares_generator =
        at_line.map(|source| trace.stream_of(source).generator).unique().count() < requests;
    let race =
        RequestRace { requests, differing, frames, has_failed, trace, draw, shares_generator };
    (!race.differing.is_empty()).then_some(race)
}

/// The first draw of steady noise whose values none of the requests gets by itself.
fn stray_draw<'e>(together: &'e Trial, alone: &[&Trial], facts: &Facts) -> Option<&'e Source> {
    let identity = |trial: &Trial, draw: &Draw| -> (Id, Id) {
        (trial.trace.sources[draw.source].key.chain, draw.noise)
    };
    let own =
        alone.iter().flat_map(|trial| trial.trace.draws.iter().map(|draw| identity(trial, draw)));
    let mut left = own.counts();
    let loose = facts.draws.origins.noise(&facts.first.trace, Origin::Unseeded);
    together.trace.draws.iter().find_map(|draw| {
        let source = &together.trace.sources[draw.source];
        let is_steady = loose.iter().all(|other| other.key.chain != source.key.chain);
        let count = left.entry(identity(together, draw)).or_default();
        let is_stray = *count == 0 && source.call > 0 && source.is_noise() && is_steady;
        *count = count.saturating_sub(1);
        is_stray.then_some(source)
    })
}
