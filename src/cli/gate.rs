//! What `record` and `verify` share: the baseline's options, and the one place that writes it.

use std::path::PathBuf;

use clap::Args;

use super::check;
use crate::baseline::{Changes, KeptFrames, Snapshot};
use crate::error::{Error, Exit, Result};
use crate::experiment::{Purpose, Steadiness};
use crate::probe::{CommandLine, Probe};
use crate::report::{Gate, Run, shown_path};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// The baseline's file
    #[arg(long, value_name = "FILE", help_heading = "Baseline")]
    pub baseline: PathBuf,

    /// When the baseline is written, keep no frames in FILE.frames to measure a change by
    #[arg(long, help_heading = "Baseline")]
    no_frames: bool,

    #[command(flatten)]
    pub probe: check::Shared,
}

impl Arguments {
    pub fn publish(&self, work: impl FnOnce() -> Result<Run>) -> Result<Exit> {
        let publisher = self.probe.publisher(Some(&self.baseline))?;
        publisher.only(check::outcome(self.probe.target.path(), work())?)
    }

    pub fn load(&self) -> Result<Probe> {
        let path = self.probe.target.path();
        if let Some(folder) = path.filter(|path| path.is_dir()).map(shown_path) {
            return Err(Error::Input(format!("{folder} is a folder; a baseline is of one probe")));
        }
        let probe = self.probe.load(path)?;
        probe.target.command().map_or(Ok(()), CommandLine::require_seed).map(|()| probe)
    }

    /// `compare` says how a run differs from the baseline, if that is the question.
    pub fn examine(
        &self,
        probe: &Probe,
        (purpose, replaced): (Purpose, Option<&Snapshot>),
        compare: impl FnOnce(&Run, &Snapshot) -> Result<Option<Changes>>,
    ) -> Result<Run> {
        let conclude = |run: &mut Run, snapshot: Snapshot, steadiness: Steadiness| {
            let changes = compare(run, &snapshot)?;
            let (gate, exit) = Gate::rule(
                (&self.baseline, purpose, replaced.map(|it| it.verdict)),
                (&run.report, &probe.policy),
                &steadiness,
                changes,
            );
            if gate.writes_baseline() {
                self.write(run, snapshot.portable(), replaced)?;
            }
            (run.report.gate, run.report.exit_code) = (Some(gate), exit);
            Ok(())
        };
        check::examine(probe, self.probe.output.run_dir.as_deref(), purpose, conclude)
    }

    /// In an order that leaves a whole baseline with its frames, wherever it is stopped.
    fn write(&self, run: &Run, snapshot: Snapshot, replaced: Option<&Snapshot>) -> Result<()> {
        let kept = KeptFrames::beside(&self.baseline);
        for &seed in snapshot.seeds.iter().filter(|_| !self.no_frames) {
            kept.add(&run.output(seed)?)?;
        }
        if crate::trial::interrupted() {
            return Err(Error::Interrupted(run.dir.path().to_owned()));
        }
        snapshot.write(&self.baseline)?;
        replaced.into_iter().for_each(|replaced| kept.forget(replaced, &snapshot));
        Ok(())
    }
}
