//! `seedprobe flags`: which determinism settings are needed, and what they cost.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::output::OutputSettings;
use super::progress::Progress;
use super::publish::{Documents, Publisher};
use crate::error::{Exit, Result};
use crate::experiment::{self, flags};
use crate::probe::{CheckSettings, CommandLine, Probe, Repeats, Seed, TargetSettings};
use crate::report::{FlagsReport, html};
use crate::trial::{RunDir, Runner};

#[derive(Args)]
pub struct Arguments {
    /// A TorchScript or .pt2 model, or a probe file
    #[arg(required_unless_present_any = ["harness", "call", "diffusers", "command"])]
    target: Option<PathBuf>,

    /// The seed of every run, if the target takes one [default: the probe's first, or 1234]
    #[arg(long)]
    seed: Option<Seed>,

    /// Confirm the answer with this many equal runs
    #[arg(long, value_name = "N", default_value = "10")]
    repeats: Repeats,

    #[command(flatten)]
    renderer: TargetSettings,
    #[command(flatten)]
    output: OutputSettings,
    #[command(flatten)]
    documents: Documents,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let target = arguments.target.as_deref();
    let inputs = [target, arguments.renderer.command.template.as_deref()];
    let publisher = Publisher::new(arguments.output.json, &arguments.documents, &inputs)?;
    match study(arguments) {
        Ok(report) => publish(&publisher, &report),
        Err(error) => publisher.failed(target, error),
    }
}

pub fn publish(publisher: &Publisher, report: &FlagsReport) -> Result<Exit> {
    publisher.one(report, report.brief(), || html::flags(report))
}

fn study(arguments: &Arguments) -> Result<FlagsReport> {
    let path = arguments.target.as_deref();
    let probe = Probe::load(path, arguments.renderer.clone(), CheckSettings::default())?;
    probe.target.command().map_or(Ok(()), CommandLine::require_output)?;
    let design = flags::Design {
        seed: arguments.seed.unwrap_or(probe.design.seeds.0),
        repeats: arguments.repeats.0,
        has_gpu: probe.target.may_have_gpu(),
    };
    let (dir, started) = (RunDir::create(arguments.output.run_dir.as_deref())?, Instant::now());
    let runner = Runner::new(&probe.target, &dir)?.for_flags();
    let report = experiment::drive(&mut Progress::new(runner, &probe.target.name()), |evidence| {
        let study = flags::study(evidence, design)?;
        Ok(FlagsReport::new(&probe, &study, &dir, started.elapsed().as_secs_f64()))
    });
    super::publish::store(&dir, probe.file.as_deref(), report.as_ref())?;
    report
}
