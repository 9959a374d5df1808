//! Finds the files from before a render that may have stood in for its own work.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::frames::{Fingerprint, Input};
use crate::protocol::FileRead;
use crate::trace::Trace;

/// A file is not decoded if it has more bytes than this for each value of the frames, and some
/// slack. It is more likely a checkpoint.
const MOST_BYTES_PER_VALUE: u64 = 32;
const SLACK_BYTES: u64 = 16 << 20;
const BYTES_OF_A_HEADER: u64 = 4096;

/// The files that a render may have reused, each as its index among those that it read.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reused {
    /// The first that it took frames from, if it took all of them so.
    pub copied: Option<usize>,
    /// The first that an earlier render of this probe wrote.
    pub left_by_earlier: Option<usize>,
    /// Those that are small enough to hold the noise of these frames, and are no checkpoint.
    pub small: Vec<usize>,
}

impl Reused {
    /// `earlier` runs from the start of the first render to the start of this one.
    pub fn of(trace: &Trace, frames: &[Fingerprint], earlier: Range<SystemTime>) -> Self {
        let is_left = |read: &FileRead| {
            read.path.metadata().and_then(|it| it.modified()).is_ok_and(|it| earlier.contains(&it))
        };
        let most_bytes = MOST_BYTES_PER_VALUE * values_in(frames) + BYTES_OF_A_HEADER;
        let is_small =
            |read: &FileRead| read.path.metadata().is_ok_and(|file| file.len() <= most_bytes);
        // Decoding the inputs takes time, so it is done for the first render and any without noise.
        let may_be_copied = earlier.is_empty() || trace.noise().next().is_none();
        Self {
            copied: may_be_copied.then(|| copied(trace, frames, earlier.end)).flatten(),
            left_by_earlier: trace.reads.iter().position(is_left),
            small: trace.reads.iter().positions(is_small).collect(),
        }
    }
}

fn values_in(frames: &[Fingerprint]) -> u64 {
    frames.iter().map(|frame| frame.shape.iter().product::<usize>() as u64).sum()
}

/// The first file that the frames were read from, if every frame is in a file older than the
/// render.
fn copied(trace: &Trace, frames: &[Fingerprint], started: SystemTime) -> Option<usize> {
    let largest = MOST_BYTES_PER_VALUE * values_in(frames) + SLACK_BYTES;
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
