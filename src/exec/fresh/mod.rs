//! The fresh executor: a new process for each trial.

mod head_start;
mod trial_process;

use std::collections::VecDeque;

use self::head_start::group_size;
pub use self::head_start::has_plain_seeds;
use self::trial_process::TrialProcess;
use super::Executor;
use super::finished_trial::FinishedTrial;
use super::setup::TrialSetup;
use crate::base::Result;
use crate::trial::Spec;

pub struct FreshExecutor<'a> {
    setup: TrialSetup<'a>,
    /// The trials that have a head start, and wait for their turn.
    early: VecDeque<TrialProcess<'a>>,
    /// Whether a repeat may no longer have a head start. See [`has_plain_seeds`].
    repeats_late: bool,
    loads: usize,
}

impl Executor for FreshExecutor<'_> {
    fn render(&mut self, number: usize, spec: &Spec, later: &[Spec]) -> Result<FinishedTrial<'_>> {
        if self.early.front().is_some_and(|next| next.trial.spec != *spec) {
            self.cancel_from(0);
        }
        let process = match self.early.pop_front() {
            Some(process) => process,
            None => self.start_group(number, spec, later)?,
        };
        self.setup.let_clock_tick(spec);
        let (was_early, limit) = (process.is_early(), self.setup.limit_for(spec));
        let mut finished = process.finish(limit)?;
        self.loads += 1;
        if was_early && finished.has_failed() && !finished.is_error_exit() {
            tracing::warn!("{spec} was killed; if memory ran out, `--no-head-start` needs less");
        }
        if was_early && !has_plain_seeds(&finished.trace, spec.seed) {
            self.repeats_late = true;
            self.cancel_from(self.early.iter().take_while(|it| it.trial.spec.repeat == 0).count());
        }
        self.setup.note_ended(&finished);
        finished.turn.load = self.loads;
        Ok(finished)
    }
}

impl<'a> FreshExecutor<'a> {
    pub fn new(setup: TrialSetup<'a>) -> Self {
        Self { setup, early: VecDeque::new(), repeats_late: false, loads: 0 }
    }

    /// Starts `spec`, and with it as many of `later` as may have a head start. None renders until
    /// all have done their imports: on a busy machine, threads may take turns and hide their race.
    fn start_group(
        &mut self,
        number: usize,
        spec: &Spec,
        later: &[Spec],
    ) -> Result<TrialProcess<'a>> {
        let setup = &self.setup;
        let allowed = later.iter().take_while(|it| !self.repeats_late || it.repeat == 0).count();
        let count = if allowed == 0 { 0 } else { allowed.min(group_size(setup.target) - 1) };
        setup.let_clock_tick(spec);
        let mut first = TrialProcess::start(setup, number, spec, count > 0)?;
        if first.will_wait() {
            for (spec, number) in later[..count].iter().zip(number + 1..) {
                self.early.push_back(TrialProcess::start(setup, number, spec, true)?);
            }
            let limit = setup.limit_for(spec);
            self.early.iter_mut().chain([&mut first]).for_each(|trial| trial.let_import(limit));
        }
        Ok(first)
    }

    /// Ends the waiting processes from this place on. None of them has run any of the user's code.
    fn cancel_from(&mut self, place: usize) {
        self.early.drain(place..).for_each(TrialProcess::cancel);
    }
}

impl Drop for FreshExecutor<'_> {
    fn drop(&mut self) {
        self.cancel_from(0);
    }
}
