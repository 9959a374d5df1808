//! Runs a renderer's process under a time limit, and leaves none of its descendants behind.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, thread};

use itertools::Itertools;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};
use sysinfo::{ProcessRefreshKind, RefreshKind, System, UpdateKind};

use super::confinement::Confinement;
use super::log::Log;
use super::orphan_guard::OrphanGuard;
use super::programs::Program;
use super::tracer::{Activity, Tracer};
use crate::exec::finished_trial::ProcessEnd;
use crate::exec::{disk, interrupted};
use crate::protocol::Plan;
use crate::trial::PLAN_FILE;

/// Names the plan for the recorder, and marks every descendant as part of that trial.
const PLAN_VARIABLE: &str = "SEEDPROBE_PLAN";

/// How long a renderer gets between being asked to stop and being killed.
const GRACE: Duration = Duration::from_secs(2);
/// The same for a launcher, which must first cancel its job: if it is killed, the job runs on.
const LAUNCHERS_GRACE: Duration = Duration::from_secs(30);
const LEAST_WAIT_FOR_DESCENDANTS: Duration = Duration::from_secs(10);
/// How often in a row all threads must be found asleep for the processes to be idle.
const IDLE_LOOKS: u32 = 3;
/// The time since the last sign of life is at most the time since the start, divided by this.
const SIGNS_OF_LIFE: u32 = 100;
const POLL: Duration = Duration::from_millis(20);

/// Where a process prints.
pub struct Outlets {
    pub stdout: Stdio,
    pub stderr: Stdio,
    pub log: Log,
}

/// How closely a process tree is kept.
pub enum Supervision {
    /// Its end is waited for.
    Plain,
    /// The same for a launcher, which needs time to cancel its job.
    Launcher,
    /// Each program that it starts is seen. It may be confined as well, and tapped under a plan.
    Traced(Option<Confinement>, Option<Box<Plan>>),
}

/// A process and its descendants, none of which outlives this.
pub struct ProcessTree {
    tracer: Tracer,
    plan: PathBuf,
    status: Option<ExitStatus>,
    started: Instant,
    grace: Duration,
    guard: Option<OrphanGuard>,
    log: Log,
    /// When the plan was last touched.
    last_seen: Instant,
}

impl ProcessTree {
    pub fn start(
        mut command: Command,
        plan: &Path,
        Outlets { stdout, stderr, log }: Outlets,
        supervision: Supervision,
    ) -> io::Result<Self> {
        command.env(PLAN_VARIABLE, plan).process_group(0).stdout(stdout).stderr(stderr);
        let (tracer, grace) = match supervision {
            Supervision::Plain => (Tracer::spawn(command, false, None, None)?, GRACE),
            Supervision::Launcher => (Tracer::spawn(command, false, None, None)?, LAUNCHERS_GRACE),
            Supervision::Traced(confinement, plan) => {
                (Tracer::spawn(command, true, confinement, plan)?, GRACE)
            }
        };
        let started = Instant::now();
        let mut tree = Self {
            tracer,
            plan: plan.to_owned(),
            status: None,
            started,
            grace,
            guard: None,
            log,
            last_seen: started,
        };
        if !tree.tracer.is_traced {
            tree.guard = Some(OrphanGuard::start(tree.group(), grace)?);
        }
        Ok(tree)
    }

    fn group(&self) -> Pid {
        Pid::from_raw(self.tracer.root)
    }

    /// Returns when `is_done` holds, the process exits, the time is up, or Ctrl-C is pressed.
    pub fn wait_until(&mut self, limit: Option<Duration>, mut is_done: impl FnMut() -> bool) {
        let started = Instant::now();
        let has_time = || limit.is_none_or(|limit| started.elapsed() <= limit);
        while self.status.is_none() && has_time() && !interrupted() && !is_done() {
            self.status = self.tracer.exited.recv_timeout(POLL).ok();
            self.show_life();
        }
    }

    /// Touches the plan now and then. Should seedprobe be killed, that tells `clean` until when the
    /// files in `{out}` were the renderer's.
    fn show_life(&mut self) {
        if self.last_seen.elapsed() * SIGNS_OF_LIFE >= self.started.elapsed() {
            self.last_seen = Instant::now();
            let _ =
                fs::File::open(&self.plan).and_then(|plan| plan.set_modified(SystemTime::now()));
        }
    }

    /// Writes to the log all that has been printed so far.
    pub fn flush_log(&self) {
        self.log.flush();
    }

    /// Sends all that is printed from now on to another log.
    pub fn log_to(&self, path: &Path) -> io::Result<()> {
        self.log.continue_in(path)
    }

    /// Waits for the end of the first process, and asks them all to stop if that has not come by
    /// `limit` after `since`, or if they write too much to `folder`.
    pub fn finish(&mut self, limit: Option<Duration>, since: Instant, folder: &Path) -> ProcessEnd {
        let left = limit.map(|limit| limit.saturating_sub(since.elapsed()));
        self.wait_until(left, || disk::excess(folder).is_some());
        if let Some(status) = self.status {
            self.flush_log();
            return ProcessEnd::Exited(status);
        }
        let cause =
            disk::excess(folder).map(ProcessEnd::Overran).or(limit.map(ProcessEnd::TimedOut));
        let ending = cause.filter(|_| !interrupted()).unwrap_or(ProcessEnd::Interrupted);
        self.ask_to_stop();
        self.flush_log();
        ending
    }

    /// Signals the processes to end, and gives the first some time for that.
    pub fn ask_to_stop(&self) {
        let _ = killpg(self.group(), Signal::SIGTERM);
        if self.status.is_none() {
            let _ = self.tracer.exited.recv_timeout(self.grace);
        }
    }

    /// How the first process ended, if a wait has found that it has.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    /// Returns once no thread has been at work for a few moments, or after `limit`.
    pub fn wait_until_idle(&mut self, limit: Duration) {
        let (started, mut idle_looks) = (Instant::now(), 0);
        while idle_looks < IDLE_LOOKS && started.elapsed() < limit && !interrupted() {
            self.wait_until(Some(POLL), || false);
            idle_looks =
                if self.members().into_iter().any(is_at_work) { 0 } else { idle_looks + 1 };
        }
    }

    /// Waits for the descendants that may still be writing: for `limit`, or else for as long again as
    /// the render took. Returns the names of those that have not ended by then.
    pub fn wait_for_descendants(&self, limit: Option<Duration>) -> Vec<String> {
        let limit = limit.unwrap_or(self.started.elapsed().max(LEAST_WAIT_FOR_DESCENDANTS));
        let (since, folder) = (Instant::now(), self.plan.with_file_name(""));
        let may_write = |program: &Program| program.installed_name().as_deref() != Some("sleep");
        loop {
            let before = self.members();
            let programs = before.iter().map(|pid| Program::running_as(pid.as_raw()));
            let names: Vec<_> = programs.filter(may_write).map(|program| program.name()).collect();
            // A process may fork and end while the list is being made.
            let is_over = names.is_empty() && self.members() == before;
            let must_stop = since.elapsed() > limit || interrupted();
            if is_over || must_stop || disk::excess(&folder).is_some() {
                return names;
            }
            thread::sleep(POLL);
        }
    }

    /// Whether a process is alive beside the first, other than those that torch and Python keep.
    pub fn has_busy_descendants(&self) -> bool {
        let mut others = self.members().into_iter().filter(|&pid| pid != self.group());
        others.any(|pid| !Program::running_as(pid.as_raw()).is_standing_helper())
    }

    /// The processes of the tree that are alive, in whatever process group.
    fn members(&self) -> Vec<Pid> {
        let traced = self.tracer.seen().running.clone();
        processes_of(&self.plan, |pid| {
            traced.contains(&pid.as_raw()) || getpgid(Some(pid)) == Ok(self.group())
        })
    }

    /// What has been seen since the last call.
    pub fn take_activity(&self) -> Activity {
        std::mem::take(&mut self.tracer.seen().activity)
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        // A signal fails only if its target is already gone, which is the aim.
        let _ = killpg(self.group(), Signal::SIGKILL);
        signal_until_gone(|| self.members(), Signal::SIGKILL);
        while self.tracer.exited.recv_timeout(GRACE).is_ok() {}
    }
}

/// Whether a thread of the process runs, or waits for a core or a disk.
fn is_at_work(pid: Pid) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut states = threads.flat_map(|thread| fs::read_to_string(thread.path().join("stat")));
    states.any(|it| it.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with(['R', 'D'])))
}

/// Ends what is still running of the trial in `folder`, whose seedprobe was killed.
pub fn stop_leftovers(folder: &Path) {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        signal_until_gone(|| processes_of(&folder.join(PLAN_FILE), |_| false), signal);
    }
}

/// The living processes whose environment names `plan`, and any others for which `is_member` holds.
fn processes_of(plan: &Path, is_member: impl Fn(Pid) -> bool) -> Vec<Pid> {
    let mut mark = OsString::from(format!("{PLAN_VARIABLE}="));
    mark.push(plan);
    let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    let details = details.with_exe(UpdateKind::Always);
    let system = System::new_with_specifics(RefreshKind::nothing().with_processes(details));
    let processes = system.iter().flat_map(|it| it.processes().values());
    // One that has ended, and that nobody has waited for, has no executable.
    let living = processes.filter(|it| it.exe().is_some_and(|exe| exe.has_root()));
    let with_ids = living.map(|it| (Pid::from_raw(it.pid().as_u32().cast_signed()), it));
    let members = with_ids.filter(|(pid, it)| is_member(*pid) || it.environ().contains(&mark));
    members.map(|it| it.0).sorted().collect()
}

/// Signals the processes that `find` gives until there are none, or `GRACE` has passed.
fn signal_until_gone(find: impl Fn() -> Vec<Pid>, signal: Signal) {
    let started = Instant::now();
    while started.elapsed() < GRACE
        && find().into_iter().filter(|&pid| kill(pid, signal).is_ok()).count() > 0
    {
        thread::sleep(POLL);
    }
}
