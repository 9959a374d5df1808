//! Finds why two renders differ, by giving one the other's noise.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::alignment::lines_of;
use super::counterparts::Counterparts;
use super::renders::{Process, Renders, Run};
use super::repeats::repeat_of;
use super::{locate, mixing};
use crate::base::Result;
use crate::experiment::search::{first_that_matters, smallest_part};
use crate::facts::{Arithmetic, Cause, GuiltyDraw, Pair, Rest, Unproved, View};
use crate::protocol::{Id, MOST_VALUES_OF_A_CHOICE};
use crate::trial::{Noise, Spec, Trial};

/// What else to find out about a difference in arithmetic.
#[derive(Clone, Copy, PartialEq)]
pub enum Further {
    Nothing,
    Mixing,
    FirstOp,
}

pub fn find(
    renders: &mut Renders,
    pair: &Pair,
    unseeded: &HashSet<Id>,
    further: Further,
) -> Run<Cause> {
    let agrees = |trial: &Rc<Trial>| View::whole(trial).contents() == pair.reference.contents();
    let mut draws = Counterparts::of(pair, &renders.noise, unseeded, false);
    let mut lent = with_loans(renders, &draws, &draws.lendable)?;
    if draws.alignment.is_a_guess && !agrees(&lent) {
        let second = Counterparts::of(pair, &renders.noise, unseeded, true);
        let again = with_loans(renders, &second, &second.lendable)?;
        if agrees(&again) {
            (draws, lent) = (second, again);
        }
    }
    let has_failed = lent.frames.is_empty();
    if has_failed {
        draws.lone = draws.lone.into_iter().merge(std::mem::take(&mut draws.lendable)).collect();
        lent = draws.other.clone();
    }

    let has_moved = !lent.matches(&draws.other);
    let with_loan = (!draws.lendable.is_empty()).then(|| View::whole(&lent));
    if has_moved && !agrees(&lent) {
        require_sound_process(renders, &draws.other, &lent)?;
    }
    let culprit = has_moved.then(|| first_lent_that_matters(renders, &draws)).transpose()?;
    if agrees(&lent) {
        return Ok(Cause { culprit, with_loan, rest: Rest::Nothing });
    }

    let lone = first_lone_that_matters(renders, &draws, &lent)?;
    let rest = match unwatched(&[&draws.reference, &draws.other, &lent]) {
        _ if has_failed && lone.is_some() || !has_same_draws(&lent, &draws.other) => {
            Rest::Unknown(Unproved::Diverted)
        }
        _ if lone.is_some() => Rest::Unknown(Unproved::Unlendable),
        Some(names) => Rest::Unknown(Unproved::Unwatched(names)),
        None => {
            let contrast = renders.contrast(&pair.reference, &View::whole(&lent))?;
            let may_mix = further == Further::Mixing && culprit.is_none();
            let mixes = if may_mix { mixing::test(renders, pair, &draws)? } else { None };
            let op = (further == Further::FirstOp)
                .then(|| locate::first_op(renders, &draws.reference, &lent, unseeded));
            Rest::Arithmetic(Box::new(Arithmetic { contrast, mixes, op: op.transpose()? }))
        }
    };
    Ok(Cause { culprit: culprit.or(lone), with_loan, rest })
}

/// The other side, with the reference's values for `draws`.
fn with_loans(renders: &mut Renders, all: &Counterparts, draws: &[usize]) -> Result<Rc<Trial>> {
    let other = &all.other;
    if draws.is_empty() {
        return Ok(other.clone());
    }
    let loans = Some(renders.noise.lend(other, all.loans(&renders.noise, draws))?);
    let spec = Spec { loans, may_fail: true, keeps_noise: false, ..other.spec.clone() };
    renders.get_in(process_for(other, draws), &spec)
}

/// What a renderer drew while it loaded can be changed only by loading it again.
pub fn process_for(trial: &Trial, draws: &[usize]) -> Process {
    let source = |&draw: &usize| &trial.trace.sources[trial.trace.draws[draw].source];
    if draws.iter().map(source).any(|it| it.call == 0) { Process::New } else { Process::Any }
}

/// A later call that is neither side may owe that to the calls before it, and not to its noise.
pub fn require_sound_process(renders: &mut Renders, plain: &Trial, changed: &Trial) -> Run<()> {
    if renders.is_later_call(changed) {
        let control = Spec { repeat: changed.number as u32, ..repeat_of(&plain.spec) };
        if !renders.get(&control)?.matches(plain) {
            return Err(renders.go_fresh());
        }
    }
    Ok(())
}

/// The draws by the lines that make them, in the order to suspect those in. A small draw often only
/// gives the seed of a large one, which is then the one to show.
fn by_line(trial: &Trial, draws: &[usize]) -> Vec<Vec<usize>> {
    let mut lines: IndexMap<_, Vec<_>> = IndexMap::new();
    for &draw in draws {
        lines.entry(lines_of(&trial.trace, draw)).or_default().push(draw);
    }
    let is_small = |&draw: &usize| trial.trace.draws[draw].values <= MOST_VALUES_OF_A_CHOICE;
    lines.into_values().sorted_by_key(|draws| draws.iter().all(is_small)).collect()
}

fn first_lent_that_matters(renders: &mut Renders, draws: &Counterparts) -> Result<GuiltyDraw> {
    let lines = by_line(&draws.other, &draws.lendable);
    let line = first_that_matters(lines.len(), |count| {
        with_loans(renders, draws, &lines[..count].concat()).map(|it| !it.matches(&draws.other))
    })?;
    Ok(draws.blame(&renders.noise, lines[line][0]))
}

/// Tests the draws that no loan can make equal, by giving them other values. `lent` is the other
/// side with all its loans.
fn first_lone_that_matters(
    renders: &mut Renders,
    draws: &Counterparts,
    lent: &Trial,
) -> Run<Option<GuiltyDraw>> {
    let loans = draws.loans(&renders.noise, &draws.lendable).filter(|_| !draws.lone.is_empty());
    let loans = loans.collect_vec();
    if let Some(draw) = first_to_reach(renders, &draws.other, &draws.lone, &loans, lent)? {
        return Ok(Some(draws.blame(&renders.noise, draw)));
    }
    let reference = &draws.reference;
    let removed = first_to_reach(renders, reference, draws.removed(), &[], reference)?;
    Ok(removed.map(|draw| draws.blame_removed(draw)))
}

/// The first of the `suspects` of `trial` with whose values it differs from `base`, which is that
/// trial with `loans`.
fn first_to_reach(
    renders: &mut Renders,
    trial: &Trial,
    suspects: &[usize],
    loans: &[(usize, Noise)],
    base: &Trial,
) -> Run<Option<usize>> {
    let lines = by_line(trial, suspects);
    let mut matters = |lines: &[Vec<usize>]| -> Run<bool> {
        let draws = lines.concat();
        for spec in perturbed_alone(renders, trial, &draws, loans)? {
            let changed = renders.get_in(process_for(trial, &draws), &spec)?;
            if !changed.matches(base) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    if lines.is_empty() || !matters(&lines)? {
        return Ok(None);
    }
    Ok(Some(smallest_part(&lines, matters)?[0][0]))
}

/// The renders in which only `draws` get other values. A perturbation takes all of a source's draws
/// from some point on, so the later ones that are not meant are lent their own values.
pub fn perturbed_alone(
    renders: &Renders,
    trial: &Trial,
    draws: &[usize],
    loans: &[(usize, Noise)],
) -> Result<Vec<Spec>> {
    let (trace, meant) = (&trial.trace, HashSet::<&usize>::from_iter(draws));
    let mut first_draws = BTreeMap::new();
    for draw in draws.iter().sorted().map(|&it| &trace.draws[it]) {
        first_draws.entry(draw.source).or_insert(draw.occurrence);
    }
    let is_swept_up = |place: &usize| {
        let draw = &trace.draws[*place];
        first_draws.get(&draw.source).is_some_and(|&it| it < draw.occurrence)
            && !meant.contains(place)
    };
    let own = (0..trace.draws.len()).filter(is_swept_up);
    let own = own.filter_map(|place| Some((place, renders.noise.values(trial, place)?)));
    let loans = Some(renders.noise.lend(trial, own.chain(loans.iter().cloned()))?);
    let first_draws =
        first_draws.iter().map(|(&source, &count)| (trace.sources[source].key, count));
    Ok(Spec { loans, ..trial.spec.clone() }.perturbed_after(trace, first_draws.collect()))
}

fn has_same_draws(one: &Trial, other: &Trial) -> bool {
    let draws = |trial: &Trial| {
        trial.trace.noise().map(|it| (it.key.chain, it.values)).sorted().collect_vec()
    };
    draws(one) == draws(other)
}

/// What may have drawn unseen in any of the trials, unless they were all watched in full.
fn unwatched(trials: &[&Rc<Trial>]) -> Option<Vec<String>> {
    let names = trials.iter().flat_map(|it| it.trace.unseen.keys()).unique().cloned().collect();
    trials.iter().any(|it| !it.trace.is_complete()).then_some(names)
}
