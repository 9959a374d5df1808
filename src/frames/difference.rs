//! How two frames differ: value by value, in their own units, and as a share of their range.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Extent, Form, Frame, FrameKind, Scalar};

/// The least share of the range that counts as visible: under three levels of an 8-bit picture.
const LEAST_VISIBLE: f64 = 0.01;

/// How many times wider a few values must make a frame's range to count as outliers.
const OUTLIER_FACTOR: f64 = 4.0;

/// What a difference looks like, from the mildest to the gravest. This is a hint for the reader:
/// no exit code depends on it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Likeness {
    /// The numbers are equal. Only signs of zero, the bits of a NaN or the type differ.
    EqualValues,
    Rounding,
    /// Faint and spread out, as lossy compression or rounding that grew over many steps leaves.
    Noise,
    Content,
    /// NaN or infinity, where the other frame has something else.
    NotFinite,
}

/// The sizes are those of the differences between finite values, in the frames' own units.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub looks_like: Likeness,
    pub largest: f64,
    pub mean: f64,
    pub rms: f64,
    /// In decibels; none if the finite values are equal.
    pub psnr: Option<f64>,
    /// Of the pixels of a picture, or of the values of a tensor.
    pub share: f64,
    pub ulps: Option<u64>,
    /// How many values are NaN or infinite in one frame, and something else in the other.
    pub not_finite: usize,
    #[serde(skip)]
    values: usize,
    #[serde(skip)]
    extent: Extent,
}

impl Difference {
    /// Measures two frames. None if they are empty, if the shapes differ, or if the types do and
    /// are not both floating-point.
    pub fn between(one: &Frame, other: &Frame) -> Option<Self> {
        let floats = one.form.scalar.is_float() && other.form.scalar.is_float();
        let same_type = one.form.type_name() == other.form.type_name();
        if one.form.sample_rate() != other.form.sample_rate() {
            return None;
        }
        if one.form.is_empty() || !one.form.has_shape_of(&other.form) || !(same_type || floats) {
            return None;
        }
        let (one, other) = (one.widened(&other.form), other.widened(&one.form));
        let coarser =
            if one.form.scalar.epsilon() < other.form.scalar.epsilon() { &other } else { &one };
        Some(DifferenceSums::over(&one, &other).into_difference(&coarser.form, floats && same_type))
    }

    /// The same, but none for text, in which a digit that moves by one may be a number that moves by
    /// a million.
    pub fn of_numbers(one: &Frame, other: &Frame) -> Option<Self> {
        Self::between(one, other).filter(|_| !one.form.is_text())
    }

    pub fn worst(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        all.into_iter().max_by_key(|it| (it.not_finite > 0, it.largest.to_bits()))
    }

    pub fn is_within(&self, tolerance: f64) -> bool {
        self.not_finite == 0 && self.largest <= tolerance
    }
}

/// The running totals from which a `Difference` is worked out.
#[derive(Debug, Default, PartialEq)]
struct DifferenceSums {
    /// How many values are finite in both frames.
    values: usize,
    pixels: usize,
    changed_pixels: usize,
    not_finite: usize,
    largest: f64,
    steps: u64,
    gaps: f64,
    squared_gaps: f64,
    /// The sum of the first frame's finite values. With `squares`, it gives that frame's contrast.
    total: f64,
    squares: f64,
    extent: Extent,
}

const PIXELS_AT_ONCE: usize = 1024;

impl DifferenceSums {
    fn over(one: &Frame, other: &Frame) -> Self {
        let channels =
            if one.form.kind == FrameKind::Tensor { 1 } else { one.form.grid()[2].max(1) };
        let scalars = [one.form.scalar, other.form.scalar];
        let [ones, others] = [one, other]
            .map(|frame| frame.bytes.chunks(PIXELS_AT_ONCE * channels * frame.form.scalar.size()));
        let mut sums = Self::default();
        for (left, right) in ones.zip(others) {
            match (scalars[0], channels) {
                (Scalar::U8, 1) => sums.add_bytes::<1>(left, right),
                (Scalar::U8, 3) => sums.add_bytes::<3>(left, right),
                (Scalar::U8, 4) => sums.add_bytes::<4>(left, right),
                _ => sums.add_values(scalars, channels, left, right),
            }
        }
        sums
    }

    fn add_values(&mut self, scalars: [Scalar; 2], channels: usize, left: &[u8], right: &[u8]) {
        let (scalar, size) = (scalars[0], scalars[0].size());
        let counts_steps = scalar == scalars[1] && (scalar.is_float() || size == 8);
        let (a, b) = (scalar.decode(left), scalars[1].decode(right));
        self.extent = self.extent.join(Extent::of(&a)).join(Extent::of(&b));
        self.pixels += a.len() / channels;
        for pixel in (0..a.len()).step_by(channels) {
            let mut changed = false;
            for at in pixel..pixel + channels {
                if !(a[at].is_finite() && b[at].is_finite()) {
                    let unlike = a[at] != b[at] && !(a[at].is_nan() && b[at].is_nan());
                    self.not_finite += usize::from(unlike);
                    changed |= unlike;
                    continue;
                }
                let mut gap = (a[at] - b[at]).abs().min(f64::MAX);
                if counts_steps {
                    let bytes = at * size..(at + 1) * size;
                    let steps = scalar.steps_between(&left[bytes.clone()], &right[bytes]);
                    self.steps = self.steps.max(steps);
                    gap = if scalar.is_float() { gap } else { steps as f64 };
                }
                self.values += 1;
                self.largest = self.largest.max(gap);
                self.gaps += gap;
                self.squared_gaps += gap * gap;
                self.total += a[at];
                self.squares += a[at] * a[at];
                changed |= gap != 0.0;
            }
            self.changed_pixels += usize::from(changed);
        }
    }

    /// The same sums for 8-bit pictures, in loops that the compiler can vectorise.
    fn add_bytes<const CHANNELS: usize>(&mut self, a: &[u8], b: &[u8]) {
        let gaps: Vec<_> = a.iter().zip(b).map(|(a, &b)| a.abs_diff(b)).collect();
        let sum = |all: &[u8], power| {
            f64::from(all.iter().map(|&it| u32::from(it).pow(power)).sum::<u32>())
        };
        let pixels = gaps.as_chunks::<CHANNELS>().0;
        self.values += a.len();
        self.pixels += pixels.len();
        self.changed_pixels += pixels.iter().filter(|&&pixel| pixel != [0; CHANNELS]).count();
        self.largest = self.largest.max(Extent::in_bytes(&gaps).high);
        self.gaps += sum(&gaps, 1);
        self.squared_gaps += sum(&gaps, 2);
        self.total += sum(a, 1);
        self.squares += sum(a, 2);
        self.extent = self.extent.join(Extent::in_bytes(a)).join(Extent::in_bytes(b));
    }

    fn into_difference(self, form: &Form, has_ulps: bool) -> Difference {
        let count = self.values.max(1) as f64;
        let rms = (self.squared_gaps / count).sqrt().min(self.largest);
        let share = self.changed_pixels as f64 / self.pixels.max(1) as f64;
        let (black, white) = self.extent.black_and_white(form);
        Difference {
            looks_like: self.likeness(form, rms, share),
            largest: self.largest,
            mean: (self.gaps / count).min(self.largest),
            rms,
            psnr: Some(20.0 * ((white - black) / rms).log10()).filter(|psnr| psnr.is_finite()),
            share,
            ulps: has_ulps.then_some(self.steps),
            not_finite: self.not_finite,
            values: self.values,
            extent: self.extent,
        }
    }

    /// Classifies the difference. `docs/contributing/frames.md` states these thresholds.
    fn likeness(&self, form: &Form, rms: f64, share: f64) -> Likeness {
        if self.not_finite > 0 {
            return Likeness::NotFinite;
        }
        if self.largest == 0.0 {
            return Likeness::EqualValues;
        }
        let Extent { low, high } = self.extent;
        let rounding = match (form.scalar.epsilon(), form.scalar.white()) {
            (Some(epsilon), _) => (2.0 * epsilon).max(1e-4) * high.max(-low),
            (_, Some(white)) if form.kind != FrameKind::Tensor => LEAST_VISIBLE * white,
            // Other integers count or name things, and are never rounded.
            _ => return Likeness::Content,
        };
        let count = self.values as f64;
        let deviation = (self.squares / count - (self.total / count).powi(2)).sqrt();
        let most_noise = if share >= 0.1 { 0.25 } else { 0.05 };
        if self.largest <= rounding {
            Likeness::Rounding
        } else if rms <= 0.2 * deviation && self.largest <= most_noise * (high - low) {
            Likeness::Noise
        } else {
            Likeness::Content
        }
    }
}

/// Differences between values, as shares of the range that the two frames span. An 8-bit picture
/// spans all its levels, and a few outliers do not make `largest` look faint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Distance {
    pub largest: f64,
    pub rms: f64,
    /// About what share of the values the change lies in: 0.64 for Gaussian noise over the whole
    /// frame, and 0.02 for a line of text on it.
    #[serde(default)]
    pub spread: f64,
}

impl Distance {
    /// The distance to a frame that is missing, or that has another shape.
    pub const UNRELATED: Self = Self { largest: 1.0, rms: 1.0, spread: 1.0 };

    pub fn between(one: &Frame, other: &Frame) -> Self {
        let difference = Difference::between(one, other);
        let Some(found) = difference.filter(|_| one.form.scalar == other.form.scalar) else {
            return Self::UNRELATED;
        };
        if found.largest == 0.0 && found.not_finite == 0 {
            return Self::default();
        }
        let is_of_levels = one.form.kind != FrameKind::Tensor && one.form.scalar == Scalar::U8;
        let Extent { low, high } = found.extent;
        let span = if is_of_levels { f64::from(u8::MAX) } else { high - low };
        let share = |size: f64, span: f64| if size == 0.0 { 0.0 } else { (size / span).min(1.0) };
        let mut largest = share(found.largest, span);
        // One other letter makes another text, which is no sign of a caption.
        let is_even = one.form.is_text() || found.rms == 0.0;
        if 0.0 < largest && largest < LEAST_VISIBLE && !is_of_levels {
            let usual = usual_span(one).filter(|usual| usual * OUTLIER_FACTOR < span);
            largest = share(found.largest, usual.unwrap_or(span));
        }
        // A difference from NaN or infinity counts as the whole range.
        let not_finite = found.not_finite as f64 / (found.values + found.not_finite).max(1) as f64;
        Self {
            largest: if found.not_finite > 0 { 1.0 } else { largest },
            rms: share(found.rms, span).hypot(not_finite.sqrt()),
            spread: if is_even { 1.0 } else { (found.mean / found.rms).powi(2) },
        }
    }

    /// The worst of several frames' distances.
    pub fn worst(distances: impl IntoIterator<Item = Self>) -> Self {
        distances.into_iter().fold(Self::default(), |worst, next| Self {
            largest: worst.largest.max(next.largest),
            rms: worst.rms.max(next.rms),
            spread: worst.spread.max(next.spread),
        })
    }

    pub fn is_visible(self) -> bool {
        self.largest >= LEAST_VISIBLE
    }
}

/// The range of a frame's finite values, without the few lowest and highest. None if it is zero.
fn usual_span(frame: &Frame) -> Option<f64> {
    let mut values = frame.values();
    values.retain(|value| value.is_finite());
    let few = 4 + values.len() / 10_000;
    let last = values.len().checked_sub(1 + few).filter(|&last| last > 4 * few)?;
    let [low, high] =
        [few, last].map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1);
    Some(high - low).filter(|&span| span > 0.0)
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_visible() {
            write!(f, "up to {:.0}% of their range", self.largest * 100.0)
        } else {
            write!(f, "up to {:.1e} of their range", self.largest)
        }
    }
}

#[cfg(test)]
#[path = "../../tests/unit/frames/difference.rs"]
mod tests;
