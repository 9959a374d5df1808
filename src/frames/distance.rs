//! How far apart two frames are, on a scale that does not depend on their units.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::difference::{Difference, LEAST_VISIBLE};
use super::frame::{Frame, Kind};
use super::scalar::Scalar;

/// A few values are outliers if they make a frame's range this many times wider.
const OUTLYING: f64 = 4.0;

/// Differences between values, as shares of the range that the two frames span. An 8-bit picture
/// spans all its levels, and a few outliers do not make `largest` look faint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Distance {
    pub largest: f64,
    pub rms: f64,
}

impl Distance {
    /// For a frame that one side lacks, or that has another shape.
    pub const UNRELATED: Self = Self { largest: 1.0, rms: 1.0 };

    pub fn between(one: &Frame, other: &Frame) -> Self {
        let difference = Difference::between(one, other);
        let Some(found) = difference.filter(|_| one.form.scalar == other.form.scalar) else {
            return Self::UNRELATED;
        };
        let is_of_levels = one.form.kind != Kind::Tensor && one.form.scalar == Scalar::U8;
        let span = if is_of_levels { f64::from(u8::MAX) } else { found.span() };
        let share = |size: f64, span: f64| if size == 0.0 { 0.0 } else { (size / span).min(1.0) };
        let mut largest = share(found.largest, span);
        if 0.0 < largest && largest < LEAST_VISIBLE && !is_of_levels {
            let usual = usual_span(one).filter(|usual| usual * OUTLYING < span);
            largest = share(found.largest, usual.unwrap_or(span));
        }
        // A difference from NaN or infinity counts as the whole range.
        let not_finite = found.not_finite as f64 / (found.values + found.not_finite).max(1) as f64;
        Self {
            largest: if found.not_finite > 0 { 1.0 } else { largest },
            rms: share(found.rms, span).hypot(not_finite.sqrt()),
        }
    }

    /// The worst of several frames' distances.
    pub fn worst(distances: impl IntoIterator<Item = Self>) -> Self {
        distances.into_iter().fold(Self::default(), |worst, next| Self {
            largest: worst.largest.max(next.largest),
            rms: worst.rms.max(next.rms),
        })
    }

    pub fn is_visible(self) -> bool {
        self.largest >= LEAST_VISIBLE
    }
}

/// Of a frame's finite values, without the few lowest and highest. None if the rest are all equal.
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
mod tests {
    use super::*;

    fn distance(one: &[f32], other: &[f32]) -> Distance {
        Distance::between(&Frame::row(one), &Frame::row(other))
    }

    #[test]
    fn distance_is_a_share_of_the_range() {
        let found = distance(&[0.0, 2.0, 4.0, 8.0], &[0.0, 2.0, 6.0, 8.0]);
        assert_eq!(found, Distance { largest: 0.25, rms: 0.125 });
    }

    #[test]
    fn one_level_of_a_dull_picture_is_faint() {
        let found =
            Distance::between(&Frame::pixels(&[[100], [110]]), &Frame::pixels(&[[101], [110]]));
        assert_eq!(found.largest, 1.0 / 255.0);
    }

    #[test]
    fn an_outlier_does_not_hide_a_change_to_the_rest() {
        let frame = |shift: f32| Vec::from_iter((0..99).map(|it| it as f32 + shift).chain([1e9]));
        assert!(distance(&frame(0.0), &frame(10.0)).is_visible());
        assert!(!distance(&frame(0.0), &frame(0.1)).is_visible());
    }

    #[test]
    fn nan_equals_nan_and_is_as_far_as_can_be_from_a_number() {
        assert_eq!(distance(&[f32::NAN, 1.0], &[f32::NAN, 1.0]), Distance::default());
        assert_eq!(distance(&[f32::NAN, 1.0], &[1.0, 1.0]).largest, 1.0);
        assert_eq!(distance(&[1.0], &[1.0, 1.0]), Distance::UNRELATED);
    }
}
