//! Runs a sweep's trials, as many at once as the user allows.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use super::{Job, Journal, Ownership, Record, Sweep};
use crate::error::{Error, Result};
use crate::trial::{CLOCK_TICK, Stage, interrupted};

/// One for each trial that may run at a time, with the GPU that it is given.
pub struct Slots(Vec<Option<String>>);

impl Slots {
    /// By default one job for each GPU. More jobs than GPUs share them.
    pub fn new(jobs: Option<u16>, gpus: &[String]) -> Self {
        let count = jobs.map_or(gpus.len().max(1), usize::from);
        Self((0..count).map(|slot| gpus.get(slot % gpus.len().max(1)).cloned()).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// Is told how the sweep is getting on.
pub trait Watcher: Sync {
    /// This many more trials are to run, and this many more were finished before.
    fn planned(&self, pending: usize, finished: usize);
    fn ended(&self, record: &Record);
}

/// Returns how many of the jobs the journal had already. Ctrl-C leaves the others unfinished.
pub fn run(
    sweep: &Sweep,
    stages: &[Stage],
    jobs: &[Job],
    journal: &mut Journal,
    watcher: &impl Watcher,
) -> Result<usize> {
    let pending: Vec<_> = jobs.iter().filter(|job| journal.finished(&job.key).is_none()).collect();
    let resumed = jobs.len() - pending.len();
    watcher.planned(pending.len(), resumed);
    let workers = pending.len();
    let pool = Pool {
        sweep,
        stages,
        pending: Mutex::new(pending.into_iter()),
        journal: Mutex::new(journal),
        turns: sweep.seeds.iter().map(|seed| (seed.0, Mutex::default())).collect(),
        first_ended: Mutex::default(),
        has_failed: AtomicBool::new(false),
    };
    thread::scope(|scope| {
        let start = |gpu: &Option<String>| {
            let (pool, gpu) = (&pool, gpu.clone());
            scope.spawn(move || {
                let work = pool.work(gpu.as_deref(), watcher);
                work.inspect_err(|_| pool.has_failed.store(true, Ordering::Relaxed))
            })
        };
        let threads: Vec<_> = sweep.slots.0.iter().take(workers).map(start).collect();
        let mut ends = threads.into_iter().map(thread::ScopedJoinHandle::join);
        ends.try_for_each(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    Ok(resumed)
}

struct Pool<'a> {
    sweep: &'a Sweep,
    stages: &'a [Stage<'a>],
    pending: Mutex<std::vec::IntoIter<&'a Job>>,
    journal: Mutex<&'a mut Journal>,
    /// Trials that write to a path with only their seed in it take turns.
    turns: HashMap<u64, Mutex<()>>,
    first_ended: Mutex<Option<Instant>>,
    has_failed: AtomicBool,
}

impl Pool<'_> {
    fn work(&self, gpu: Option<&str>, watcher: &impl Watcher) -> Result<()> {
        while !interrupted() && !self.has_failed.load(Ordering::Relaxed) {
            let Some(job) = locked(&self.pending).next() else { break };
            let (stage, measure) = (&self.stages[job.variant], &self.sweep.measure);
            let is_shared = measure.ownership(stage.target()) != Ownership::ByFolder;
            let _turn = self.turns.get(&job.key.seed.0).filter(|_| is_shared).map(locked);
            let first_ended = *locked(&self.first_ended);
            if let Some(ended) = first_ended.filter(|_| job.spec.repeat > 0) {
                thread::sleep(CLOCK_TICK.saturating_sub(ended.elapsed()));
            }
            let unmeasured = locked(&self.journal).take(&job.key).filter(|_| !is_shared);
            let outcome = match unmeasured {
                Some(record) => measure.again(stage, job, record, gpu).map(|it| (it, Vec::new())),
                None => {
                    let number = locked(&self.journal).next_number();
                    measure.run(stage, job, number, gpu)
                }
            };
            let (record, modules) = match outcome {
                Err(Error::Interrupted(_)) => break,
                outcome => outcome?,
            };
            locked(&self.first_ended).get_or_insert_with(Instant::now);
            watcher.ended(&record);
            locked(&self.journal).add(record, &modules)?;
        }
        Ok(())
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
