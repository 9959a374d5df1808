//! How far apart two frames are, on a scale that does not depend on their units.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::difference::{Difference, LEAST_VISIBLE};
use super::frame::Frame;

/// Differences between values, as shares of the range that the two frames span.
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
        let share = |size: f64| if size == 0.0 { 0.0 } else { (size / found.span()).min(1.0) };
        // A difference from NaN or infinity counts as the whole range.
        let not_finite = found.not_finite as f64 / (found.values + found.not_finite).max(1) as f64;
        Self {
            largest: if found.not_finite > 0 { 1.0 } else { share(found.largest) },
            rms: share(found.rms).hypot(not_finite.sqrt()),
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
    fn nan_equals_nan_and_is_as_far_as_can_be_from_a_number() {
        assert_eq!(distance(&[f32::NAN, 1.0], &[f32::NAN, 1.0]), Distance::default());
        assert_eq!(distance(&[f32::NAN, 1.0], &[1.0, 1.0]).largest, 1.0);
        assert_eq!(distance(&[1.0], &[1.0, 1.0]), Distance::UNRELATED);
    }
}
