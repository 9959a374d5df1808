//! The fresh executor: a new process for each trial.

mod head_start;
mod launch;
mod process_tree;
mod programs;
#[expect(unsafe_code, reason = "tracing has no safe interface")]
mod tracer;
mod trial_process;

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::time::{Duration, Instant};

use self::head_start::{group_size, has_plain_seeds};
pub use self::launch::run_scorer;
pub use self::process_tree::stop_leftovers;
use self::trial_process::TrialProcess;
use super::agent::Agent;
use super::finished_trial::FinishedTrial;
use super::{CLOCK_TICK, ExecOptions, Executor};
use crate::base::{OnFile, Result};
use crate::protocol::Pick;
use crate::target::{Renderer, Target};
use crate::trial::{RunDir, Spec};

/// The time limit of the first render.
const FIRST_LIMIT: Duration = Duration::from_secs(3600);
/// A later render may take this many times as long as the first, and `SLACK` more.
const TIMES_THE_FIRST: u32 = 10;
const SLACK: Duration = Duration::from_secs(60);

pub struct FreshExecutor<'a> {
    target: &'a Target,
    dir: &'a RunDir,
    options: ExecOptions<'a>,
    agent: Option<Agent>,
    /// Whether repeats are told the true time, for a renderer that fails at any other.
    true_clock: bool,
    first_took: Option<Duration>,
    ended: HashMap<Spec, Instant>,
    /// The trials that have a head start, and wait for their turn.
    early: VecDeque<TrialProcess<'a>>,
    /// Whether a repeat may no longer have a head start. See [`has_plain_seeds`].
    repeats_late: bool,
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
        self.let_clock_tick(spec);
        let (was_early, limit) = (process.is_early(), self.limit_for(spec));
        let mut finished = process.finish(limit)?;
        // A signed request or a licence may need the true date.
        if finished.has_failed() && finished.trace.reads_time && !self.options.never_reruns {
            tracing::warn!("{spec} failed at an earlier date, so it runs again at the true one");
            self.true_clock = true;
            self.cancel_from(0);
            fs::remove_dir_all(&finished.folder).on_file("remove", &finished.folder)?;
            finished = TrialProcess::start(self, number, spec, false)?.finish(limit)?;
        } else if was_early && finished.has_failed() && !finished.is_error_exit() {
            tracing::warn!("{spec} was killed; if memory ran out, `--no-head-start` needs less");
        }
        if was_early && !has_plain_seeds(&finished.trace, spec.seed) {
            self.repeats_late = true;
            self.cancel_from(self.early.iter().take_while(|it| it.trial.spec.repeat == 0).count());
        }
        self.first_took.get_or_insert(finished.took);
        self.ended.insert(spec.clone(), Instant::now());
        Ok(finished)
    }
}

impl<'a> FreshExecutor<'a> {
    pub fn new(target: &'a Target, dir: &'a RunDir, options: ExecOptions<'a>) -> Result<Self> {
        let runs_python = matches!(target.renderer, Renderer::Python(_) | Renderer::Command(_));
        let agent = runs_python.then(|| Agent::install(&dir.path().join("agent"))).transpose()?;
        let (true_clock, first_took, ended, early, repeats_late) = Default::default();
        Ok(Self { target, dir, options, agent, true_clock, first_took, ended, early, repeats_late })
    }

    /// Starts `spec`, and with it as many of `later` as may have a head start. None renders until
    /// all have done their imports: on a busy machine, threads may take turns and hide their race.
    fn start_group(
        &mut self,
        number: usize,
        spec: &Spec,
        later: &[Spec],
    ) -> Result<TrialProcess<'a>> {
        let allowed = later.iter().take_while(|it| !self.repeats_late || it.repeat == 0).count();
        let count = if allowed == 0 { 0 } else { allowed.min(group_size(self.target) - 1) };
        self.let_clock_tick(spec);
        let mut first = TrialProcess::start(self, number, spec, count > 0)?;
        if first.will_wait() {
            for (spec, number) in later[..count].iter().zip(number + 1..) {
                self.early.push_back(TrialProcess::start(self, number, spec, true)?);
            }
            let limit = self.limit_for(spec);
            self.early.iter_mut().chain([&mut first]).for_each(|trial| trial.let_import(limit));
        }
        Ok(first)
    }

    /// Ends the waiting processes from this place on. None of them has run any of the user's code.
    fn cancel_from(&mut self, place: usize) {
        self.early.drain(place..).for_each(TrialProcess::cancel);
    }

    fn let_clock_tick(&self, spec: &Spec) {
        if let Some(original) = self.ended.get(&spec.repeated(0)) {
            std::thread::sleep(CLOCK_TICK.saturating_sub(original.elapsed()));
        }
    }

    fn limit_for(&self, spec: &Spec) -> Option<Duration> {
        // The first render says nothing about the time that picking values or hashing ops takes,
        // or about the wait in a cluster's queue.
        let picks = spec.held.iter().chain(&spec.perturbation).any(|it| it.pick != Pick::Any);
        let slack = if picks { FIRST_LIMIT } else { SLACK };
        let target = self.target;
        let has_default =
            !self.options.is_long_job && spec.ops.is_none() && target.launcher.is_none();
        let default = self.first_took.map_or(FIRST_LIMIT, |took| took * TIMES_THE_FIRST + slack);
        target.timeout.or(has_default.then_some(default))
    }
}

impl Drop for FreshExecutor<'_> {
    fn drop(&mut self) {
        self.cancel_from(0);
    }
}
