//! A comparison's answer in a sentence, and the notes that go with it.

use itertools::Itertools;

use crate::base::{figure, listed, shown_path};
use crate::facts::{Cause, Compared, Obstacle, Pair, Rest, Unproved};
use crate::frames::FrameSet;
use crate::judge::{CompareOutcome, Drift, drift_of, is_tolerated, side_names};
use crate::report::gaps::stop_in_words;
use crate::report::progress::difference_in_words;
use crate::report::text::{MOST_IN_A_SENTENCE, prefixed};
use crate::trial::Trial;

pub fn sentence(facts: &Compared, outcome: CompareOutcome, tolerance: Option<f64>) -> String {
    if let Some(stop) = facts.stop.filter(|_| facts.obstacle.is_none()) {
        let differing = facts
            .pairs
            .iter()
            .find(|pair| !pair.contrast.changed.is_empty() && !is_tolerated(pair, tolerance));
        let found = differing.map_or("nothing is proved yet".to_owned(), difference_in_words);
        return format!("{found}; {}", stop_in_words(stop));
    }
    let found = match (&facts.obstacle, &facts.pairs[..]) {
        (Some(obstacle), _) if outcome != CompareOutcome::Differs => {
            return obstacle_in_words(obstacle);
        }
        (_, [Pair { item: Some(_), .. }, ..]) => of_batch(&facts.pairs, tolerance),
        (_, pairs) => {
            let gravest = pairs
                .iter()
                .rev()
                .max_by_key(|it| (drift_of(it), !it.contrast.is_within(tolerance)));
            gravest.map(|pair| of_sides(pair, pairs)).unwrap_or_default()
        }
    };
    match (outcome, tolerance) {
        (CompareOutcome::Tolerated, Some(most)) => format!("{found}, within {}", figure(most)),
        (CompareOutcome::Mislabelled, _) => {
            format!("{found}, but not from the seeds that the files claim")
        }
        _ => found,
    }
}

fn of_sides(pair: &Pair, all: &[Pair]) -> String {
    let [reference, other] = side_names(pair);
    let frames = pair.other.name_of(&pair.contrast.changed);
    match &pair.cause {
        None => {
            let others = all.iter().map(|it| side_names(it)[1].clone());
            format!(
                "the frames of {reference} are the same as those of {}",
                listed(others, MOST_IN_A_SENTENCE)
            )
        }
        Some(Cause { culprit: Some(_), rest, .. }) => {
            let also = if matches!(rest, Rest::Arithmetic(it) if !it.contrast.is_rounding()) {
                ", and its arithmetic differs too"
            } else {
                ""
            };
            format!("{other} draws other noise than {reference}, which changes {frames}{also}")
        }
        Some(Cause { rest: Rest::Arithmetic(_), .. }) => {
            format!("{other} makes other values from the same noise as {reference}, in {frames}")
        }
        Some(_) => {
            format!("{other} differs from {reference} in {frames}, and the cause cannot be proved")
        }
    }
}

fn of_batch(items: &[Pair], tolerance: Option<f64>) -> String {
    let passes = |it: &Pair| it.contrast.changed.is_empty() || is_tolerated(it, tolerance);
    let has_mixing = items.iter().any(|it| matches!(&it.cause, Some(Cause { rest: Rest::Arithmetic(it), .. }) if it.mixes == Some(true)));
    let only_rounds = |it: &Pair| {
        let is_cleared = |cause: &Cause| {
            cause.culprit.is_none()
                && matches!(&cause.rest, Rest::Arithmetic(it) if it.mixes != Some(true))
        };
        !passes(it)
            && it.contrast.is_rounding()
            && it.cause.as_ref().map_or(!has_mixing, is_cleared)
    };
    let remade: FrameSet = items.iter().positions(|it| passes(it) || only_rounds(it)).collect();
    let (total, but) =
        (items.len(), if items.iter().any(only_rounds) { ", but for rounding" } else { "" });
    match remade.len() {
        0 => format!("no item of a batch of {total} can be made again alone"),
        1 => format!("of a batch of {total}, only item {remade} can be made again alone{but}"),
        count if count < total => {
            format!("of a batch of {total}, only items {remade} can be made again alone{but}")
        }
        _ => format!("each item of a batch of {total} can be made again alone{but}"),
    }
}

fn obstacle_in_words(obstacle: &Obstacle) -> String {
    let label =
        |trial: &Trial| trial.spec.side.as_ref().map(|it| it.label.clone()).unwrap_or_default();
    match obstacle {
        Obstacle::Varies(pair) => {
            let frames = pair.contrast.changed.among_with(
                pair.reference.places.len().max(pair.other.places.len()),
                &pair.other.sounds(),
            );
            format!(
                "{} does not repeat: two renders with one seed differ in {frames}",
                label(&pair.other.trial)
            )
        }
        Obstacle::FailsLater(failure) => {
            format!(
                "the renderer does not repeat: call {} of one process {}",
                failure.call, failure.how
            )
        }
        Obstacle::Blank(trial) => format!(
            "the frames of {} are blank or not finite, as are those that it is compared with",
            label(trial)
        ),
        Obstacle::Skipped(trial) => format!(
            "{} made no draw in one of its two renders, so it may give a stored result",
            label(trial)
        ),
        Obstacle::Copied(trial, read) => {
            let file = shown_path(&trial.trace.reads[*read].path);
            format!("{} may have taken its frames from {file}, and not rendered them", label(trial))
        }
        Obstacle::InTurns => {
            "the batch has the frames of its items in turns, and not item by item".to_owned()
        }
        Obstacle::Undecoded(name) => {
            format!("the frames agree, but {name} differs and cannot be decoded")
        }
    }
}

pub fn notes(facts: &Compared, tolerance: Option<f64>) -> Vec<String> {
    let mut notes = Vec::from_iter(facts.obstacle.as_ref().map(|it| match it {
        Obstacle::Varies(_) => "`seedprobe check` on that side finds the line; the sides can be compared once it repeats",
        Obstacle::FailsLater(_) => "mend that, or compare first calls alone with `--fresh`",
        Obstacle::Blank(_) => "choose settings that give a picture, and turn off any safety checker",
        Obstacle::Skipped(_) | Obstacle::Copied(..) => "turn off the renderer's cache, or clear it before each render",
        Obstacle::InTurns => "if that is not meant, its axes of item and time are mixed up; if it is, give each item's frames together",
Obstacle::Undecoded(_) => "if it is no part of the result, leave it out with `--exclude`",
    }.to_owned()));
    if facts.went_fresh {
        notes.push(
            "a later call gave other frames than a first, so each render had a process of its own"
                .into(),
        );
    }
    for (pair, cause) in facts.pairs.iter().filter_map(|it| Some((it, it.cause.as_ref()?))) {
        let is_arithmetic = drift_of(pair) == Some(Drift::Arithmetic);
        let trace = &pair.other.trial.trace;
        let note = match &cause.rest {
            Rest::Unknown(Unproved::Unwatched(_)) if let Some(reason) = trace.why_unwatched() => {
                format!("draws may be out of sight ({reason})")
            }
            Rest::Unknown(Unproved::Unwatched(names)) if !names.is_empty() => {
                let may_trust =
                    trace.unseen.values().flatten().any(|name| !trace.seen_to_draw.contains(name));
                let advice = may_trust.then_some("`--trust` vouches for a program or a library");
                format!(
                    "noise may come from {}{}",
                    listed(names, MOST_IN_A_SENTENCE),
                    prefixed("; ", advice)
                )
            }
            Rest::Unknown(Unproved::Unwatched(_)) => {
                "a generator moved with no draw to account for it".into()
            }
            _ if tolerance.is_none() => continue,
            Rest::Arithmetic(rest) if is_arithmetic && rest.mixes != Some(true) => {
                if pair.contrast.is_within(tolerance) {
                    continue;
                }
                "the difference is over the tolerance, or cannot be measured".into()
            }
            _ => "a tolerance accepts only other arithmetic, and never items that mix".into(),
        };
        notes.push(note);
    }
    notes.extend(facts.pairs.iter().flat_map(|pair| remarks_on(pair, &facts.pairs)));
    notes.into_iter().unique().collect()
}

/// What else the renders of one of `all` showed, that their frames alone would hide.
fn remarks_on(pair: &Pair, all: &[Pair]) -> Vec<String> {
    let (reference, other, [_, name]) =
        (&pair.reference.trial, &pair.other.trial, side_names(pair));
    let mut notes =
        Vec::from_iter(other.trace.untested.iter().map(|it| format!("not tested: {it}")));
    let is_twin = |it: &&Pair| it.other.contents() == pair.reference.contents();
    if let Some((own, twin)) = pair.item.zip(all.iter().find(is_twin).and_then(|it| it.item))
        && !pair.contrast.changed.is_empty()
    {
        let (own, twin) = (own.number, twin.number);
        notes.push(format!("item {own} of the batch is what item {twin} is alone; look at their order, or pass `--item-seed`"));
    }
    if pair.item.is_none() && !pair.contrast.is_of_content() {
        let differing = other.undecoded.iter().filter(|it| !reference.wrote(&it.hash));
        let names = listed(differing.map(|it| &it.name), MOST_IN_A_SENTENCE);
        notes.extend(
            (!names.is_empty()).then(|| {
                format!("these differ, and are not judged as they hold no frames: {names}")
            }),
        );
    }
    if let Some(read) = other.files.left_by_earlier.filter(|_| !pair.contrast.is_of_content()) {
        let file = shown_path(&other.trace.reads[read].path);
        notes.push(format!("{name} read {file}, which an earlier render wrote; if that is a cache, it may hide a difference"));
    }
    notes
}
