//! `seedprobe check`: the verdict, the streams and the findings.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;

use super::output::OutputSettings;
use super::progress::Progress;
use super::publish::{self, Documents, Publisher};
use crate::baseline::Snapshot;
use crate::error::{Error, Exit, Result};
use crate::experiment::{self, Purpose, Steadiness, Survey};
use crate::probe::{CheckSettings, Probe, TargetSettings};
use crate::report::{Failure, Outcome, Report, Run, Stored, shown_path};
use crate::trial::{RunDir, Runner};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// A TorchScript or .pt2 model, a probe file, or (for `check`) a folder of probe files
    #[arg(required_unless_present_any = ["harness", "call", "diffusers", "command"])]
    pub target: Option<PathBuf>,
    #[command(flatten)]
    renderer: TargetSettings,
    #[command(flatten)]
    pub check: CheckSettings,
    #[command(flatten)]
    pub output: OutputSettings,
    #[command(flatten)]
    documents: Documents,
}

impl Arguments {
    pub fn publisher(&self, baseline: Option<&Path>) -> Result<Publisher<'_>> {
        let inputs = [self.target.as_deref(), baseline, self.renderer.command.template.as_deref()];
        Publisher::new(self.output.json, &self.documents, &inputs)
    }

    pub fn load(&self, path: Option<&Path>) -> Result<Probe> {
        let probe = Probe::load(path, self.renderer.clone(), self.check.clone())?;
        if let Some(line) = probe.target.command() {
            (!probe.design.locate).then(|| line.require_seed()).transpose()?;
            line.require_output()?;
        }
        Ok(probe)
    }
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let publisher = arguments.publisher(None)?;
    let (path, run_dir) = (arguments.target.as_deref(), arguments.output.run_dir.as_deref());
    let Some(folder) = path.filter(|path| path.is_dir()) else {
        return publisher.only(outcome(path, check(arguments, path, run_dir))?);
    };
    let (files, dir) =
        match Probe::files_in(folder).and_then(|it| Ok((it, RunDir::create(run_dir)?))) {
            Ok(found) => found,
            Err(error) => return publisher.only(outcome(path, Err(error))?),
        };
    let width = files.iter().map(|file| shown_path(file).chars().count()).max();
    let mut outcomes = Vec::new();
    // A probe that cannot run does not stop the others.
    for file in &files {
        let own_dir = dir.path().join(file.strip_prefix(folder).unwrap_or(file));
        let outcome = outcome(Some(file), check(arguments, Some(file), Some(&own_dir)))?;
        publisher.print(&outcome, width)?;
        outcomes.push(outcome);
    }
    Stored::save_folder(&dir, &outcomes)?;
    publisher.close_folder(&outcomes, dir.path())
}

fn check(arguments: &Arguments, path: Option<&Path>, run_dir: Option<&Path>) -> Result<Run> {
    examine(&arguments.load(path)?, run_dir, Purpose::Check, |_, _, _| Ok(()))
}

/// Only Ctrl-C is not an outcome.
pub fn outcome(probe: Option<&Path>, result: Result<Run>) -> Result<Outcome> {
    match result {
        Ok(run) => Ok(Ok(Box::new(run))),
        Err(error @ Error::Interrupted(_)) => Err(error),
        Err(error) => Ok(Err(Failure::new(probe, &error))),
    }
}

/// Runs the experiment and lets `conclude` add to its report, which is then saved. So is a failure.
pub fn examine(
    probe: &Probe,
    run_dir: Option<&Path>,
    purpose: Purpose,
    conclude: impl FnOnce(&mut Run, Snapshot, Steadiness) -> Result<()>,
) -> Result<Run> {
    let dir = RunDir::create(run_dir)?;
    let started = Instant::now();
    let runner = Runner::new(&probe.target, &dir)?;
    let found = experiment::drive(&mut Progress::new(runner, &probe.target.name()), |evidence| {
        let Survey { facts, renders, steadiness } =
            experiment::survey(evidence, &probe.design, purpose)?;
        let seconds = started.elapsed().as_secs_f64();
        let report = Report::new(probe, &facts, evidence.trials(), &dir, seconds);
        let snapshot = Snapshot::new(&probe.target, report.verdict, &facts.first.trace, renders);
        Ok((report, snapshot, steadiness))
    });
    let result = found.and_then(|(report, snapshot, steadiness)| {
        snapshot.write(&dir.snapshot())?;
        let mut run = Run { report, dir: dir.clone() };
        conclude(&mut run, snapshot, steadiness).map(|()| run)
    });
    publish::store(&dir, probe.file.as_deref(), result.as_ref().map(|run| &run.report))?;
    result
}
