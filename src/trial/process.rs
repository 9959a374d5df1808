//! Runs a renderer's process under a time limit, and leaves none of its descendants behind.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::programs::Program;
use super::room;
use super::tracer::Tracer;

/// Names the plan for the recorder, and marks every descendant as part of that trial.
const PLAN_VARIABLE: &str = "SEEDPROBE_PLAN";

/// How long a renderer gets between being asked to stop and being killed.
const GRACE: Duration = Duration::from_secs(2);
/// A launcher has to reach its scheduler first, and if it is killed its job runs on.
const LAUNCHERS_GRACE: Duration = Duration::from_secs(30);
const LEAST_WAIT_FOR_DESCENDANTS: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
    /// It was stopped for what this says that it did.
    Overran(String),
    Interrupted,
}

impl Ending {
    /// As opposed to a crash or a hang.
    pub fn is_error_exit(&self) -> bool {
        matches!(self, Self::Exited(status) if status.code().is_some_and(|code| code != 0))
    }
}

/// Renderers run in process groups of their own, which the terminal's Ctrl-C does not reach.
pub fn catch_interrupts() -> io::Result<()> {
    let hangup = Some(SIGHUP).filter(|_| !ignores_hangup());
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

/// True under `nohup`, whose purpose a handler would defeat.
fn ignores_hangup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// A process and its descendants, none of which outlives this.
pub struct Family {
    tracer: Tracer,
    plan: PathBuf,
    status: Option<ExitStatus>,
    started: Instant,
}

impl Family {
    pub fn start(
        mut command: Command,
        plan: &Path,
        [stdout, stderr]: [fs::File; 2],
        is_traced: bool,
    ) -> io::Result<Self> {
        command.env(PLAN_VARIABLE, plan).process_group(0);
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        let tracer = Tracer::spawn(command, is_traced)?;
        Ok(Self { tracer, plan: plan.to_owned(), status: None, started: Instant::now() })
    }

    fn group(&self) -> Pid {
        Pid::from_raw(self.tracer.root)
    }

    /// Returns when `is_done` holds, the process exits, the time is up, or Ctrl-C is pressed.
    pub fn wait_until(&mut self, limit: Option<Duration>, is_done: impl Fn() -> bool) {
        let started = Instant::now();
        let has_time = || limit.is_none_or(|limit| started.elapsed() <= limit);
        while self.status.is_none() && has_time() && !interrupted() && !is_done() {
            self.status = self.tracer.exited.recv_timeout(POLL).ok();
        }
    }

    /// Waits for the end of the first process, and asks them all to stop if that does not come.
    pub fn finish(&mut self, limit: Option<Duration>, is_launcher: bool) -> Ending {
        let folder = self.plan.with_file_name("");
        self.wait_until(limit, || room::excess(&folder).is_some());
        if let Some(status) = self.status {
            return Ending::Exited(status);
        }
        let cause = room::excess(&folder).map(Ending::Overran).or(limit.map(Ending::TimedOut));
        let ending = cause.filter(|_| !interrupted()).unwrap_or(Ending::Interrupted);
        let _ = killpg(self.group(), Signal::SIGTERM);
        let _ = self.tracer.exited.recv_timeout(if is_launcher { LAUNCHERS_GRACE } else { GRACE });
        ending
    }

    /// Waits for the descendants that may still be writing: for `limit`, or else for as long again as
    /// the render took. Returns the names of those that have not ended by then.
    pub fn wait_for_descendants(&self, limit: Option<Duration>) -> Vec<String> {
        let limit = limit.unwrap_or(self.started.elapsed().max(LEAST_WAIT_FOR_DESCENDANTS));
        let (since, folder) = (Instant::now(), self.plan.with_file_name(""));
        let may_write = |program: &Program| program.installed_name().as_deref() != Some("sleep");
        loop {
            let before = self.members();
            let programs =
                before.iter().map(|pid| Program::running_as(pid.as_raw().cast_unsigned()));
            let names: Vec<_> = programs.filter(may_write).map(|program| program.name()).collect();
            // A process may fork and end while the list is being made.
            let is_over = names.is_empty() && self.members() == before;
            if is_over
                || since.elapsed() > limit
                || interrupted()
                || room::excess(&folder).is_some()
            {
                return names;
            }
            thread::sleep(POLL);
        }
    }

    /// The processes that are alive, in whatever group.
    fn members(&self) -> Vec<Pid> {
        let traced = self.tracer.seen().running.clone();
        let is_member = |&pid: &Pid| {
            traced.contains(&pid.as_raw())
                || getpgid(Some(pid)) == Ok(self.group())
                || is_marked(pid, &self.plan)
        };
        // One that has ended, and that nobody has waited for, has no executable.
        processes()
            .filter(is_member)
            .filter(|pid| fs::read_link(format!("/proc/{pid}/exe")).is_ok())
            .collect()
    }

    /// Each program that has started so far.
    pub fn take_programs(&self) -> Vec<Program> {
        std::mem::take(&mut self.tracer.seen().programs)
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // A signal fails only if its target is already gone, which is the aim.
        let _ = killpg(self.group(), Signal::SIGKILL);
        signal_until_gone(|| self.members(), Signal::SIGKILL);
        while self.tracer.exited.recv_timeout(GRACE).is_ok() {}
    }
}

/// Ends what is still running of a trial whose seedprobe was killed.
pub fn stop_leftovers(plan: &Path) {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        signal_until_gone(|| processes().filter(|&pid| is_marked(pid, plan)).collect(), signal);
    }
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
}

/// Whether its environment names `plan`, as that of each process in the trial does.
fn is_marked(pid: Pid, plan: &Path) -> bool {
    let mut mark = OsString::from(format!("{PLAN_VARIABLE}="));
    mark.push(plan);
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|it| it == mark.as_encoded_bytes())
}

/// Gives up after a little while.
fn signal_until_gone(find: impl Fn() -> Vec<Pid>, signal: Signal) {
    let started = Instant::now();
    while started.elapsed() < GRACE
        && find().into_iter().filter(|&pid| kill(pid, signal).is_ok()).count() > 0
    {
        thread::sleep(POLL);
    }
}
