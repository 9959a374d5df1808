//! Estimates from a few measurements, each with its 95% confidence interval. The intervals take the
//! values to be normal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor, StudentsT};
use statrs::statistics::{Data, Median};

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

/// Student's t at `UPPER`. Values with no spread have no degrees of freedom, and get 0.
fn students_t(freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |it| it.inverse_cdf(UPPER))
}

/// The count, mean and variance of two or more finite numbers.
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

    pub fn std(self) -> f64 {
        self.variance.sqrt()
    }

    pub fn mean_estimate(self) -> Estimate {
        Estimate::around(self.mean, (self.variance / self.count).sqrt(), self.count - 1.0)
    }

    /// Its standard deviation, with an interval by the chi-squared distribution.
    pub fn std_estimate(self) -> Estimate {
        let freedom = self.count - 1.0;
        let bound = |p| {
            let quantile = ChiSquared::new(freedom).map_or(freedom, |it| it.inverse_cdf(p));
            (self.variance * freedom / quantile).sqrt()
        };
        Estimate { value: self.std(), low: bound(UPPER), high: bound(1.0 - UPPER) }
    }

    /// Its variance over that of an independent sample, by the F distribution.
    pub fn variance_over(self, other: Self) -> Option<Estimate> {
        let value = Some(self.variance / other.variance).filter(|it| it.is_finite())?;
        let f = FisherSnedecor::new(self.count - 1.0, other.count - 1.0).ok()?;
        let [low, high] = [UPPER, 1.0 - UPPER].map(|p| value / f.inverse_cdf(p));
        Some(Estimate { value, low, high })
    }

    /// The fewest values whose mean would have an interval within `precision` on either side.
    pub fn count_for(self, precision: f64) -> Option<u64> {
        if self.variance == 0.0 {
            return Some(1);
        }
        let is_enough =
            |count: f64| students_t(count - 1.0) * self.std() / count.sqrt() <= precision;
        // Student's t is never below this, so no smaller count can do.
        let least = (1.959 * self.std() / precision).powi(2).floor().max(2.0);
        let mut counts = (least < 1e6).then_some(least as u64..)?;
        counts.find(|&count| is_enough(count as f64))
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

/// A share in percent, rounded up since it is a bound.
pub fn as_percent(share: f64) -> f64 {
    (share * 100.0 - 1e-9).ceil()
}

/// Two recipes' values for the same seeds.
pub struct PairedSamples {
    before: Sample,
    after: Sample,
    change: Sample,
    /// For each pair, how much further the later value is from its median, in squares.
    excesses: Vec<f64>,
}

impl PairedSamples {
    pub fn of(pairs: &[(f64, f64)]) -> Option<Self> {
        let (earlier, later): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let (before, after) = (Sample::of(&earlier)?, Sample::of(&later)?);
        let change = Sample::of(&Vec::from_iter(pairs.iter().map(|it| it.1 - it.0)))?;
        let [first, second] = [earlier, later].map(|values| Data::new(values).median());
        let excesses = pairs.iter().map(|it| (it.1 - second).powi(2) - (it.0 - first).powi(2));
        Some(Self { before, after, change, excesses: excesses.collect() })
    }

    pub fn mean_change(&self) -> Estimate {
        self.change.mean_estimate()
    }

    /// The later spread over the earlier, by Pitman's method, which allows for the pairing.
    pub fn std_ratio(&self) -> Option<Estimate> {
        let Self { before, after, change, .. } = self;
        let ratio = Some(after.variance / before.variance).filter(|it| it.is_finite())?;
        let covariance = (before.variance + after.variance - change.variance) / 2.0;
        // With no later spread this is NaN, which `min` drops; the ratio is then 0 regardless.
        let explained = (covariance.powi(2) / before.variance / after.variance).min(1.0);
        let freedom = Some(change.count - 2.0).filter(|&it| it > 0.0)?;
        let k = 1.0 + 2.0 * (1.0 - explained) * students_t(freedom).powi(2) / freedom;
        let width = k + (k * k - 1.0).sqrt();
        Some(Estimate { value: ratio, low: ratio / width, high: ratio * width }.map(f64::sqrt))
    }

    /// Whether swapping the two values within pairs gives so large a change at most one time in
    /// twenty. Pitman's interval is far too sure where one seed collapses; this assumes nothing.
    pub fn survives_swapping(&self, has_narrowed: bool) -> bool {
        const MOST_BITS: usize = 12;
        let (count, sign) = (self.excesses.len(), if has_narrowed { -1.0 } else { 1.0 });
        let ways = 1_u32 << count.min(MOST_BITS);
        let is_as_large = |&way: &u32| {
            let mut swaps = vec![0; count.div_ceil(8).max(4)];
            if count <= MOST_BITS {
                swaps[..4].copy_from_slice(&way.to_le_bytes());
            } else {
                blake3::Hasher::new().update(&way.to_le_bytes()).finalize_xof().fill(&mut swaps);
            }
            let swapped = (0..count).filter(|place| swaps[place / 8] >> (place % 8) & 1 == 1);
            sign * swapped.map(|place| self.excesses[place]).sum::<f64>() <= 0.0
        };
        (0..ways).filter(is_as_large).count() * 20 <= ways as usize
    }

    pub fn gains_a_spread(&self) -> bool {
        self.before.variance == 0.0 && self.after.variance > 0.0
    }
}
