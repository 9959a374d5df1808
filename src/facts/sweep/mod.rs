//! What a sweep's trials showed.

mod trials;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::trials::*;
use crate::base::Seed;
use crate::trial::Reading;

/// The finished trials of a sweep, and what they lack.
pub struct SweepFacts {
    pub seeds: Vec<Seed>,
    /// The variants' names. The others are compared with the first.
    pub variants: Vec<String>,
    pub sources: Vec<SourceSummary>,
    pub trials: Vec<SweepTrial>,
    /// How many trials are still to run.
    pub unfinished: usize,
    pub metric_names: Vec<String>,
    /// The keys that are never a number, or that only repeat the seed.
    pub labels: Vec<String>,
    pub problems: Vec<Problem>,
    pub frames: Option<SweepFrames>,
    /// Whether the metrics were taken from the frames, for want of any others.
    pub is_of_frames: bool,
    pub obstacle: Option<SourceObstacle>,
}

impl SweepFacts {
    pub fn new(
        results: &SweepResults,
        seeds: Vec<Seed>,
        variants: Vec<String>,
        is_of_frames: bool,
    ) -> Self {
        let trials = SweepTrial::all(results, is_of_frames);
        let (names, labels) = metrics_and_labels(&trials);
        Self {
            problems: trials.iter().flat_map(|it| Problem::of(it, &names, &variants[0])).collect(),
            metric_names: names.into_keys().map(str::to_owned).collect(),
            frames: SweepFrames::of(results, &variants[0], seeds[0]),
            unfinished: results.trials.len() - trials.len(),
            sources: results.sources.clone(),
            obstacle: results.obstacle,
            seeds,
            variants,
            trials,
            labels,
            is_of_frames,
        }
    }
}

/// The trials of a sweep, by what they are compared with.
pub struct Groups<'a> {
    /// Each variant's name and its trial for each seed. The first is the reference.
    pub variants: Vec<(&'a str, Vec<&'a SweepTrial>)>,
    pub sources: Vec<(&'a str, Vec<&'a SweepTrial>)>,
    pub repeats: Vec<&'a SweepTrial>,
}

impl<'a> Groups<'a> {
    pub fn new(
        trials: &'a [SweepTrial],
        seeds: &[Seed],
        variants: &'a [String],
        sources: &'a [SourceSummary],
    ) -> Self {
        let those = |wanted: &dyn Fn(&TrialKey) -> bool| {
            trials.iter().filter(|it| wanted(&it.key)).collect()
        };
        let is_plain =
            |key: &TrialKey, variant: &str| key.source.is_none() && key.variant == variant;
        let first = variants.first().zip(seeds.first());
        let of_variant =
            |name: &'a String| (&**name, those(&|key| is_plain(key, name) && key.repeat == 0));
        let of_source = |it: &'a SourceSummary| {
            (&*it.name, those(&|key| key.source.as_ref() == Some(&it.name)))
        };
        Self {
            variants: variants.iter().map(of_variant).collect(),
            sources: sources.iter().map(of_source).collect(),
            repeats: those(&|key| {
                first.is_some_and(|(name, &seed)| is_plain(key, name) && key.seed == seed)
            }),
        }
    }
}

/// A trial that failed, or one number that a trial lacks.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    #[serde(flatten)]
    pub key: TrialKey,
    /// Null if the whole trial failed.
    pub metric: Option<String>,
    pub problem: String,
}

impl Problem {
    /// A variant may have metrics of its own, which the others then do not lack.
    fn of(trial: &SweepTrial, names: &MetricNames, reference: &str) -> Vec<Self> {
        let new = |metric, problem| Self { key: trial.key.clone(), metric, problem };
        if let Some(error) = &trial.error {
            return vec![new(None, error.clone())];
        }
        let is_expected =
            |with: &BTreeSet<&str>| with.contains(&*trial.key.variant) || with.contains(reference);
        let lack = |(&name, _): (&&str, _)| {
            let problem = match trial.metrics.get(name) {
                Some(Reading::Number(_)) => return None,
                Some(Reading::Other(text)) if !text.is_empty() => {
                    format!("is `{text}`, not a finite number")
                }
                _ => "is missing".to_owned(),
            };
            Some(new(Some(name.to_owned()), problem))
        };
        names.iter().filter(|it| is_expected(it.1)).filter_map(lack).collect()
    }
}

/// Each metric's name, with the variants that have it.
type MetricNames<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Tells the metrics from the keys that are only labels.
fn metrics_and_labels(trials: &[SweepTrial]) -> (MetricNames<'_>, Vec<String>) {
    let mut found = MetricNames::new();
    for trial in trials {
        for (name, reading) in &trial.metrics {
            let echoes_seed = name.rsplit('.').next() == Some("seed")
                && reading.number() == Some(trial.key.seed.0 as f64);
            let is_metric = reading.is_meant_as_number() && !echoes_seed;
            found.entry(name).or_default().extend(is_metric.then_some(&*trial.key.variant));
        }
    }
    let labels = found.extract_if(.., |_, with| with.is_empty()).map(|it| it.0.into()).collect();
    (found, labels)
}
