//! Recognises a frame on the other side: by its hash, or after lossy compression by its looks.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::frames::{Frame, FrameHash, Scalar};

/// What is known of a frame before it is measured.
pub struct Known<'a> {
    pub number: usize,
    pub hash: FrameHash,
    pub thumbnail: Option<&'a Thumbnail>,
}

/// How far from where it is expected a frame is sought by its looks. This also bounds how many frames
/// are held back while moved ones are measured.
const REACH: usize = 64;

/// How many cells a thumbnail has along each side.
const SIDE: usize = 8;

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
    let in_a: HashSet<_> = ours.iter().copied().collect();
    let place_in_b: HashMap<_, _> = theirs.iter().copied().zip(0_usize..).collect();
    // The latest frames that were found to be one. Dropped frames add up, so the search moves with them.
    let mut latest = (0_usize, 0_usize);
    for i in 0..a.len() {
        let expected = latest.1 + (i - latest.0);
        if let Some(&j) = place_in_b.get(&ours[i]) {
            latest = if j.abs_diff(expected) <= REACH { (i, j) } else { latest };
            continue;
        }
        // After a long run of dropped frames, the next is still just behind the latest.
        let places = [expected, latest.1].into_iter().dedup_by(|a, b| a.abs_diff(*b) < REACH / 2);
        let mut twins = places.filter_map(|place| nearest(&a[i], place, b));
        if let Some(j) =
            twins.find(|&j| nearest(&b[j], i, a) == Some(i) && !in_a.contains(&theirs[j]))
        {
            (theirs[j], latest) = (ours[i], (i, j));
        }
    }
    [ours, theirs]
}

/// The frame around `place` that looks most like this one, if no other comes close to it.
fn nearest(frame: &Known, place: usize, others: &[Known]) -> Option<usize> {
    let thumbnail = frame.thumbnail?;
    let around = place.saturating_sub(REACH)..others.len().min(place + REACH + 1);
    let distance = |at: usize| Some((thumbnail.distance(others[at].thumbnail?), at));
    let mut distances: Vec<_> = around.filter_map(distance).collect();
    distances.sort_by(|one, other| one.0.total_cmp(&other.0));
    let [(least, at), (next, _), ..] = distances[..] else { return None };
    (least < 0.5 * next).then_some(at)
}

/// The mean value in each cell of a coarse grid, which survives lossy compression and rounding.
pub struct Thumbnail(Box<[f32; SIDE * SIDE]>);

impl Thumbnail {
    /// The thumbnail of a picture. None for a tensor, which is recognised by its name.
    pub fn of(frame: &Frame) -> Option<Self> {
        if !frame.form.is_picture() {
            return None;
        }
        let [height, width, channels] = frame.form.grid();
        let scalar = frame.form.scalar;
        let row_length = width * channels * scalar.size();
        let mut sums = [0.0; SIDE * SIDE];
        for (y, row) in frame.bytes.chunks_exact(row_length).enumerate() {
            let cells = row.chunks(width.div_ceil(SIDE) * channels * scalar.size());
            for (sum, cell) in sums[y * SIDE / height * SIDE..].iter_mut().zip(cells) {
                *sum += match scalar {
                    Scalar::U8 => cell.iter().map(|&value| u64::from(value)).sum::<u64>() as f64,
                    _ => scalar.decode(cell).iter().filter(|value| value.is_finite()).sum(),
                };
            }
        }
        let cell_size = (height * width * channels) as f64 / sums.len() as f64;
        Some(Self(Box::new(sums.map(|sum| (sum / cell_size) as f32))))
    }

    fn distance(&self, other: &Self) -> f32 {
        self.0.iter().zip(other.0.iter()).map(|(a, b)| (a - b).abs()).sum()
    }
}
