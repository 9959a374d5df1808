//! What is asked of a sweep, and its outcome and exit code.

mod metric;

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

pub use self::metric::*;
use crate::base::{Exit, figure};
use crate::facts::{Groups, SourceObstacle, SweepFacts};

/// A sweep's answer in a word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SweepOutcome {
    Swings,
    Steady,
    Measured,
    TooFewSeeds,
    OverLimit,
    Incomplete,
}

pub struct SweepRuling {
    /// The most unstable first.
    pub metrics: Vec<Metric>,
    /// One for each `--max-spread`.
    pub limits: Vec<LimitResult>,
    /// What the numbers that are there say, whatever is missing or over a limit.
    pub finding: SweepOutcome,
    /// What keeps it from a pass, the worst first.
    pub shortfalls: Vec<Shortfall>,
    pub outcome: SweepOutcome,
    pub exit: Exit,
}

/// How a metric stands against its `--max-spread`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LimitResult {
    /// `is_sure` if the spread's whole interval is within the limit too.
    Within { spread: f64, is_sure: bool },
    /// The spread itself is above the limit.
    Over { spread: f64 },
    /// Only this many seeds gave a number.
    TooFewValues(usize),
    /// The sweep has no metric at all.
    NothingMeasured,
    /// It has metrics, and none of this name.
    NoSuchMetric,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortfall {
    /// The limit at this place, which is not met.
    Limit(usize, LimitResult),
    FailedTrials(usize),
    MissingValues(usize),
    UnfinishedTrials(usize),
    NoMetric,
    NoSources(SourceObstacle),
}

impl SweepRuling {
    pub fn of(facts: &SweepFacts, questions: &Questions) -> Self {
        let groups = Groups::new(&facts.trials, &facts.seeds, &facts.variants, &facts.sources);
        let metric = |name: &String| Metric::of(name, &groups, questions.precision);
        let mut metrics: Vec<_> = facts.metric_names.iter().map(metric).collect();
        metrics.sort_by(|a, b| b.swing().total_cmp(&a.swing()));
        let limit = |limit| LimitResult::of(limit, &metrics, facts.seeds.len());
        let limits: Vec<_> = questions.limits.iter().map(limit).collect();

        let failed = facts.problems.iter().filter(|it| it.metric.is_none()).count();
        let total = facts.trials.len() + facts.unfinished;
        let missing = facts.problems.len() - failed;
        let gaps = [
            (failed > 0).then_some(Shortfall::FailedTrials(failed)),
            (missing > 0).then_some(Shortfall::MissingValues(missing)),
            (facts.unfinished > 0).then_some(Shortfall::UnfinishedTrials(facts.unfinished)),
            (metrics.is_empty() && failed < total).then_some(Shortfall::NoMetric),
            facts.obstacle.map(Shortfall::NoSources),
        ];
        let unmet = limits.iter().enumerate().filter(|it| it.1.exit() != Exit::Passed);
        let unmet = unmet.map(|(place, &result)| Shortfall::Limit(place, result));
        let mut shortfalls: Vec<_> = unmet.chain(gaps.into_iter().flatten()).collect();
        shortfalls.sort_by_key(|it| Reverse(it.exit()));

        let exit = shortfalls.first().map_or(Exit::Passed, |it| it.exit());
        let finding = finding(facts, &metrics);
        let outcome = match exit {
            Exit::Passed => finding,
            Exit::Failed => SweepOutcome::OverLimit,
            _ => SweepOutcome::Incomplete,
        };
        Self { metrics, limits, finding, shortfalls, outcome, exit }
    }
}

fn finding(facts: &SweepFacts, metrics: &[Metric]) -> SweepOutcome {
    let each = || metrics.iter().map(|it| it.steadiness);
    if facts.is_of_frames && facts.frames.is_some() {
        SweepOutcome::Measured
    } else if metrics.iter().all(|it| it.count < LEAST_SEEDS) {
        SweepOutcome::TooFewSeeds
    } else if each().any(|it| it == Some(Steadiness::Swings)) {
        SweepOutcome::Swings
    } else if each().all(|it| it == Some(Steadiness::Steady)) {
        SweepOutcome::Steady
    } else {
        SweepOutcome::Measured
    }
}

impl LimitResult {
    /// Judges one limit. A pass needs a number from each of the `seeds`, since those that gave none
    /// may be the ones on which the metric collapsed.
    fn of(limit: &Limit, metrics: &[Metric], seeds: usize) -> Self {
        match metrics.iter().find(|it| it.name == limit.metric) {
            None if metrics.is_empty() => Self::NothingMeasured,
            None => Self::NoSuchMetric,
            Some(&Metric { std: Some(spread), .. }) if spread > limit.most => Self::Over { spread },
            Some(&Metric { std: Some(spread), std_interval: Some([_, high]), count, .. })
                if count >= LEAST_SEEDS.max(seeds) =>
            {
                Self::Within { spread, is_sure: high <= limit.most }
            }
            Some(metric) => Self::TooFewValues(metric.count),
        }
    }

    pub fn exit(self) -> Exit {
        match self {
            Self::Within { .. } => Exit::Passed,
            Self::Over { .. } => Exit::Failed,
            Self::TooFewValues(_) | Self::NothingMeasured => Exit::Inconclusive,
            Self::NoSuchMetric => Exit::BadInput,
        }
    }
}

impl Shortfall {
    fn exit(self) -> Exit {
        match self {
            Self::Limit(_, result) => result.exit(),
            Self::FailedTrials(_) => Exit::RendererFailed,
            _ => Exit::Inconclusive,
        }
    }
}

/// What the user asks of a sweep's numbers.
pub struct Questions<'a> {
    pub limits: &'a [Limit],
    pub precision: Precision,
}

/// The most that a metric's standard deviation may be.
#[derive(Clone)]
pub struct Limit {
    pub metric: String,
    pub most: f64,
}

/// How far from a mean its interval may reach.
#[derive(Clone, Copy)]
pub enum Precision {
    Percent(f64),
    Units(f64),
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0)
}

impl FromStr for Limit {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.rsplit_once('=').filter(|(metric, _)| !metric.is_empty());
        let limit = parts
            .and_then(|(metric, most)| Some(Self { metric: metric.into(), most: amount(most)? }));
        limit.ok_or("write it as METRIC=VALUE with a number of 0 or more, such as accuracy=0.02")
    }
}

impl FromStr for Precision {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let positive = |text| amount(text).filter(|&it| it > 0.0);
        let percent = text.strip_suffix('%').and_then(positive).map(Self::Percent);
        percent
            .or(positive(text).map(Self::Units))
            .ok_or("give a number above 0, such as 2% or 0.01")
    }
}

impl Precision {
    pub fn around(self, mean: f64) -> f64 {
        match self {
            Self::Percent(percent) => mean.abs() * percent / 100.0,
            Self::Units(amount) => amount,
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Percent(percent) => write!(f, "{}%", figure(percent)),
            Self::Units(amount) => f.write_str(&figure(amount)),
        }
    }
}
