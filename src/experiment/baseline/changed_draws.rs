//! Finds which of the draws that differ from a baseline's reach the frames that differ.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::experiment::evidence::{Evidence, Step};
use crate::experiment::search::smallest_part;
use crate::facts::{Draws, Render, noise_of};
use crate::frames::FrameSet;
use crate::judge::{DrawChange, TestedDraws, changed_draws};
use crate::trace::{SourceKey, Trace};
use crate::trial::Trial;

/// A call site whose draws differ, and the places of those of them that may.
struct Suspect<'a> {
    change: &'a DrawChange,
    draws: &'a [usize],
}

/// `now` is the render of `trial`, and `places` has the draws of each of its call sites. None if
/// there is nothing to test.
pub fn test(
    evidence: &Evidence,
    before: &Render,
    (trial, now, places): (&Trial, &Render, &[Vec<usize>]),
) -> Step<Option<TestedDraws>> {
    // A frame that is only new says nothing about why the baseline's own have changed.
    let changed = now.changed_since(before);
    let below = |count: usize| changed.iter().filter(|&it| it < count).collect::<FrameSet>();
    let shared = below(before.frames.len().min(now.frames.len()));
    let frames = if shared.is_empty() { below(now.frames.len()) } else { shared };
    let changes = changed_draws(before, now);
    if frames.is_empty() || changes.is_empty() {
        return Ok(None);
    }

    let suspects = changes.iter().map(|change| {
        let site = now.draws.iter().position(|it| Some(it) == change.after.as_ref());
        let draws = site.map_or(&[][..], |site| &places[site]);
        // A site that draws more often than it did may begin as before.
        let earlier = change.before.as_ref().and_then(|old| {
            let (same, rest) = draws.split_at_checked(old.draws.try_into().ok()?)?;
            (noise_of(&trial.trace, same) == old.noise).then_some(rest)
        });
        Suspect { change, draws: earlier.unwrap_or(draws) }
    });
    let suspects = suspects.collect_vec();
    let testable = suspects.iter().positions(|it| !it.draws.is_empty()).collect_vec();
    let matter = |places: &[usize]| {
        let draws = places.iter().flat_map(|&place| suspects[place].draws);
        let first_draws = draws_before(&trial.trace, draws);
        for spec in trial.spec.original().perturbed_after(&trial.trace, first_draws) {
            let moved = evidence.trial(spec)?.differs_from(trial);
            if moved.iter().any(|frame| frames.contains(own_place(trial, frame))) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let mut culprit = None;
    if !testable.is_empty() && matter(&testable)? {
        let guilty = smallest_part(&testable, matter)?[0];
        culprit = Some(root_of(&trial.trace, &suspects, guilty).clone());
    }
    Ok(Some(TestedDraws { seed: now.seed, culprit }))
}

/// The place among the trial's own files of a frame that is counted as trials are compared.
fn own_place(trial: &Trial, frame: usize) -> usize {
    trial.places.as_ref().and_then(|places| places.get(frame).copied()).unwrap_or(frame)
}

/// The sources of `draws`, each with how many of its draws come before them.
fn draws_before<'a>(
    trace: &Trace,
    draws: impl Iterator<Item = &'a usize>,
) -> Vec<(SourceKey, u64)> {
    let mut counts = BTreeMap::new();
    for draw in draws.sorted().map(|&it| &trace.draws[it]) {
        counts.entry(trace.sources[draw.source].key).or_insert(draw.occurrence);
    }
    counts.into_iter().collect()
}

/// The change to show for a draw that matters. If only its values differ, that is an earlier one
/// that takes more or fewer from its stream.
fn root_of<'a>(trace: &Trace, suspects: &[Suspect<'a>], guilty: usize) -> &'a DrawChange {
    let (earlier, guilty) = (&suspects[..guilty], &suspects[guilty]);
    let size = |it: &Option<Draws>| it.as_ref().map(|it| (it.call.clone(), it.values));
    // A call site that has moved to another file shows as one that is gone and one that is new.
    let is_resized = |it: &Suspect| match (size(&it.change.before), size(&it.change.after)) {
        (None, after) => {
            !suspects.iter().any(|it| it.change.after.is_none() && size(&it.change.before) == after)
        }
        (before, None) => !suspects
            .iter()
            .any(|it| it.change.before.is_none() && size(&it.change.after) == before),
        (before, after) => before != after,
    };
    let stream = |&draw: &usize| trace.sources[trace.draws[draw].source].key.stream;
    let shares_stream =
        |it: &Suspect| match (&it.change.before, &it.change.after, &guilty.change.after) {
            (Some(removed), None, Some(own)) => removed.generator == own.generator,
            _ => it.draws.iter().map(stream).contains(&stream(&guilty.draws[0])),
        };
    let shifter = earlier.iter().find(|it| is_resized(it) && shares_stream(it));
    shifter.filter(|_| !is_resized(guilty)).unwrap_or(guilty).change
}
