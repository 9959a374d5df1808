//! What a sweep keeps of a trial's frames: enough to compare any number of them in one pass.

use std::path::{Path, PathBuf};

use image::imageops;
use serde::{Deserialize, Serialize};

use crate::error::{OnFile, Result};
use crate::frames::{Fingerprint, Frame, FrameHash, FrameSet, Kind};
use crate::trial::Output;

/// Distances between sketches of this size are within about 4% of the true ones.
const BUCKETS: usize = 256;
const THUMBNAIL_SIDE: u32 = 128;

#[derive(Debug, Serialize, Deserialize)]
pub struct Looks {
    /// Of all its frames' hashes.
    pub hash: FrameHash,
    /// None where the metrics come from elsewhere, or if a value is not finite.
    pub sketch: Option<Sketch>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sketch {
    pub values: usize,
    pub mean: f64,
    pub std: f64,
    /// Each value is added to one of these with one sign, both chosen by its place. The distance
    /// between two such lists is, on average, that between all the values.
    buckets: Vec<f64>,
}

impl Looks {
    pub fn of(
        output: &Output,
        frames: &[Fingerprint],
        folder: &Path,
        sketched: bool,
    ) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        for frame in frames {
            hasher.update(frame.content.0.as_bytes());
        }
        // The last frame of a video is the one that its noise has had longest to move.
        let last = output.len().saturating_sub(1);
        let wanted =
            if sketched { FrameSet::all(output.len()) } else { FrameSet::from_iter([last]) };
        let parts = output.map(&wanted, |number, frame| {
            if number == last && frame.form.kind != Kind::Tensor {
                save_thumbnail(&output.draw(frame), &Self::thumbnail(folder))?;
            }
            Ok(sketched.then(|| Sums::of(number, frame)))
        })?;
        let sketch = parts.into_iter().flatten().reduce(Sums::join).and_then(Sums::into_sketch);
        Ok(Self { hash: FrameHash(hasher.finalize()), sketch })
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

    fn join(mut self, other: Self) -> Self {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(ours, theirs)| *ours += theirs);
        self.values += other.values;
        Self { total: self.total + other.total, squares: self.squares + other.squares, ..self }
    }

    fn into_sketch(self) -> Option<Sketch> {
        let Self { values, total, squares, buckets } = self;
        let mean = total / values as f64;
        let std = (squares / values as f64 - mean * mean).max(0.0).sqrt();
        squares.is_finite().then_some(Sketch { values, mean, std, buckets })
    }
}

/// Stored sketches depend on this.
fn scramble(place: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    (0..3).fold(place, |bits, _| (bits ^ (bits >> 32)).wrapping_mul(ODD)).rotate_left(20)
}

/// The outputs of several trials, of one size.
pub struct Crowd {
    count: f64,
    values: usize,
    /// Kept relative to one of them, so that equal outputs are exactly no distance apart.
    origin: Vec<f64>,
    centre: Vec<f64>,
    /// The sum of their squared distances from the centre.
    scatter: f64,
}

impl Crowd {
    /// Of those that have the size of the first.
    pub fn of(sketches: &[&Sketch]) -> Option<Self> {
        let (values, origin) = sketches.first().map(|it| (it.values, it.buckets.clone()))?;
        let alike = || sketches.iter().filter(|it| it.values == values);
        let count = alike().count() as f64;
        let mut centre = vec![0.0; origin.len()];
        for sketch in alike() {
            for (sum, (value, start)) in centre.iter_mut().zip(sketch.buckets.iter().zip(&origin)) {
                *sum += (value - start) / count;
            }
        }
        let crowd = Self { count, values, origin, centre, scatter: 0.0 };
        let scatter = alike().map(|it| crowd.squared_offset(it)).sum();
        (count > 1.0).then_some(Self { scatter, ..crowd })
    }

    fn squared_offset(&self, sketch: &Sketch) -> f64 {
        let parts = sketch.buckets.iter().zip(&self.origin).zip(&self.centre);
        parts.map(|((value, start), centre)| (value - start - centre).powi(2)).sum()
    }

    /// The root mean square difference between a value of this member and the same of another.
    pub fn distance_of(&self, member: &Sketch) -> Option<f64> {
        let squares = self.count * self.squared_offset(member) + self.scatter;
        (member.values == self.values)
            .then(|| (squares / (self.count - 1.0) / self.values as f64).sqrt())
    }

    /// The same, between any two.
    pub fn distance(&self) -> f64 {
        (2.0 * self.scatter / (self.count - 1.0) / self.values as f64).sqrt()
    }
}
