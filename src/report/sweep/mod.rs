//! The result of `sweep`, as `docs/contributing/formats.md` describes it.

mod summary;
mod terminal;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::summary::{LimitRow, cautions, sweep_in_words};
pub use self::terminal::precise;
use super::overview::RunInfo;
use super::text::MOST_NAMED;
use crate::base::{Exit, SCHEMA, Seed, listed};
use crate::facts::{
    Groups, Problem, SourceSummary, SweepFacts, SweepFrames, SweepResults, SweepTrial,
};
use crate::judge::{Metric, Questions, SweepOutcome, SweepRuling};
use crate::trace::{Platform, Trace};

const MOST_LABELS: usize = 8;

/// The result of `sweep`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SweepReport {
    schema: u32,
    probe: Option<String>,
    target: String,
    outcome: SweepOutcome,
    summary: String,
    exit_code: Exit,
    seeds: Vec<Seed>,
    #[serde(flatten)]
    platform: Platform,
    /// The most unstable first.
    pub metrics: Vec<Metric>,
    /// What `seeds_to_average` is for.
    precision: String,
    limits: Vec<LimitRow>,
    frames: Option<SweepFrames>,
    /// The first is the one that `metrics` describes.
    variants: Vec<String>,
    sources: Vec<SourceSummary>,
    /// Each trial that failed, and each number that a trial lacks.
    problems: Vec<Problem>,
    pub notes: Vec<String>,
    pub trials: Vec<SweepTrial>,
    /// How many trials are still to run, and how many had run before this command began.
    pub unfinished: usize,
    resumed: usize,
    seconds: f64,
    run_dir: String,
}

impl SweepReport {
    pub fn new(
        run: RunInfo,
        results: &SweepResults,
        facts: SweepFacts,
        questions: &Questions,
        ruling: SweepRuling,
    ) -> Self {
        let limits = LimitRow::all(&facts, questions.limits, &ruling);
        let mut platforms = results.trials.iter().flat_map(|it| &it.1).flat_map(|it| &it.platform);
        Self {
            schema: SCHEMA,
            probe: run.probe,
            target: run.target,
            outcome: ruling.outcome,
            summary: sweep_in_words(&facts, &ruling, &limits),
            exit_code: ruling.exit,
            seeds: facts.seeds,
            platform: platforms.next().cloned().unwrap_or_else(|| Platform::of(&Trace::default())),
            notes: [notes(results, &facts.labels), cautions(&ruling.metrics)].concat(),
            metrics: ruling.metrics,
            precision: questions.precision.to_string(),
            limits,
            frames: facts.frames,
            variants: facts.variants,
            sources: facts.sources,
            problems: facts.problems,
            trials: facts.trials,
            unfinished: facts.unfinished,
            resumed: results.resumed,
            seconds: run.seconds,
            run_dir: run.run_dir,
        }
    }

    pub fn groups(&self) -> Groups<'_> {
        Groups::new(&self.trials, &self.seeds, &self.variants, &self.sources)
    }
}

/// The notes on how the metrics were read, and where they were measured.
fn notes(results: &SweepResults, labels: &[String]) -> Vec<String> {
    let records = || results.trials.iter().flat_map(|it| &it.1).filter(|it| it.error.is_none());
    let mut notes = Vec::new();
    if !labels.is_empty() {
        let why = "taken for labels, as they are never a number or only the seed";
        notes.push(format!("{why}: {}", listed(labels, MOST_LABELS)));
    }
    if records().any(|it| it.metrics.rows > 1) {
        notes.push("the metrics come in several rows, and each one's last value counts".to_owned());
    }
    let described = |it: &Platform| {
        format!("{} with torch {}", it.device, it.torch.as_deref().unwrap_or("unseen"))
    };
    let platforms =
        records().flat_map(|it| &it.platform).map(described).sorted().dedup().collect_vec();
    if platforms.len() > 1 {
        let list = listed(&platforms, MOST_NAMED);
        notes.push(format!("the trials ran on {list}, which adds to the spread"));
    }
    notes
}
