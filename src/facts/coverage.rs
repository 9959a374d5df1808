//! Whether some trials have tried a factor at every value that can matter. Two renders can agree on a
//! choice, or on the order of a set, by luck.

use std::collections::{BTreeSet, HashSet};

use super::Effect;
use crate::protocol::SetOrder;
use crate::trace::{Source, Trace};
use crate::trial::Trial;

/// With the ends, these percentiles fall one in each eighth of the range, so they reach every option
/// of a choice among up to six. They cost six renders, so only the smallest draws get them.
pub const BETWEEN: [u8; 6] = [44, 56, 31, 69, 19, 81];
pub const MOST_VALUES_FOR_BETWEEN: u64 = 16;

/// A set whose order is the same under this many hash seeds has no other.
pub const MOST_HASH_SEEDS: u32 = 13;

fn trials_of<'e>(effects: &[&Effect<'e>]) -> Vec<&'e Trial> {
    effects.iter().flat_map(|effect| [effect.base, effect.varied]).collect()
}

/// The percentile that `trial` sent `source` to, if any. One that it did not make was where its ends
/// led.
fn point_in(trial: &Trial, source: &Source) -> Option<u8> {
    let spec = &trial.spec;
    let mut changes = spec.perturbation.iter().chain(&spec.held);
    match changes.find(|change| change.sources.contains(&source.key)) {
        Some(change) => change.level.percentile(),
        None if spec.pins.holds(source.key) => None,
        None => {
            let is_replaced = trial.trace.source(source.key).is_none_or(|twin| twin.altered);
            spec.ends.filter(|_| is_replaced)?.level.percentile()
        }
    }
}

/// Whether `effects` had `source` at both ends, and at each outcome between them that was seen.
pub fn has_every_point(source: &Source, effects: &[&Effect]) -> bool {
    let trials = trials_of(effects);
    let tried: BTreeSet<u8> = trials.iter().filter_map(|trial| point_in(trial, source)).collect();
    let has_the_grid = BETWEEN.iter().all(|point| tried.contains(point));
    let mut middles =
        trials.iter().filter_map(|trial| trial.trace.source(source.key)?.middle.as_ref());
    let has_the_middle = source.fewest > MOST_VALUES_FOR_BETWEEN
        || has_the_grid
        || middles.all(|middle| !middle.banded && middle.points.is_subset(&tried));
    tried.contains(&0) && tried.contains(&100) && has_the_middle
}

/// Whether some of `trials` went through each set of `trace` in another order.
pub fn has_reordered_every_set(trace: &Trace, trials: &[&Trial]) -> bool {
    let is_reordered = |set: &SetOrder| {
        let mut all = trials.iter().flat_map(|trial| &trial.trace.set_orders);
        all.any(|other| other.is_same_set(set) && other.order != set.order)
    };
    trace.set_orders.iter().all(is_reordered)
}

/// Whether `effects` gave each set of `trace` another order, or had every hash seed that is tried.
pub fn has_every_order(trace: &Trace, effects: &[&Effect]) -> bool {
    let trials = trials_of(effects);
    let hash_seeds: HashSet<_> = trials.iter().filter_map(|trial| trial.spec.hash_seed).collect();
    has_reordered_every_set(trace, &trials) || hash_seeds.len() >= MOST_HASH_SEEDS as usize
}
