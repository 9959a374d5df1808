//! A sweep's answer in words.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::terminal::percent;
use crate::base::{Exit, counted, figure, listed, unknown};
use crate::facts::{SourceObstacle, SweepFacts, SweepFrames};
use crate::judge::{
    LEAST_SEEDS, Limit, LimitResult, Metric, Shortfall, Steadiness, SweepOutcome, SweepRuling,
};
use crate::report::text::{MOST_IN_A_SENTENCE, MOST_NAMED};

/// One `--max-spread`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Limit")]
pub struct LimitRow {
    metric: String,
    max_spread: f64,
    exit_code: Exit,
    pub reason: String,
}

impl LimitRow {
    /// A row for each limit, with how the metric stands against it.
    pub fn all(facts: &SweepFacts, limits: &[Limit], ruling: &SweepRuling) -> Vec<Self> {
        let known = ruling.metrics.iter().map(|it| &*it.name).collect_vec();
        let row = |(Limit { metric: name, most }, &result): (&Limit, &LimitResult)| {
            let stands = |spread, how| {
                let [spread, most] = [spread, *most].map(figure);
                format!("the spread of `{name}` is {spread}, {how} its limit of {most}")
            };
            let reason = match result {
                LimitResult::Within { spread, is_sure: true } => stands(spread, "within"),
                LimitResult::Within { spread, .. } => {
                    stands(spread, "within") + ", though its interval is not; more seeds would tell"
                }
                LimitResult::Over { spread } => stands(spread, "above"),
                LimitResult::TooFewValues(count) => format!(
                    "`{name}` has {}, and its limit needs one from every seed and at least \
                     {LEAST_SEEDS}",
                    counted(count, "value")
                ),
                LimitResult::NothingMeasured => format!("`{name}` was not measured"),
                LimitResult::NoSuchMetric => unknown("metric", name, &known),
            };
            let reason = match &facts.variants[..] {
                [first, _, ..] => format!("in {first}, {reason}"),
                _ => reason,
            };
            Self { metric: name.clone(), max_spread: *most, exit_code: result.exit(), reason }
        };
        limits.iter().zip(&ruling.limits).map(row).collect()
    }
}

/// What keeps the sweep from a pass, and then what its numbers say.
pub fn sweep_in_words(facts: &SweepFacts, ruling: &SweepRuling, limits: &[LimitRow]) -> String {
    let total = facts.trials.len() + facts.unfinished;
    let shortfalls = ruling.shortfalls.iter().map(|shortfall| match *shortfall {
        Shortfall::Limit(place, _) => limits[place].reason.clone(),
        Shortfall::FailedTrials(count) => format!("{count} of {total} trials failed"),
        Shortfall::MissingValues(count) => {
            format!("{} missing or not finite", counted(count, "value"))
        }
        Shortfall::UnfinishedTrials(count) => format!("{count} of {total} trials have not run"),
        Shortfall::NoMetric => "no metric is a number; write JSON or CSV".to_owned(),
        Shortfall::NoSources(obstacle) => {
            let cause = match obstacle {
                SourceObstacle::TrialFailed => {
                    "it needs the first two seeds, and a trial of one of them failed"
                }
                SourceObstacle::NoDraws => {
                    "no draw was seen under the first two seeds, or the sweep began with two others"
                }
            };
            format!("`--by-source` was not done: {cause}")
        }
    });
    let finding = match &facts.frames {
        Some(frames) if facts.is_of_frames => of_frames(frames),
        _ => of_metrics(&ruling.metrics, ruling.finding),
    };
    let is_contrary =
        ruling.finding == SweepOutcome::TooFewSeeds && ruling.outcome == SweepOutcome::OverLimit;
    let has_finding = !ruling.metrics.is_empty() && !is_contrary;
    shortfalls.chain(has_finding.then_some(finding)).join("; ")
}

/// The notes on what may make the numbers misleading.
pub fn cautions(metrics: &[Metric]) -> Vec<String> {
    let those = |holds| Some(listed(names(metrics, holds), MOST_NAMED)).filter(|it| !it.is_empty());
    let mut cautions = Vec::new();
    if let Some(list) = those(Metric::is_noisy) {
        cautions.push(format!(
            "repeats of one seed differ about as much as the seeds do in {list}; `seedprobe flags` \
             finds why"
        ));
    }
    if let Some(list) = those(Metric::is_unexplained) {
        cautions.push(format!(
            "no source alone explains {list}: they may act together, or the seed may act by no draw"
        ));
    }
    if !metrics.is_empty() && metrics.iter().all(|it| it.std == Some(0.0)) {
        let advice = "every seed gave exactly the same numbers, so the seed may be ignored; \
            `seedprobe check` tells, given the frames, a checkpoint or `--stdout`";
        cautions.push(advice.to_owned());
    }
    cautions
}

/// The quoted names of the metrics of which something holds.
fn names(metrics: &[Metric], holds: fn(&Metric) -> bool) -> Vec<String> {
    metrics.iter().filter(|it| holds(it)).map(|it| format!("`{}`", it.name)).collect()
}

fn of_metrics(metrics: &[Metric], finding: SweepOutcome) -> String {
    let swings = |it: &Metric| it.steadiness == Some(Steadiness::Swings);
    let enough = || metrics.iter().find(|it| it.count >= LEAST_SEEDS);
    let Some(top) = metrics.iter().find(|it| swings(it)).or_else(enough) else {
        return format!("nothing can be said of a spread from fewer than {LEAST_SEEDS} seeds");
    };
    let size = size_of_spread(top);
    let most = format!("`{}` moves most, by {size}", top.name);
    match finding {
        SweepOutcome::Swings => {}
        SweepOutcome::Steady => return format!("every metric holds still; {most}"),
        _ => return format!("{most}; more seeds would tell whether it swings"),
    }
    let swinging = names(metrics, swings);
    let steady = names(metrics, |it| it.steadiness == Some(Steadiness::Steady));
    let with_size = |metric: &Metric| format!("`{}` by {}", metric.name, size_of_spread(metric));
    let others =
        metrics.iter().filter(|metric| swings(metric)).skip(1).map(with_size).collect_vec();
    let others = match &others[..] {
        [] => String::new(),
        [one] => format!(", and {one}"),
        many => format!(", {}", listed(many, MOST_IN_A_SENTENCE)),
    };
    let still = match &steady[..] {
        [] => String::new(),
        [one] => format!(", while {one} holds still"),
        _ if steady.len() + swinging.len() == metrics.len() => ", while the rest hold still".into(),
        many => format!(", while {} hold still", listed(many, MOST_IN_A_SENTENCE)),
    };
    format!("`{}` swings from seed to seed by {size}{others}{still}", top.name)
}

fn size_of_spread(metric: &Metric) -> String {
    match metric.relative_std {
        Some(share) => format!("{} of its mean", percent(share)),
        None => figure(metric.std.unwrap_or_default()),
    }
}

fn of_frames(frames: &SweepFrames) -> String {
    let seeds = frames.distinct + frames.collisions.iter().map(|it| it.len() - 1).sum::<usize>();
    let apart = match frames.between_seeds {
        _ if frames.distinct == 1 && seeds > 1 => {
            "; `seedprobe check` says whether the seed is ignored".to_owned()
        }
        Some(distance) => format!(", whose values differ by {} on average", figure(distance)),
        None => String::new(),
    };
    let (seeds, outputs) = (counted(seeds, "seed"), counted(frames.distinct, "distinct output"));
    format!("{seeds} give {outputs}{apart}")
}
