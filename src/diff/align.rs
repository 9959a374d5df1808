//! Decides which frame answers to which, so that one dropped frame is not taken for many changed.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use imara_diff::{Algorithm, Diff, Token};

use super::twins::{self, Known};

/// Every frame of both sides is in exactly one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Pair(usize, usize),
    Moved(usize, usize),
    Dropped(usize),
    Inserted(usize),
}

pub fn by_place(a: &[Known], b: &[Known]) -> Vec<Step> {
    numbered(side_by_side(0..a.len(), 0..b.len()), a, b)
}

pub fn by_content(a: &[Known], b: &[Known]) -> Vec<Step> {
    let [ours, theirs] = twins::symbols(a, b);
    numbered(simplest(&ours, &theirs), a, b)
}

/// From places among the given frames to their numbers on the whole side.
fn numbered(steps: Vec<Step>, a: &[Known], b: &[Known]) -> Vec<Step> {
    let number = |step| match step {
        Step::Pair(i, j) => Step::Pair(a[i].number, b[j].number),
        Step::Moved(i, j) => Step::Moved(a[i].number, b[j].number),
        Step::Dropped(i) => Step::Dropped(a[i].number),
        Step::Inserted(j) => Step::Inserted(b[j].number),
    };
    steps.into_iter().map(number).collect()
}

/// Frames stay in their places unless shifting them explains more.
fn simplest(a: &[u32], b: &[u32]) -> Vec<Step> {
    let cost = |steps: &Vec<Step>| -> usize {
        let cost = |step: &Step| match *step {
            Step::Pair(i, j) if a[i] == b[j] => 0,
            // Two frames that swapped places are better described as that than as changed.
            Step::Moved(..) => 1,
            _ => 2,
        };
        steps.iter().map(cost).sum()
    };
    let candidates = [
        side_by_side(0..a.len(), 0..b.len()),
        explain(a, b, gaps_in_place(a, b)),
        explain(a, b, gaps_when_shifted(a, b)),
    ];
    candidates.into_iter().min_by_key(cost).unwrap_or_default()
}

fn side_by_side(
    mut a: impl Iterator<Item = usize>,
    mut b: impl Iterator<Item = usize>,
) -> Vec<Step> {
    let next = || match (a.next(), b.next()) {
        (Some(i), Some(j)) => Some(Step::Pair(i, j)),
        (Some(i), None) => Some(Step::Dropped(i)),
        (None, j) => j.map(Step::Inserted),
    };
    std::iter::from_fn(next).collect()
}

/// Stretches of the two sides that do not match, in order. All between them is equal.
type Gaps = Vec<[Range<usize>; 2]>;

fn gaps_in_place(a: &[u32], b: &[u32]) -> Gaps {
    let places = (0..a.len().max(b.len())).filter(|&at| a.get(at) != b.get(at));
    places.map(|at| [a, b].map(|side| at.min(side.len())..side.len().min(at + 1))).collect()
}

/// What a longest common subsequence leaves.
fn gaps_when_shifted(a: &[u32], b: &[u32]) -> Gaps {
    let [before, after] = [a, b].map(|side| side.iter().copied().map(Token).collect::<Vec<_>>());
    let symbols = a.iter().chain(b).max().map_or(0, |most| most + 1);
    let mut diff = Diff::default();
    diff.compute_with(Algorithm::Myers, &before, &after, symbols);
    let sides = diff.hunks().map(|hunk| [hunk.before, hunk.after]);
    sides.map(|both| both.map(|it| it.start as usize..it.end as usize)).collect()
}

/// Equal frames in any two gaps have moved, and the rest of each gap are paired in order.
fn explain(a: &[u32], b: &[u32], gaps: Gaps) -> Vec<Step> {
    let mut arrivals: HashMap<u32, VecDeque<usize>> = HashMap::new();
    for j in gaps.iter().flat_map(|gap| gap[1].clone()) {
        arrivals.entry(b[j]).or_default().push_back(j);
    }
    let mut steps = Vec::new();
    let (mut left, mut came) = (vec![false; a.len()], vec![false; b.len()]);
    for i in gaps.iter().flat_map(|gap| gap[0].clone()) {
        if let Some(j) = arrivals.get_mut(&a[i]).and_then(VecDeque::pop_front) {
            (left[i], came[j]) = (true, true);
            steps.push(Step::Moved(i, j));
        }
    }
    let (mut i, mut j) = (0, 0);
    for [ours, theirs] in gaps {
        steps.extend(side_by_side(i..ours.start, j..theirs.start));
        (i, j) = (ours.end, theirs.end);
        steps.extend(side_by_side(ours.filter(|&i| !left[i]), theirs.filter(|&j| !came[j])));
    }
    steps.extend(side_by_side(i..a.len(), j..b.len()));
    steps
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Step::*;
    use super::*;

    /// Each letter is a frame. The pairs of equal frames are left out.
    fn changes(a: &str, b: &str) -> Vec<Step> {
        let [a, b] = [a, b].map(|side| side.bytes().map(u32::from).collect::<Vec<_>>());
        let mut steps = simplest(&a, &b);
        steps.retain(|step| !matches!(*step, Pair(i, j) if a[i] == b[j]));
        steps
    }

    #[test]
    fn one_fault_is_one_change() {
        assert_eq!(changes("abcdef", "abdef"), [Dropped(2)]);
        assert_eq!(changes("abcdef", "xabcdef"), [Inserted(0)]);
        assert_eq!(changes("abcdef", "abccdef"), [Inserted(3)]);
        assert_eq!(changes("abcdef", "acdebf"), [Moved(1, 4)]);
        assert_eq!(changes("abcdef", "abbdef"), [Pair(2, 2)]);
        assert_eq!(changes("abcdefg", "acdxfg"), [Dropped(1), Pair(4, 3)]);
        assert_eq!(changes("abcde", "adcbe"), [Moved(1, 3), Moved(3, 1)]);
    }

    #[test]
    fn frames_stay_in_place_where_shifting_them_explains_nothing() {
        assert_eq!(changes("aaaaaa", "axaaya"), [Pair(1, 1), Pair(4, 4)]);
        assert_eq!(changes("abc", "xya"), [Pair(0, 0), Pair(1, 1), Pair(2, 2)]);
        assert_eq!(changes("abc", "xy"), [Pair(0, 0), Pair(1, 1), Dropped(2)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::damage::seeded() })]

        #[test]
        fn every_frame_is_accounted_for_and_only_equal_sides_have_no_change(
            a in "[a-d]{0,7}", b in "[a-d]{0,7}"
        ) {
            prop_assert_eq!(changes(&a, &b).is_empty(), a == b);
            let [a, b] = [a, b].map(|side| side.bytes().map(u32::from).collect::<Vec<_>>());
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            for step in simplest(&a, &b) {
                if let Pair(i, _) | Moved(i, _) | Dropped(i) = step { ours.push(i) }
                if let Pair(_, j) | Moved(_, j) | Inserted(j) = step { theirs.push(j) }
            }
            ours.sort();
            theirs.sort();
            prop_assert!(ours.into_iter().eq(0..a.len()) && theirs.into_iter().eq(0..b.len()));
        }
    }
}
