//! `seedprobe check`: the verdict, the streams and the findings.

use std::path::Path;
use std::time::Instant;

use clap::{Args, value_parser};

use super::folder;
use super::output::OutputSettings;
use super::progress::Progress;
use super::publish::{self, Documents, Publisher};
use super::target::TargetArguments;
use crate::baseline::Snapshot;
use crate::error::{Error, Exit, Result};
use crate::experiment::{self, Purpose, Steadiness, Survey};
use crate::probe::{CheckSettings, Probe};
use crate::report::{Failure, Outcome, Report, Run};
use crate::trial::{RunDir, Runner};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    shared: Shared,

    /// Check this many probes of a folder at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    #[arg(help_heading = "Check")]
    jobs: u16,
}

/// What `record` and `verify` take too.
#[derive(Args)]
pub struct Shared {
    #[command(flatten)]
    pub target: TargetArguments,
    #[command(flatten)]
    pub check: CheckSettings,
    #[command(flatten)]
    pub output: OutputSettings,
    #[command(flatten)]
    documents: Documents,
}

impl Shared {
    pub fn publisher(&self, baseline: Option<&Path>) -> Result<Publisher<'_>> {
        let inputs = Vec::from_iter(self.target.inputs().into_iter().chain(baseline));
        Publisher::new(self.output.json, &self.documents, None, &inputs)
    }

    pub fn load(&self, path: Option<&Path>) -> Result<Probe> {
        let probe = self.target.load_from(path, self.check.clone())?;
        if let Some(line) = probe.target.command() {
            (!probe.design.locate).then(|| line.require_seed()).transpose()?;
            line.require_output()?;
        }
        Ok(probe)
    }
}

pub fn run(Arguments { shared, jobs }: &Arguments) -> Result<Exit> {
    let publisher = shared.publisher(None)?;
    let (path, run_dir) = (shared.target.path(), shared.output.run_dir.as_deref());
    let check = |path: Option<&Path>, run_dir: Option<&Path>| {
        let mut probe = shared.load(path)?;
        // Probes that run at once have taken the cores and the memory that a head start needs.
        probe.target.head_start &= *jobs == 1;
        examine(&probe, run_dir, Purpose::Check, |_, _, _| Ok(()))
    };
    match path.filter(|path| path.is_dir()) {
        Some(path) => {
            folder::run(path, run_dir, usize::from(*jobs), &publisher, |file, own_dir| {
                check(Some(file), Some(own_dir))
            })
        }
        None => publisher.only(outcome(path, check(path, run_dir))?),
    }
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
    RunDir::fill(run_dir, |dir| {
        let started = Instant::now();
        let runner = Runner::new(&probe.target, dir)?;
        let found =
            experiment::drive(&mut Progress::new(runner, &probe.target.name()), |evidence| {
                let Survey { facts, renders, steadiness } =
                    experiment::survey(evidence, &probe.design, purpose)?;
                let seconds = started.elapsed().as_secs_f64();
                let report = Report::new(probe, &facts, evidence.trials(), dir, seconds);
                let snapshot =
                    Snapshot::new(&probe.target, report.verdict, &facts.first.trace, renders);
                Ok((report, snapshot, steadiness))
            });
        let result = found.and_then(|(report, snapshot, steadiness)| {
            snapshot.write(&dir.snapshot())?;
            let mut run = Run { report, dir: dir.clone() };
            conclude(&mut run, snapshot, steadiness).map(|()| run)
        });
        publish::store(dir, probe.file.as_deref(), result.as_ref().map(|run| &run.report))?;
        result
    })
}
