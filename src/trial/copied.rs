//! Finds out whether a render only copied its frames from files that were there before it.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use crate::frames::{Fingerprint, Input};
use crate::trace::Trace;

/// The place, among the files that it read, of the first that it copied.
pub fn source(trace: &Trace, frames: &[Fingerprint], started: SystemTime) -> Option<usize> {
    if trace.noise().next().is_some() {
        return None;
    }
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
