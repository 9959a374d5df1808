//! The process of one trial, from its start to the evidence that it leaves.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use super::head_start::StartLock;
use crate::base::{OnFile, Result};
use crate::exec::finished_trial::FinishedTrial;
use crate::exec::process::ProcessTree;
use crate::exec::setup::TrialSetup;
use crate::exec::written_files::WrittenFiles;
use crate::protocol::Plan;
use crate::trial::Spec;

const AGENT_STARTS_WITHIN: Duration = Duration::from_secs(5);

/// How far a file's time may lag behind the clock.
const FILE_TIMES_LAG: Duration = Duration::from_millis(10);

/// A trial whose process is running, or is waiting at its [`StartLock`].
pub struct TrialProcess<'a> {
    /// What is known of it so far.
    pub trial: FinishedTrial<'a>,
    plan: Plan,
    tree: ProcessTree,
    lock: Option<StartLock>,
    clock: Instant,
    /// How long it took to reach its lock.
    ready_after: Option<Duration>,
}

impl<'a> TrialProcess<'a> {
    /// Starts trial `number`. If it `is_early`, its Python stops after its imports until `finish`.
    pub fn start(
        setup: &TrialSetup<'a>,
        number: usize,
        spec: &Spec,
        is_early: bool,
    ) -> Result<Self> {
        let (trial, plan) = setup.prepare(number, spec, |_, _| {})?;
        let lock = is_early.then(|| StartLock::close(&trial.folder)).flatten();
        let (clock, tree) = (Instant::now(), setup.start(&trial, &plan, Stdio::null())?);
        Ok(Self { trial, plan, tree, lock, clock, ready_after: None })
    }

    /// Lets it render for at most `limit`, and reads what it left.
    pub fn finish(self, limit: Option<Duration>) -> Result<FinishedTrial<'a>> {
        let Self { mut trial, plan, mut tree, lock, mut clock, ready_after } = self;
        let FinishedTrial { target, dir, ref spec, ref folder, .. } = trial;
        if ready_after.is_some() {
            // What the renders before it wrote is not this one's output.
            trial.written = WrittenFiles::watch(target, spec.seed, dir, folder)?;
            trial.started = SystemTime::now();
            std::thread::sleep(FILE_TIMES_LAG);
            clock = Instant::now();
        }
        lock.as_ref().map_or(Ok(()), StartLock::open).on_file("write to", folder)?;
        let ending = tree.finish(limit, Instant::now(), folder);
        let abandoned = if ending.is_success() {
            tree.wait_for_descendants(target.timeout)
        } else {
            Vec::new()
        };
        let activity = tree.take_activity();
        drop(tree);
        let took = ready_after.unwrap_or_default() + clock.elapsed();
        trial.conclude(ending, took, &plan, activity, &abandoned).map(|()| trial)
    }

    pub fn is_early(&self) -> bool {
        self.ready_after.is_some()
    }

    /// Whether it will wait for its turn. A Python that has not said so by now has no agent.
    pub fn will_wait(&mut self) -> bool {
        let Some(lock) = &self.lock else { return false };
        self.tree.wait_until(Some(AGENT_STARTS_WITHIN), || lock.has("loaded"));
        lock.has("loaded")
    }

    /// Returns once it waits for its turn, or has ended, or has had `limit` to get there.
    pub fn let_import(&mut self, limit: Option<Duration>) {
        let Some(lock) = &self.lock else { return };
        let left = limit.map(|limit| limit.saturating_sub(self.clock.elapsed()));
        self.tree.wait_until(left, || lock.has("waiting"));
        self.ready_after = Some(self.clock.elapsed());
    }

    /// Ends a waiting process that turns out not to be needed, and removes its folder.
    pub fn cancel(self) {
        drop(self.tree);
        let _ = fs::remove_dir_all(self.trial.folder);
    }
}
