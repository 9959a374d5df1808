//! `seedprobe trace`: one render, and which generator each draw came from.

use clap::Args;

use super::output::{self, OutputSettings};
use super::progress::Progress;
use super::publish;
use super::target::TargetArguments;
use crate::base::{Exit, Result, Seed};
use crate::exec::ExecOptions;
use crate::experiment::{EvidenceSource, shared_streams};
use crate::report::DrawReport;
use crate::trial::{RunDir, Spec};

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
    let json = arguments.output.json;
    let report = output::or_json_failure(json, arguments.target.path(), trace(arguments))?;
    output::result(json, &report, &report.for_terminal()).map(|()| Exit::Passed)
}

fn trace(arguments: &Arguments) -> Result<DrawReport> {
    let probe = arguments.target.load()?;
    RunDir::fill(arguments.output.run_dir.as_deref(), |dir| {
        let spec = Spec::plain(arguments.seed.unwrap_or(probe.seed));
        let mut source = Progress::new(&probe.target, dir, ExecOptions::default())?;
        let report = source.render(spec, &[]).and_then(|trial| {
            let shared = shared_streams(&mut source, &trial)?;
            Ok(DrawReport::new(&probe.target, &trial, shared, dir))
        });
        publish::store(dir, probe.file.as_deref(), report.as_ref())?;
        report
    })
}
