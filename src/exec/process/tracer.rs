//! Follows a process and its descendants with `ptrace`, to see each program that they really start.
//!
//! They stop only to fork, to exec and to take a signal, so a render is not slowed.

use std::collections::HashSet;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::{io, ptr, thread};

use nix::libc::{self, c_int, pid_t};

use super::confinement::Confinement;
use super::programs::Program;

/// Tells the agent that it must itself report the programs that it starts.
const UNTRACED_VARIABLE: &str = "SEEDPROBE_UNTRACED";

const OPTIONS: c_int = libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_EXITKILL;

#[derive(Default)]
pub struct Seen {
    /// In the order that they started.
    pub programs: Vec<Program>,
    /// The processes and threads that have not ended.
    pub running: HashSet<pid_t>,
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
    pub fn spawn(
        mut command: Command,
        wants_tracing: bool,
        confinement: Option<Confinement>,
    ) -> io::Result<Self> {
        let seen = Arc::<Mutex<Seen>>::default();
        let (shared, (send_root, root), (send_status, exited)) =
            (Arc::clone(&seen), mpsc::channel(), mpsc::channel());
        // Only the thread that started a process may trace it.
        thread::spawn(move || match start(&mut command, wants_tracing, confinement) {
            Ok((root, is_traced)) => {
                drop(command);
                let _ = send_root.send(Ok((root, is_traced)));
                follow(root, is_traced, &shared, &send_status);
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
fn follow(root: pid_t, is_traced: bool, seen: &Mutex<Seen>, exited: &mpsc::Sender<ExitStatus>) {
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
            seen.programs.push(Program::running_as(pid));
        }
        let signal = if is_new || event != 0 { 0 } else { libc::WSTOPSIG(status) };
        request(libc::PTRACE_CONT as _, pid, signal);
    }
}

/// Makes a `ptrace` request whose data is a number. It fails if its process has just been killed.
fn request(kind: c_int, pid: pid_t, data: c_int) -> bool {
    // SAFETY: none of these requests reads or writes this process's memory.
    unsafe { libc::ptrace(kind as _, pid, ptr::null_mut::<()>(), libc::c_long::from(data)) == 0 }
}
