//! A sweep's answer in a word and a sentence, and its exit code.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::metric::{LEAST_SEEDS, Metric, Steadiness};
use super::tables::percent;
use super::{Limit, SweepReport};
use crate::error::Exit;
use crate::report::text::{counted, figure, listed};
use crate::verdict::{named, unknown};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Swings,
    Steady,
    Measured,
    TooFewSeeds,
    OverLimit,
    Incomplete,
}

named!(Outcome, "outcome");

impl Outcome {
    const ALL: [Self; 6] = [
        Self::Swings,
        Self::Steady,
        Self::Measured,
        Self::TooFewSeeds,
        Self::OverLimit,
        Self::Incomplete,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Swings => "swings",
            Self::Steady => "steady",
            Self::Measured => "measured",
            Self::TooFewSeeds => "too-few-seeds",
            Self::OverLimit => "over-limit",
            Self::Incomplete => "incomplete",
        }
    }
}

/// One `--max-spread`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Limit")]
pub struct Gate {
    metric: String,
    max_spread: f64,
    pub exit_code: Exit,
    pub reason: String,
}

impl SweepReport {
    pub(super) fn judge(&mut self, limits: &[Limit], obstacle: Option<&str>, of_frames: bool) {
        self.limits = limits.iter().map(|limit| self.gate(limit)).collect();
        let (outcome, finding) = if of_frames { self.of_frames() } else { self.of_metrics() };

        let failed = self.problems.iter().filter(|it| it.metric.is_none()).count();
        let (total, lacking) = (self.trials.len() + self.unfinished, self.problems.len() - failed);
        let gaps = [
            (failed > 0)
                .then(|| (Exit::RendererFailed, format!("{failed} of {total} trials failed"))),
            (lacking > 0).then(|| {
                (Exit::Inconclusive, format!("{} missing or not finite", counted(lacking, "value")))
            }),
            self.is_unfinished().then(|| {
                (Exit::Inconclusive, format!("{} of {total} trials have not run", self.unfinished))
            }),
            (self.metrics.is_empty() && failed < total).then(|| {
                (Exit::Inconclusive, "no metric is a number; write JSON or CSV".to_owned())
            }),
            obstacle
                .map(|cause| (Exit::Inconclusive, format!("`--by-source` was not done: {cause}"))),
        ];
        let unmet = self.limits.iter().filter(|it| it.exit_code != Exit::Passed);
        let mut faults: Vec<_> = unmet
            .map(|it| (it.exit_code, it.reason.clone()))
            .chain(gaps.into_iter().flatten())
            .collect();
        faults.sort_by_key(|fault| std::cmp::Reverse(fault.0));

        self.exit_code = faults.first().map_or(Exit::Passed, |fault| fault.0);
        self.outcome = match self.exit_code {
            Exit::Passed => outcome,
            Exit::Failed => Outcome::OverLimit,
            _ => Outcome::Incomplete,
        };
        let is_contrary = outcome == Outcome::TooFewSeeds && self.outcome == Outcome::OverLimit;
        let has_finding = !self.metrics.is_empty() && !is_contrary;
        let sentences =
            faults.into_iter().map(|fault| fault.1).chain(has_finding.then_some(finding));
        self.summary = Vec::from_iter(sentences).join("; ");
        self.notes.extend(self.cautions());
    }

    fn cautions(&self) -> Vec<String> {
        let those = |holds: fn(&Metric) -> bool| {
            let names =
                self.metrics.iter().filter(|it| holds(it)).map(|it| format!("`{}`", it.name));
            Some(listed(&Vec::from_iter(names), 4)).filter(|list| !list.is_empty())
        };
        let noisy =
            those(|it| it.noise_floor.zip(it.std).is_some_and(|(floor, std)| floor > std / 2.0));
        let unexplained = those(|it| {
            let most: Option<f64> = it.sources.iter().map(|source| Some(source.share?.high)).sum();
            !it.sources.is_empty() && most.is_some_and(|most| most < 0.5)
        });
        let is_constant =
            self.metrics.iter().all(|it| it.std == Some(0.0)) && !self.metrics.is_empty();
        let cautions = [
            noisy.map(|list| format!("repeats of one seed differ about as much as the seeds do in {list}; `seedprobe flags` finds why")),
            unexplained.map(|list| format!("no source alone explains {list}: they may act together, or the seed may act by no draw")),
            is_constant.then(|| "every seed gave exactly the same numbers, so the seed may be ignored; `seedprobe check` tells, given the frames, a checkpoint or `--stdout`".to_owned()),
        ];
        cautions.into_iter().flatten().collect()
    }

    /// The seeds that gave no number may be the very ones on which the metric collapsed.
    fn gate(&self, Limit { metric: name, most }: &Limit) -> Gate {
        let limit = figure(*most);
        let (exit_code, reason) = match self.metrics.iter().find(|it| it.name == *name) {
            None if self.metrics.is_empty() => {
                (Exit::Inconclusive, format!("`{name}` was not measured"))
            }
            None => {
                let known: Vec<_> = self.metrics.iter().map(|it| &*it.name).collect();
                (Exit::BadInput, unknown("metric", name, &known))
            }
            Some(&Metric { std: Some(std), .. }) if std > *most => (
                Exit::Failed,
                format!("the spread of `{name}` is {}, above its limit of {limit}", figure(std)),
            ),
            Some(&Metric { std: Some(std), std_interval: Some([_, high]), count, .. })
                if count >= LEAST_SEEDS.max(self.seeds.len()) =>
            {
                let doubt = if high > *most {
                    ", though its interval is not; more seeds would tell"
                } else {
                    ""
                };
                (
                    Exit::Passed,
                    format!(
                        "the spread of `{name}` is {}, within its limit of {limit}{doubt}",
                        figure(std)
                    ),
                )
            }
            Some(metric) => (
                Exit::Inconclusive,
                format!(
                    "`{name}` has {}, and its limit needs one from every seed and at least {LEAST_SEEDS}",
                    counted(metric.count, "value")
                ),
            ),
        };
        let reason = match &self.variants[..] {
            [first, _, ..] => format!("in {first}, {reason}"),
            _ => reason,
        };
        Gate { metric: name.clone(), max_spread: *most, exit_code, reason }
    }

    fn of_metrics(&self) -> (Outcome, String) {
        let Some(top) = self.metrics.iter().find(|it| it.count >= LEAST_SEEDS) else {
            return (
                Outcome::TooFewSeeds,
                format!("nothing can be said of a spread from fewer than {LEAST_SEEDS} seeds"),
            );
        };
        let those = |wanted| -> Vec<String> {
            let found = self.metrics.iter().filter(|it| it.steadiness == Some(wanted));
            found.map(|it| format!("`{}`", it.name)).collect()
        };
        let (swinging, steady) = (those(Steadiness::Swings), those(Steadiness::Steady));
        let size = |it: &Metric| match it.relative_std {
            Some(share) => format!("{} of its mean", percent(share)),
            None => figure(it.std.unwrap_or_default()),
        };
        let Some(first) = self.metrics.iter().find(|it| it.steadiness == Some(Steadiness::Swings))
        else {
            return match steady.len() == self.metrics.len() {
                true => (
                    Outcome::Steady,
                    format!(
                        "every metric holds still; `{}` moves most, by {}",
                        top.name,
                        size(top)
                    ),
                ),
                false => (
                    Outcome::Measured,
                    format!(
                        "`{}` moves most, by {}; more seeds would tell whether it swings",
                        top.name,
                        size(top)
                    ),
                ),
            };
        };
        let mut sentence = format!("`{}` swings from seed to seed by {}", first.name, size(first));
        if swinging.len() > 1 {
            let verb = if swinging.len() == 2 { "does" } else { "do" };
            sentence += &format!(", and so {verb} {}", listed(&swinging[1..], 3));
        }
        match steady.len() {
            0 => {}
            1 => sentence += &format!(", while {} holds still", steady[0]),
            count if count + swinging.len() == self.metrics.len() => {
                sentence += ", while the rest hold still"
            }
            _ => sentence += &format!(", while {} hold still", listed(&steady, 3)),
        }
        (Outcome::Swings, sentence)
    }

    fn of_frames(&self) -> (Outcome, String) {
        let Some(frames) = &self.frames else { return self.of_metrics() };
        let seeds =
            frames.distinct + frames.collisions.iter().map(|it| it.len() - 1).sum::<usize>();
        let apart = match frames.between_seeds {
            _ if frames.distinct == 1 && seeds > 1 => {
                "; `seedprobe check` says whether the seed is ignored".to_owned()
            }
            Some(distance) => format!(", whose values differ by {} on average", figure(distance)),
            None => String::new(),
        };
        (
            Outcome::Measured,
            format!(
                "{} give {}{apart}",
                counted(seeds, "seed"),
                counted(frames.distinct, "distinct output")
            ),
        )
    }
}
