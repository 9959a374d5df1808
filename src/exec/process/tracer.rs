//! Follows a process and its descendants with `ptrace`, to see each program that they really start.
//!
//! They stop to fork, to exec and to take a signal, which does not slow a render. Only a native program
//! that has [taps](super::native) stops for more.

use std::collections::HashSet;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::{io, ptr, thread};

use nix::libc::{self, c_int, pid_t};
use nix::sys::ptrace;
use nix::unistd::Pid;
use serde_json::Value;

use super::confinement::Confinement;
use super::native::NativeTaps;
use super::programs::Program;
use crate::protocol::Plan;

/// Tells the agent that it must itself report the programs that it starts.
const UNTRACED_VARIABLE: &str = "SEEDPROBE_UNTRACED";

const OPTIONS: c_int = libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_EXITKILL;

/// How a stopped thread goes on, and with which signal.
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "nothing is tapped"))]
pub enum Resume {
    Run(c_int),
    ToSystemCall(c_int),
    Step,
}

#[derive(Default)]
pub struct Seen {
    pub activity: Activity,
    /// The processes and threads that have not ended.
    pub running: HashSet<pid_t>,
}

/// What a tree of processes was seen to do.
#[derive(Clone, Default)]
pub struct Activity {
    /// In the order that they started.
    pub programs: Vec<Program>,
    /// The events of their native generators.
    pub draws: Vec<Value>,
    pub drawers: HashSet<Drawer>,
    /// Whether the first process stays for more trials. Its taps keep the plan that it began with.
    pub stays: bool,
}

/// Whose native generator has run.
#[derive(Clone, PartialEq, Eq, Hash)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "nothing is tapped"))]
pub enum Drawer {
    /// That of the program which this process started.
    Program(pid_t),
    /// That of an extension of Python's, by the name that `--trust` takes.
    Package(String),
}

impl From<Vec<Program>> for Activity {
    fn from(programs: Vec<Program>) -> Self {
        Self { programs, ..Self::default() }
    }
}

pub struct Tracer {
    pub root: pid_t,
    pub is_traced: bool,
    /// Gets the root's status, and closes once every traced process has ended.
    pub exited: mpsc::Receiver<ExitStatus>,
    seen: Arc<Mutex<Seen>>,
}

impl Tracer {
    /// Starts a process. Where tracing is not wanted or the system forbids it, it is only waited for.
    /// With a `plan`, its native programs are tapped.
    pub fn spawn(
        mut command: Command,
        wants_tracing: bool,
        confinement: Option<Confinement>,
        plan: Option<Box<Plan>>,
    ) -> io::Result<Self> {
        let seen = Arc::<Mutex<Seen>>::default();
        let (shared, (send_root, root), (send_status, exited)) =
            (Arc::clone(&seen), mpsc::channel(), mpsc::channel());
        // Only the thread that started a process may trace it.
        thread::spawn(move || match start(&mut command, wants_tracing, confinement) {
            Ok((root, is_traced)) => {
                drop(command);
                let _ = send_root.send(Ok((root, is_traced)));
                follow(root, is_traced, plan, &shared, &send_status);
            }
            Err(error) => drop(send_root.send(Err(error))),
        });
        let (root, is_traced) = root.recv().map_err(io::Error::other)??;
        Ok(Self { root, is_traced, exited, seen })
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the process, and whether it is traced. The calling thread is confined with it.
fn start(
    command: &mut Command,
    wants_tracing: bool,
    confinement: Option<Confinement>,
) -> io::Result<(pid_t, bool)> {
    confinement.map(Confinement::enter).transpose()?;
    let is_traced = Arc::new(AtomicBool::new(wants_tracing));
    let in_child = Arc::clone(&is_traced);
    let ask_to_be_traced = move || {
        let has_failed =
            in_child.load(Ordering::Relaxed) && !request(libc::PTRACE_TRACEME as _, 0, 0);
        if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: between fork and exec, the closure only reads an atomic and makes one system call.
    unsafe { command.pre_exec(ask_to_be_traced) };
    if wants_tracing && let Ok(child) = command.env_remove(UNTRACED_VARIABLE).spawn() {
        return Ok((child.id().cast_signed(), true));
    }
    is_traced.store(false, Ordering::Relaxed);
    command.env(UNTRACED_VARIABLE, "1").spawn().map(|child| (child.id().cast_signed(), false))
}

/// Lets each stopped process go on, until none is left. This calls libc, since `nix` cannot pass on
/// the real-time signals that glibc's threads use.
fn follow(
    root: pid_t,
    is_traced: bool,
    plan: Option<Box<Plan>>,
    seen: &Mutex<Seen>,
    exited: &mpsc::Sender<ExitStatus>,
) {
    let may_tap = plan.is_some();
    let mut taps = NativeTaps::new(*plan.unwrap_or_default());
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
        if pid < 0 && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted {
            continue;
        } else if pid < 0 {
            return;
        }
        let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
        if !libc::WIFSTOPPED(status) || !is_traced {
            seen.running.remove(&pid);
            taps.ended_task(pid);
            if pid == root {
                let _ = exited.send(ExitStatus::from_raw(status));
            }
            continue;
        }
        // The first stop of each is the tracing's own. The root's comes just after its exec.
        let (is_new, event) = (seen.running.insert(pid), status >> 16);
        if is_new && pid == root {
            request(libc::PTRACE_SETOPTIONS as _, pid, OPTIONS);
        }
        if (is_new && pid == root) || event == libc::PTRACE_EVENT_EXEC {
            let program = Program::running_as(pid);
            taps.began_program(pid, may_tap && program.is_unknown());
            seen.activity.programs.push(program);
        } else if is_new {
            taps.began_task(pid);
        } else if event != 0
            && let Ok(child) = ptrace::getevent(Pid::from_raw(pid))
        {
            // The child's own first stop may come only once its parent has ended.
            taps.began_task(child as pid_t);
        }
        let signal = if is_new || event != 0 { 0 } else { libc::WSTOPSIG(status) };
        let resume = taps.stopped(pid, signal);
        if let Some((drawer, events)) = taps.take_events(pid) {
            seen.activity.draws.extend(events);
            seen.activity.drawers.insert(drawer);
        }
        match resume {
            Resume::Run(signal) => request(libc::PTRACE_CONT as _, pid, signal),
            Resume::ToSystemCall(signal) => request(libc::PTRACE_SYSCALL as _, pid, signal),
            Resume::Step => request(libc::PTRACE_SINGLESTEP as _, pid, 0),
        };
    }
}

/// Makes a `ptrace` request whose data is a number. It fails if its process has just been killed.
fn request(kind: c_int, pid: pid_t, data: c_int) -> bool {
    // SAFETY: none of these requests reads or writes this process's memory.
    unsafe { libc::ptrace(kind as _, pid, ptr::null_mut::<()>(), libc::c_long::from(data)) == 0 }
}
