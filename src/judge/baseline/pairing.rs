//! Finds the draws that differ between two renders, however the code has been moved about.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Seed;
use crate::facts::{Draws, Render};

/// A call site whose draws differ. An added one has no `before`, and a removed one no `after`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct DrawChange {
    pub change: DrawChangeKind,
    pub seed: Seed,
    pub before: Option<Draws>,
    pub after: Option<Draws>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DrawChangeKind {
    Added,
    Removed,
    Changed,
}

/// In the order that they are made in.
pub fn changed_draws(before: &Render, after: &Render) -> Vec<DrawChange> {
    let (old, new) = (&before.draws[..], &after.draws[..]);
    let mut pairs =
        DrawPairs { old, new, of_old: vec![None; old.len()], of_new: vec![None; new.len()] };
    pairs.join(|it| (&it.at, &it.call, it.noise));
    pairs.join(|it| (&it.at, &it.call));
    let is_swapped = pairs.joined().any(|(a, b)| a.draws == b.draws && a.noise != b.noise);
    // Equal numbers in equal order may have been shared out anew among the lines that draw them.
    if before.noise == after.noise && !is_swapped {
        return Vec::new();
    }
    pairs.join(|it| it.noise);
    pairs.join(|it| it.at.first().map(|at| at.split(": ").next()));

    let change = |change, old: Option<&Draws>, new: Option<&Draws>| {
        let (seed, before, after) = (after.seed, old.cloned(), new.cloned());
        DrawChange { change, seed, before, after }
    };
    let differing = pairs.of_new.iter().enumerate().filter_map(|(place, &partner)| {
        let (old, new) = (partner.map(|it| &old[it]), &new[place]);
        let kind = if old.is_some() { DrawChangeKind::Changed } else { DrawChangeKind::Added };
        old.is_none_or(|it| it.noise != new.noise).then(|| (place, change(kind, old, Some(new))))
    });
    // A removed draw would have come right after the one that it used to follow.
    let removed = pairs.of_old.iter().positions(Option::is_none).map(|gone| {
        let place = pairs.of_old[..gone].iter().flatten().last().map_or(0, |it| it + 1);
        (place, change(DrawChangeKind::Removed, Some(&old[gone]), None))
    });
    let all = differing.chain(removed).sorted_by_key(|(place, it)| (*place, it.change as u8));
    all.map(|it| it.1).collect()
}

/// The call sites of two renders, each with the place of its counterpart once that is found.
struct DrawPairs<'a> {
    old: &'a [Draws],
    new: &'a [Draws],
    of_old: Vec<Option<usize>>,
    of_new: Vec<Option<usize>>,
}

impl<'a> DrawPairs<'a> {
    /// Pairs, in order, those that are still single and have equal keys.
    fn join<K: Eq + Hash>(&mut self, key: impl Fn(&'a Draws) -> K) {
        let mut waiting: HashMap<K, VecDeque<usize>> = HashMap::new();
        for place in (0..self.old.len()).filter(|&it| self.of_old[it].is_none()) {
            waiting.entry(key(&self.old[place])).or_default().push_back(place);
        }
        for (place, slot) in self.of_new.iter_mut().enumerate().filter(|it| it.1.is_none()) {
            *slot = waiting.get_mut(&key(&self.new[place])).and_then(VecDeque::pop_front);
            slot.iter().for_each(|&partner| self.of_old[partner] = Some(place));
        }
    }

    fn joined(&self) -> impl Iterator<Item = (&'a Draws, &'a Draws)> {
        let pairs = self.of_new.iter().zip(self.new);
        pairs.filter_map(|(&partner, it)| Some((&self.old[partner?], it)))
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/judge/baseline/pairing.rs"]
mod tests;
