//! How two frames differ, value by value, and what that looks like.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::channels::widen;
use super::frame::{Form, Frame, Kind};
use super::picture::Extent;
use super::scalar::Scalar;

/// A change of 1% of the range is under three levels of an 8-bit picture.
pub const LEAST_VISIBLE: f64 = 0.01;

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
    pub(super) values: usize,
    #[serde(skip)]
    pub(super) extent: Extent,
}

impl Difference {
    /// None if they are empty, if the shapes differ, or if the types do and are not both floating-point.
    pub fn between(one: &Frame, other: &Frame) -> Option<Self> {
        let floats = one.form.scalar.is_float() && other.form.scalar.is_float();
        let same_type = one.form.type_name() == other.form.type_name();
        if one.form.is_empty() || !one.form.has_shape_of(&other.form) || !(same_type || floats) {
            return None;
        }
        let (one, other) = (widen(one, &other.form), widen(other, &one.form));
        let coarser =
            if one.form.scalar.epsilon() < other.form.scalar.epsilon() { &other } else { &one };
        Some(Sums::over(&one, &other).into_difference(&coarser.form, floats && same_type))
    }

    pub fn is_within(&self, tolerance: f64) -> bool {
        self.not_finite == 0 && self.largest <= tolerance
    }

    /// Of the values in both frames, from the least to the greatest.
    pub(super) fn span(&self) -> f64 {
        self.extent.high - self.extent.low
    }
}

#[derive(Debug, Default, PartialEq)]
struct Sums {
    /// Those that are finite in both frames.
    values: usize,
    pixels: usize,
    changed_pixels: usize,
    not_finite: usize,
    largest: f64,
    steps: u64,
    gaps: f64,
    squared_gaps: f64,
    /// Of the first frame's finite values, for its contrast.
    total: f64,
    squares: f64,
    extent: Extent,
}

const PIXELS_AT_ONCE: usize = 1024;

impl Sums {
    fn over(one: &Frame, other: &Frame) -> Self {
        let channels = if one.form.kind == Kind::Tensor { 1 } else { one.form.grid()[2].max(1) };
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

    /// `docs/frames.md` states these thresholds.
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
            (_, Some(white)) if form.kind != Kind::Tensor => LEAST_VISIBLE * white,
            // Other integers count or name things, and are never rounded.
            _ => return Likeness::Content,
        };
        let count = self.values as f64;
        let deviation = (self.squares / count - (self.total / count).powi(2)).sqrt();
        let reach = if share >= 0.1 { 0.25 } else { 0.05 };
        if self.largest <= rounding {
            Likeness::Rounding
        } else if rms <= 0.2 * deviation && self.largest <= reach * (high - low) {
            Likeness::Noise
        } else {
            Likeness::Content
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(one: &[f32], other: &[f32]) -> Difference {
        Difference::between(&Frame::row(one), &Frame::row(other)).unwrap()
    }

    #[test]
    fn a_grey_picture_is_measured_against_a_coloured_one_as_three_channels() {
        let (grey, tinted) =
            (Frame::pixels(&[[10], [20]]), Frame::pixels(&[[10; 3], [20, 26, 20]]));
        let found = Difference::between(&grey, &tinted).unwrap();
        assert_eq!((found.largest, found.mean, found.share, found.ulps), (6.0, 1.0, 0.5, None));
        assert!((found.psnr.unwrap() - 10.0 * (255.0_f64 * 255.0 / 6.0).log10()).abs() < 1e-9);
    }

    #[test]
    fn each_kind_of_difference_is_told_from_the_others() {
        let ramp: Vec<f32> = (0..100).map(|i| i as f32 / 100.0).collect();
        let looks = |change: fn(f32) -> f32| {
            between(&ramp, &Vec::from_iter(ramp.iter().copied().map(change))).looks_like
        };
        assert_eq!(looks(|v| if v == 0.0 { -0.0 } else { v }), Likeness::EqualValues);
        assert_eq!(looks(f32::next_up), Likeness::Rounding);
        assert_eq!(looks(|v| v + 0.02 * (v * 1e3).sin()), Likeness::Noise);
        assert_eq!(looks(|v| if v == 0.5 { 0.6 } else { v }), Likeness::Content);
        assert_eq!(looks(|v| 1.0 - v), Likeness::Content);
        assert_eq!(looks(|v| 1.0 / v), Likeness::NotFinite);
    }

    #[test]
    fn bytes_are_summed_as_any_other_values_are() {
        let a: Vec<_> = (0..3 * PIXELS_AT_ONCE).map(|i| (i * i % 251) as u8 + 2).collect();
        let b: Vec<_> = a.iter().map(|&it| if it % 5 == 0 { 255 - it } else { it }).collect();
        let (mut fast, mut plain) = (Sums::default(), Sums::default());
        fast.add_bytes::<3>(&a, &b);
        plain.add_values([Scalar::U8; 2], 3, &a, &b);
        assert_eq!(fast, plain);
    }

    #[test]
    fn nan_on_both_sides_is_no_difference_and_hides_no_other() {
        let found = between(&[f32::NAN, f32::NAN, 1.0], &[f32::NAN, 0.0, 1.5]);
        assert_eq!((found.not_finite, found.largest, found.mean), (1, 0.5, 0.5));
    }
}
