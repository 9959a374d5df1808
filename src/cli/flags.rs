//! `seedprobe flags`: which determinism settings are needed, and what they cost.

use std::io::Write;
use std::sync::Once;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::HumanDuration;

use super::documents::DocumentOptions;
use super::output::OutputSettings;
use super::progress::Progress;
use super::publish::{self, Publisher};
use super::target::TargetArguments;
use crate::base::{Exit, Result, Seed, counted};
use crate::exec::ExecOptions;
use crate::experiment::{FlagsDesign, Forecast, Repeats, drive, forecast, search_flags};
use crate::report::{FlagsReport, RunInfo, StoredRun};
use crate::target::CommandLine;
use crate::trial::RunDir;

#[derive(Args)]
#[command(next_help_heading = "Flags")]
pub struct Arguments {
    /// The seed of every run, if the target takes one [default: the probe's first, or 1234]
    #[arg(long)]
    seed: Option<Seed>,

    /// Confirm the answer with this many equal runs [default: 10, or 7 if every plain run differs]
    #[arg(long, value_name = "N")]
    repeats: Option<Repeats>,

    /// Run and time every setting that applies by itself, and not just the likely ones
    #[arg(long)]
    thorough: bool,

    #[command(flatten)]
    target: TargetArguments,
    #[command(flatten)]
    output: OutputSettings,
    #[command(flatten)]
    documents: DocumentOptions<false>,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (target, inputs) = (arguments.target.path(), arguments.target.inputs());
    let publisher = Publisher::new(arguments.output.json, &arguments.documents.0, &inputs)?;
    publisher.conclude(target, search(arguments).map(|report| StoredRun::Flags(Box::new(report))))
}

fn search(arguments: &Arguments) -> Result<FlagsReport> {
    let probe = arguments.target.load()?;
    probe.target.command().map_or(Ok(()), CommandLine::require_output)?;
    let design = FlagsDesign {
        seed: arguments.seed.unwrap_or(probe.seed),
        repeats: arguments.repeats.map(|it| it.0),
        thorough: arguments.thorough,
        has_gpu: probe.target.may_have_gpu(),
    };
    RunDir::fill(arguments.output.run_dir.as_deref(), |dir| {
        let started = Instant::now();
        let options = ExecOptions { is_long_job: true, notes_ops: true, ..ExecOptions::default() };
        let announced = Once::new();
        let found = drive(&mut Progress::new(&probe.target, dir, options)?, |evidence| {
            let cost = forecast(evidence, design)?;
            announced.call_once(|| drop(writeln!(std::io::stderr(), "{}", in_words(&cost))));
            let search = search_flags(evidence, design)?;
            let run = RunInfo::new(probe.file.as_deref(), &probe.target, dir, started);
            Ok(FlagsReport::new(run, &search))
        });
        let report = found.map(|(report, _)| report);
        publish::store(dir, probe.file.as_deref(), report.as_ref())?;
        report
    })
}

fn in_words(cost: &Forecast) -> String {
    let runs = |count: u32| {
        let time = Duration::from_secs_f64(cost.first_seconds) * count;
        format!("{count} runs ({})", HumanDuration(time))
    };
    format!(
        "run 1 took {:.1} s, and {} can matter. Expect {} if the output repeats,\nabout {} if one setting \
         mends it, and more if it takes several.",
        cost.first_seconds,
        counted(cost.in_play.len(), "setting"),
        runs(cost.runs_if_repeating),
        runs(cost.runs_if_mended),
    )
}
