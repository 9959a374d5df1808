//! Decides which frame answers to which, so that one dropped frame is not taken for many changed.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, Token};
use itertools::{EitherOrBoth, Itertools};

use super::twins::{self, Known};
use crate::frames::FrameSet;

/// A frame of A and the frame of B that answers to it. Every frame is in exactly one pair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    /// None for a frame that was inserted.
    pub a: Option<usize>,
    /// None for a frame that was dropped.
    pub b: Option<usize>,
    pub has_moved: bool,
}

/// Pairs two runs of frames, by their content or else by their places.
pub fn pairs(a: &[Known], b: &[Known], by_content: bool) -> Vec<Pair> {
    let mut pairs = match by_content.then(|| twins::symbols(a, b)) {
        Some([ours, theirs]) => simplest(&ours, &theirs),
        None => side_by_side(0..a.len(), 0..b.len()),
    };
    for pair in &mut pairs {
        (pair.a, pair.b) = (pair.a.map(|i| a[i].number), pair.b.map(|j| b[j].number));
    }
    pairs
}

/// The pairing with the fewest changes. Frames keep their places unless a shift explains more.
fn simplest(a: &[u32], b: &[u32]) -> Vec<Pair> {
    let cost = |pair: &Pair| match pair.a.zip(pair.b) {
        // Two frames that swapped places are better described as that than as changed.
        _ if pair.has_moved => 1,
        Some((i, j)) if a[i] == b[j] => 0,
        _ => 2,
    };
    let candidates = [
        side_by_side(0..a.len(), 0..b.len()),
        explain(a, b, gaps_in_place(a, b)),
        explain(a, b, gaps_when_shifted(a, b)),
    ];
    candidates.into_iter().min_by_key(|it| it.iter().map(cost).sum::<u32>()).unwrap_or_default()
}

fn side_by_side(a: impl Iterator<Item = usize>, b: impl Iterator<Item = usize>) -> Vec<Pair> {
    let places = a.zip_longest(b).map(EitherOrBoth::left_and_right);
    places.map(|(a, b)| Pair { a, b, has_moved: false }).collect()
}

/// Stretches of the two sides that do not match, in order. All between them is equal.
type Gaps = Vec<[Range<usize>; 2]>;

fn gaps_in_place(a: &[u32], b: &[u32]) -> Gaps {
    let places = FrameSet::differing(a, b).into_iter();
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

/// Pairs the frames. Equal ones in any two gaps have moved, and the rest of a gap go in order.
fn explain(a: &[u32], b: &[u32], gaps: Gaps) -> Vec<Pair> {
    // Each list runs backwards, so that the earliest frame is taken first.
    let mut arrivals =
        gaps.iter().flat_map(|gap| gap[1].clone()).rev().into_group_map_by(|&j| b[j]);
    let mut pairs = Vec::new();
    let (mut left, mut came) = (vec![false; a.len()], vec![false; b.len()]);
    for i in gaps.iter().flat_map(|gap| gap[0].clone()) {
        if let Some(j) = arrivals.get_mut(&a[i]).and_then(Vec::pop) {
            (left[i], came[j]) = (true, true);
            pairs.push(Pair { a: Some(i), b: Some(j), has_moved: true });
        }
    }
    let (mut i, mut j) = (0, 0);
    for [ours, theirs] in gaps {
        pairs.extend(side_by_side(i..ours.start, j..theirs.start));
        (i, j) = (ours.end, theirs.end);
        pairs.extend(side_by_side(ours.filter(|&i| !left[i]), theirs.filter(|&j| !came[j])));
    }
    pairs.extend(side_by_side(i..a.len(), j..b.len()));
    pairs
}

#[cfg(test)]
#[path = "../../../tests/unit/frames/diff/align.rs"]
mod tests;
