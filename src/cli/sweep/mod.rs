//! `seedprobe sweep`: many seeds, each behaviour measured on its own.

mod progress;
mod variants;

use std::time::Instant;

use clap::{Args, value_parser};

use self::progress::Progress;
use self::variants::Recipe;
use super::output::{self, OutputSettings};
use super::publish::{self, Documents, Publisher, Spreadsheet};
use super::target::TargetArguments;
use crate::error::{Error, Exit, Result};
use crate::report::{Limit, Precision, Questions, SweepReport, html, shown_path};
use crate::sweep::{Measure, Ownership, SeedList, Slots, Sweep};
use crate::trial::RunDir;

#[derive(Args)]
#[command(next_help_heading = "Sweep")]
pub struct Arguments {
    /// Seeds and ranges, with both ends included, such as 1..20 or 3,5,10..12
    #[arg(long, value_name = "LIST", default_value = "1..10")]
    seeds: SeedList,

    /// Take each trial's metrics from this JSON or CSV file, such as {out}/metrics.json
    #[arg(long, value_name = "FILE")]
    metrics: Option<String>,

    /// Run this command on each trial's {out}, and take the metrics from what it prints
    #[arg(long, value_name = "COMMAND")]
    score: Option<String>,

    /// Run the first seed this many times, for the noise floor
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    repeats: u32,

    /// Say how many seeds to average for a mean within this much, as a share or in its own units
    #[arg(long, value_name = "AMOUNT[%]", default_value = "5%")]
    precision: Precision,

    /// Fail if a metric's standard deviation is above this; may be repeated
    #[arg(long, value_name = "METRIC=VALUE")]
    max_spread: Vec<Limit>,

    /// Also vary one source of randomness at a time
    #[arg(long)]
    by_source: bool,

    /// Also run the same seeds with these arguments added; may be repeated. One that is called plain,
    /// base or baseline takes the place of the target as it is
    #[arg(long = "variant", value_name = "NAME=ARGS")]
    variants: Vec<Recipe>,

    /// Run this many trials at once [default: 1, or one for each of --gpus]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    jobs: Option<u16>,

    /// Give each trial one of these GPUs, as CUDA_VISIBLE_DEVICES numbers them
    #[arg(long, value_name = "0,1", value_delimiter = ',', value_parser = gpu, conflicts_with = "launcher")]
    gpus: Vec<String>,

    #[command(flatten)]
    target: TargetArguments,
    #[command(flatten)]
    output: OutputSettings,
    #[command(flatten)]
    documents: Documents,
    #[command(flatten)]
    spreadsheet: Spreadsheet,
}

fn gpu(text: &str) -> std::result::Result<String, &'static str> {
    let is_one =
        text.parse::<u16>().is_ok() || text.starts_with("GPU-") || text.starts_with("MIG-");
    is_one.then(|| text.to_owned()).ok_or("a GPU is a number or a UUID, such as 0,1")
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (target, inputs) = (arguments.target.path(), arguments.target.inputs());
    let csv = arguments.spreadsheet.csv.as_deref();
    let publisher = Publisher::new(arguments.output.json, &arguments.documents, csv, &inputs)?;
    match sweep(arguments) {
        Ok((report, dir)) if report.is_unfinished() => {
            output::complain(&format!(
                "interrupted; every finished trial is kept. To resume, add `--run-dir {}`",
                shown_path(dir.path())
            ));
            Ok(Exit::Interrupted)
        }
        Ok((report, dir)) => publish(&publisher, &report, &dir),
        Err(error) => publisher.failed(target, error),
    }
}

pub fn publish(publisher: &Publisher, report: &SweepReport, dir: &RunDir) -> Result<Exit> {
    let exit = publisher.one(report, report.brief(), || html::sweep(report, dir))?;
    publisher.write_csv(|| report.csv()).map(|()| exit)
}

fn sweep(arguments: &Arguments) -> Result<(SweepReport, RunDir)> {
    let load = || arguments.target.load();
    let probe = load()?.file;
    let variants = variants::resolve(&arguments.variants, || Ok(load()?.target))?;
    let (metrics, score) = (arguments.metrics.as_deref(), arguments.score.as_deref());
    let sweep = Sweep {
        measure: Measure::new(metrics, score, &variants[0].target)?,
        variants,
        seeds: arguments.seeds.0.clone(),
        repeats: arguments.repeats.max(1 + u32::from(arguments.by_source)),
        by_source: arguments.by_source,
        slots: Slots::new(arguments.jobs, &arguments.gpus),
    };
    check(&sweep, arguments)?;

    let (mut journal, started) =
        (sweep.open_journal(arguments.output.run_dir.as_deref())?, Instant::now());
    let dir = journal.dir().clone();
    let results = sweep.run(&mut journal, &Progress::new(&dir, sweep.slots.len()));
    let questions = Questions { limits: &arguments.max_spread, precision: arguments.precision };
    let seconds = started.elapsed().as_secs_f64();
    let report = results
        .map(|it| SweepReport::new((probe.as_deref(), &sweep), &it, &questions, &dir, seconds));
    publish::store(&dir, probe.as_deref(), report.as_ref())?;
    report.map(|report| (report, dir))
}

/// Refuses what would fail every trial, or mix up their results.
fn check(sweep: &Sweep, arguments: &Arguments) -> Result<()> {
    let refuse = |cause: String| Err(Error::Input(cause));
    for target in sweep.variants.iter().map(|variant| &variant.target) {
        if let Some(line) = target.command() {
            line.require_seed()?;
            sweep.measure.is_of_frames().then(|| line.require_output()).transpose().map_err(
                |error| Error::Input(format!("{error}; or give `--metrics` or `--score`")),
            )?;
        }
        if sweep.slots.len() > 1 && sweep.measure.ownership(target) == Ownership::Shared {
            let cause = "trials that run at once would read each other's files; put {out} or \
                         {seed} in `--metrics`, `--score` and `--output`";
            return refuse(cause.to_owned());
        }
        let device = target.device.as_ref().map(ToString::to_string);
        if let Some(device) = device.filter(|it| it != "cuda" && !arguments.gpus.is_empty()) {
            return refuse(format!("`--gpus` chooses the device; drop `--device {device}`"));
        }
    }
    Ok(())
}
