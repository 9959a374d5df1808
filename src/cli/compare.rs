//! `seedprobe compare`: whether two ways of rendering give the same frames.

use std::time::Instant;

use clap::Args;

use super::documents::DocumentOptions;
use super::output::OutputSettings;
use super::progress::Progress;
use super::publish::{self, Publisher};
use super::target::TargetArguments;
use crate::base::{Exit, Result};
use crate::exec::ExecOptions;
use crate::experiment::{CompareSettings, compare};
use crate::report::{CompareReport, RunInfo, StoredRun};
use crate::trial::RunDir;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: CompareSettings,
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
    publisher.conclude(target, render_sides(arguments))
}

fn render_sides(arguments: &Arguments) -> Result<StoredRun> {
    let comparison = arguments.target.load_comparison(arguments.settings.clone())?;
    let (probe, sides) = (comparison.file.as_deref(), &comparison.targets);
    RunDir::fill(arguments.output.run_dir.as_deref(), |dir| {
        let started = Instant::now();
        let options = ExecOptions { accepts_warm: true, sides, ..ExecOptions::default() };
        let found = compare(&mut Progress::new(&sides[0], dir, options)?, dir, &comparison.design);
        let run = RunInfo::new(probe, &sides[0], dir, started);
        let report = found.map(|facts| CompareReport::new(run, &comparison, &facts));
        publish::store(dir, probe, report.as_ref())?;
        Ok(StoredRun::Compare(Box::new(report?), dir.clone()))
    })
}
