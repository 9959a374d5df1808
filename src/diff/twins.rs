//! Recognises a frame on the other side: by its hash, or after lossy compression by its looks.

use std::collections::{HashMap, HashSet};

use crate::frames::{FrameHash, Sketch};

/// What is known of a frame before it is measured.
pub struct Known<'a> {
    pub number: usize,
    pub hash: FrameHash,
    pub sketch: Option<&'a Sketch>,
}

/// How far from its own place a frame is sought by its looks. This also bounds how many frames
/// are held back while moved ones are measured.
const REACH: usize = 64;

/// A symbol for each frame of each side. Frames with one symbol are taken for the same frame.
pub fn symbols(a: &[Known], b: &[Known]) -> [Vec<u32>; 2] {
    let mut seen = HashMap::new();
    let [ours, mut theirs] = [a, b].map(|side| {
        let symbol = |frame: &Known| {
            let next = seen.len() as u32;
            *seen.entry(frame.hash).or_insert(next)
        };
        side.iter().map(symbol).collect::<Vec<_>>()
    });
    let [in_a, in_b] = [&ours, &theirs].map(|side| side.iter().copied().collect::<HashSet<_>>());
    for i in (0..a.len()).filter(|&i| !in_b.contains(&ours[i])) {
        let twin = nearest(&a[i], i, b).filter(|&j| nearest(&b[j], j, a) == Some(i));
        if let Some(j) = twin.filter(|&j| !in_a.contains(&theirs[j])) {
            theirs[j] = ours[i];
        }
    }
    [ours, theirs]
}

/// The frame around `place` that looks most like this one, if no other comes close to it.
fn nearest(frame: &Known, place: usize, others: &[Known]) -> Option<usize> {
    let sketch = frame.sketch?;
    let around = place.saturating_sub(REACH)..others.len().min(place + REACH + 1);
    let distance = |at: usize| Some((sketch.distance(others[at].sketch?), at));
    let mut distances: Vec<_> = around.filter_map(distance).collect();
    distances.sort_by(|one, other| one.0.total_cmp(&other.0));
    let [(least, at), (next, _), ..] = distances[..] else { return None };
    (least < 0.5 * next).then_some(at)
}
