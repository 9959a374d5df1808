//! `seedprobe trace`: one render, and which generator each draw came from.

use clap::Args;

use super::output::{self, OutputSettings};
use super::progress::Progress;
use super::publish;
use super::target::TargetArguments;
use crate::error::{Exit, Result};
use crate::experiment::Lab;
use crate::probe::Seed;
use crate::report::{DrawReport, Failure, terminal};
use crate::trial::{RunDir, Runner, Spec};

#[derive(Args)]
#[command(next_help_heading = "Trace")]
pub struct Arguments {
    /// The seed to render [default: the probe's first, or 1234]
    #[arg(long)]
    seed: Option<Seed>,
    #[command(flatten)]
    target: TargetArguments,
    #[command(flatten)]
    output: OutputSettings,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let outcome = trace(arguments);
    match (&outcome, arguments.output.json) {
        (Ok(report), true) => output::print_json(report)?,
        (Ok(report), false) => output::show(&terminal::draws(report))?,
        (Err(error), true) => output::print_json(&Failure::new(arguments.target.path(), error))?,
        (Err(_), false) => {}
    }
    outcome.map(|_| Exit::Passed)
}

fn trace(arguments: &Arguments) -> Result<DrawReport> {
    let probe = arguments.target.load()?;
    RunDir::fill(arguments.output.run_dir.as_deref(), |dir| {
        let runner = Runner::new(&probe.target, dir)?;
        let spec = Spec::plain(arguments.seed.unwrap_or(probe.design.seeds.0));
        let trial = Progress::new(runner, &probe.target.name()).render(spec, &[]);
        let report = trial.map(|trial| DrawReport::new(&probe.target, &trial, dir));
        publish::store(dir, probe.file.as_deref(), report.as_ref())?;
        report
    })
}
