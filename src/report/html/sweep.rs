//! A sweep's plots by seed, and its contact sheet.

use serde::Serialize;

use super::pictures;
use crate::report::SweepReport;
use crate::report::sweep::metric::{Metric, Point, points};
use crate::stats::Sample;
use crate::sweep::Looks;
use crate::trial::RunDir;

/// For all the plots together, and then for all the contact sheets.
const MOST_DOTS: usize = 24_000;
const MOST_PICTURES: usize = 400;

/// Its panels share their scale. Places are percentages of a panel, from its top left.
#[derive(Serialize)]
pub struct Plot {
    metric: String,
    top: String,
    bottom: String,
    panels: Vec<Panel>,
}

#[derive(Serialize)]
struct Panel {
    name: String,
    caption: String,
    mean: f64,
    /// From one standard deviation above the mean: its top and its height.
    band: [f64; 2],
    dots: Vec<Dot>,
}

#[derive(Serialize)]
struct Dot {
    x: f64,
    y: f64,
    title: String,
}

#[derive(Serialize)]
pub struct Sheet {
    name: String,
    left_out: usize,
    /// Each seed, and the address of its picture.
    pictures: Vec<(String, String)>,
}

pub fn plots(report: &SweepReport) -> Vec<Plot> {
    let variants = report.groups().variants;
    let most = MOST_DOTS / (variants.len() * report.shown_metrics().len()).max(1);
    let plot = |metric: &Metric| {
        let series: Vec<_> =
            variants.iter().map(|(name, it)| (*name, points(it, &metric.name))).collect();
        let values = || series.iter().flat_map(|it| &it.1).map(|point| point.value);
        let (low, high) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        // A steady metric must look it, so the scale spans at least a fifth of the mean.
        let slack = (metric.mean.unwrap_or(low).abs() / 5.0 - (high - low)).max(0.0) / 2.0;
        let (low, high) = (low - slack, high + slack);
        let height =
            |value: f64| if high > low { 94.0 - 88.0 * (value - low) / (high - low) } else { 50.0 };
        let panel =
            |(name, points): &(&str, Vec<Point>)| Panel::of(name, metric, points, height, most);
        let panels = series.iter().filter(|it| !it.1.is_empty()).map(panel).collect();
        Some(Plot {
            metric: metric.name.clone(),
            top: metric.show(high),
            bottom: metric.show(low),
            panels,
        })
    };
    report.shown_metrics().iter().filter_map(plot).collect()
}

impl Panel {
    /// Of more than `most` points, it shows an even selection and the two extremes.
    fn of(
        name: &str,
        metric: &Metric,
        points: &[Point],
        height: impl Fn(f64) -> f64,
        most: usize,
    ) -> Self {
        let values: Vec<_> = points.iter().map(|point| point.value).collect();
        let (mean, std) = Sample::of(&values).map_or((values[0], 0.0), |it| (it.mean, it.std()));
        let extremes = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick));
        let places = extremes.map(|extreme| values.iter().position(|&it| Some(it) == extreme));
        let step = points.len().div_ceil(most.max(1));
        let round = |place: f64| (place * 100.0).round() / 100.0;
        let dot = |(place, point): (usize, &Point)| Dot {
            x: round(100.0 * (place as f64 + 0.5) / points.len() as f64),
            y: round(height(point.value)),
            title: format!("seed {}: {}", point.seed, metric.show(point.value)),
        };
        let shown =
            points.iter().enumerate().filter(|it| it.0 % step == 0 || places.contains(&Some(it.0)));
        Self {
            name: name.to_owned(),
            caption: format!("seeds {} to {}", points[0].seed, points[points.len() - 1].seed),
            mean: round(height(mean)),
            band: [height(mean + std), height(mean - std) - height(mean + std)].map(round),
            dots: shown.map(dot).collect(),
        }
    }
}

pub fn sheets(report: &SweepReport, dir: &RunDir) -> Vec<Sheet> {
    let variants = report.groups().variants;
    let most = (MOST_PICTURES / variants.len().max(1)).max(1);
    let sheets = variants.into_iter().map(|(name, trials)| {
        let pictures = trials.iter().take(most).filter_map(|trial| {
            let picture = image::open(Looks::thumbnail(&dir.trial(trial.number))).ok()?;
            let address =
                pictures::address(picture.into_rgb8(), pictures::allowance([pictures::SIDE; 3]))?;
            Some((trial.key.seed.to_string(), address))
        });
        Sheet {
            name: name.to_owned(),
            left_out: trials.len().saturating_sub(most),
            pictures: pictures.collect(),
        }
    });
    sheets.filter(|sheet| !sheet.pictures.is_empty()).collect()
}
