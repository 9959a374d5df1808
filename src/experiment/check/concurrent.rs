//! Sends a server several requests at once, and compares each with the same request alone.

use std::ops::Range;

use itertools::Itertools;

use super::server::{MOST_WORKERS, workers_of};
use crate::base::{Seed, Seeds};
use crate::experiment::evidence::{Evidence, Step};
use crate::facts::{Doubt, Facts, RequestRace, Untested};
use crate::frames::FrameSet;
use crate::protocol::Id;
use crate::trace::{Draw, Origin, Source};
use crate::trial::{Spec, Trial};

/// How often a round sends its requests: in step, and with one ahead.
const PACES: usize = 2;

/// Makes the requests alone now, so that the next server can get them at once.
pub fn prepare(evidence: &Evidence, count: usize, facts: &Facts) -> Step<()> {
    // With so many workers, the number of requests is likely to be doubled once.
    let count = if facts.first.trace.workers >= count { 3 * count } else { count };
    alone(evidence, 0..PACES * count, facts).map(drop)
}

/// Looks for a race among `count` requests to a server that has passed with one at a time.
///
/// Each round has seeds of its own, and a server that has not had them, so that no cache can answer.
pub fn test<'e>(evidence: &'e Evidence, mut count: usize, facts: &mut Facts<'e>) -> Step<()> {
    let second = evidence.counted().find(|it| it.spec.is_apart).map(|it| it.turn.load);
    let (mut used, mut failure) = (0, None);
    loop {
        let all = alone(evidence, used..used + PACES * count, facts)?;
        let has_had_them = evidence.is_warm() && all.iter().any(|it| Some(it.turn.load) >= second);
        let mut trials = Vec::new();
        for (repeat, alone) in (0..).zip(all.chunks(count)) {
            let beside = alone[1..].iter().map(|it| it.spec.seed).collect();
            let is_apart = has_had_them && repeat == 0;
            let spec = Spec { beside, repeat, is_apart, may_fail: true, ..alone[0].spec.clone() };
            let trial = evidence.trial(spec)?;
            // A server may refuse a request while it is busy, or give up on one that is held back.
            if trial.frames.is_empty() && trial.trace.raised.is_none() {
                failure = Some(Doubt::FailedAtOnce { render: trial.number });
            } else if let Some(race) = compare(trial, alone, facts) {
                facts.repeats.race = Some(race);
                return Ok(());
            }
            trials.push(trial);
        }
        let has_overlap = trials.iter().any(|it| it.trace.has_overlap);
        // A race may show at one pace only, so each pace must have had two requests in one worker.
        let were_apart =
            trials.iter().any(|it| !it.trace.has_overlap && workers_of(it).len() >= count);
        if failure.is_some() || !were_apart || count >= MOST_WORKERS {
            facts.gaps.untested.extend((!has_overlap).then_some(Untested::Overlap));
            facts.repeats.agreed_at_once = (has_overlap && failure.is_none()).then_some(count);
            facts.gaps.doubts.extend(failure);
            return Ok(());
        }
        (used, count) = (used + PACES * count, 2 * count);
    }
}

/// The renders of the seeds at these `places` among those that no other trial has.
fn alone<'e>(evidence: &'e Evidence, places: Range<usize>, facts: &Facts) -> Step<Vec<&'e Trial>> {
    let Seeds(a, b) = facts.seeds;
    let seeds = (1..).map(|step| Seed(a.0.wrapping_add(step))).filter(|&it| it != b);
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
        trace.noise().filter(|it| draw.is_some_and(|draw| it.key.chain == draw.key.chain));
    let shares_generator =
        at_line.map(|it| trace.stream_of(it).generator).unique().count() < requests;
    let race =
        RequestRace { requests, differing, frames, has_failed, trace, draw, shares_generator };
    (!race.differing.is_empty()).then_some(race)
}

/// The first draw of steady noise whose values none of the requests gets by itself.
fn stray_draw<'e>(together: &'e Trial, alone: &[&Trial], facts: &Facts) -> Option<&'e Source> {
    let identity = |trial: &Trial, draw: &Draw| -> (Id, Id) {
        (trial.trace.sources[draw.source].key.chain, draw.noise)
    };
    let own = alone.iter().flat_map(|it| it.trace.draws.iter().map(|draw| identity(it, draw)));
    let mut left = own.counts();
    let loose = facts.draws.origins.noise(&facts.first.trace, Origin::Unseeded);
    together.trace.draws.iter().find_map(|draw| {
        let source = &together.trace.sources[draw.source];
        let is_steady = loose.iter().all(|it| it.key.chain != source.key.chain);
        let count = left.entry(identity(together, draw)).or_default();
        let is_stray = *count == 0 && source.call > 0 && source.is_noise() && is_steady;
        *count = count.saturating_sub(1);
        is_stray.then_some(source)
    })
}
