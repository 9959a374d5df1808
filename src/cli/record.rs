//! `seedprobe record`: writes a baseline of a renderer that repeats. `verify` builds on it.

use std::path::PathBuf;

use clap::Args;

use super::check;
use super::examine::{Checked, Examination};
use crate::base::{Error, Exit, Result, atomic, bail, shown_path};
use crate::exec::was_signalled;
use crate::experiment::{KeptFrames, Probe, Purpose, read_snapshot, write_snapshot};
use crate::judge::{Changes, GateFacts, GateRuling, Snapshot, TestedDraws};
use crate::report::{Run, StoredRun};
use crate::target::CommandLine;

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
    pub probe: check::Arguments,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    arguments.publish(|| {
        let file = &arguments.baseline;
        atomic::check_writable(file)?;
        // Only a baseline that this release can read is replaced: anything else would be lost.
        let is_taken = file.metadata().is_ok_and(|it| it.len() > 0 || !it.is_file());
        let replaced = is_taken.then(|| read_snapshot(file)).transpose()?;
        let mut probe = arguments.load()?;
        probe.policy.records = true;
        arguments.examine(&probe, Purpose::Record, replaced.as_ref(), |_, _, _| Ok(None))
    })
}

impl Arguments {
    pub fn publish(&self, work: impl FnOnce() -> Result<Run>) -> Result<Exit> {
        let publisher = self.probe.publisher(Some(&self.baseline))?;
        publisher.conclude(self.probe.target.path(), work().map(StoredRun::from))
    }

    pub fn load(&self) -> Result<Probe> {
        let path = self.probe.target.path();
        if let Some(folder) = path.filter(|path| path.is_dir()).map(shown_path) {
            bail!("{folder} is a folder; a baseline is of one probe");
        }
        let probe = self.probe.load(path)?;
        probe.target.command().map_or(Ok(()), CommandLine::require_seed).map(|()| probe)
    }

    /// Checks the probe, and writes the baseline if the ruling says so. `replaced` is what its file
    /// holds now, and `compare` says how the run differs from that, if that is the question.
    pub fn examine(
        &self,
        probe: &Probe,
        purpose: Purpose,
        replaced: Option<&Snapshot>,
        compare: impl FnOnce(&Run, &Snapshot, &[TestedDraws]) -> Result<Option<Changes>>,
    ) -> Result<Run> {
        let conclude = |run: &mut Run, checked| {
            let Checked { ruling, snapshot, repeatability, tested } = checked;
            let changes = snapshot.as_ref().map_or(Ok(None), |now| compare(run, now, &tested))?;
            let writes = !matches!(purpose, Purpose::Verify { update: false, .. });
            let earlier = replaced.map(|it| it.verdict);
            let facts = GateFacts { writes, earlier, repeatability, changes: changes.as_ref() };
            let gate = GateRuling::of(&facts, &ruling);
            if let Some(snapshot) = snapshot.filter(|_| gate.writes_baseline()) {
                self.write(run, snapshot.portable(), replaced)?;
            }
            run.report.set_gate(shown_path(&self.baseline), &facts, &gate);
            Ok(())
        };
        let (effort, slots) = (&self.probe.effort, &self.probe.effort.begin()?);
        let examination =
            Examination { probe, purpose, effort, slots, spares: None, is_in_folder: false };
        examination.run(self.probe.output.run_dir.as_deref(), conclude)
    }

    /// Writes the frames and then the baseline, so that both are whole wherever it is stopped.
    fn write(&self, run: &Run, snapshot: Snapshot, replaced: Option<&Snapshot>) -> Result<()> {
        let kept = KeptFrames::beside(&self.baseline);
        for &seed in snapshot.seeds.iter().filter(|_| !self.no_frames) {
            kept.add(&run.output(seed)?)?;
        }
        if was_signalled() {
            return Err(Error::Interrupted(run.dir.path().to_owned()));
        }
        write_snapshot(&snapshot, &self.baseline)?;
        replaced.into_iter().for_each(|replaced| kept.forget(replaced, &snapshot));
        Ok(())
    }
}
