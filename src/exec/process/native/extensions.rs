//! What the agent asks of the tracer for the native libraries of its Python.
//!
//! It sends itself a signal that does nothing by default, and which stops it until the tracer has
//! looked. The system call that sends it has room for three more arguments, which hold the request.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use nix::libc::{self, pid_t};
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::Registers;
use super::process::{Mapped, Process};
use super::scope::{Extension, Scope};
use super::sites::{Site, Tap};

pub const SIGNAL: i32 = libc::SIGURG;
/// Each tells its request from the program's own use of that signal.
const TAP: u64 = u64::from_be_bytes(*b"seed-tap");
const GUARD: u64 = u64::from_be_bytes(*b"seed-use");
const MOST_BYTES: u64 = 8192;
const PAGE: u64 = 4096;

pub enum Request {
    /// To tap a library that is about to be loaded.
    Tap(Extension),
    /// To show when the library at this address next runs. The agent learns that from the pages which
    /// Linux maps again, and a page with a breakpoint in it stays mapped.
    Guard(u64),
}

/// The request that a thread is stopped at, if it is.
pub fn request_of(pid: pid_t) -> Option<Request> {
    let Registers { r9: kind, r10: address, r8: size, .. } =
        ptrace::getregs(Pid::from_raw(pid)).ok()?;
    if kind != TAP {
        return (kind == GUARD).then_some(Request::Guard(address));
    }
    let mut text = vec![0; size.min(MOST_BYTES) as usize];
    File::open(format!("/proc/{pid}/mem")).ok()?.read_exact_at(&mut text, address).ok()?;
    let mut parts = text.split(|&byte| byte == 0);
    let package = String::from_utf8_lossy(parts.next()?).into_owned();
    Some(Request::Tap(Extension { package, file: OsStr::from_bytes(parts.next()?).into() }))
}

/// Carries out a request. The system call of a guard that is set returns 1.
pub fn serve(request: Request, process: &mut Process, pid: pid_t) {
    match (request, &mut process.scope) {
        (Request::Tap(extension), Scope::Extensions(extensions)) => {
            extensions.push(extension);
            process.tap_new_modules(pid);
        }
        (Request::Tap(_), _) => {}
        (Request::Guard(address), _) => {
            let pid = Pid::from_raw(pid);
            if set_sentinels(process, address).is_some()
                && let Ok(registers) = ptrace::getregs(pid)
            {
                let _ = ptrace::setregs(pid, Registers { rax: 1, ..registers });
            }
        }
    }
}

/// The pages of a library's code that hold its taps.
fn tapped_pages(library: &Mapped) -> BTreeSet<u64> {
    library.module.taps.iter().map(|tap| tap.address.wrapping_add(library.shift) / PAGE).collect()
}

fn untapped_page(library: &Mapped) -> Option<u64> {
    let tapped = tapped_pages(library);
    (library.addresses.start / PAGE..library.addresses.end / PAGE)
        .find(|page| !tapped.contains(page))
}

/// Sets a breakpoint at each function that begins on a tapped page. Any other is entered through a page
/// that the agent sees.
fn set_sentinels(process: &mut Process, address: u64) -> Option<()> {
    let library = process.mapped_at(address)?.clone();
    untapped_page(&library)?;
    for page in tapped_pages(&library) {
        let first = (page * PAGE).wrapping_sub(library.shift);
        for start in library.module.functions.starts_within(first..first + PAGE) {
            let address = start.wrapping_add(library.shift);
            match process.site_at(address) {
                Some(Site::Sentinel) => process.arm(address),
                Some(_) => return None,
                None => {
                    let first_byte = process.number_at(address, 1)? as u8;
                    process
                        .add_tap(address, Tap { address: start, first_byte, site: Site::Sentinel });
                }
            }
        }
    }
    Some(())
}

/// Lifts a sentinel, and has Linux map another page of its library by reading from that.
pub fn show_use(process: &Process, sentinel: u64) {
    process.disarm(sentinel);
    if let Some(page) = process.mapped_at(sentinel).and_then(untapped_page) {
        process.number_at(page * PAGE, 1);
    }
}
