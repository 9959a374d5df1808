//! `seedprobe flags`: which determinism settings are needed, and what they cost.

use std::time::Instant;

use clap::Args;

use super::output::OutputSettings;
use super::progress::Progress;
use super::publish::{Documents, Publisher};
use super::target::TargetArguments;
use crate::error::{Exit, Result};
use crate::experiment::{self, flags};
use crate::probe::{CommandLine, Repeats, Seed};
use crate::report::{FlagsReport, html};
use crate::trial::{RunDir, Runner};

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
    documents: Documents,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (target, inputs) = (arguments.target.path(), arguments.target.inputs());
    let publisher = Publisher::new(arguments.output.json, &arguments.documents, None, &inputs)?;
    match study(arguments) {
        Ok(report) => publish(&publisher, &report),
        Err(error) => publisher.failed(target, error),
    }
}

pub fn publish(publisher: &Publisher, report: &FlagsReport) -> Result<Exit> {
    publisher.one(report, report.brief(), || html::flags(report))
}

fn study(arguments: &Arguments) -> Result<FlagsReport> {
    let probe = arguments.target.load()?;
    probe.target.command().map_or(Ok(()), CommandLine::require_output)?;
    let design = flags::Design {
        seed: arguments.seed.unwrap_or(probe.design.seeds.0),
        repeats: arguments.repeats.0,
        has_gpu: probe.target.may_have_gpu(),
    };
    RunDir::fill(arguments.output.run_dir.as_deref(), |dir| {
        let started = Instant::now();
        let runner = Runner::new(&probe.target, dir)?.for_flags();
        let report =
            experiment::drive(&mut Progress::new(runner, &probe.target.name()), |evidence| {
                let study = flags::study(evidence, design)?;
                Ok(FlagsReport::new(&probe, &study, dir, started.elapsed().as_secs_f64()))
            });
        super::publish::store(dir, probe.file.as_deref(), report.as_ref())?;
        report
    })
}
