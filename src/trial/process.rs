//! Runs a renderer's process under a time limit, and leaves none of its descendants behind.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::room;

/// Names the plan for the recorder, and marks every descendant as part of that trial.
const PLAN_VARIABLE: &str = "SEEDPROBE_PLAN";

/// How long a renderer gets between being asked to stop and being killed.
const GRACE: Duration = Duration::from_secs(2);
/// A launcher has to reach its scheduler first, and if it is killed its job runs on.
const LAUNCHERS_GRACE: Duration = Duration::from_secs(30);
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
    group: Pid,
    plan: PathBuf,
    exited: mpsc::Receiver<io::Result<ExitStatus>>,
    status: Option<io::Result<ExitStatus>>,
}

impl Family {
    pub fn start(
        mut command: Command,
        plan: &Path,
        [stdout, stderr]: [fs::File; 2],
    ) -> io::Result<Self> {
        command.env(PLAN_VARIABLE, plan).process_group(0);
        let mut child = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn()?;
        let group = Pid::from_raw(child.id().cast_signed());
        let (send, exited) = mpsc::channel();
        thread::spawn(move || send.send(child.wait()));
        Ok(Self { group, plan: plan.to_owned(), exited, status: None })
    }

    /// Returns when `is_done` holds, the process exits, the time is up, or Ctrl-C is pressed.
    pub fn wait_until(&mut self, limit: Option<Duration>, is_done: impl Fn() -> bool) {
        let started = Instant::now();
        let has_time = || limit.is_none_or(|limit| started.elapsed() <= limit);
        while self.status.is_none() && has_time() && !interrupted() && !is_done() {
            self.status = self.exited.recv_timeout(POLL).ok();
        }
    }

    /// Waits for its end, and asks it to stop if that does not come.
    pub fn finish(mut self, limit: Option<Duration>, is_launcher: bool) -> io::Result<Ending> {
        let folder = self.plan.with_file_name("");
        self.wait_until(limit, || room::excess(&folder).is_some());
        if let Some(status) = self.status.take() {
            return status.map(Ending::Exited);
        }
        let cause = room::excess(&folder).map(Ending::Overran).or(limit.map(Ending::TimedOut));
        let ending = cause.filter(|_| !interrupted()).unwrap_or(Ending::Interrupted);
        let _ = killpg(self.group, Signal::SIGTERM);
        let _ = self.exited.recv_timeout(if is_launcher { LAUNCHERS_GRACE } else { GRACE });
        Ok(ending)
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // A signal fails only if its target is already gone, which is the aim.
        let _ = killpg(self.group, Signal::SIGKILL);
        signal_strays(&self.plan, Signal::SIGKILL);
        let _ = self.exited.recv();
    }
}

/// Ends what is still running of a trial whose seedprobe was killed.
pub fn stop_leftovers(plan: &Path) {
    signal_strays(plan, Signal::SIGTERM);
    signal_strays(plan, Signal::SIGKILL);
}

/// Signals all the trial's processes, in whatever group, and waits a little for them to go.
fn signal_strays(plan: &Path, signal: Signal) {
    let mut mark = OsString::from(format!("{PLAN_VARIABLE}="));
    mark.push(plan);
    let is_marked = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        let mut variables = environment.split(|&byte| byte == 0);
        variables.any(|it| it == mark.as_encoded_bytes()).then(|| Pid::from_raw(pid))
    };
    let started = Instant::now();
    while started.elapsed() < GRACE {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let killed = processes.filter_map(is_marked).map(|pid| kill(pid, signal));
        if killed.filter(Result::is_ok).count() == 0 {
            break;
        }
        thread::sleep(POLL);
    }
}
