//! Hosts a function or a model in a worker process, which takes each trial from its input.
//!
//! Its first trial is exactly a fresh one. Each later trial's record begins with a copy of the
//! events of the loading, so that it reads as a fresh one would.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use super::channel::Channel;
use super::disk;
use super::finished_trial::{FinishedTrial, ProcessEnd};
use super::process::ProcessTree;
use super::process::programs::Program;
use super::setup::TrialSetup;
use super::warm::Host;
use crate::base::{OnFile, Result};
use crate::protocol::Event;
use crate::trial::{EVENTS_FILE, LOG_FILE, PLAN_FILE, Spec, Turn};

/// How long a process that is no longer needed gets to clean up after itself.
const TIME_TO_EXIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct WorkerHost {
    worker: Option<Worker>,
    loads: usize,
}

/// A process that holds the loaded renderer.
struct Worker {
    tree: ProcessTree,
    channel: Channel,
    /// Its own program, once it has made a trial.
    program: Option<Program>,
    /// The events that each later trial begins with.
    loading: Vec<u8>,
    /// How many trials it has made.
    trials: usize,
}

impl Host for WorkerHost {
    fn unload(&mut self) {
        if let Some(Worker { mut tree, channel, .. }) = self.worker.take() {
            channel.close();
            tree.wait_until(Some(TIME_TO_EXIT), || false);
        }
    }

    fn attempt<'a>(
        &mut self,
        setup: &TrialSetup<'a>,
        number: usize,
        spec: &Spec,
    ) -> Result<FinishedTrial<'a>> {
        let (mut trial, plan) = setup.prepare(number, spec, |plan, _| {
            plan.stays = true;
            plan.watch_changes = self.worker.is_some() && spec.is_at_low_ends();
        })?;
        let (folder, clock) = (trial.folder.clone(), Instant::now());
        let mut worker = match self.worker.take() {
            Some(worker) => worker.ask_for(&folder)?,
            None => {
                let (channel, input) = Channel::to_child().on_file("open a socket for", &folder)?;
                let tree = setup.start(&trial, &plan, input)?;
                self.loads += 1;
                Worker { tree, channel, program: None, loading: Vec::new(), trials: 0 }
            }
        };
        trial.turn = Turn { load: self.loads, earlier: worker.trials, failed_later: false };

        let (ending, stays) = worker.wait(&folder, setup.limit_for(spec));
        let abandoned = (ending.is_success() && !stays)
            .then(|| worker.tree.wait_for_descendants(trial.target.timeout));
        worker.tree.flush_log();
        let mut activity = worker.tree.take_activity();
        activity.programs.splice(..0, worker.program.take());
        worker.program = activity.programs.first().cloned();
        activity.stays = true;
        self.worker = stays.then_some(worker);

        trial.conclude(ending, clock.elapsed(), &plan, activity, &abandoned.unwrap_or_default())?;
        if let Some(worker) = &mut self.worker {
            if worker.trials == 0 {
                worker.loading = events_of_loading(&trial)?;
            }
            worker.trials += 1;
        }
        Ok(trial)
    }
}

impl Worker {
    fn ask_for(self, folder: &Path) -> Result<Self> {
        let events = folder.join(EVENTS_FILE);
        fs::write(&events, &self.loading).on_file("write", &events)?;
        let log = folder.join(LOG_FILE);
        self.tree.log_to(&log).on_file("create", &log)?;
        // If the process has died meanwhile, the wait for its reply shows how.
        let _ = self.channel.request(&folder.join(PLAN_FILE));
        Ok(self)
    }

    /// Waits for the end of the trial in `folder`, and says whether the process can make another.
    /// It exits instead if it fails to load.
    fn wait(&mut self, folder: &Path, limit: Option<Duration>) -> (ProcessEnd, bool) {
        let (started, mut reply) = (Instant::now(), None);
        self.tree.wait_until(limit, || {
            reply = self.channel.reply().ok().flatten();
            reply.is_some() || disk::excess(folder).is_some()
        });
        // A child that outlives a trial records into that trial, whatever it draws for a later one.
        if let Some(status) = reply.filter(|_| !self.tree.has_busy_descendants()) {
            return (ProcessEnd::Exited(status), true);
        }
        self.channel.close();
        match self.tree.finish(limit, started, folder) {
            ProcessEnd::Exited(status) if status.success() => {
                (ProcessEnd::Exited(reply.unwrap_or(status)), false)
            }
            ending => (ending, false),
        }
    }
}

/// The events from before a process's first call. With them goes whatever the trial could not
/// watch, since the record does not say whether that was used while loading.
fn events_of_loading(first: &FinishedTrial) -> Result<Vec<u8>> {
    let (path, mut events) = (first.folder.join(EVENTS_FILE), Vec::new());
    for line in BufReader::new(File::open(&path).on_file("read", &path)?).split(b'\n') {
        let line = line.on_file("read", &path)?;
        if matches!(serde_json::from_slice(&line), Ok(Event::Call { .. })) {
            break;
        }
        events.extend(line.into_iter().chain([b'\n']));
    }
    for (what, name) in &first.trace.unseen {
        let event = json!({"event": "unseen", "what": what, "name": name});
        events.extend(format!("{event}\n").bytes());
    }
    Ok(events)
}
