//! `seedprobe trace`: one render, and which generator each draw came from.

use std::path::PathBuf;

use clap::Args;

use super::output::{self, OutputSettings};
use super::progress::Progress;
use crate::error::{Exit, Result};
use crate::experiment::Lab;
use crate::probe::{CheckSettings, Probe, Seed, TargetSettings};
use crate::report::{DrawReport, Failure, terminal};
use crate::trial::{RunDir, Runner, Spec, write_json};

#[derive(Args)]
pub struct Arguments {
    /// A TorchScript or .pt2 model, or a probe file
    #[arg(required_unless_present_any = ["harness", "call", "diffusers", "command"])]
    target: Option<PathBuf>,

    /// The seed to render [default: the probe's first, or 1234]
    #[arg(long)]
    seed: Option<Seed>,
    #[command(flatten)]
    renderer: TargetSettings,
    #[command(flatten)]
    output: OutputSettings,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let outcome = trace(arguments);
    match (&outcome, arguments.output.json) {
        (Ok(report), true) => output::print_json(report)?,
        (Ok(report), false) => output::show(&terminal::draws(report))?,
        (Err(error), true) => {
            output::print_json(&Failure::new(arguments.target.as_deref(), error))?
        }
        (Err(_), false) => {}
    }
    outcome.map(|_| Exit::Passed)
}

fn trace(arguments: &Arguments) -> Result<DrawReport> {
    let path = arguments.target.as_deref();
    let probe = Probe::load(path, arguments.renderer.clone(), CheckSettings::default())?;
    let dir = RunDir::create(arguments.output.run_dir.as_deref())?;
    let runner = Runner::new(&probe.target, &dir)?;
    let spec = Spec::plain(arguments.seed.unwrap_or(probe.design.seeds.0));
    let trial = Progress::new(runner, &probe.target.name()).render(spec, &[])?;
    let report = DrawReport::new(&probe.target, &trial, &dir);
    write_json(&dir.report(), &report)?;
    Ok(report)
}
