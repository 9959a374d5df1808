//! Compares each item of a batch with that item made alone.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use super::cause::Further;
use super::renders::{Process, Renders, Run, Stop};
use super::repeats::{Steadiness, repeat_of};
use super::{CompareDesign, CompareWatcher, cause, claims, explain, label, require_evidence};
use crate::base::{Error, Result, counted};
use crate::facts::{Cause, Compared, Item, Obstacle, Pair, Rest, View};
use crate::frames::Label;
use crate::trial::Trial;

/// The batch and the last item are each the first call of a process. An item that equals its place
/// in the batch has thereby repeated, so only one that differs is rendered again.
pub fn compare(
    renders: &mut Renders,
    design: &CompareDesign,
    found: &mut Compared,
    watcher: CompareWatcher,
) -> Run<()> {
    let (whole, items) = (&design.sides[0], &design.sides[1..]);
    let mut steadiness = Steadiness::default();
    renders.expect(design.sides.iter().cloned().chain([repeat_of(whole)]));
    let (batch, mut alone) = (renders.get(whole)?, Vec::new());
    for (number, item) in (1..).zip(items) {
        alone.push(
            renders
                .get_in(if number == items.len() { Process::New } else { Process::Any }, item)?,
        );
    }
    let process = if design.shares_load { Process::Any } else { Process::New };
    steadiness.repeat(renders, process, whole)?;
    steadiness.test_remaining_choices(renders, &[whole])?;
    let mut pairs = pair_items(renders, &batch, &alone)?;
    pairs.iter().try_for_each(require_evidence)?;

    // One item's fault settles the answer. The gravest is first, and then one that needs no new load.
    let rank = |it: &&mut Pair| (!it.contrast.is_of_content(), it.other.trial.turn.earlier > 0);
    let differing = pairs.iter_mut().filter(|it| !it.contrast.changed.is_empty());
    for (place, pair) in differing.sorted_by_key(rank).enumerate() {
        let (item, is_small) = (&pair.other.trial, pair.contrast.is_within(design.tolerance));
        if !is_small {
            let process = if renders.is_later_call(item) { Process::New } else { Process::Any };
            steadiness.repeat(renders, process, &item.spec)?;
        }
        // Once one item is cleared of mixing, so are those that only round in another way.
        let further = if place > 0 && pair.contrast.is_rounding() {
            Further::Nothing
        } else {
            Further::Mixing
        };
        let find_cause = || cause::find(renders, pair, &steadiness.unseeded, further);
        let cause = explain(pair, design, found, watcher, find_cause)?;
        let is_rounding = matches!(&cause, Cause { culprit: None, rest: Rest::Arithmetic(it), .. } if it.mixes != Some(true));
        pair.cause = Some(cause);
        if !(is_small && is_rounding) {
            break;
        }
    }
    found.pairs = pairs;
    found.false_claims = claims::find_false(renders, &found.pairs)?;
    Ok(())
}

/// Shares out the batch's frames: by their names if those tell, and else item by item within each kind.
fn pair_items(renders: &Renders, batch: &Rc<Trial>, alone: &[Rc<Trial>]) -> Run<Vec<Pair>> {
    let (among, each) = (alone.len(), alone[0].frames.len());
    if let Some(odd) = alone.iter().find(|it| it.frames.len() * among != batch.frames.len()) {
        let [all, one] = [batch, odd].map(|it| counted(it.frames.len(), "frame"));
        let advice = if batch.frames.len() == each {
            "is that the batch size? If the batch is one tensor or one grid, give each item by itself"
        } else {
            "`--exclude` leaves out a file that is no item's, such as a grid"
        };
        return Err(Error::Input(format!(
            "{} gives {all} and {} gives {one}, which is not {among} times as many; {advice}",
            label(batch),
            label(odd)
        ))
        .into());
    }

    let by_name = |item: &Rc<Trial>| {
        let places = item.labels.iter().map(|label| batch.labels.iter().position(|it| it == label));
        places.collect::<Option<Vec<_>>>().filter(|it| it.len() == each)
    };
    let by_name: Option<Vec<_>> = alone.iter().map(by_name).collect();
    let by_name = by_name.filter(|it| it.iter().flatten().all_unique());
    let layout = |place: &dyn Fn(usize, usize) -> usize| {
        (0..among).map(|item| (0..each).map(|frame| place(item, frame)).collect_vec()).collect_vec()
    };
    let pairs = |layout: Vec<Vec<usize>>| {
        let pair = |(number, (places, item))| {
            let reference = View { trial: batch.clone(), places };
            renders.pair(reference, View::whole(item), Some(Item { number, among }))
        };
        layout.into_iter().zip(alone).enumerate().map(pair).collect::<Result<Vec<_>>>()
    };
    let in_order = || layout(&|item, frame| item * each + frame);
    let found = pairs(by_name.or_else(|| by_kind(batch, alone)).unwrap_or_else(in_order))?;

    // Frames that fit only in turns may be laid out so, or may have gone to the wrong items.
    let is_apart = |pairs: &[Pair]| pairs.iter().any(|it| it.contrast.is_of_content());
    if each > 1
        && is_apart(&found)
        && !is_apart(&pairs(layout(&|item, frame| frame * among + item))?)
    {
        return Err(Stop::Obstacle(Obstacle::InTurns));
    }
    Ok(found)
}

/// Each item's frames, where the batch has the items in order among the frames of one shape whose
/// names differ only in their numbers, as `mask-0.png` and `mask-1.png` do.
fn by_kind(batch: &Trial, alone: &[Rc<Trial>]) -> Option<Vec<Vec<usize>>> {
    let kinds = |trial: &Trial| {
        let wording = |label: &Label| {
            (label.file.replace(|it: char| it.is_ascii_digit(), ""), label.name.clone())
        };
        let frames = trial.frames.iter().enumerate();
        frames
            .map(|(place, frame)| (trial.labels.get(place).map(wording), frame.shape))
            .collect_vec()
    };
    let in_batch = kinds(batch).into_iter().zip(0..).into_group_map();
    let places = |(item, trial): (usize, &Rc<Trial>)| {
        let kinds = kinds(trial);
        let (totals, mut seen) = (kinds.iter().counts(), HashMap::new());
        let place = |kind| {
            let earlier: &mut usize = seen.entry(kind).and_modify(|it| *it += 1).or_default();
            let all = in_batch.get(kind).filter(|it| it.len() == totals[kind] * alone.len())?;
            Some(all[item * totals[kind] + *earlier])
        };
        kinds.iter().map(place).collect::<Option<Vec<_>>>()
    };
    alone.iter().enumerate().map(places).collect()
}
