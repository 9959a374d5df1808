//! A sweep for a terminal: the answer, a strip plot of each metric, and the tables.

use super::SweepReport;
use super::metric::{Metric, points};
use super::tables::{SOURCES, SPREADS, VARIANTS};
use crate::report::terminal::answer;
use crate::report::text::{DIM, printable, table};

/// On each side of the mean.
const REACH: usize = 12;

pub fn render(report: &SweepReport) -> String {
    let mut parts = vec![answer(report.exit_code, report.outcome.name(), &report.summary)];
    if !report.metrics.is_empty() {
        parts.push(spreads(report));
        parts.push(table(
            report.extreme_headings().each_ref().map(|it| &**it),
            &report.extreme_rows(),
        ));
    }
    let (sources, variants) = (report.source_rows(), report.variant_rows());
    parts.extend((!sources.is_empty()).then(|| table(SOURCES, &sources)));
    parts.extend((!variants.is_empty()).then(|| table(VARIANTS, &variants)));
    let remarks =
        report.remarks().into_iter().map(|(lead, text)| format!("{lead}: {}\n", printable(&text)));
    let notes = report.notes.iter().map(|it| format!("{DIM}note: {}{DIM:#}\n", printable(it)));
    parts.push(remarks.chain(notes).collect::<String>() + &report.footer() + "\n");
    parts.join("\n")
}

/// The strips share a scale of shares of the mean, so that a steady metric is one dot.
fn spreads(report: &SweepReport) -> String {
    let trials = report.groups().variants.into_iter().next().unwrap_or_default().1;
    let offsets = |metric: &Metric| -> Vec<f64> {
        let mean = metric.mean.unwrap_or_default();
        let unit = mean.abs().max(metric.std.unwrap_or_default()).max(f64::MIN_POSITIVE);
        points(&trials, &metric.name).iter().map(|point| (point.value - mean) / unit).collect()
    };
    let offsets: Vec<_> = report.shown_metrics().iter().map(offsets).collect();
    let furthest = offsets.iter().flatten().fold(f64::MIN_POSITIVE, |most, it| it.abs().max(most));
    let row = |(metric, offsets): (&Metric, &Vec<f64>)| {
        let mut counts = [0; 2 * REACH + 1];
        for offset in offsets {
            counts[(((offset / furthest + 1.0) * REACH as f64).round() as usize).min(2 * REACH)] +=
                1;
        }
        let [name, mean, spread, share] = metric.spread_row();
        [name, mean, spread, share, counts.iter().map(|&it| ['·', '•', '●'][it.min(2)]).collect()]
    };
    let [name, mean, spread, share] = SPREADS;
    let rows: Vec<_> = report.shown_metrics().iter().zip(&offsets).map(row).collect();
    table([name, mean, spread, share, "seeds around the mean"], &rows)
}
