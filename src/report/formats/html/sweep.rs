//! A sweep's plots by seed, and its contact sheets.

use minijinja::{Value, context};

use super::{SIDE, address, allowance};
use crate::judge::{Metric, Point, points};
use crate::report::sweep::{SweepReport, precise};
use crate::stats::Sample;
use crate::trial::{OutputDigest, RunDir};

/// For all the plots together, and then for all the contact sheets.
const MOST_DOTS: usize = 24_000;
const MOST_PICTURES: usize = 400;

/// A plot for each metric, with a panel for each variant. The panels share their scale, and places
/// are percentages of a panel, from its top left.
pub fn plots(report: &SweepReport) -> Value {
    let variants = report.groups().variants;
    let most = MOST_DOTS / (variants.len() * report.shown_metrics().len()).max(1);
    let plot = |metric: &Metric| {
        let series = variants.iter().map(|(name, trials)| (*name, points(trials, &metric.name)));
        let series = Vec::from_iter(series.filter(|it| !it.1.is_empty()));
        let values = || series.iter().flat_map(|it| &it.1).map(|point| point.value);
        let (low, high) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        // A steady metric must look it, so the scale spans at least a fifth of the mean.
        let slack = (metric.mean.unwrap_or(low).abs() / 5.0 - (high - low)).max(0.0) / 2.0;
        let (low, high) = (low - slack, high + slack);
        let height =
            |value: f64| if high > low { 94.0 - 88.0 * (value - low) / (high - low) } else { 50.0 };
        let panels = series.iter().map(|(name, points)| panel(name, metric, points, height, most));
        let (top, bottom) = (precise(metric, high), precise(metric, low));
        Some(context!(metric => &metric.name, top, bottom, panels => Value::from_iter(panels)))
    };
    report.shown_metrics().iter().filter_map(plot).collect()
}

/// One variant's dots. Of more than `most` points, it has an even selection and the two extremes.
fn panel(
    name: &str,
    metric: &Metric,
    points: &[Point],
    height: impl Fn(f64) -> f64,
    most: usize,
) -> Value {
    let values: Vec<_> = points.iter().map(|point| point.value).collect();
    let (mean, std) = Sample::of(&values).map_or((values[0], 0.0), |it| (it.mean, it.std()));
    let extremes = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick));
    let places = extremes.map(|extreme| values.iter().position(|&it| Some(it) == extreme));
    let step = points.len().div_ceil(most.max(1));
    let round = |place: f64| (place * 100.0).round() / 100.0;
    let shown = (0..points.len()).filter(|&it| it % step == 0 || places.contains(&Some(it)));
    let dots = shown.map(|place| {
        let Point { seed, value } = points[place];
        let x = round(100.0 * (place as f64 + 0.5) / points.len() as f64);
        let title = format!("seed {seed}: {}", precise(metric, value));
        context!(x, y => round(height(value)), title)
    });
    let caption = format!("seeds {} to {}", points[0].seed, points[points.len() - 1].seed);
    // The top and the height of one standard deviation on either side of the mean.
    let band = [height(mean + std), height(mean - std) - height(mean + std)].map(round);
    context!(name, caption, mean => round(height(mean)), band, dots => Value::from_iter(dots))
}

/// A sheet for each variant, with the last frame of each seed.
pub fn sheets(report: &SweepReport, dir: &RunDir) -> Value {
    let variants = report.groups().variants;
    let most = (MOST_PICTURES / variants.len().max(1)).max(1);
    let sheets = variants.into_iter().filter_map(|(name, trials)| {
        let pictures = Vec::from_iter(trials.iter().take(most).filter_map(|trial| {
            let picture = image::open(OutputDigest::thumbnail(&dir.trial(trial.number))).ok()?;
            Some([trial.key.seed.to_string(), address(picture.into_rgb8(), allowance([SIDE; 3]))?])
        }));
        let left_out = trials.len().saturating_sub(most);
        (!pictures.is_empty()).then(|| context!(name, left_out, pictures))
    });
    sheets.collect()
}
