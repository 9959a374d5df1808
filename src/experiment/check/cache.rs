//! Notices frames that come from an earlier render, on which no intervention can tell anything.

use std::collections::HashSet;

use super::call_order::in_calls;
use super::history::note_only_the_seeds;
use super::lab::Lab;
use super::opening::{Opening, at_level};
use crate::base::Seed;
use crate::experiment::evidence::{Need, Step};
use crate::facts::{CacheSigns, Doubt, Note};
use crate::judge::Verdict;
use crate::protocol::FileRead;
use crate::trace::Source;
use crate::trial::{Level, Spec, Trial};

/// Whether the frames are copies of files, or a repeat skipped its draws. If so, the notes have all
/// that can be known.
pub fn has_answered<'e>(lab: &mut Lab<'e>, opening: &Opening<'e>) -> Step<bool> {
    let &Opening { survey, low, high } = opening;
    if !low.matches(high) {
        return Ok(false);
    }
    let mut signs = skipped_draws(low, high, survey).map(|signs| (signs, low));
    let is_only_in_survey = |source: &Source| !draws_at(low, source) && !draws_at(high, source);
    if signs.is_none() && survey.trace.noise().any(is_only_in_survey) {
        let again = at_level(lab, &Spec::plain(survey.spec.seed), Level::HIGH)?;
        signs = skipped_draws(survey, again, low).map(|signs| (signs, survey));
        if signs.is_some() && lab.evidence.is_warm() {
            // That was a later call, which may have kept the noise in memory.
            return Err(Need::Afresh);
        }
    }
    let skipping = signs.map(|(signs, first)| (signs, Doubt::CacheAnswered(first.spec.seed)));
    let copying =
        [survey, low].into_iter().find_map(copied_frames).map(|signs| (signs, Doubt::CopiedFrames));
    let Some((signs, doubt)) = skipping.or(copying) else { return Ok(false) };
    lab.note(Note::Cache(signs));
    note_only_the_seeds(lab, opening, doubt)?;
    Ok(true)
}

/// The signs of a cache, if `trial` drew no noise and all its frames are in files that it read.
fn copied_frames(trial: &Trial) -> Option<CacheSigns<'_>> {
    let place = trial.files.copied.filter(|_| trial.trace.noise().next().is_none())?;
    Some(CacheSigns { read: Some(&trial.trace.reads[place]), ..CacheSigns::in_trace(&trial.trace) })
}

/// Whether `trial` draws noise at the line of `source`.
pub fn draws_at(trial: &Trial, source: &Source) -> bool {
    trial.trace.noise().any(|own| own.key.chain == source.key.chain)
}

/// The signs of a cache, if `again` gave the frames of `first` without some of its noise.
fn skipped_draws<'e>(first: &'e Trial, again: &'e Trial, other: &Trial) -> Option<CacheSigns<'e>> {
    let skipped = Vec::from_iter(first.trace.noise().filter(|source| !draws_at(again, source)));
    let is_new = |read: &&FileRead| first.trace.reads.iter().all(|old| old.path != read.path);
    let read = again.trace.reads.iter().find(is_new);
    // An unseeded choice can skip draws too, and is tested in the ordinary way.
    let has_chance = again
        .trace
        .sources
        .iter()
        .any(|source| source.altered && source.can_be_picked() && source.is_noise());
    if !first.matches(again) || (has_chance && read.is_none()) {
        return None;
    }
    Some(CacheSigns {
        read,
        skipped: Some(first.trace.chain_of(skipped.first()?)),
        lacks_the_seed: first.matches(other)
            && !skipped.iter().any(|source| draws_at(other, source)),
        ..CacheSigns::in_trace(&again.trace)
    })
}

/// Withholds a pass from a renderer that a cache may have answered for, though it drew some noise.
pub fn review<'e>(lab: &mut Lab<'e>, opening: &Opening<'e>) {
    let facts = lab.facts();
    let verdict = Verdict::of(&facts);
    let reused = |trial: &'e Trial| {
        Some((&trial.trace, trial.files.copied.or(trial.files.left_by_earlier)?))
    };
    let is_discarded = verdict == Verdict::Deterministic && facts.draws.has_noise();
    if is_discarded && let Some((trace, place)) = lab.evidence.counted().find_map(reused) {
        let read = Some(&trace.reads[place]);
        lab.note(Note::Cache(CacheSigns { read, ..CacheSigns::in_trace(trace) }));
        return lab.note(Note::Doubt(Doubt::FileMayReplaceNoise));
    }

    // Had chance led to a draw, one of the trials that varied the unseeded ones would have made it too.
    let mut seeds = HashSet::new();
    let later =
        Vec::from_iter(lab.evidence.counted().filter(|trial| !seeds.insert(trial.spec.seed)));
    for first in [opening.survey, opening.low].into_iter().filter(|_| verdict.passes()) {
        let is_spared = |source: &&Source| later.iter().all(|trial| !draws_at(trial, source));
        if let Some(source) = first.trace.noise().find(is_spared) {
            return note_spared_draw(lab, first, source);
        }
    }
}

/// Withholds a pass if the usual seeds were answered from a cache that was filled before the check. A
/// seed that no cache can know then draws more, and its repeat does not.
pub fn try_new_seed(lab: &mut Lab) -> Step<()> {
    let survey = lab.survey;
    // How long the survey took is known to no cache, and is the same when the run is judged again.
    let seed = Seed(survey.seconds.to_bits() % (1 << 30) + (1 << 30));
    let new = lab.render(Spec { may_fail: true, ..Spec::plain(seed) })?;
    let more = Vec::from_iter(in_calls(&new.trace).filter(|source| !draws_at(survey, source)));
    if !more.is_empty() {
        let again = lab.render(new.spec.repeated(1))?;
        if let Some(source) =
            more.iter().find(|source| again.matches(new) && !draws_at(again, source))
        {
            note_spared_draw(lab, new, source);
        }
    }
    Ok(())
}

/// Notes that `trial` drew noise at `source`, which a cache spared other renders.
fn note_spared_draw<'e>(lab: &mut Lab<'e>, trial: &'e Trial, source: &Source) {
    let skipped = Some(trial.trace.chain_of(source));
    lab.note(Note::Cache(CacheSigns { skipped, ..CacheSigns::in_trace(&trial.trace) }));
    lab.note(Note::Doubt(Doubt::CacheAnswered(lab.seeds.0)));
}
