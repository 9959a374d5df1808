//! What a sweep keeps of a trial's frames: enough to compare any number of them in one pass.

use std::path::{Path, PathBuf};

use image::imageops;
use serde::{Deserialize, Serialize};

use super::output::Output;
use crate::base::{OnFile, Result};
use crate::frames::{Frame, FrameHash, FrameKind, FrameSet};

/// Distances between sketches of this size are within about 4% of the true ones.
const BUCKETS: usize = 256;
const THUMBNAIL_SIDE: u32 = 128;

#[derive(Debug, Serialize, Deserialize)]
pub struct OutputDigest {
    /// The hash of all its frames' hashes.
    pub hash: FrameHash,
    /// None where the metrics come from elsewhere, or if a value is not finite.
    pub sketch: Option<OutputSketch>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OutputSketch {
    pub values: usize,
    pub mean: f64,
    pub std: f64,
    /// Each value is added to one of these with one sign, both chosen by its place. The distance
    /// between two such lists is, on average, that between all the values.
    buckets: Vec<f64>,
}

impl OutputDigest {
    /// Sums up `output`, whose frames have these `contents`, and saves a thumbnail in `folder`.
    pub fn of(
        output: &Output,
        contents: impl Iterator<Item = FrameHash>,
        folder: &Path,
        sketched: bool,
    ) -> Result<Self> {
        let hash =
            FrameHash(blake3::hash(&Vec::from_iter(contents.flat_map(|it| *it.0.as_bytes()))));
        // The last frame of a video is the one that its noise has had longest to move.
        let last = output.len().saturating_sub(1);
        let wanted =
            if sketched { FrameSet::all(output.len()) } else { FrameSet::from_iter([last]) };
        let parts = output.map(&wanted, |number, frame| {
            if number == last && frame.form.kind != FrameKind::Tensor {
                save_thumbnail(&output.draw(frame), &Self::thumbnail(folder))?;
            }
            Ok(sketched.then(|| Sums::of(number, frame)))
        })?;
        Ok(Self { hash, sketch: OutputSketch::of(&Vec::from_iter(parts.into_iter().flatten())) })
    }

    pub fn thumbnail(folder: &Path) -> PathBuf {
        folder.join("thumbnail.png")
    }
}

fn save_thumbnail(picture: &image::RgbImage, path: &Path) -> Result<()> {
    let longest = picture.width().max(picture.height()).max(THUMBNAIL_SIDE);
    let [width, height] = [picture.width(), picture.height()].map(|side| {
        (u64::from(side) * u64::from(THUMBNAIL_SIDE) / u64::from(longest)).max(1) as u32
    });
    imageops::thumbnail(picture, width, height).save(path).on_file("write", path)
}

/// One frame's part of a sketch.
struct Sums {
    values: usize,
    total: f64,
    squares: f64,
    buckets: Vec<f64>,
}

impl Sums {
    fn of(number: usize, frame: &Frame) -> Self {
        let (values, mut buckets) = (frame.values(), vec![0.0; BUCKETS]);
        for (place, value) in ((number as u64) << 40..).zip(&values) {
            let bits = scramble(place);
            buckets[bits as usize % BUCKETS] += if bits >> 63 == 0 { *value } else { -value };
        }
        let (total, squares) = (values.iter().sum(), values.iter().map(|it| it * it).sum());
        Self { values: values.len(), total, squares, buckets }
    }
}

impl OutputSketch {
    fn of(frames: &[Sums]) -> Option<Self> {
        let sum = |part: &dyn Fn(&Sums) -> f64| frames.iter().map(part).sum::<f64>();
        let (values, squares) = (frames.iter().map(|it| it.values).sum(), sum(&|it| it.squares));
        let mean = sum(&|it| it.total) / values as f64;
        let std = (squares / values as f64 - mean * mean).max(0.0).sqrt();
        let buckets = (0..BUCKETS).map(|bucket| sum(&|it| it.buckets[bucket])).collect();
        (!frames.is_empty() && squares.is_finite()).then_some(Self { values, mean, std, buckets })
    }
}

/// Turns a value's place into its bucket and sign. Stored sketches depend on it, so it must stay.
fn scramble(place: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    (0..3).fold(place, |bits, _| (bits ^ (bits >> 32)).wrapping_mul(ODD)).rotate_left(20)
}

/// The outputs of several trials, of one size.
pub struct SketchGroup {
    count: f64,
    values: usize,
    /// The first member. The centre is relative to it, so that equal outputs are exactly 0 apart.
    origin: Vec<f64>,
    centre: Vec<f64>,
    /// The sum of their squared distances from the centre.
    scatter: f64,
}

impl SketchGroup {
    /// The group of the sketches that have the size of the first, if there are two or more.
    pub fn of(sketches: &[&OutputSketch]) -> Option<Self> {
        let (values, origin) = sketches.first().map(|it| (it.values, it.buckets.clone()))?;
        let alike = || sketches.iter().filter(|it| it.values == values);
        let count = alike().count() as f64;
        let mut centre = vec![0.0; origin.len()];
        for sketch in alike() {
            for (sum, (value, start)) in centre.iter_mut().zip(sketch.buckets.iter().zip(&origin)) {
                *sum += (value - start) / count;
            }
        }
        let group = Self { count, values, origin, centre, scatter: 0.0 };
        let scatter = alike().map(|it| group.squared_offset(it)).sum();
        (count > 1.0).then_some(Self { scatter, ..group })
    }

    fn squared_offset(&self, sketch: &OutputSketch) -> f64 {
        let parts = sketch.buckets.iter().zip(&self.origin).zip(&self.centre);
        parts.map(|((value, start), centre)| (value - start - centre).powi(2)).sum()
    }

    /// The root mean square difference between a value of this member and the same of another.
    pub fn distance_of(&self, member: &OutputSketch) -> Option<f64> {
        let squares = self.count * self.squared_offset(member) + self.scatter;
        (member.values == self.values)
            .then(|| (squares / (self.count - 1.0) / self.values as f64).sqrt())
    }

    /// The root mean square difference between the values of any two members.
    pub fn distance(&self) -> f64 {
        (2.0 * self.scatter / (self.count - 1.0) / self.values as f64).sqrt()
    }
}
