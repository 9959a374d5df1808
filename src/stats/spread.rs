//! Spreads, and comparisons between them. The intervals take the values to be normal.

use statrs::distribution::{ChiSquared, ContinuousCDF, FisherSnedecor};
use statrs::statistics::{Data, Median};

use super::{Estimate, Sample, UPPER, students_t};

impl Sample {
    pub fn std(self) -> f64 {
        self.variance.sqrt()
    }

    pub fn mean_estimate(self) -> Estimate {
        Estimate::around(self.mean, (self.variance / self.count).sqrt(), self.count - 1.0)
    }

    /// By the chi-squared distribution.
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
}

/// Two recipes' values for the same seeds.
pub struct Pairs {
    before: Sample,
    after: Sample,
    change: Sample,
    /// For each pair, how much further the later value is from its median, in squares.
    excesses: Vec<f64>,
}

impl Pairs {
    pub fn of(pairs: &[(f64, f64)]) -> Option<Self> {
        let sample =
            |value: fn(&(f64, f64)) -> f64| Sample::of(&Vec::from_iter(pairs.iter().map(value)));
        let (before, after) = (sample(|it| it.0)?, sample(|it| it.1)?);
        let [first, second] = [|it: &(f64, f64)| it.0, |it: &(f64, f64)| it.1]
            .map(|value| Data::new(Vec::from_iter(pairs.iter().map(value))).median());
        let excesses = pairs.iter().map(|it| (it.1 - second).powi(2) - (it.0 - first).powi(2));
        Some(Self {
            before,
            after,
            change: sample(|it| it.1 - it.0)?,
            excesses: excesses.collect(),
        })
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
