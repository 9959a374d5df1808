//! Finds the files from before a render that may have stood in for its own work.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use crate::frames::{Fingerprint, Input};
use crate::trace::{Read, Trace};

/// Each is a place among the files that the render read.
#[derive(Debug, Default)]
pub struct Reused {
    /// The first that it took frames from, if it took all of them so.
    pub copied: Option<usize>,
    /// The first that an earlier render of this probe wrote.
    pub left_by_earlier: Option<usize>,
}

impl Reused {
    /// `earlier` runs from the start of the first render to the start of this one.
    pub fn of(trace: &Trace, frames: &[Fingerprint], earlier: Range<SystemTime>) -> Self {
        let is_left = |read: &Read| {
            read.path.metadata().and_then(|it| it.modified()).is_ok_and(|it| earlier.contains(&it))
        };
        // Decoding the inputs takes time, so it is done for the first render and any without noise.
        let may_be_copied = earlier.is_empty() || trace.noise().next().is_none();
        Self {
            copied: may_be_copied.then(|| copied(trace, frames, earlier.end)).flatten(),
            left_by_earlier: trace.reads.iter().position(is_left),
        }
    }
}

fn copied(trace: &Trace, frames: &[Fingerprint], started: SystemTime) -> Option<usize> {
    // A checkpoint is far larger than the frames, and is not worth decoding.
    let values: usize = frames.iter().map(|frame| frame.shape.iter().product::<usize>()).sum();
    let largest = 32 * values as u64 + (16 << 20);
    let hashes = |path: &Path| {
        let file = path.metadata().ok()?;
        let is_old = file.len() <= largest && file.modified().ok()? < started;
        Input::open(&[path]).ok().filter(|_| is_old)?.map(|_, item| item.hash()).ok()
    };
    let mut missing: HashSet<_> = frames.iter().map(|frame| frame.hash).collect();
    let mut first = None;
    for (place, read) in trace.reads.iter().enumerate() {
        for (_, hash) in hashes(&read.path).into_iter().flat_map(|found| found.0) {
            first = first.or(missing.remove(&hash).then_some(place));
        }
    }
    first.filter(|_| missing.is_empty())
}
