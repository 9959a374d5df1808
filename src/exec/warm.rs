//! The warm executor: a process loads the renderer once, and then renders on request.

use std::fs;

use super::Executor;
use super::finished_trial::{FinishedTrial, ProcessEnd};
use super::setup::TrialSetup;
use crate::base::{OnFile, Result};
use crate::trial::{Reuse, Spec};

/// Keeps a renderer loaded between trials. There is never a second copy: two may not fit in memory.
pub trait Host: Send {
    /// Makes trial `number`, after loading the renderer if need be.
    fn attempt<'a>(
        &mut self,
        setup: &TrialSetup<'a>,
        number: usize,
        spec: &Spec,
    ) -> Result<FinishedTrial<'a>>;

    fn unload(&mut self);
}

pub struct WarmExecutor<'a, H: Host> {
    pub setup: TrialSetup<'a>,
    pub host: H,
    /// False for a server that is to be started anew for each trial.
    pub is_shared: bool,
}

impl<H: Host> Executor for WarmExecutor<'_, H> {
    fn render(&mut self, number: usize, spec: &Spec, _: &[Spec]) -> Result<FinishedTrial<'_>> {
        self.setup.let_clock_tick(spec);
        let mut trial = self.attempt(number, spec)?;
        if self.setup.needs_true_clock(&trial) {
            trial = self.attempt_again(number, &trial)?;
        }
        let is_tolerated = spec.may_fail && trial.is_error_exit();
        let is_lost = trial.has_failed()
            || matches!(trial.ending, ProcessEnd::TimedOut(_) | ProcessEnd::ServerExited(_));
        // What earlier calls left behind may be the cause, such as a GPU's memory running out.
        if is_lost && !is_tolerated && trial.turn.earlier > 0 {
            let cause = trial.check().err().map(|it| it.to_string()).unwrap_or_default();
            tracing::warn!("{cause}\nthat was not its first call, so it is loaded again");
            self.restart();
            trial = self.attempt_again(number, &trial)?;
            trial.turn.failed_later = true;
        }
        self.setup.note_ended(&trial);
        Ok(trial)
    }

    fn reuse(&self) -> Reuse {
        if self.is_shared { Reuse::Warm } else { Reuse::Fresh }
    }

    fn restart(&mut self) {
        self.host.unload();
    }
}

impl<'a, H: Host> WarmExecutor<'a, H> {
    fn attempt(&mut self, number: usize, spec: &Spec) -> Result<FinishedTrial<'a>> {
        let trial = self.host.attempt(&self.setup, number, spec);
        if !self.is_shared {
            self.restart();
        }
        trial
    }

    fn attempt_again(&mut self, number: usize, lost: &FinishedTrial) -> Result<FinishedTrial<'a>> {
        fs::remove_dir_all(&lost.folder).on_file("remove", &lost.folder)?;
        self.attempt(number, &lost.spec)
    }
}

impl<H: Host> Drop for WarmExecutor<'_, H> {
    fn drop(&mut self) {
        self.restart();
    }
}
