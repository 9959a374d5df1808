//! `seedprobe diff`: which frames differ, and by how much.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{output, progress};
use crate::base::{Exit, OnFile, Result, atomic, bail, shown_path};
use crate::experiment::{Earlier, measure_change, read_snapshot};
use crate::frames::{Axes, Comparison, HeatMaps, Side};
use crate::judge::{Changes, Snapshot};
use crate::report::{DiffReport, Run, RunsReport, StoredRun, diff_page};

#[derive(Args)]
pub struct Arguments {
    /// A file, a folder, a glob in quotes, the saved output of `seedprobe hash`, or a run directory
    a: PathBuf,
    /// The same, for the other side
    b: PathBuf,

    /// Accept values that differ by at most this, in the frames' own units (levels, in a picture)
    #[arg(long, value_name = "AMOUNT", value_parser = crate::base::amount, allow_negative_numbers = true)]
    tolerance: Option<f64>,

    /// What the axes of a tensor mean, such as NCHW or CTHW [default: by their sizes]
    #[arg(long, value_name = "AXES")]
    layout: Option<Axes>,

    /// Write a page on which the frames that differ can be seen, and the sounds heard
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,

    /// Write a picture of where each frame differs into this folder
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    heatmap: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let paths = [&arguments.a, &arguments.b].map(PathBuf::as_path);
    if paths.into_iter().any(StoredRun::is_at) {
        let report = compare_runs(paths, arguments);
        return Ok(output::listing(arguments.json, report, RunsReport::for_terminal)?.exit_code);
    }
    let report = progress::count_frames(|tick| {
        arguments.html.iter().try_for_each(|page| check_page(page))?;
        let sides = Side::read_both(paths, arguments.layout.as_ref(), tick)?;
        let folder = arguments.heatmap.as_ref();
        let maps = folder.map(|folder| HeatMaps::prepare(folder, paths, &sides)).transpose()?;
        let comparison = Comparison::of(sides, arguments.tolerance, maps.as_ref(), tick)?;
        let report = DiffReport::new(&comparison, maps.as_ref());
        if let Some(page) = &arguments.html {
            atomic::replace(page, &diff_page(&report, &comparison)?)?;
        }
        Ok(report)
    });
    Ok(output::listing(arguments.json, report, DiffReport::for_terminal)?.exit_code)
}

/// Fails unless the page can be written, and cannot take the place of a file of frames.
fn check_page(page: &Path) -> Result<()> {
    let is_page = page
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("html") || it.eq_ignore_ascii_case("htm"));
    if !is_page && page.exists() {
        bail!(
            "{} exists and is no page; give `--html` a name that ends in .html",
            shown_path(page)
        );
    }
    atomic::check_writable(page)
}

fn compare_runs(paths: [&Path; 2], arguments: &Arguments) -> Result<RunsReport> {
    if arguments.html.is_some() || arguments.layout.is_some() {
        bail!(
            "`--html` and `--layout` are for frames; for the page of a run, use `seedprobe report`"
        );
    }
    let ((a, before), (b, after)) = (open_run(paths[0])?, open_run(paths[1])?);
    let mut changes = Changes::between(&before, &after, arguments.tolerance);
    if changes.renders.is_empty() {
        let [a, b] = paths.map(shown_path);
        bail!("{a} and {b} have no seed in common; run both with the same `--seeds`");
    }
    for change in &mut changes.renders {
        let folder = arguments.heatmap.as_ref().map(|it| it.join(format!("seed-{}", change.seed)));
        let maps = folder.as_deref().map(HeatMaps::in_folder).transpose()?;
        // Large outputs are often left behind when a run directory is sent to another machine.
        if change.drift.is_some()
            && let (Ok(earlier), Ok(later)) = (a.output(change.seed), b.output(change.seed))
        {
            measure_change(change, &Earlier::Rendered(earlier), &later, maps.as_ref())?;
        }
    }
    Ok(RunsReport::new([&a.report, &b.report], changes, arguments.heatmap.as_deref()))
}

fn open_run(path: &Path) -> Result<(Box<Run>, Snapshot)> {
    path.metadata().on_file("read", path)?;
    let cause = match StoredRun::is_at(path).then(|| StoredRun::open(path)).transpose()? {
        Some(StoredRun::Probe(Ok(run))) if run.report.stopped.is_some() => {
            "that run stopped early; resume it with its `--run-dir`"
        }
        Some(StoredRun::Probe(Ok(run))) => {
            let snapshot = read_snapshot(&run.dir.snapshot())?;
            return Ok((run, snapshot));
        }
        Some(StoredRun::Probe(Err(_))) => "that run ended without a verdict",
        Some(StoredRun::Folder(..)) => "it holds several probes; name the folder of one inside it",
        Some(StoredRun::Flags(_) | StoredRun::Sweep(..) | StoredRun::Compare(..)) => {
            "it is not the run of a check"
        }
        Some(StoredRun::Trace(_)) => {
            "one traced render cannot tell which draws are seeded; use `check`"
        }
        None => {
            "it is not a run directory, and the other is; for a run's frames alone, name its \
             trials/01/out or trials/01/output.safetensors"
        }
    };
    Err(cause).on_file("compare", path)
}
