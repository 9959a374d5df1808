//! Sends a server several requests at once, and compares each with the same request alone.

use itertools::Itertools;

use super::SEED_STRIDE;
use super::server::workers_of;
use crate::base::{Seed, Seeds};
use crate::experiment::evidence::{Evidence, Step};
use crate::facts::{Facts, RequestRace, Untested};
use crate::frames::FrameSet;
use crate::protocol::Id;
use crate::trace::{Draw, Origin, Source};
use crate::trial::{Spec, Trial};

/// While each request has a worker to itself, their number is doubled, until it is this many.
const ENOUGH_FOR_ANY_WORKERS: usize = 32;

/// Looks for a race among `count` requests to a server that has passed with one at a time.
pub fn test<'e>(evidence: &'e Evidence, mut count: usize, facts: &mut Facts<'e>) -> Step<()> {
    let Seeds(a, b) = facts.seeds;
    let further =
        (1..).map(|step| Seed(a.0.wrapping_add(step * SEED_STRIDE))).filter(|&it| it != b);
    loop {
        let seeds = [a, b].into_iter().chain(further.clone()).take(count).collect_vec();
        let alone = evidence.all(&seeds.iter().copied().map(Spec::plain).collect_vec())?;
        let spec = Spec { beside: seeds[1..].to_vec(), may_fail: true, ..Spec::plain(a) };
        let in_step = evidence.trial(spec.clone())?;
        let has_overlap = in_step.trace.has_overlap;
        // A server may refuse a request while it is busy.
        if in_step.frames.is_empty() && !has_overlap {
            facts.gaps.untested.push(Untested::RefusedAtOnce);
            return Ok(());
        }
        facts.repeats.race = compare(in_step, &alone, facts);
        if facts.repeats.race.is_none() && has_overlap {
            facts.repeats.race = compare(evidence.trial(spec.repeated(1))?, &alone, facts);
        }
        if facts.repeats.race.is_some() || has_overlap {
            return Ok(());
        }
        if workers_of(in_step).len() < count || count >= ENOUGH_FOR_ANY_WORKERS {
            facts.gaps.untested.push(Untested::Overlap);
            return Ok(());
        }
        count *= 2;
    }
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
