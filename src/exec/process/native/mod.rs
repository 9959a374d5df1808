//! The tracer's recorder for native programs. It watches their generators and gives them other values,
//! as the agent does for Python, and writes the same events.
//!
//! A generator is inlined, so there is no call to wrap. [`sites`] finds its code by its constants, and
//! the process stops there at a breakpoint, which is set in its memory and never in a file.

mod c_library;
mod entropy;
mod exemptions;
mod extensions;
mod lines;
mod module;
mod process;
mod record;
mod recurrence;
mod scope;
mod seedings;
mod sites;
mod stack;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;

use nix::libc::{self, pid_t, user_regs_struct as Registers};
use nix::sys::ptrace;
use nix::unistd::Pid;
use serde_json::Value;

use self::module::Module;
use self::process::Process;
use self::record::Record;
use self::scope::{Scope, Treatment};
use self::sites::Site;
use super::tracer::{Drawer, Resume};
use crate::protocol::Plan;

/// The taps in all the processes of one tree.
pub struct NativeTaps {
    record: Record,
    /// By the id of its first thread.
    processes: HashMap<pid_t, Process>,
    threads: HashMap<pid_t, Thread>,
    threads_begun: u64,
}

#[derive(Default)]
struct Thread {
    process: pid_t,
    /// Its place in the order in which threads began, which is the same in every trial.
    number: u64,
    runs: seedings::Runs,
    /// The breakpoint that is lifted while this thread takes one step.
    stepping_over: Option<u64>,
}

/// A thread that is stopped at a tap, and what is needed to record it.
struct Halt<'h> {
    registers: Registers,
    thread: &'h mut Thread,
    process: &'h mut Process,
    record: &'h mut Record,
}

impl NativeTaps {
    pub fn new(plan: Plan) -> Self {
        let record = Record::new(plan);
        Self { record, processes: HashMap::new(), threads: HashMap::new(), threads_begun: 0 }
    }

    /// Forgets the program that process `pid` ran, and taps the one that it runs now if that is wanted.
    pub fn began_program(&mut self, pid: pid_t, is_wanted: bool) {
        self.threads.retain(|_, thread| thread.process != pid);
        self.processes.remove(&pid);
        if is_wanted
            && let Ok(path) = fs::read_link(format!("/proc/{pid}/exe"))
            && let Some(executable) = Module::of(&path, Treatment::Tapped)
            && let scope =
                if executable.has_harness { Scope::BesideHarness } else { Scope::Program }
            && let Some(mut process) = Process::open(pid, scope)
        {
            process.tap_new_modules(pid);
            self.processes.insert(pid, process);
            self.add_thread(pid, pid);
        }
    }

    /// Does what the agent in a Python asks for. False if it has asked for nothing.
    fn serve_agent(&mut self, pid: pid_t) -> bool {
        let Some(request) = extensions::request_of(pid) else { return false };
        let Some((first_thread, _)) = family_of(pid).filter(|_| self.record.is_watching()) else {
            return true;
        };
        if let Entry::Vacant(place) = self.processes.entry(first_thread)
            && let Some(process) = Process::open(first_thread, Scope::Extensions(Vec::new()))
        {
            place.insert(process);
        }
        if let Some(process) = self.processes.get_mut(&first_thread) {
            extensions::serve(request, process, pid);
        }
        self.began_task(pid);
        true
    }

    /// Follows a new thread or a forked child, which has its parent's breakpoints.
    pub fn began_task(&mut self, pid: pid_t) {
        if self.processes.is_empty() || self.threads.contains_key(&pid) {
            return;
        }
        let Some((process, parent)) = family_of(pid) else { return };
        if process == pid
            && let Some(copy) = self.processes.get(&parent).and_then(|parent| parent.forked(pid))
        {
            self.processes.insert(pid, copy);
        }
        if self.processes.contains_key(&process) {
            self.add_thread(pid, process);
        }
    }

    fn add_thread(&mut self, pid: pid_t, process: pid_t) {
        self.threads_begun += 1;
        self.threads
            .insert(pid, Thread { process, number: self.threads_begun, ..Thread::default() });
    }

    pub fn ended_task(&mut self, pid: pid_t) {
        self.threads.remove(&pid);
        self.processes.remove(&pid);
    }

    /// Handles a stop of `pid` with `signal`, which is 0 for one of the tracing's own.
    pub fn stopped(&mut self, pid: pid_t, signal: i32) -> Resume {
        let is_system_call = signal == libc::SIGTRAP | 0x80;
        let is_request = signal == extensions::SIGNAL && self.serve_agent(pid);
        let mut signal = if is_system_call || is_request { 0 } else { signal };
        if signal == libc::SIGTRAP {
            // The thread may be older than its process's taps.
            self.began_task(pid);
        }
        let Some(thread) = self.threads.get_mut(&pid) else { return Resume::Run(signal) };
        let Some(process) = self.processes.get_mut(&thread.process) else {
            return Resume::Run(signal);
        };
        if let Some(address) = thread.stepping_over.take() {
            process.arm(address);
            signal = if signal == libc::SIGTRAP { 0 } else { signal };
        } else if (is_system_call || signal == libc::SIGTRAP)
            && let Ok(registers) = ptrace::getregs(Pid::from_raw(pid))
        {
            let mut halt = Halt { registers, thread, process, record: &mut self.record };
            if is_system_call {
                halt.process.system_call_stops += 1;
                entropy::after_system_call(&mut halt, pid);
            } else if halt.pass_breakpoint(pid) {
                // This fails only if the thread has just been killed.
                let _ = ptrace::setregs(Pid::from_raw(pid), halt.registers);
                signal = 0;
            }
        }
        match thread.stepping_over {
            Some(_) => Resume::Step,
            None if process.watches_system_calls() => Resume::ToSystemCall(signal),
            None => Resume::Run(signal),
        }
    }

    /// The events of the stop that `pid` has just made, and whose generator they are of.
    pub fn take_events(&mut self, pid: pid_t) -> Option<(Drawer, Vec<Value>)> {
        let (file, events) = self.record.take_events()?;
        let process = self.processes.get(&self.threads.get(&pid)?.process)?;
        let package = process.scope.package_of(&file).map(|name| Drawer::Package(name.to_owned()));
        Some((package.unwrap_or(Drawer::Program(process.started_as)), events))
    }
}

/// The first thread of the process that a thread belongs to, and that of its parent.
fn family_of(pid: pid_t) -> Option<(pid_t, pid_t)> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let field =
        |name: &str| status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    field("Tgid:").zip(field("PPid:"))
}

impl Halt<'_> {
    /// Records the tap that the thread stopped at, and sets it up to go on. False if the trap is the
    /// program's own.
    fn pass_breakpoint(&mut self, pid: pid_t) -> bool {
        let address = self.registers.rip.wrapping_sub(1);
        let Some(site) = self.process.site_at(address) else { return false };
        self.registers.rip = address;
        match site {
            Site::Loader => {
                self.process.tap_new_modules(pid);
                self.leave_function();
            }
            Site::Multiplication(instruction) => seedings::multiply(self, &instruction),
            Site::Constant(constant) => seedings::use_constant(self, constant),
            Site::Seeder(family) => c_library::seed(self, family),
            Site::StateSetter(family) => c_library::give_up(self, family),
            Site::Drawer(family, name) => c_library::draw(self, family, name),
            Site::Sentinel => extensions::show_use(self.process, address),
            Site::RandomDevice => entropy::answer_random_device(self),
        }
        true
    }

    /// Returns from the function whose first instruction the thread is at.
    fn leave_function(&mut self) {
        self.registers.rip = self.process.word_at(self.registers.rsp).unwrap_or_default();
        self.registers.rsp += 8;
    }

    /// Lets the thread run the instruction under its breakpoint, which stays.
    fn step_over(&mut self) {
        self.process.disarm(self.registers.rip);
        self.thread.stepping_over = Some(self.registers.rip);
    }

    fn stack(&self) -> stack::Stack {
        stack::unwind(self.process, &self.registers)
    }
}
