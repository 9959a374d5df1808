//! What only a server needs: its replies may come from a cache, and any worker may give them.

use std::collections::HashSet;

use super::call_order::{self, in_calls};
use super::control::Control;
use super::history::note_only_the_seeds;
use super::lab::Lab;
use super::opening::Opening;
use super::{cache, nodes};
use crate::experiment::evidence::{Need, Step};
use crate::facts::{CacheSigns, Doubt, Note};
use crate::judge::Verdict;
use crate::protocol::Id;
use crate::trace::Source;
use crate::trial::{Spec, Trial};

/// The most workers that requests are added for, so that two meet in one.
pub const MOST_WORKERS: usize = 32;

/// Makes sure that the requests can share a server. False if the notes have all that can be known.
pub fn can_share<'e>(lab: &mut Lab<'e>, opening: &Opening<'e>) -> Step<bool> {
    let &Opening { survey, low, high } = opening;
    if let Some(source) = spared_draw(survey, low).filter(|_| !high.matches(survey)) {
        let skipped = Some(survey.trace.chain_of(source));
        lab.note(Note::Cache(CacheSigns {
            skipped,
            lacks_the_seed: true,
            ..CacheSigns::in_trace(&low.trace)
        }));
        note_only_the_seeds(lab, opening, Doubt::CacheAnswered(low.spec.seed))?;
        return Ok(false);
    } else if lab.design.is_workflow {
        // ComfyUI has one worker, and the test of its cache sends a seed twice in a row.
        return Ok(true);
    }

    // Some state shows only when a seed comes twice in a row, and a worker's only in its second request.
    let recipe = if low.matches(high) { Spec::plain(lab.seeds.0) } else { high.spec.clone() };
    let mut earlier = vec![high];
    for repeat in 2.. {
        let latest = lab.render(recipe.repeated(repeat))?;
        if spared_draw(high, latest).is_some() || (low.matches(high) && !latest.matches(high)) {
            return Err(Need::Afresh);
        }
        let own = workers_of(latest);
        let is_second =
            own.is_empty() || earlier.iter().any(|old| !workers_of(old).is_disjoint(&own));
        // A check that was resumed has a new server, whose first request is no second one.
        let is_resumed = latest.turn.earlier == 0 && earlier.len() < MOST_WORKERS;
        if !is_resumed && (is_second || earlier.len() >= latest.trace.workers.min(MOST_WORKERS)) {
            break;
        }
        earlier.push(latest);
    }
    Ok(true)
}

/// Adds what the requests that shared a server showed, where they had to be given up.
pub fn review<'e>(lab: &mut Lab<'e>, control: &Control<'e>) -> Step<()> {
    let evidence = lab.evidence;
    let superseded = evidence.trials().iter().filter(|trial| evidence.is_superseded(trial));
    let mut spared = superseded.filter(|trial| trial.spec.is_plain()).filter_map(|later| {
        let mut firsts = evidence.plain_trials(later.spec.seed).into_iter();
        firsts.find_map(|first| Some(first.trace.chain_of(spared_draw(first, later)?)))
    });
    lab.notes.extend(spared.next().map(Note::AvoidedCache));

    let facts = lab.facts();
    if !facts.frames.vary() && Verdict::of(&facts) != Verdict::Inconclusive {
        let has_shared = evidence.trials().iter().any(|trial| trial.turn.earlier > 0);
        call_order::test(lab, lab.design.thorough || !has_shared)?;
    }
    if lab.design.is_workflow {
        nodes::test_cache(lab, control)?;
    }
    if lab.passes() && !facts.frames.with_seed.is_empty() {
        cache::try_new_seed(lab)?;
    }
    Ok(())
}

/// The largest noise that `first` drew, and that `later` did not need to give the same frames. A small
/// draw may be skipped by chance, if others are made.
fn spared_draw<'e>(first: &'e Trial, later: &Trial) -> Option<&'e Source> {
    let is_silent = in_calls(&later.trace).all(Source::may_be_a_choice);
    let is_spared = |source: &&Source| later.trace.source(source.key).is_none() && is_silent;
    let largest = in_calls(&first.trace).filter(is_spared).max_by_key(|source| source.values);
    largest.filter(|_| first.matches(later))
}

/// The processes that drew noise for a trial's requests.
pub fn workers_of(trial: &Trial) -> HashSet<Id> {
    let streams = in_calls(&trial.trace).map(|source| trial.trace.stream_of(source));
    streams.filter_map(|stream| stream.process).collect()
}
