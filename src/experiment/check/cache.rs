//! Notices frames that come from an earlier render, on which no intervention can tell anything.

use std::collections::HashSet;

use crate::base::{Seed, Seeds};
use crate::experiment::evidence::{Evidence, Step};
use crate::facts::{CacheSigns, Doubt, Facts};
use crate::frames::FrameSet;
use crate::judge::Verdict;
use crate::protocol::Id;
use crate::trace::{Origin, Origins, Source};
use crate::trial::{Spec, Trial};

/// Whether the frames are copies of files, or the repeat skipped its draws. If so, `facts` has all
/// that can be known.
pub fn detect<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) -> Step<bool> {
    let (Seeds(a, b), first) = (facts.seeds, facts.first);
    let other = evidence.trial(Spec::plain(b))?;
    let again = evidence.trial(Spec::plain(a).repeated(1))?;
    if !first.matches(again) {
        return Ok(false);
    }
    let origins = Origins::compare(&[&again.trace, &first.trace], &other.trace);
    let drawn =
        |trial: &Trial| -> HashSet<Id> { trial.trace.noise().map(|it| it.key.chain).collect() };
    let (by_again, by_other) = (drawn(again), drawn(other));
    let skipped: Vec<&Source> =
        first.trace.noise().filter(|it| !by_again.contains(&it.key.chain)).collect();
    let read =
        again.trace.reads.iter().find(|it| first.trace.reads.iter().all(|old| old.path != it.path));
    // An unseeded choice can skip draws too, and is pinned in the ordinary way.
    let may_be_chance = read.is_none() && !origins.noise(&again.trace, Origin::Unseeded).is_empty();

    facts.frames.count = first.frames.len();
    let cache = if let Some(place) = first.files.copied.filter(|_| drawn(first).is_empty()) {
        facts.gaps.doubts.push(Doubt::CopiedFrames);
        CacheSigns { trace: &first.trace, read: Some(&first.trace.reads[place]), skipped: None }
    } else if let (Some(source), false) = (skipped.first(), may_be_chance) {
        let is_shared = skipped.iter().all(|it| !by_other.contains(&it.key.chain));
        if is_shared && first.matches(other) {
            facts.frames.with_fixed = FrameSet::all(facts.frames.count);
        }
        facts.gaps.doubts.push(Doubt::CacheAnswered(a));
        CacheSigns { trace: &again.trace, read, skipped: Some(first.trace.chain_of(source)) }
    } else {
        return Ok(false);
    };
    // The streams that only the first render began have nothing to be compared with.
    for stream in &again.trace.streams {
        facts.draws.origins.set(stream.id, origins.get(stream.id).unwrap_or(Origin::Unseeded));
    }
    facts.frames.between_seeds = first.differs_from(other);
    facts.repeats.cache = Some(cache);
    Ok(true)
}

/// Withholds `deterministic` from a renderer that draws noise and also reads an earlier render's
/// file, since it may have answered from that file.
pub fn doubt_discarded_noise<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) {
    let is_discarded = Verdict::of(facts) == Verdict::Deterministic && facts.draws.has_noise();
    let reused = |it: &'e Trial| Some((&it.trace, it.files.copied.or(it.files.left_by_earlier)?));
    if is_discarded && let Some((trace, place)) = evidence.counted().find_map(reused) {
        let read = Some(&trace.reads[place]);
        facts.gaps.doubts.push(Doubt::FileMayReplaceNoise);
        facts.repeats.cache = Some(CacheSigns { trace, read, skipped: None });
    }
}

/// Withholds a pass if some noise was drawn only the first time that each seed was rendered. Had chance
/// led to that, one of the trials that varied the unseeded draws would have drawn it too.
pub fn doubt_skipped_noise<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) {
    let mut seeds = HashSet::new();
    let later: Vec<_> = evidence.counted().filter(|it| !seeds.insert(it.spec.seed)).collect();
    let is_skipped = |own: &&Source| {
        later.iter().all(|it| it.trace.noise().all(|source| source.key.chain != own.key.chain))
    };
    if Verdict::of(facts).passes()
        && let Some(source) = facts.first.trace.noise().find(is_skipped)
    {
        note_spared_draw(facts.first, source, facts);
    }
}

/// A seed from the system's entropy. The usual ones may have been rendered before the check.
pub fn unheard_of_seed(facts: &Facts) -> Option<Seed> {
    let stream = facts.first.trace.streams.iter().find(|it| it.entropy)?;
    Some(Seed(stream.state.0 >> 33))
}

/// Records that `trial` drew noise at `source`, which a cache spared other renders.
pub fn note_spared_draw<'e>(trial: &'e Trial, source: &Source, facts: &mut Facts<'e>) {
    let skipped = Some(trial.trace.chain_of(source));
    facts.gaps.doubts.push(Doubt::CacheAnswered(facts.seeds.0));
    facts.repeats.cache = Some(CacheSigns { trace: &trial.trace, read: None, skipped });
}
