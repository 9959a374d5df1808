//! The agent's request to tap a library that its Python is about to load.
//!
//! It sends itself a signal that does nothing by default, and which stops it until the tracer has
//! looked. The system call that sends it has room for three more arguments, which hold the request.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use nix::libc::{self, pid_t};
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::scope::Extension;

pub const SIGNAL: i32 = libc::SIGURG;
/// Tells a request from the program's own use of that signal.
const MARK: u64 = u64::from_be_bytes(*b"seedprob");
const MOST_BYTES: u64 = 8192;

/// The request that a thread is stopped at, if it is.
pub fn asked_for(pid: pid_t) -> Option<Extension> {
    let registers =
        ptrace::getregs(Pid::from_raw(pid)).ok().filter(|registers| registers.r9 == MARK)?;
    let mut request = vec![0; registers.r8.min(MOST_BYTES) as usize];
    File::open(format!("/proc/{pid}/mem")).ok()?.read_exact_at(&mut request, registers.r10).ok()?;
    let mut parts = request.split(|&byte| byte == 0);
    let package = String::from_utf8_lossy(parts.next()?).into_owned();
    Some(Extension { package, file: OsStr::from_bytes(parts.next()?).into() })
}
