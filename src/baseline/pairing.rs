//! Finds the first draw that differs between two renders, however the code has been moved about.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Draws, Render};
use crate::probe::Seed;

/// An added draw has no `before`, and a removed one no `after`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct DrawChange {
    pub change: Kind,
    pub seed: Seed,
    pub before: Option<Draws>,
    pub after: Option<Draws>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "DrawChangeKind")]
pub enum Kind {
    Added,
    Removed,
    Changed,
}

pub fn first_change(before: &Render, after: &Render) -> Option<DrawChange> {
    let (old, new) = (&before.draws[..], &after.draws[..]);
    let mut pairs =
        Pairs { old, new, of_old: vec![None; old.len()], of_new: vec![None; new.len()] };
    pairs.join(|it| (&it.at, &it.call, it.noise));
    pairs.join(|it| (&it.at, &it.call));
    let is_swapped = pairs.joined().any(|(a, b)| a.draws == b.draws && a.noise != b.noise);
    // Equal numbers in equal order may have been shared out anew among the lines that draw them.
    if before.noise == after.noise && !is_swapped {
        return None;
    }
    pairs.join(|it| it.noise);
    pairs.join(|it| it.at.first().map(|at| at.split(": ").next()));

    let change = |change, before: Option<&Draws>, after_draws: Option<&Draws>| DrawChange {
        change,
        seed: after.seed,
        before: before.cloned(),
        after: after_draws.cloned(),
    };
    let differing = pairs.of_new.iter().enumerate().find_map(|(place, &partner)| match partner {
        None => Some((place, change(Kind::Added, None, Some(&new[place])))),
        Some(partner) if old[partner].noise == new[place].noise => None,
        Some(partner) => {
            Some((place, change(Kind::Changed, Some(&old[partner]), Some(&new[place]))))
        }
    });
    // A removed draw would have come right after the one that it used to follow.
    let removed = pairs.of_old.iter().position(Option::is_none).map(|gone| {
        let place = pairs.of_old[..gone].last().copied().flatten().map_or(0, |it| it + 1);
        (place, change(Kind::Removed, Some(&old[gone]), None))
    });
    let first = differing.into_iter().chain(removed);
    first.min_by_key(|(place, it)| (*place, it.change as u8)).map(|it| it.1)
}

struct Pairs<'a> {
    old: &'a [Draws],
    new: &'a [Draws],
    of_old: Vec<Option<usize>>,
    of_new: Vec<Option<usize>>,
}

impl<'a> Pairs<'a> {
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
        self.of_new
            .iter()
            .zip(self.new)
            .filter_map(|(&partner, it)| Some((&self.old[partner?], it)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::noise::Sight;
    use super::*;
    use crate::trace::{Id, Origin};

    /// Each word is a line, and a digit for each draw's values: `a1 b23`. A capital is in another
    /// function.
    fn render(text: &str) -> Render {
        let hash = |digits: &str| Id(digits.parse().unwrap_or(0));
        let draws = text.split_whitespace().map(|word| {
            let (line, digits) = word.split_at(1);
            let function = if line < "a" { line } else { "f" };
            Draws {
                call: "randn".into(),
                at: vec![format!("r.py, {function}: {line}")],
                generator: String::new(),
                origin: Origin::Seeded,
                draws: digits.len() as u64,
                values: 1,
                noise: hash(digits),
                sites: Vec::new(),
            }
        });
        Render {
            seed: Seed(1),
            watched: Sight::All,
            frames: Vec::new(),
            noise: hash(&text.replace(|c: char| !c.is_ascii_digit(), "")),
            weights: None,
            draws: draws.collect(),
        }
    }

    #[test]
    fn the_first_change_is_named_and_moved_code_is_none() {
        for (before, after, expected) in [
            ("a1 b2", "a1 b2", None),
            ("a1 b2", "b2 a1", None),
            ("a1 b2", "A1 B2", None),
            ("a123", "a1 B23", None),
            ("a1 b2", "x1 a2 b3", Some((Kind::Added, 'x'))),
            ("a1 b2", "a1 b2 x3", Some((Kind::Added, 'x'))),
            ("", "x1", Some((Kind::Added, 'x'))),
            ("a1 b2 c3", "a1 c2", Some((Kind::Removed, 'b'))),
            ("a1", "", Some((Kind::Removed, 'a'))),
            ("a1 b2 c3", "a4 c5", Some((Kind::Changed, 'a'))),
            ("a1 b2", "b1 a2", Some((Kind::Changed, 'b'))),
            ("a1 b23", "a1 b234", Some((Kind::Changed, 'b'))),
            ("a1 b2", "a1 x3", Some((Kind::Changed, 'x'))),
        ] {
            let found = first_change(&render(before), &render(after)).map(|it| {
                (it.change, it.after.or(it.before).unwrap().at[0].chars().last().unwrap())
            });
            assert_eq!(found, expected, "{before} -> {after}");
        }
    }
}
