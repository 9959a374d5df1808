//! Runs a sweep's trials, as many at once as the user allows.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::Instant;

use super::measure::{Measurement, Ownership};
use super::{Job, Journal, Sweep};
use crate::base::{Error, Result, Seed};
use crate::exec::{CLOCK_TICK, ExecOptions, Executor, executor_for, interrupted};
use crate::facts::TrialRecord;
use crate::trial::RunDir;

/// Is told how the sweep is getting on.
pub trait Watcher: Sync {
    /// Announces `trials`, and `each` more for every source. There are up to `most` of those, and the
    /// `first` trials will show them.
    fn forecast(&self, trials: usize, each: usize, most: usize, first: usize);
    /// Announces how many sources there are, and how many trials that makes in all.
    fn found_sources(&self, sources: usize, trials: usize);
    /// Announces `pending` more trials to run, and `finished` more that the journal had already.
    fn planned(&self, pending: usize, finished: usize);
    fn ended(&self, record: &TrialRecord);
}

/// Runs the jobs that the journal lacks, until Ctrl-C. Returns how many it had already.
pub(super) fn run(
    sweep: &Sweep,
    jobs: &[Job],
    journal: &mut Journal,
    watcher: &dyn Watcher,
) -> Result<usize> {
    let pending = VecDeque::from_iter(jobs.iter().filter(|it| journal.finished(&it.key).is_none()));
    let (dir, resumed) = (&journal.dir().clone(), jobs.len() - pending.len());
    watcher.planned(pending.len(), resumed);
    // Making an executor writes the agent's files, so all are made before any trial reads them.
    let mut slots = Vec::new();
    for gpu in sweep.slots.gpus().take(pending.len()) {
        let options = ExecOptions { is_long_job: true, gpu, ..ExecOptions::default() };
        let executors = sweep.variants.iter().map(|it| executor_for(&it.target, dir, options));
        slots.push((gpu, executors.collect::<Result<_>>()?));
    }
    let (pending, journal) = (Mutex::new(pending), Mutex::new(journal));
    let seed_locks = sweep.seeds.iter().map(|&seed| (seed, Mutex::default())).collect();
    let first_ended = OnceLock::new();
    let pool = &Pool { sweep, dir, watcher, pending, journal, seed_locks, first_ended };
    thread::scope(|scope| {
        // After an error, the other slots finish the trials that they have, and begin no more.
        let stop = |_: &Error| locked(&pool.pending).clear();
        let start = |(gpu, own)| scope.spawn(move || pool.work(gpu, own).inspect_err(stop));
        let mut ends = Vec::from_iter(slots.into_iter().map(start)).into_iter().map(|it| it.join());
        ends.try_for_each(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    Ok(resumed)
}

/// What the slots share.
struct Pool<'a> {
    sweep: &'a Sweep,
    dir: &'a RunDir,
    watcher: &'a dyn Watcher,
    pending: Mutex<VecDeque<&'a Job>>,
    journal: Mutex<&'a mut Journal>,
    /// Keeps two trials of one seed from writing at once to a path that has only the seed in it.
    seed_locks: HashMap<Seed, Mutex<()>>,
    first_ended: OnceLock<Instant>,
}

impl Pool<'_> {
    /// Runs jobs in one slot until none are left. The slot has an executor for each variant.
    fn work(&self, gpu: Option<&str>, mut executors: Vec<Box<dyn Executor + '_>>) -> Result<()> {
        while !interrupted() {
            let Some(Job { key, variant, spec }) = locked(&self.pending).pop_front() else { break };
            let (measure, target) = (&self.sweep.measure, &self.sweep.variants[*variant].target);
            let is_shared = measure.ownership(target) != Ownership::ByFolder;
            let _lock = self.seed_locks.get(&key.seed).filter(|_| is_shared).map(locked);
            if let Some(ended) = self.first_ended.get().filter(|_| spec.repeat > 0) {
                thread::sleep(CLOCK_TICK.saturating_sub(ended.elapsed()));
            }
            let unmeasured = locked(&self.journal).take(key).filter(|_| !is_shared);
            let is_rendered = unmeasured.is_some();
            let new = || TrialRecord::new(key.clone(), locked(&self.journal).next_number());
            let mut record = unmeasured.unwrap_or_else(new);
            let (dir, folder) = (self.dir, &self.dir.trial(record.number));
            let measurement = Measurement { measure, target, spec, dir, folder, gpu };
            let measured = match is_rendered {
                true => measurement.retry(&mut record).map(|()| Vec::new()),
                false => measurement.run(&mut *executors[*variant], &mut record),
            };
            let modules = match measured {
                Err(Error::Interrupted(_)) => break,
                measured => measured?,
            };
            self.first_ended.get_or_init(Instant::now);
            self.watcher.ended(&record);
            locked(&self.journal).add(record, &modules)?;
        }
        Ok(())
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
