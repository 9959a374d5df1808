//! The result of `sweep`, as `docs/formats.md` describes it.

mod csv;
mod judge;
pub(super) mod metric;
mod questions;
pub(super) mod tables;
mod terminal;
mod trials;

use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::judge::{Gate, Outcome};
use self::metric::{Groups, Metric};
pub use self::questions::{Limit, Precision, Questions};
use self::trials::{Frames, Trial};
use super::text::listed;
use super::{Brief, Platform, SCHEMA, shown_path};
use crate::error::Exit;
use crate::probe::Seed;
use crate::sweep::{Key, Reading, Results, Sweep};
use crate::trace::{Site, Trace};
use crate::trial::RunDir;

/// The result of `sweep`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SweepReport {
    schema: u32,
    probe: Option<String>,
    target: String,
    outcome: Outcome,
    summary: String,
    exit_code: Exit,
    seeds: Vec<Seed>,
    #[serde(flatten)]
    platform: Platform,
    /// The most unstable first.
    pub(super) metrics: Vec<Metric>,
    /// What `seeds_to_average` is for.
    precision: String,
    limits: Vec<Gate>,
    frames: Option<Frames>,
    /// The first is the one that `metrics` describes.
    variants: Vec<String>,
    sources: Vec<Source>,
    /// Each trial that failed, and each number that a trial lacks.
    problems: Vec<Problem>,
    pub(super) notes: Vec<String>,
    trials: Vec<Trial>,
    /// How many trials are still to run, and how many had run before this command began.
    unfinished: usize,
    resumed: usize,
    seconds: f64,
    pub run_dir: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Source {
    name: String,
    draws: u64,
    sites: Vec<Site>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Problem {
    #[serde(flatten)]
    key: Key,
    /// Null if the whole trial failed.
    metric: Option<String>,
    problem: String,
}

impl SweepReport {
    pub fn new(
        (probe, sweep): (Option<&Path>, &Sweep),
        results: &Results,
        questions: &Questions,
        dir: &RunDir,
        seconds: f64,
    ) -> Self {
        let trials = Trial::all(results, sweep.measure.is_of_frames());
        let (names, labels) = names(&trials);
        let problems =
            trials.iter().flat_map(|it| Problem::of(it, &names, &sweep.variants[0].name));
        let problems = problems.collect();
        let names: Vec<_> = names.into_iter().map(|it| it.0).collect();
        let mut platforms = results.trials.iter().flat_map(|it| &it.1).flat_map(|it| &it.platform);
        let source = |it: &crate::sweep::Randomness| Source {
            name: it.name.clone(),
            draws: it.draws,
            sites: it.sites.clone(),
        };
        let mut report = Self {
            schema: SCHEMA,
            probe: probe.map(shown_path),
            target: sweep.variants[0].target.name(),
            outcome: Outcome::Measured,
            summary: String::new(),
            exit_code: Exit::Passed,
            seeds: sweep.seeds.clone(),
            platform: platforms.next().cloned().unwrap_or_else(|| Platform::of(&Trace::default())),
            metrics: Vec::new(),
            precision: questions.precision.to_string(),
            limits: Vec::new(),
            frames: Frames::of(results, &sweep.variants[0].name, sweep.seeds[0]),
            variants: sweep.variants.iter().map(|it| it.name.clone()).collect(),
            sources: results.sources.iter().map(source).collect(),
            problems,
            notes: notes(results, &labels),
            unfinished: results.trials.len() - trials.len(),
            trials,
            resumed: results.resumed,
            seconds,
            run_dir: shown_path(dir.path()),
        };
        let groups = report.groups();
        let mut metrics: Vec<_> =
            names.iter().map(|it| Metric::of(it, &groups, questions.precision)).collect();
        metrics.sort_by(|a, b| b.swing().total_cmp(&a.swing()));
        report.metrics = metrics;
        report.judge(questions.limits, results.obstacle, sweep.measure.is_of_frames());
        report
    }

    pub(super) fn groups(&self) -> Groups<'_> {
        let those = |wanted: &dyn Fn(&Key) -> bool| {
            self.trials.iter().filter(|it| wanted(&it.key)).collect()
        };
        let is_plain = |key: &Key, variant: &str| key.source.is_none() && key.variant == variant;
        let first = self.variants.first().zip(self.seeds.first());
        Groups {
            variants: self
                .variants
                .iter()
                .map(|name| (&**name, those(&|key| is_plain(key, name) && key.repeat == 0)))
                .collect(),
            sources: self
                .sources
                .iter()
                .map(|it| (&*it.name, those(&|key| key.source.as_ref() == Some(&it.name))))
                .collect(),
            repeats: those(&|key| {
                first.is_some_and(|(name, &seed)| is_plain(key, name) && key.seed == seed)
            }),
        }
    }

    pub fn is_unfinished(&self) -> bool {
        self.unfinished > 0
    }

    pub fn brief(&self) -> Brief<'_> {
        Brief {
            name: self.probe.as_ref().unwrap_or(&self.target),
            headline: (self.outcome.name(), &self.summary),
            unmet: &[],
            exit: self.exit_code,
            seconds: self.seconds,
            footer: self.footer(),
            text: terminal::render(self),
            diagnostics: Vec::new(),
            working_dir: "",
        }
    }

    fn footer(&self) -> String {
        let footer = super::terminal::footer(
            (self.trials.len() - self.resumed.min(self.trials.len()), "trial"),
            &self.platform,
            self.seconds,
            &self.run_dir,
        );
        match self.resumed {
            0 => footer,
            resumed => format!("{resumed} kept from before, and {footer}"),
        }
    }
}

/// Each metric's name with the variants that have it, and the keys that are only labels.
fn names(trials: &[Trial]) -> (Vec<(String, BTreeSet<&str>)>, Vec<String>) {
    let mut found = std::collections::BTreeMap::<&str, BTreeSet<&str>>::new();
    for trial in trials {
        for (name, reading) in &trial.metrics {
            let echoes_seed = name.rsplit('.').next() == Some("seed")
                && reading.number() == Some(trial.key.seed.0 as f64);
            let is_metric = reading.is_meant_as_number() && !echoes_seed;
            found.entry(name).or_default().extend(is_metric.then_some(&*trial.key.variant));
        }
    }
    let (labels, metrics): (Vec<_>, Vec<_>) = found
        .into_iter()
        .map(|(name, with)| (name.to_owned(), with))
        .partition(|it| it.1.is_empty());
    (metrics, labels.into_iter().map(|it| it.0).collect())
}

impl Problem {
    /// A variant may have metrics of its own, which the others then do not lack.
    fn of(trial: &Trial, names: &[(String, BTreeSet<&str>)], reference: &str) -> Vec<Self> {
        let new = |metric, problem| Self { key: trial.key.clone(), metric, problem };
        if let Some(error) = &trial.error {
            return vec![new(None, error.clone())];
        }
        let is_expected =
            |with: &BTreeSet<&str>| with.contains(&*trial.key.variant) || with.contains(reference);
        let lack = |(name, _): &(String, _)| {
            let problem = match trial.metrics.get(name) {
                Some(Reading::Number(_)) => return None,
                Some(Reading::Other(text)) if !text.is_empty() => {
                    format!("is `{text}`, not a finite number")
                }
                _ => "is missing".to_owned(),
            };
            Some(new(Some(name.clone()), problem))
        };
        names.iter().filter(|it| is_expected(&it.1)).filter_map(lack).collect()
    }
}

fn notes(results: &Results, labels: &[String]) -> Vec<String> {
    let records = || results.trials.iter().flat_map(|it| &it.1).filter(|it| it.error.is_none());
    let mut notes = Vec::new();
    if !labels.is_empty() {
        notes.push(format!(
            "taken for labels, as they are never a number or only the seed: {}",
            listed(labels, 8)
        ));
    }
    if records().any(|it| it.metrics.rows > 1) {
        notes.push("the metrics come in several rows, and each one's last value counts".to_owned());
    }
    let described = |it: &Platform| {
        format!("{} with torch {}", it.device, it.torch.as_deref().unwrap_or("unseen"))
    };
    let platforms = BTreeSet::from_iter(records().flat_map(|it| &it.platform).map(described));
    if platforms.len() > 1 {
        notes.push(format!(
            "the trials ran on {}, which adds to the spread",
            listed(&Vec::from_iter(platforms), 4)
        ));
    }
    notes
}
