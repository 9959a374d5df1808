//! Watches and varies the entropy that a native program takes: from `getrandom`, from `/dev/urandom`
//! and from `std::random_device`.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use nix::libc::{self, pid_t};

use super::Halt;
use super::exemptions::{is_a_generators, makes_keys};
use super::stack::Stack;

/// `/dev/random` and `/dev/urandom`.
const RANDOM_DEVICES: [u64; 2] = [libc::makedev(1, 8), libc::makedev(1, 9)];
/// `std::random_device` is no longer watched after so many calls.
const MOST_CALLS: u32 = 50_000;

/// Records the entropy that a system call has just delivered, and overwrites it if the plan says so.
pub fn after_system_call(halt: &mut Halt, pid: pid_t) {
    let libc::user_regs_struct { orig_rax: call, rax: result, rdi, rsi, rdx, .. } = halt.registers;
    // On the way into a call, the result is an error.
    let Ok(size @ 1..) = usize::try_from(result.cast_signed()) else { return };
    let (buffer, function) = match call.cast_signed() {
        // Hash tables, `malloc` and `mkstemp` pass a flag, so as not to wait for the system to start.
        libc::SYS_getrandom if rdx as u32 == 0 => (rdi, "getrandom"),
        libc::SYS_read if is_random_device(pid, rdi) => (rsi, "urandom"),
        _ => return,
    };
    if let Some(bytes) = record(halt, function, size) {
        halt.process.write(buffer, &bytes);
    }
}

fn is_random_device(pid: pid_t, descriptor: u64) -> bool {
    let about = fs::metadata(format!("/proc/{pid}/fd/{}", descriptor as u32));
    about.is_ok_and(|about| {
        about.file_type().is_char_device() && RANDOM_DEVICES.contains(&about.rdev())
    })
}

/// Answers a call of `std::random_device` in its place.
pub fn answer_random_device(halt: &mut Halt) {
    let address = halt.registers.rip;
    let mut bytes = [0; 4];
    let stops = halt.process.stops_at(address);
    stops.all += 1;
    if stops.all > MOST_CALLS
        || File::open("/dev/urandom").and_then(|mut file| file.read_exact(&mut bytes)).is_err()
    {
        let stack = halt.stack();
        halt.record.stop_watching(&stack);
        return halt.process.disarm(address);
    }
    if let Some(other) = record(halt, "random_device", bytes.len()) {
        bytes.copy_from_slice(&other);
    }
    halt.registers.rax = u32::from_le_bytes(bytes).into();
    halt.leave_function();
}

/// Records a draw of `size` bytes unless they may become a key, and returns any that replace them.
fn record(halt: &mut Halt, function: &'static str, size: usize) -> Option<Vec<u8>> {
    let stack = halt.stack();
    if stack.caller().is_none() || may_be_for_a_key(halt, &stack, function) {
        return None;
    }
    halt.record.draw_entropy(&stack, function, size, halt.thread.number)
}

/// Where a file has TLS or a keyed hash table in it, only a function's name shows a generator.
fn may_be_for_a_key(halt: &mut Halt, stack: &Stack, function: &str) -> bool {
    let mut names = halt.record.lines.functions(stack);
    names.push(function.to_owned());
    let is_a_generators = names.iter().any(|name| is_a_generators(name));
    names.iter().any(|name| makes_keys(name))
        || (stack.caller().is_some_and(|module| module.has_keys) && !is_a_generators)
}
