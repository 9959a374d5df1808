//! Notices frames that come from an earlier render, on which no intervention can tell anything.

use std::collections::HashSet;

use crate::experiment::{Evidence, Step};
use crate::frames::FrameSet;
use crate::probe::Seeds;
use crate::trace::{Id, Origin, Origins, Source};
use crate::trial::{Spec, Trial};
use crate::verdict::{Cache, Facts, Verdict};

/// True if there is a cache, in which case `facts` has all that can be known.
pub fn look_for<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) -> Step<bool> {
    let (Seeds(a, b), first) = (facts.seeds, facts.first);
    let other = evidence.trial(Spec::plain(b))?;
    let again = evidence.trial(Spec::plain(a).repeated(1))?;
    if !first.differs_from(again).is_empty() {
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

    facts.frames = first.frames.len();
    let cache = if let Some(place) = first.files.copied.filter(|_| drawn(first).is_empty()) {
        facts.doubts.push(
            "the frames are a copy of files that were read, and no noise is drawn; \
            if that is a cache, empty it or turn it off"
                .to_owned(),
        );
        Cache { trace: &first.trace, read: Some(&first.trace.reads[place]), skipped: None }
    } else if let (Some(source), false) = (skipped.first(), may_be_chance) {
        let is_shared = skipped.iter().all(|it| !by_other.contains(&it.key.chain));
        if is_shared && first.differs_from(other).is_empty() {
            facts.with_fixed = FrameSet::all(facts.frames);
        }
        facts.doubts.push(format!(
            "seed {a} did not draw its noise a second time, so a cache answered; turn it off"
        ));
        Cache { trace: &again.trace, read, skipped: Some(first.trace.chain_of(source)) }
    } else {
        return Ok(false);
    };
    // The streams that only the first render began have nothing to be compared with.
    for stream in &again.trace.streams {
        facts.origins.set(stream.id, origins.get(stream.id).unwrap_or(Origin::Unseeded));
    }
    facts.between_seeds = first.differs_from(other);
    facts.cache = Some(cache);
    Ok(true)
}

/// A renderer that draws its noise, and then answers from a cache, seems to discard that noise.
pub fn behind_discarded_noise<'e>(evidence: &'e Evidence, facts: &mut Facts<'e>) {
    let source =
        |trial: &'e Trial| Some((trial, trial.files.copied.or(trial.files.left_by_earlier)?));
    let found = evidence.trials().iter().find_map(source);
    if let Some((trial, place)) =
        found.filter(|_| facts.verdict() == Verdict::Deterministic && facts.draws_noise())
    {
        let trace = &trial.trace;
        facts.doubts.push(
            "noise is drawn and has no effect, and a file may stand in for it; if that is a \
            cache, empty it and turn it off"
                .to_owned(),
        );
        facts.cache = Some(Cache { trace, read: Some(&trace.reads[place]), skipped: None });
    }
}
