//! The warm executor: a process loads the renderer once, and then renders on request.
//!
//! A render that fails as a later call may owe that to the calls before it, as when a GPU's memory
//! runs out, or to values that were replaced. Further renders tell which.

use std::fs;

use super::Executor;
use super::finished_trial::FinishedTrial;
use super::setup::TrialSetup;
use crate::base::{OnFile, Result, Seed};
use crate::trial::{LaterFailure, Reuse, Spec};

/// The number of the trial whose folder takes the renders that only explain a failure.
pub const SCRATCH_TRIAL: usize = 0;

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
    setup: TrialSetup<'a>,
    host: H,
    /// False for a server that is to be started anew for each trial.
    is_shared: bool,
    /// The calls that the present process has made.
    calls: Vec<Call>,
    /// A render that has worked with no draw replaced.
    control: Option<Spec>,
}

#[derive(Clone, Copy)]
struct Call {
    /// None if it failed.
    seed: Option<Seed>,
    /// Whether it is one that the renderer's users could make: it had its own values, and was alone.
    is_ordinary: bool,
}

impl<H: Host> Executor for WarmExecutor<'_, H> {
    fn render(&mut self, number: usize, spec: &Spec, _: &[Spec]) -> Result<FinishedTrial<'_>> {
        self.setup.let_clock_tick(spec);
        let mut trial = self.attempt(number, spec)?;
        if trial.is_lost() && trial.turn.earlier > 0 {
            trial = self.explain_failure(number, trial)?;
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
    pub fn new(setup: TrialSetup<'a>, host: H, is_shared: bool) -> Self {
        Self { setup, host, is_shared, calls: Vec::new(), control: None }
    }

    fn attempt(&mut self, number: usize, spec: &Spec) -> Result<FinishedTrial<'a>> {
        let trial = self.host.attempt(&self.setup, number, spec);
        if !self.is_shared {
            self.restart();
        }
        let trial = trial?;
        if trial.turn.earlier == 0 {
            self.calls.clear();
        }
        let (has_worked, is_ordinary) = (!trial.is_lost(), trial.is_ordinary());
        for &seed in spec.after.iter().chain([&spec.seed]) {
            self.calls.push(Call { seed: has_worked.then_some(seed), is_ordinary });
        }
        if has_worked && spec.is_ordinary() && !spec.is_negative {
            let (side, batch) = (spec.side.clone(), spec.batch.clone());
            self.control.get_or_insert(Spec { side, batch, ..Spec::plain(spec.seed).repeated(1) });
        }
        Ok(trial)
    }

    /// Gives the trial to go on with, after one that has `failed` as a later call.
    fn explain_failure(
        &mut self,
        number: usize,
        failed: FinishedTrial<'a>,
    ) -> Result<FinishedTrial<'a>> {
        let spec = failed.spec.clone();
        // Seed 0 may be refused, but only a first call can show that it is.
        let is_opening = spec.is_plain() && spec.ends.is_some() && failed.is_ordinary();
        let calls = self.calls.clone();
        if failed.may_fail() && !is_opening && failed.is_error_exit() && self.control_works()? {
            return Ok(failed);
        }
        let cause = match failed.check() {
            Ok(()) => format!("with {spec}, the renderer ended without returning"),
            Err(error) => error.to_string(),
        };
        tracing::warn!("{cause}\nthat was not its first call, so it is loaded again");
        let earlier = &calls[..calls.len() - 1];
        let is_its_own = failed.is_ordinary()
            && (is_opening || !spec.may_fail)
            && earlier.iter().all(|call| call.is_ordinary && call.seed.is_some());
        let failure = match is_its_own {
            true => Some(failed.as_later_failure(calls.len())),
            false => self.failure_of_ordinary_calls(earlier)?,
        };
        self.restart();
        fs::remove_dir_all(&failed.folder).on_file("remove", &failed.folder)?;
        let mut trial = self.attempt(number, &spec)?;
        if !trial.is_lost() {
            trial.turn.failed_later = failure.is_none();
            trial.later_failure = failure;
        }
        Ok(trial)
    }

    /// Whether the present process still makes a render that has worked before.
    fn control_works(&mut self) -> Result<bool> {
        let Some(control) = self.control.clone() else { return Ok(true) };
        let trial = self.attempt(SCRATCH_TRIAL, &control)?;
        let has_worked = !trial.is_lost() && trial.turn.earlier > 0;
        trial.discard().map(|()| has_worked)
    }

    /// Has a new process make the `earlier` calls and one more, with no value replaced, and
    /// gives the failure of any but the first.
    fn failure_of_ordinary_calls(&mut self, earlier: &[Call]) -> Result<Option<LaterFailure>> {
        let Some(control) = self.control.clone() else { return Ok(None) };
        let after = earlier.iter().map(|call| call.seed.unwrap_or(control.seed)).collect();
        self.restart();
        let trial = self.attempt(SCRATCH_TRIAL, &Spec { after, ..control })?;
        let failure = trial.failure_of_a_later_call();
        trial.discard().map(|()| failure)
    }
}

impl<H: Host> Drop for WarmExecutor<'_, H> {
    fn drop(&mut self) {
        self.restart();
    }
}
