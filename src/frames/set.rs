//! A set of frame numbers.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Frames are numbered from 0, as their pictures and their hashes are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FrameSet(BTreeSet<usize>);

impl FrameSet {
    pub fn all(count: usize) -> Self {
        (0..count).collect()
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

    /// In words, for an output of `total` frames: `all 8 frames`, `frames 2-6 of 8`.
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

impl BitOr for &FrameSet {
    type Output = FrameSet;
    fn bitor(self, other: Self) -> FrameSet {
        FrameSet(&self.0 | &other.0)
    }
}

impl BitOrAssign<&Self> for FrameSet {
    fn bitor_assign(&mut self, other: &Self) {
        self.0.extend(other.iter());
    }
}

impl BitAnd for &FrameSet {
    type Output = FrameSet;
    fn bitand(self, other: Self) -> FrameSet {
        FrameSet(&self.0 & &other.0)
    }
}

impl Sub for &FrameSet {
    type Output = FrameSet;
    fn sub(self, other: Self) -> FrameSet {
        FrameSet(&self.0 - &other.0)
    }
}

/// As ranges, such as `0, 2-6`; a long list is cut short.
impl fmt::Display for FrameSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const MOST_RANGES: usize = 8;
        for (index, range) in self.ranges().into_iter().enumerate() {
            f.write_str(if index == 0 { "" } else { ", " })?;
            match range {
                _ if index == MOST_RANGES => return write!(f, "... ({} in all)", self.len()),
                [first, last] if first == last => write!(f, "{first}")?,
                [first, last] => write!(f, "{first}-{last}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_read_as_ranges() {
        assert_eq!(FrameSet::from_iter([0, 2, 3, 4, 7]).among(8), "frames 0, 2-4, 7 of 8");
        assert_eq!(FrameSet::all(8).among(8), "all 8 frames");
        let scattered = FrameSet::from_iter((0..100).step_by(2)).to_string();
        assert_eq!(scattered, "0, 2, 4, 6, 8, 10, 12, 14, ... (50 in all)");
    }
}
