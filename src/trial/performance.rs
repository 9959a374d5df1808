//! What a trial's process left behind: how it ended, its events and its frames.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::failure::Attempt;
use super::harvest::Harvest;
use super::process::Ending;
use super::stage::LOG_FILE;
use super::{Objections, RunDir, Spec};
use crate::error::{Error, Result};
use crate::frames::Input;
use crate::probe::Target;
use crate::trace::Trace;

const OUTPUT_FILE: &str = "output.safetensors";

/// A trial whose process has ended, in whatever way.
pub struct Performance<'a> {
    pub(super) target: &'a Target,
    pub(super) dir: &'a RunDir,
    pub(super) spec: Spec,
    pub(super) folder: PathBuf,
    pub(super) ending: Ending,
    pub harvest: Option<Harvest<'a>>,
    pub trace: Trace,
    pub objections: Objections,
    pub started: SystemTime,
    pub took: Duration,
}

impl Performance<'_> {
    fn attempt(&self) -> Attempt<'_> {
        let Self { target, spec, ending, trace, .. } = self;
        let (dir, log) = (self.dir.path(), self.folder.join(LOG_FILE));
        Attempt { target, spec, ending, trace, dir, log }
    }

    /// Whether the process ended well.
    pub fn ending(&self) -> Result<()> {
        self.attempt().check()
    }

    /// Whether the recorder would not take the input, as it would not in any other trial.
    pub fn is_refused(&self) -> bool {
        self.trace.refusal.is_some()
    }

    /// Whether it ended by itself, with an error or a crash.
    pub(super) fn has_failed(&self) -> bool {
        matches!(self.ending, Ending::Exited(status) if !status.success())
    }

    /// As opposed to a crash or a hang.
    pub fn is_error_exit(&self) -> bool {
        self.ending.is_error_exit()
    }

    /// None for a command that is not expected to have any.
    pub fn frames(&mut self) -> Result<Option<Input>> {
        let returned = self.folder.join(OUTPUT_FILE);
        match self.harvest.as_mut().map(Harvest::gather) {
            Some(gathered) => gathered.map_err(|cause| {
                Error::Input(format!("with {}, {cause}{}", self.spec, self.attempt().end_of_log()))
            }),
            None if returned.exists() => Input::open(&[returned]).map(Some),
            None => Err(self.attempt().renderer_failed("ended without returning any frames")),
        }
    }
}
