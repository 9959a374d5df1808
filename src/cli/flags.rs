//! `seedprobe flags`: which determinism settings are needed, and what they cost.

use std::time::Instant;

use clap::Args;

use super::documents::DocumentOptions;
use super::output::OutputSettings;
use super::progress::Progress;
use super::publish::{self, Publisher};
use super::target::TargetArguments;
use crate::base::{Exit, Result, Seed};
use crate::exec::ExecOptions;
use crate::experiment::{FlagsDesign, Repeats, drive, search_flags};
use crate::report::{FlagsReport, RunInfo, StoredRun};
use crate::target::CommandLine;
use crate::trial::RunDir;

#[derive(Args)]
#[command(next_help_heading = "Flags")]
pub struct Arguments {
    /// The seed of every run, if the target takes one [default: the probe's first, or 1234]
    #[arg(long)]
    seed: Option<Seed>,

    /// Confirm the answer with this many equal runs
    #[arg(long, value_name = "N", default_value = "10")]
    repeats: Repeats,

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
        seed: arguments.seed.unwrap_or(probe.design.seeds.0),
        repeats: arguments.repeats.0,
        has_gpu: probe.target.may_have_gpu(),
    };
    RunDir::fill(arguments.output.run_dir.as_deref(), |dir| {
        let started = Instant::now();
        let options = ExecOptions { is_long_job: true, ..ExecOptions::default() };
        let found = drive(&mut Progress::new(&probe.target, dir, options)?, |evidence| {
            let search = search_flags(evidence, design)?;
            let run = RunInfo::new(probe.file.as_deref(), &probe.target, dir, started);
            Ok(FlagsReport::new(run, &search))
        });
        let report = found.map(|(report, _)| report);
        publish::store(dir, probe.file.as_deref(), report.as_ref())?;
        report
    })
}
