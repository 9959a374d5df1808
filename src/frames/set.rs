//! A set of frame numbers.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Frames are numbered from 0, as their pictures and their hashes are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FrameSet(BTreeSet<usize>);

impl FrameSet {
    pub fn all(count: usize) -> Self {
        (0..count).collect()
    }

    /// The places at which two lists differ, or that only one of them has.
    pub fn differing<T: PartialEq>(one: &[T], other: &[T]) -> Self {
        (0..one.len().max(other.len())).filter(|&at| one.get(at) != other.get(at)).collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, frame: usize) -> bool {
        self.0.contains(&frame)
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied()
    }

    /// The first and the last of each run of frames.
    pub fn ranges(&self) -> Vec<[usize; 2]> {
        let frames: Vec<_> = self.iter().collect();
        frames.chunk_by(|a, b| a + 1 == *b).map(|run| [run[0], run[run.len() - 1]]).collect()
    }

    /// Words for these outputs out of `total`, of which some are `sounds`: `all 8 frames and the sound`.
    pub fn among_with(&self, total: usize, sounds: &Self) -> String {
        let pictures = self - sounds;
        let heard = match ((self & sounds).len(), sounds.len()) {
            (0, _) => None,
            (_, 1) => Some("the sound".to_owned()),
            (count, all) if count == all => Some(format!("all {all} sounds")),
            (count, all) => Some(format!("{count} of {all} sounds")),
        };
        let is_seen = !pictures.is_empty() || heard.is_none();
        let seen = is_seen.then(|| pictures.among(total.saturating_sub(sounds.len())));
        seen.into_iter().chain(heard).join(" and ")
    }

    /// Words for these frames out of `total`: `all 8 frames`, `frames 2-6 of 8`.
    pub fn among(&self, total: usize) -> String {
        match self.len() {
            1 if total == 1 => "the frame".to_owned(),
            count if count == total => format!("all {total} frames"),
            1 => format!("frame {self} of {total}"),
            _ => format!("frames {self} of {total}"),
        }
    }
}

impl FromIterator<usize> for FrameSet {
    fn from_iter<I: IntoIterator<Item = usize>>(frames: I) -> Self {
        Self(frames.into_iter().collect())
    }
}

impl IntoIterator for FrameSet {
    type Item = usize;
    type IntoIter = std::collections::btree_set::IntoIter<usize>;
    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// Implements operators on two borrowed sets as `BTreeSet` does.
macro_rules! set_operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for &FrameSet {
            type Output = FrameSet;
            fn $method(self, other: Self) -> FrameSet {
                FrameSet($operator::$method(&self.0, &other.0))
            }
        }
    )*};
}
set_operators!(BitOr bitor, BitAnd bitand, Sub sub);

impl BitOrAssign<&Self> for FrameSet {
    fn bitor_assign(&mut self, other: &Self) {
        self.0.extend(other.iter());
    }
}

/// Writes ranges, such as `0, 2-6`; a long list is cut short.
impl fmt::Display for FrameSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const MOST_RANGES: usize = 8;
        let ranges = self.ranges();
        let shown = ranges.iter().take(MOST_RANGES).map(|range| range.iter().dedup().join("-"));
        let more = (ranges.len() > MOST_RANGES).then(|| format!("... ({} in all)", self.len()));
        f.write_str(&shown.chain(more).join(", "))
    }
}
