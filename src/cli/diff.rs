//! `seedprobe diff`: which frames differ, and by how much.

use std::path::PathBuf;

use clap::Args;

use super::{output, progress};
use crate::diff::{Comparison, HeatMaps, Side};
use crate::error::{Exit, Result};
use crate::report::DiffReport;

#[derive(Args)]
pub struct Arguments {
    /// A file, a folder, a glob in quotes, or the saved output of `seedprobe hash`
    a: PathBuf,
    /// The same, for the other side
    b: PathBuf,

    /// Accept values that differ by at most this, in the frames' own units (levels, in a picture)
    #[arg(long, value_name = "AMOUNT", value_parser = amount, allow_negative_numbers = true)]
    tolerance: Option<f64>,

    /// Write a picture of where each frame differs into this folder
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    heatmap: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
}

fn amount(text: &str) -> std::result::Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    amount.ok_or("expected a number that is not negative, such as 2 or 1e-5")
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let report = progress::count_frames(|tick| {
        let paths = [&arguments.a, &arguments.b].map(PathBuf::as_path);
        let sides = Side::read_both(paths, tick)?;
        let folder = arguments.heatmap.as_ref();
        let maps = folder.map(|folder| HeatMaps::prepare(folder, paths, &sides)).transpose()?;
        let comparison = Comparison::of(sides, arguments.tolerance, maps.as_ref(), tick)?;
        Ok(DiffReport::new(&comparison, maps.as_ref()))
    });
    Ok(output::print_outcome(arguments.json, report, DiffReport::for_terminal)?.exit_code)
}
