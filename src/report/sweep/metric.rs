//! What a sweep says of one metric: across seeds, by source, and under each variant.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::questions::Precision;
use super::trials::Trial;
use crate::probe::Seed;
use crate::stats::{Estimate, Pairs, Sample};

/// From fewer, the interval of a spread spans more than a factor of five, and nothing is claimed.
pub const LEAST_SEEDS: usize = 5;

/// A metric swings if its whole interval is above this share of its mean, and holds still if below.
const SWING: f64 = 0.05;

/// A spread that a variant changes by less than this is not worth a word, however sure.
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
    pub variants: Vec<Comparison>,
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
pub struct Comparison {
    pub name: String,
    pub count: usize,
    pub mean: Option<f64>,
    pub std: Option<f64>,
    pub std_ratio: Option<Estimate>,
    pub mean_change: Option<Estimate>,
    /// Null where the interval allows both, or the change rests on too few seeds.
    pub spread: Option<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Narrows,
    Widens,
}

/// The trials of a sweep, by what they are compared with.
pub struct Groups<'a> {
    /// Each variant's name and its trial for each seed. The first is the reference.
    pub variants: Vec<(&'a str, Vec<&'a Trial>)>,
    pub sources: Vec<(&'a str, Vec<&'a Trial>)>,
    pub repeats: Vec<&'a Trial>,
}

pub fn points(trials: &[&Trial], metric: &str) -> Vec<Point> {
    let point = |trial: &&Trial| Some(Point { seed: trial.key.seed, value: trial.value(metric)? });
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
        let share = |(source, trials): &(&str, Vec<&Trial>)| {
            let varied = points(trials, name);
            let part = sample(&varied);
            let sure = part.filter(|_| varied.len() >= LEAST_SEEDS).zip(enough);
            let share = sure.and_then(|(part, all)| part.variance_over(all));
            Share {
                name: (*source).to_owned(),
                count: varied.len(),
                std: part.map(Sample::std),
                share,
            }
        };
        let compare = |(variant, trials): &(&str, Vec<&Trial>)| {
            Comparison::of(variant, &own, &points(trials, name))
        };
        Self {
            name: name.to_owned(),
            count: own.len(),
            mean: all
                .map(|it| it.mean)
                .or(own.first().filter(|_| own.len() == 1).map(|it| it.value)),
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

    /// For ranking. A spread about a mean of 0 is the greatest, and an unknown one the least.
    pub fn swing(&self) -> f64 {
        let otherwise = |std| if std > 0.0 { f64::INFINITY } else { 0.0 };
        self.std.map_or(-1.0, |std| self.relative_std.unwrap_or(otherwise(std)))
    }
}

impl Steadiness {
    fn of(sample: Sample) -> Option<Self> {
        let (spread, bar) = (sample.std_estimate(), SWING * sample.mean.abs());
        (spread.low > bar).then_some(Self::Swings).or((spread.high <= bar).then_some(Self::Steady))
    }
}

impl Comparison {
    fn of(name: &str, reference: &[Point], own: &[Point]) -> Self {
        let before: HashMap<_, _> = reference.iter().map(|it| (it.seed, it.value)).collect();
        let pairs = own.iter().filter_map(|point| Some((*before.get(&point.seed)?, point.value)));
        let pairs: Vec<_> = pairs.collect();
        let paired = Pairs::of(&pairs).filter(|_| pairs.len() >= LEAST_SEEDS);
        let std_ratio = paired.as_ref().and_then(Pairs::std_ratio);
        let spread = match std_ratio {
            Some(ratio) if ratio.high < 1.0 && ratio.value < 1.0 - SLIGHT => Some(Change::Narrows),
            Some(ratio) if ratio.low > 1.0 && ratio.value > 1.0 + SLIGHT => Some(Change::Widens),
            _ => paired.as_ref().filter(|it| it.gains_a_spread()).map(|_| Change::Widens),
        };
        let is_sturdy = |&it: &Change| {
            paired.as_ref().is_some_and(|all| all.survives_swapping(it == Change::Narrows))
        };
        let spread = spread.filter(is_sturdy);
        let after = Sample::of(&Vec::from_iter(pairs.iter().map(|pair| pair.1)));
        Self {
            name: name.to_owned(),
            count: pairs.len(),
            mean: after.map(|it| it.mean),
            std: after.map(Sample::std),
            std_ratio,
            mean_change: paired.as_ref().map(Pairs::mean_change),
            spread,
        }
    }
}
