//! A sweep's numbers as rows of text, for a terminal or a page.

use super::SweepReport;
use super::metric::{Change, Comparison, Metric, Point, Share};
use crate::report::text::{figure, listed, signed};
use crate::stats::Estimate;

/// The JSON and the CSV have all of them.
pub const MOST_METRICS: usize = 24;
const MOST_PROBLEMS: usize = 20;

pub const SPREADS: [&str; 4] =
    ["metric", "mean (95% interval)", "spread (95% interval)", ">of mean"];
pub const SOURCES: [&str; 4] = ["metric", "varied alone", ">spread", "share of the variance"];
pub const VARIANTS: [&str; 5] =
    ["metric", "variant", "spread", "times the first's", "change in the mean"];

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        small @ ..9.95 => format!("{small:.1}%"),
        large => format!("{large:.0}%"),
    }
}

/// With as many digits as it takes to tell apart numbers that are `step` apart.
pub fn precise(number: f64, step: f64) -> String {
    let decimals = (1.0 - step.log10().floor()).max(0.0);
    match step > 0.0 && step < number.abs() / 10.0 && decimals <= 9.0 && number.abs() < 1e9 {
        true => format!("{number:.*}", decimals as usize),
        false => signed(number),
    }
}

fn with_interval(estimate: Option<Estimate>, show: impl Fn(f64) -> String) -> String {
    estimate.map_or(String::new(), |it| {
        format!("{} ({} to {})", show(it.value), show(it.low), show(it.high))
    })
}

impl Metric {
    pub fn spread_row(&self) -> [String; 4] {
        let whole = |value: Option<f64>, ends: Option<[f64; 2]>| {
            value.zip(ends).map(|(value, [low, high])| Estimate { value, low, high })
        };
        let mean = match (whole(self.mean, self.mean_interval), self.mean) {
            (None, Some(only)) => signed(only),
            (None, None) => "no value".to_owned(),
            (mean, _) => with_interval(mean, |it| self.show(it)),
        };
        let spread = with_interval(whole(self.std, self.std_interval), figure);
        [self.name.clone(), mean, spread, self.relative_std.map(percent).unwrap_or_default()]
    }

    pub fn show(&self, value: f64) -> String {
        precise(value, self.std.unwrap_or_default())
    }
}

impl SweepReport {
    pub fn shown_metrics(&self) -> &[Metric] {
        &self.metrics[..self.metrics.len().min(MOST_METRICS)]
    }

    pub fn extreme_headings(&self) -> [String; 6] {
        let seeds = format!(">seeds for ±{}", self.precision);
        ["metric", ">values", "lowest", "highest", ">noise floor", &seeds].map(String::from)
    }

    pub fn extreme_rows(&self) -> Vec<[String; 6]> {
        let row = |metric: &Metric| {
            let at = |point: Option<Point>| {
                point.map(|it| format!("{} at seed {}", metric.show(it.value), it.seed))
            };
            [
                Some(metric.name.clone()),
                Some(metric.count.to_string()),
                at(metric.lowest),
                at(metric.highest),
                metric.noise_floor.map(figure),
                metric.seeds_to_average.map(|count| count.to_string()),
            ]
            .map(Option::unwrap_or_default)
        };
        self.shown_metrics().iter().map(row).collect()
    }

    /// The greatest share of each metric first.
    pub fn source_rows(&self) -> Vec<[String; 4]> {
        let rows = |metric: &Metric| {
            let mut shares: Vec<&Share> = metric.sources.iter().collect();
            shares.sort_by(|a, b| b.std.unwrap_or(-1.0).total_cmp(&a.std.unwrap_or(-1.0)));
            let row = |it: &Share| {
                [
                    String::new(),
                    it.name.clone(),
                    it.std.map(figure).unwrap_or_default(),
                    with_interval(it.share, percent),
                ]
            };
            under(&metric.name, shares.into_iter().map(row).collect())
        };
        self.shown_metrics().iter().filter(|it| it.std != Some(0.0)).flat_map(rows).collect()
    }

    /// Of the metrics that are not one constant throughout.
    pub fn variant_rows(&self) -> Vec<[String; 5]> {
        let is_far_from_one = |ratio: Estimate| ratio.high < 0.95 || ratio.low > 1.05;
        let row = |it: &Comparison| {
            let spread = match (it.spread, it.mean_change) {
                (Some(Change::Narrows), _) => "narrows",
                (Some(Change::Widens), _) => "widens",
                _ if it.std_ratio.is_some_and(is_far_from_one) => "rests on few seeds",
                (None, Some(_)) => "no clear change",
                (None, None) => "too few seeds",
            };
            let change =
                |amount: f64| format!("{}{}", if amount > 0.0 { "+" } else { "" }, signed(amount));
            let ratio = with_interval(it.std_ratio, |ratio| format!("{ratio:.2}"));
            [
                String::new(),
                it.name.clone(),
                spread.to_owned(),
                ratio,
                with_interval(it.mean_change, change),
            ]
        };
        let rows = |metric: &Metric| under(&metric.name, metric.variants.iter().map(row).collect());
        let is_constant = |metric: &Metric| {
            let is_alike = |it: &Comparison| (it.mean, it.std) == (metric.mean, Some(0.0));
            metric.std == Some(0.0) && metric.variants.iter().all(is_alike)
        };
        self.shown_metrics().iter().filter(|it| !is_constant(it)).flat_map(rows).collect()
    }

    /// Each with a word that leads it.
    pub fn remarks(&self) -> Vec<(&'static str, String)> {
        let mut lines: Vec<_> = self.limits.iter().map(|it| ("limit", it.reason.clone())).collect();
        if let Some(frames) = &self.frames {
            let groups = frames
                .collisions
                .iter()
                .map(|it| Vec::from_iter(it.iter().map(ToString::to_string)));
            let collide = |seeds: Vec<_>| {
                ("collision", format!("seeds {} give the same output", listed(&seeds, 12)))
            };
            lines.extend(groups.take(MOST_PROBLEMS).map(collide));
            let apart = frames.between_repeats.map(figure);
            lines.extend(
                apart.map(|it| {
                    ("repeats", format!("the values of one seed's outputs differ by {it}"))
                }),
            );
        }
        let mut has_shown_log = false;
        for problem in self.problems.iter().take(MOST_PROBLEMS) {
            let (key, text) = (&problem.key, &problem.problem);
            lines.push(match &problem.metric {
                Some(metric) => ("left out", format!("{key}: `{metric}` {text}")),
                // The end of one log is a help, and that of twenty is not.
                None if !std::mem::replace(&mut has_shown_log, true) => {
                    ("failed", format!("{key}: {text}"))
                }
                None => ("failed", format!("{key}: {}", text.lines().next().unwrap_or_default())),
            });
        }
        for (count, most, noun) in [
            (self.problems.len(), MOST_PROBLEMS, "problems"),
            (self.metrics.len(), MOST_METRICS, "metrics"),
        ] {
            lines.extend((count > most).then(|| {
                ("not shown", format!("{} more {noun}, which --json lists", count - most))
            }));
        }
        lines
    }
}

/// With the metric's name in the first row alone.
fn under<const N: usize>(metric: &str, mut rows: Vec<[String; N]>) -> Vec<[String; N]> {
    rows.iter_mut().take(1).for_each(|row| row[0] = metric.to_owned());
    rows
}
