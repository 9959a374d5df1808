//! The attached executor: the Python that started seedprobe holds the renderer, and makes each trial.

use std::time::{Duration, Instant, UNIX_EPOCH};

use super::channel::Channel;
use super::finished_trial::{FinishedTrial, ProcessEnd};
use super::setup::TrialSetup;
use super::warm::SCRATCH_TRIAL;
use super::{CLOCK_TICK, Executor, interrupted};
use crate::base::{Error, Result, bail};
use crate::trial::{PLAN_FILE, Reuse, Spec, Turn};

pub struct AttachedExecutor<'a> {
    setup: TrialSetup<'a>,
    channel: Channel,
    /// A render that has worked with no draw replaced.
    control: Option<Spec>,
}

impl Executor for AttachedExecutor<'_> {
    fn render(&mut self, number: usize, spec: &Spec, _: &[Spec]) -> Result<FinishedTrial<'_>> {
        self.let_second_change(spec);
        let mut trial = self.attempt(number, spec)?;
        if trial.is_lost() && trial.may_fail() {
            trial = self.failed_control()?.unwrap_or(trial);
        } else if spec.is_ordinary() && !trial.is_lost() {
            self.control.get_or_insert_with(|| spec.original().repeated(2));
        }
        self.setup.note_ended(&trial);
        Ok(trial)
    }

    fn reuse(&self) -> Reuse {
        Reuse::Attached
    }
}

impl<'a> AttachedExecutor<'a> {
    pub fn new(setup: TrialSetup<'a>) -> Result<Self> {
        match Channel::to_parent() {
            Ok(channel) => Ok(Self { setup, channel, control: None }),
            Err(_) => bail!("`--attached` is for the Python package; call `seedprobe.check` there"),
        }
    }

    /// Repeats a render that has worked, after a failure that may be from replaced values. If that
    /// fails too, the failure is the renderer's own.
    fn failed_control(&self) -> Result<Option<FinishedTrial<'a>>> {
        let Some(control) = &self.control else { return Ok(None) };
        let trial = self.attempt(SCRATCH_TRIAL, control)?;
        if trial.is_lost() { Ok(Some(trial)) } else { trial.discard().map(|()| None) }
    }

    fn attempt(&self, number: usize, spec: &Spec) -> Result<FinishedTrial<'a>> {
        let (mut trial, plan) = self.setup.prepare(number, spec, |plan, agent| {
            // The order of a set is of use only where the hash seed can be changed.
            plan.watch_sets = false;
            plan.watch_state |= spec.is_plain() && spec.repeat == 1;
            plan.attached = agent.map(|it| it.python_path.to_string_lossy().into_owned());
        })?;
        trial.turn = Turn { load: 0, earlier: number.saturating_sub(1), failed_later: false };
        let lost = |_| Error::Renderer(format!("with {spec}, the renderer's process was lost"));
        let clock = Instant::now();
        self.channel.request(&trial.folder.join(PLAN_FILE)).map_err(lost)?;
        while !interrupted() {
            if let Some(status) = self.channel.reply().map_err(lost)? {
                trial.conclude(
                    ProcessEnd::Exited(status),
                    clock.elapsed(),
                    &plan,
                    Default::default(),
                    &[],
                )?;
                break;
            }
        }
        Ok(trial)
    }

    /// Holds a repeat until the clock shows another second than when its original ended. With no
    /// loading to hide it in, a whole second's wait would be much of a check's time.
    fn let_second_change(&self, spec: &Spec) {
        let into_second = UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let into_second = Duration::from_nanos(into_second.into());
        if self.setup.since_original(spec).is_some_and(|elapsed| elapsed <= into_second) {
            std::thread::sleep(CLOCK_TICK - into_second);
        }
    }
}
