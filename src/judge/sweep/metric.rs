//! What a sweep says of one metric: across seeds, by source, and under each variant.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Precision;
use crate::base::Seed;
use crate::facts::{Groups, SweepTrial};
use crate::stats::{Estimate, PairedSamples, Sample};

/// The fewest seeds that a spread is judged from. With fewer, its interval spans a factor of over five.
pub const LEAST_SEEDS: usize = 5;

/// The share of its mean that a metric's spread must surely be above to swing, or below to be steady.
const SWING: f64 = 0.05;

/// The least share by which a variant must change a spread for that to be reported.
const SLIGHT: f64 = 0.05;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    pub name: String,
    /// How many seeds gave a number.
    pub count: usize,
    pub mean: Option<f64>,
    /// The sample's, with `count - 1` as the divisor.
    pub std: Option<f64>,
    pub mean_interval: Option<[f64; 2]>,
    pub std_interval: Option<[f64; 2]>,
    /// The spread over the size of the mean, by which metrics are ranked. Null if the mean is 0.
    pub relative_std: Option<f64>,
    /// Null from too few seeds, or if the interval allows both.
    pub steadiness: Option<Steadiness>,
    pub lowest: Option<Point>,
    pub highest: Option<Point>,
    /// The spread between repeats of the first seed.
    pub noise_floor: Option<f64>,
    pub seeds_to_average: Option<u64>,
    pub sources: Vec<Share>,
    pub variants: Vec<VariantComparison>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Steadiness {
    Swings,
    Steady,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    pub seed: Seed,
    pub value: f64,
}

/// With only one source of randomness varied.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub name: String,
    pub count: usize,
    pub std: Option<f64>,
    /// Its variance over that across seeds.
    pub share: Option<Estimate>,
}

/// A variant against the first, on the seeds that gave a number in both.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct VariantComparison {
    pub name: String,
    pub count: usize,
    pub mean: Option<f64>,
    pub std: Option<f64>,
    pub std_ratio: Option<Estimate>,
    pub mean_change: Option<Estimate>,
    /// Null where the interval allows both, or the change rests on too few seeds.
    pub spread: Option<SpreadChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpreadChange {
    Narrows,
    Widens,
}

pub fn points(trials: &[&SweepTrial], metric: &str) -> Vec<Point> {
    let point =
        |trial: &&SweepTrial| Some(Point { seed: trial.key.seed, value: trial.value(metric)? });
    trials.iter().filter_map(point).collect()
}

fn sample(points: &[Point]) -> Option<Sample> {
    Sample::of(&Vec::from_iter(points.iter().map(|point| point.value)))
}

impl Metric {
    pub fn of(name: &str, groups: &Groups, precision: Precision) -> Self {
        let own = points(&groups.variants[0].1, name);
        let all = sample(&own);
        let enough = all.filter(|_| own.len() >= LEAST_SEEDS);
        let by_value = |a: &&Point, b: &&Point| a.value.total_cmp(&b.value);
        let ends = |it: Estimate| [it.low, it.high];
        let share = |(source, trials): &(&str, Vec<&SweepTrial>)| {
            let varied = points(trials, name);
            let part = sample(&varied);
            let sure = part.filter(|_| varied.len() >= LEAST_SEEDS).zip(enough);
            let share = sure.and_then(|(part, all)| part.variance_over(all));
            Share { name: (*source).into(), count: varied.len(), std: part.map(Sample::std), share }
        };
        let compare = |(variant, trials): &(&str, Vec<&SweepTrial>)| {
            VariantComparison::of(variant, &own, &points(trials, name))
        };
        Self {
            name: name.to_owned(),
            count: own.len(),
            mean: if let [only] = own[..] { Some(only.value) } else { all.map(|it| it.mean) },
            std: all.map(Sample::std),
            mean_interval: all.map(|it| ends(it.mean_estimate())),
            std_interval: all.map(|it| ends(it.std_estimate())),
            relative_std: all.map(|it| it.std() / it.mean.abs()).filter(|it| it.is_finite()),
            steadiness: enough.and_then(Steadiness::of),
            lowest: own.iter().min_by(by_value).copied(),
            highest: own.iter().max_by(by_value).copied(),
            noise_floor: sample(&points(&groups.repeats, name)).map(Sample::std),
            seeds_to_average: enough.and_then(|it| it.count_for(precision.around(it.mean))),
            sources: groups.sources.iter().map(share).collect(),
            variants: groups.variants[1..].iter().map(compare).collect(),
        }
    }

    /// The number that metrics are ranked by. A spread about a mean of 0 is the greatest, and an unknown one the least.
    pub fn swing(&self) -> f64 {
        let otherwise = |std| if std > 0.0 { f64::INFINITY } else { 0.0 };
        self.std.map_or(-1.0, |std| self.relative_std.unwrap_or(otherwise(std)))
    }

    /// Whether repeats of one seed differ about as much as the seeds do.
    pub fn is_noisy(&self) -> bool {
        self.noise_floor.zip(self.std).is_some_and(|(floor, std)| floor > std / 2.0)
    }

    /// Whether the sources, each varied alone, surely account for less than half of its variance.
    pub fn is_unexplained(&self) -> bool {
        let most: Option<f64> = self.sources.iter().map(|source| Some(source.share?.high)).sum();
        !self.sources.is_empty() && most.is_some_and(|most| most < 0.5)
    }
}

impl Steadiness {
    fn of(sample: Sample) -> Option<Self> {
        let (spread, bar) = (sample.std_estimate(), SWING * sample.mean.abs());
        (spread.low > bar).then_some(Self::Swings).or((spread.high <= bar).then_some(Self::Steady))
    }
}

impl VariantComparison {
    /// Whether the interval shows a change in the spread that a few seeds could undo.
    pub fn rests_on_few_seeds(&self) -> bool {
        let is_far_from_one = |it: Estimate| it.high < 1.0 - SLIGHT || it.low > 1.0 + SLIGHT;
        self.spread.is_none() && self.std_ratio.is_some_and(is_far_from_one)
    }

    fn of(name: &str, reference: &[Point], own: &[Point]) -> Self {
        let before: HashMap<_, _> = reference.iter().map(|it| (it.seed, it.value)).collect();
        let pairs = own.iter().filter_map(|point| Some((*before.get(&point.seed)?, point.value)));
        let pairs: Vec<_> = pairs.collect();
        let paired = PairedSamples::of(&pairs).filter(|_| pairs.len() >= LEAST_SEEDS);
        let std_ratio = paired.as_ref().and_then(PairedSamples::std_ratio);
        let is_below_one = |it: Estimate| it.high < 1.0 && it.value < 1.0 - SLIGHT;
        let is_above_one = |it: Estimate| it.low > 1.0 && it.value > 1.0 + SLIGHT;
        let spread = match std_ratio {
            Some(ratio) if is_below_one(ratio) => Some(SpreadChange::Narrows),
            Some(ratio) if is_above_one(ratio) => Some(SpreadChange::Widens),
            _ => paired.as_ref().filter(|it| it.gains_a_spread()).map(|_| SpreadChange::Widens),
        };
        let is_sturdy = |&it: &SpreadChange| {
            paired.as_ref().is_some_and(|all| all.survives_swapping(it == SpreadChange::Narrows))
        };
        let spread = spread.filter(is_sturdy);
        let after = Sample::of(&Vec::from_iter(pairs.iter().map(|pair| pair.1)));
        Self {
            name: name.to_owned(),
            count: pairs.len(),
            mean: after.map(|it| it.mean),
            std: after.map(Sample::std),
            std_ratio,
            mean_change: paired.as_ref().map(PairedSamples::mean_change),
            spread,
        }
    }
}
