//! Estimates from a few measurements, each with its 95% confidence interval.

mod spread;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

pub use self::spread::Pairs;

/// The upper end of a two-sided 95% interval.
const UPPER: f64 = 0.975;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    fn around(value: f64, standard_error: f64, freedom: f64) -> Self {
        let t = students_t(freedom);
        Self { value, low: value - t * standard_error, high: value + t * standard_error }
    }

    fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        Self { value: rising(self.value), low: rising(self.low), high: rising(self.high) }
    }
}

/// Where there is no spread there are no degrees of freedom either, and any factor will do.
fn students_t(freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |it| it.inverse_cdf(UPPER))
}

/// Two or more finite numbers.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub count: f64,
    pub mean: f64,
    /// With `count - 1` as the divisor.
    pub variance: f64,
}

impl Sample {
    pub fn of(values: &[f64]) -> Option<Self> {
        // Measured from the first, equal values have no spread at all, however they round.
        let (count, first) = (values.len() as f64, *values.first()?);
        let offset = values.iter().map(|value| value - first).sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - first - offset).powi(2)).sum();
        let variance = squares / (count - 1.0);
        variance.is_finite().then_some(Self { count, mean: first + offset, variance })
    }

    /// How far its mean lies above that of an independent sample, by Welch's method.
    fn minus(self, other: Self) -> Estimate {
        let share = |it: Self| it.variance / it.count;
        let (ours, theirs) = (share(self), share(other));
        let freedom = (ours + theirs).powi(2)
            / (ours.powi(2) / (self.count - 1.0) + theirs.powi(2) / (other.count - 1.0));
        Estimate::around(self.mean - other.mean, (ours + theirs).sqrt(), freedom)
    }
}

/// The ratio of two geometric means, as of the times of two recipes.
pub fn ratio(above: &[f64], below: &[f64]) -> Option<Estimate> {
    let logs = |values: &[f64]| Sample::of(&Vec::from_iter(values.iter().map(|it| it.ln())));
    Some(logs(above)?.minus(logs(below)?).map(f64::exp))
}

/// The share of runs that could differ, when this many all agreed: at that rate, all the later
/// ones would still match the first one time in twenty.
pub fn could_still_differ(equal_runs: usize) -> f64 {
    1.0 - 0.05_f64.powf(1.0 / (equal_runs as f64 - 1.0))
}

/// Rounded up, since it is a bound.
pub fn as_percent(share: f64) -> f64 {
    (share * 100.0 - 1e-9).ceil()
}
