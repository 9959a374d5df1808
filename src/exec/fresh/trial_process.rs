//! The process of one trial, from its start to the evidence that it leaves.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::head_start::StartLock;
use super::process_tree::ProcessTree;
use super::{FreshExecutor, launch, programs};
use crate::base::{Error, OnFile, Result, shown_path, write_json};
use crate::exec::finished_trial::{FinishedTrial, ProcessEnd};
use crate::exec::written_files::{STDOUT_FILE, WrittenFiles};
use crate::exec::{disk, interrupted};
use crate::target::Sink;
use crate::trace::Trace;
use crate::trial::{
    DeterminismErrors, EVENTS_FILE, LOG_FILE, PLAN_FILE, Spec, plan_for, read_trace,
};

const AGENT_STARTS_WITHIN: Duration = Duration::from_secs(5);

/// How far a file's time may lag behind the clock.
const FILE_TIMES_LAG: Duration = Duration::from_millis(10);

/// A trial whose process is running, or is waiting at its [`StartLock`].
pub struct TrialProcess<'a> {
    /// What is known of it so far. It counts as interrupted until `finish` says otherwise.
    pub trial: FinishedTrial<'a>,
    tree: ProcessTree,
    lock: Option<StartLock>,
    /// Whether bash's `$RANDOM` is given other values.
    alters_shell: bool,
    clock: Instant,
    /// How long it took to reach its lock.
    ready_after: Option<Duration>,
}

impl<'a> TrialProcess<'a> {
    /// Starts trial `number`. If it `is_early`, its Python stops after its imports until `finish`.
    pub fn start(
        executor: &FreshExecutor<'a>,
        number: usize,
        spec: &Spec,
        is_early: bool,
    ) -> Result<Self> {
        let &FreshExecutor { target, dir, true_clock, .. } = executor;
        if interrupted() {
            return Err(Error::Interrupted(dir.path().to_owned()));
        }
        let (folder, mut plan) = (dir.trial(number), plan_for(target, spec));
        if true_clock {
            plan.clock_shift = 0;
        }
        fs::create_dir_all(&folder).on_file("create", &folder)?;
        let plan_file = folder.join(PLAN_FILE);
        write_json(&plan_file, &plan)?;
        let python_path = executor.agent.as_ref().map(|agent| &*agent.python_path);
        let command = launch::renderer(target, &plan, &folder, python_path, executor.options.gpu)?;
        let written = WrittenFiles::watch(target, spec.seed, dir, &folder)?;
        let lock = is_early.then(|| StartLock::close(&folder)).flatten();
        let is_output = target.command().is_some_and(|it| matches!(it.sink, Sink::Stdout));
        let logs = launch::log_files(&folder.join(LOG_FILE), is_output.then_some(STDOUT_FILE))?;
        let trial = FinishedTrial {
            target,
            dir,
            spec: spec.clone(),
            folder,
            ending: ProcessEnd::Interrupted,
            written,
            trace: Trace::default(),
            determinism_errors: DeterminismErrors::default(),
            started: SystemTime::now(),
            took: Duration::ZERO,
            has_true_clock: true_clock,
        };
        let (clock, alters_shell) = (Instant::now(), plan.shell_random().is_some());
        let tree = ProcessTree::start(command, &plan_file, logs, target.launcher.is_none());
        let tree = tree.map_err(|cause| launch::cannot_start(target, &cause))?;
        Ok(Self { trial, tree, lock, alters_shell, clock, ready_after: None })
    }

    /// Lets it render for at most `limit`, and reads what it left.
    pub fn finish(self, limit: Option<Duration>) -> Result<FinishedTrial<'a>> {
        let Self { mut trial, mut tree, lock, alters_shell, mut clock, ready_after } = self;
        let FinishedTrial { target, dir, ref spec, ref folder, .. } = trial;
        if ready_after.is_some() {
            // What the renders before it wrote is not this one's output.
            trial.written = WrittenFiles::watch(target, spec.seed, dir, folder)?;
            trial.started = SystemTime::now();
            std::thread::sleep(FILE_TIMES_LAG);
            clock = Instant::now();
        }
        lock.as_ref().map_or(Ok(()), StartLock::open).on_file("write to", folder)?;
        let ending = tree.finish(limit, target.launcher.is_some());
        let has_succeeded = matches!(ending, ProcessEnd::Exited(status) if status.success());
        let abandoned =
            if has_succeeded { tree.wait_for_descendants(target.timeout) } else { Vec::new() };
        let programs = tree.take_programs();
        drop(tree);
        let took = ready_after.unwrap_or_default() + clock.elapsed();
        tracing::info!(folder = shown_path(folder), %spec, ?ending, ?took, "rendered");
        disk::check_free(folder)?;

        let log = folder.join(LOG_FILE);
        if matches!(ending, ProcessEnd::Exited(_)) {
            if !spec.flags.is_empty() {
                trial.determinism_errors = DeterminismErrors::in_log(&log);
            }
            trial.trace = read_trace(folder)?;
            let mut events = programs::events(programs, &trial.trace, folder, alters_shell);
            events.retain(|_| spec.watched);
            events.extend(abandoned.iter().map(|name| json!({"event": "abandoned", "name": name})));
            add_events(&mut trial.trace, folder, &events)?;
            trial.trace.trust(&target.trust);
        }
        let _ = disk::shorten(&log);
        Ok(FinishedTrial { ending, took, ..trial })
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

/// Adds what was seen from outside the processes to their own record, on disk too.
fn add_events(trace: &mut Trace, folder: &Path, events: &[Value]) -> Result<()> {
    let path = folder.join(EVENTS_FILE);
    let lines = String::from_iter(events.iter().map(|it| format!("{it}\n")));
    if !lines.is_empty() {
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(lines.as_bytes())).on_file("write", &path)?;
    }
    trace.read_more(lines.as_bytes()).on_file("read", &path)
}
