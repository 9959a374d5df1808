//! A sweep for a terminal: the answer, a strip plot of each metric, and the tables, which the page
//! shows too.

use itertools::Itertools;

use super::SweepReport;
use crate::base::{counted, figure, listed, signed};
use crate::judge::{Metric, Point, Share, SpreadChange, VariantComparison, points};
use crate::report::overview::Overview;
use crate::report::text::{Table, answer, closing, footer, paragraphs, printable, table};
use crate::stats::Estimate;

/// How many are shown. The JSON has all of them.
const MOST_METRICS: usize = 24;
const MOST_PROBLEMS: usize = 20;
const MOST_COLLIDING_SEEDS: usize = 12;

/// How many characters a strip plot has on each side of the mean.
const REACH: usize = 12;

impl SweepReport {
    pub fn overview(&self) -> Overview<'_> {
        let mut work = counted(self.trials.len().saturating_sub(self.resumed), "trial");
        if self.resumed > 0 {
            work = format!("{} kept from before, and {work}", self.resumed);
        }
        let footer = footer(&work, &self.platform, self.seconds, &self.run_dir);
        let line = |row: &Vec<String>| format!("{}: {}\n", row[0], printable(&row[1]));
        let remarks: String = self.remarks().rows.iter().map(line).collect();
        Overview {
            name: self.probe.as_ref().unwrap_or(&self.target),
            word: self.outcome.into(),
            sentence: self.summary.clone(),
            unmet: &[],
            exit: self.exit_code,
            seconds: self.seconds,
            text: paragraphs(&[
                &answer(self.exit_code, self.outcome.into(), &self.summary),
                &spreads_with_plots(self),
                &self.extremes(),
                &self.sources(),
                &self.variants(),
                &(remarks + &closing(&self.notes, &footer)),
            ]),
            footer,
            diagnostics: Vec::new(),
            working_dir: "",
        }
    }

    pub fn shown_metrics(&self) -> &[Metric] {
        &self.metrics[..self.metrics.len().min(MOST_METRICS)]
    }

    /// The mean and the spread of each metric.
    pub fn spreads(&self) -> Table {
        let estimate = |value: Option<f64>, ends: Option<[f64; 2]>| {
            value.zip(ends).map(|(value, [low, high])| Estimate { value, low, high })
        };
        let row = |it: &Metric| {
            let mean = match estimate(it.mean, it.mean_interval) {
                None => it.mean.map_or("no value".to_owned(), signed),
                mean => with_interval(mean, |value| precise(it, value)),
            };
            let spread = with_interval(estimate(it.std, it.std_interval), figure);
            [it.name.clone(), mean, spread, it.relative_std.map(percent).unwrap_or_default()]
        };
        let headings = ["metric", "mean (95% interval)", "spread (95% interval)", ">of mean"];
        table(headings, self.shown_metrics().iter().map(row))
    }

    /// The lowest and the highest value of each metric, and how many seeds it needs.
    pub fn extremes(&self) -> Table {
        let row = |metric: &Metric| {
            let at = |it: Point| format!("{} at seed {}", precise(metric, it.value), it.seed);
            let [low, high] =
                [metric.lowest, metric.highest].map(|it| it.map(at).unwrap_or_default());
            let floor = metric.noise_floor.map(figure).unwrap_or_default();
            let seeds = metric.seeds_to_average.map(|it| it.to_string()).unwrap_or_default();
            [metric.name.clone(), metric.count.to_string(), low, high, floor, seeds]
        };
        let seeds = format!(">seeds for ±{}", self.precision);
        let headings = ["metric", ">values", "lowest", "highest", ">noise floor", &seeds];
        table(headings, self.shown_metrics().iter().map(row))
    }

    /// What each source of randomness adds to each metric's spread, the greatest share first.
    pub fn sources(&self) -> Table {
        let row = |it: &Share| {
            let spread = it.std.map(figure).unwrap_or_default();
            [String::new(), it.name.clone(), spread, with_interval(it.share, percent)]
        };
        let greatest_first =
            |a: &&Share, b: &&Share| b.std.unwrap_or(-1.0).total_cmp(&a.std.unwrap_or(-1.0));
        let rows = |it: &Metric| under(it, it.sources.iter().sorted_by(greatest_first).map(row));
        let metrics = self.shown_metrics().iter().filter(|it| it.std != Some(0.0));
        let headings = ["metric", "varied alone", ">spread", "share of the variance"];
        table(headings, metrics.flat_map(rows))
    }

    /// Each variant against the first, for the metrics that are not one constant throughout.
    pub fn variants(&self) -> Table {
        let row = |it: &VariantComparison| {
            let spread = match (it.spread, it.mean_change) {
                (Some(SpreadChange::Narrows), _) => "narrows",
                (Some(SpreadChange::Widens), _) => "widens",
                _ if it.rests_on_few_seeds() => "rests on few seeds",
                (None, Some(_)) => "no clear change",
                (None, None) => "too few seeds",
            };
            let with_sign = |it: f64| format!("{}{}", if it > 0.0 { "+" } else { "" }, signed(it));
            let change = with_interval(it.mean_change, with_sign);
            let ratio = with_interval(it.std_ratio, |ratio| format!("{ratio:.2}"));
            [String::new(), it.name.clone(), spread.to_owned(), ratio, change]
        };
        let is_constant = |metric: &Metric| {
            let is_alike = |it: &VariantComparison| (it.mean, it.std) == (metric.mean, Some(0.0));
            metric.std == Some(0.0) && metric.variants.iter().all(is_alike)
        };
        let metrics = self.shown_metrics().iter().filter(|it| !is_constant(it));
        let rows = metrics.flat_map(|it| under(it, it.variants.iter().map(row)));
        table(["metric", "variant", "spread", "times the first's", "change in the mean"], rows)
    }

    /// Limits, collisions and problems, each after a word or two that lead it.
    pub fn remarks(&self) -> Table {
        let mut lines: Vec<_> = self.limits.iter().map(|it| ("limit", it.reason.clone())).collect();
        for seeds in self.frames.iter().flat_map(|it| &it.collisions).take(MOST_PROBLEMS) {
            let seeds = listed(seeds, MOST_COLLIDING_SEEDS);
            lines.push(("collision", format!("seeds {seeds} give the same output")));
        }
        if let Some(apart) = self.frames.as_ref().and_then(|it| it.between_repeats).map(figure) {
            lines.push(("repeats", format!("the values of one seed's outputs differ by {apart}")));
        }
        // Only the first failure shows the end of its log: that of twenty would be no help.
        let first_failure = self.problems.iter().position(|it| it.metric.is_none());
        for (place, problem) in self.problems.iter().enumerate().take(MOST_PROBLEMS) {
            let (key, text) = (&problem.key, &problem.problem);
            lines.push(match &problem.metric {
                Some(metric) => ("left out", format!("{key}: `{metric}` {text}")),
                None if first_failure == Some(place) => ("failed", format!("{key}: {text}")),
                None => ("failed", format!("{key}: {}", text.lines().next().unwrap_or_default())),
            });
        }
        let problems = (self.problems.len().saturating_sub(MOST_PROBLEMS), "problems");
        let metrics = (self.metrics.len().saturating_sub(MOST_METRICS), "metrics");
        for (more, noun) in [problems, metrics].into_iter().filter(|it| it.0 > 0) {
            lines.push(("not shown", format!("{more} more {noun}, which --json lists")));
        }
        table(["", ""], lines.into_iter().map(|(lead, text)| [lead.to_owned(), text]))
    }
}

/// The table of spreads, with a strip plot in each row. The plots share a scale of shares of the
/// mean, so that a steady metric is one dot.
fn spreads_with_plots(report: &SweepReport) -> Table {
    let trials = report.groups().variants.into_iter().next().unwrap_or_default().1;
    let offsets = |metric: &Metric| -> Vec<f64> {
        let mean = metric.mean.unwrap_or_default();
        let unit = mean.abs().max(metric.std.unwrap_or_default()).max(f64::MIN_POSITIVE);
        points(&trials, &metric.name).iter().map(|point| (point.value - mean) / unit).collect()
    };
    let offsets: Vec<_> = report.shown_metrics().iter().map(offsets).collect();
    let furthest = offsets.iter().flatten().fold(f64::MIN_POSITIVE, |most, it| it.abs().max(most));
    let mut table = report.spreads();
    table.headings.push("seeds around the mean".to_owned());
    for (row, offsets) in table.rows.iter_mut().zip(offsets) {
        let mut counts = [0; 2 * REACH + 1];
        for offset in offsets {
            let place = ((offset / furthest + 1.0) * REACH as f64).round() as usize;
            counts[place.min(2 * REACH)] += 1;
        }
        row.push(counts.iter().map(|&it| ['·', '•', '●'][it.min(2)]).collect());
    }
    table
}

/// A share as a percentage, which is `0%` only if the share is exactly 0.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        small @ ..9.95 => format!("{small:.1}%"),
        large => format!("{large:.0}%"),
    }
}

/// A value of a metric, with as many digits as it takes to see its spread.
pub fn precise(metric: &Metric, number: f64) -> String {
    let step = metric.std.unwrap_or_default();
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

/// The rows of one metric, with its name in the first alone.
fn under<const N: usize>(
    metric: &Metric,
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<[String; N]> {
    let mut rows = rows.collect_vec();
    rows.iter_mut().take(1).for_each(|row| row[0] = metric.name.clone());
    rows
}
