//! What only a server needs: its replies may come from a cache, and any worker may give them.

use std::collections::HashSet;

use super::cache;
use super::call_order::{self, FirstCalls, in_calls};
use crate::experiment::evidence::{Evidence, Need, Step};
use crate::facts::Facts;
use crate::judge::Verdict;
use crate::protocol::Id;
use crate::trace::Source;
use crate::trial::{Spec, Trial};

/// The most workers that requests are added for, so that two meet in one.
pub const MOST_WORKERS: usize = 32;

/// Makes sure that the requests can share a server. Returns whether `facts` has all that can be known.
pub fn screen<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) -> Step<bool> {
    let FirstCalls { first, other, again, .. } = FirstCalls::of(evidence, facts)?;
    if spared_draw(first, again).is_some() {
        // Only a new server can show what the other seed would have given.
        let alone = Spec { is_apart: true, ..other.spec.repeated(1) };
        let lacks_the_seed = spared_draw(first, other).is_some()
            && !evidence.trial(alone)?.matches(first)
            && cache::detect(evidence, facts)?;
        return if lacks_the_seed { Ok(true) } else { Err(Need::Afresh) };
    }
    call_order::require_same_draws(evidence, facts)?;

    // Some state shows only when a seed comes twice in a row, and a worker's only in its second request.
    let mut earlier = vec![first, other];
    for repeat in 1.. {
        let latest = evidence.trial(first.spec.repeated(repeat))?;
        if again.matches(first) && !latest.matches(first) {
            return Err(Need::Afresh);
        }
        let own = workers_of(latest);
        let is_second =
            own.is_empty() || earlier.iter().any(|it| !workers_of(it).is_disjoint(&own));
        if repeat > 1 && (is_second || earlier.len() >= latest.trace.workers.min(MOST_WORKERS)) {
            break;
        }
        earlier.push(latest);
    }
    Ok(false)
}

/// Adds what the requests that shared a server showed, where they had to be given up.
pub fn review<'e>(evidence: &'e Evidence, is_thorough: bool, facts: &mut Facts<'e>) -> Step<()> {
    let first = facts.first;
    let mut repeats = evidence.trials().iter().filter(|it| it.is_superseded && it.spec.is_plain());
    let spared =
        repeats.find_map(|it| spared_draw(first, it).filter(|_| it.spec.seed == first.spec.seed));
    facts.repeats.avoided_cache = spared.map(|source| first.trace.chain_of(source));
    if !facts.frames.vary() && Verdict::of(facts) != Verdict::Inconclusive {
        let has_shared = evidence.trials().iter().any(|it| it.turn.earlier > 0);
        call_order::test(evidence, is_thorough || !has_shared, facts)?;
        facts.repeats.call_order.iter_mut().for_each(|it| it.is_error = true);
    }
    if Verdict::of(facts).passes() && !facts.frames.with_seed.is_empty() {
        try_new_seed(evidence, facts)?;
    }
    Ok(())
}

/// Withholds a pass if the usual seeds were answered from a cache that was filled before the check.
/// A seed that no cache can know then draws more, and its repeat does not.
fn try_new_seed<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) -> Step<()> {
    let Some(seed) = cache::unheard_of_seed(facts) else { return Ok(()) };
    let new = evidence.trial(Spec { may_fail: true, ..Spec::plain(seed) })?;
    let is_more = |it: &&Source| facts.first.trace.source(it.key).is_none();
    if in_calls(&new.trace).any(|it| is_more(&it)) {
        let again = evidence.trial(new.spec.repeated(1))?;
        let mut more = in_calls(&new.trace).filter(is_more).filter(|_| again.matches(new));
        if let Some(source) = more.find(|it| again.trace.source(it.key).is_none()) {
            cache::note_spared_draw(new, source, facts);
        }
    }
    Ok(())
}

/// The largest noise that `first` drew, and that `later` did not need to give the same frames. A small
/// draw may be skipped by chance, if others are made.
fn spared_draw<'e>(first: &'e Trial, later: &Trial) -> Option<&'e Source> {
    let is_silent = in_calls(&later.trace).all(Source::may_be_a_choice);
    let is_spared = |it: &&Source| later.trace.source(it.key).is_none() && is_silent;
    in_calls(&first.trace)
        .filter(is_spared)
        .max_by_key(|it| it.values)
        .filter(|_| first.matches(later))
}

/// The processes that drew noise for a trial's requests.
pub fn workers_of(trial: &Trial) -> HashSet<Id> {
    let streams = in_calls(&trial.trace).map(|source| trial.trace.stream_of(source));
    streams.filter_map(|stream| stream.process).collect()
}
