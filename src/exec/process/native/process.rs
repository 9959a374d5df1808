//! A tapped process: its memory, the files that it has mapped, and the breakpoints in them.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use nix::libc::pid_t;

use super::c_library::{self, Family};
use super::module::Module;
use super::scope::{Scope, Treatment};
use super::sites::{Site, Tap};
use crate::protocol::Id;

/// The instruction that stops a thread.
const BREAKPOINT: u8 = 0xCC;
/// How often the threads of one process may stop for a system call. It bounds what watching for
/// entropy costs.
const MOST_SYSTEM_CALL_STOPS: u32 = 100_000;

#[derive(Clone)]
pub struct Process {
    /// The process that started its program. That is another if it was forked.
    pub started_as: pid_t,
    pub scope: Scope,
    memory: Arc<File>,
    mapped: Vec<Mapped>,
    /// By address. None is ever forgotten, since a thread that stopped at an unknown one would be killed.
    taps: HashMap<u64, Tap>,
    stops: HashMap<u64, Stops>,
    pub system_call_stops: u32,
    pub c_library: HashMap<Family, c_library::State>,
    /// By the address of each function of a block generator that has run, what replaces its constant.
    pub block_functions: HashMap<u64, Option<Id>>,
}

/// The code of a module in a process.
#[derive(Clone)]
pub struct Mapped {
    pub addresses: Range<u64>,
    /// What to add to the module's own addresses.
    pub shift: u64,
    pub module: Arc<Module>,
}

/// How often threads have stopped at a breakpoint.
#[derive(Clone, Default)]
pub struct Stops {
    pub all: u32,
    /// Those since it last showed a generator.
    pub idle: u32,
    pub is_retired: bool,
}

impl Process {
    /// None if its memory cannot be reached. It has no breakpoints yet.
    pub fn open(pid: pid_t, scope: Scope) -> Option<Self> {
        Some(Self {
            started_as: pid,
            scope,
            memory: memory_of(pid)?,
            mapped: Vec::new(),
            taps: HashMap::new(),
            stops: HashMap::new(),
            system_call_stops: 0,
            c_library: HashMap::new(),
            block_functions: HashMap::new(),
        })
    }

    pub fn forked(&self, child: pid_t) -> Option<Self> {
        Some(Self { memory: memory_of(child)?, ..self.clone() })
    }

    /// Sets the breakpoints in the files that were mapped since the last look.
    pub fn tap_new_modules(&mut self, pid: pid_t) {
        let Ok(maps) = fs::read(format!("/proc/{pid}/maps")) else { return };
        let lines = maps.split(|&byte| byte == b'\n');
        let now: Vec<_> = lines.filter_map(|line| self.mapped_by(line)).collect();
        let before = std::mem::replace(&mut self.mapped, now.clone());
        let is_new = |new: &&Mapped| {
            before.iter().all(|old| (old.shift, &old.module.path) != (new.shift, &new.module.path))
        };
        for new in now.iter().filter(is_new) {
            for &tap in &new.module.taps {
                let address = tap.address.wrapping_add(new.shift);
                let is_as_in_file = self.number_at(address, 1) == Some(tap.first_byte.into());
                if new.addresses.contains(&address) && is_as_in_file {
                    self.add_tap(address, tap);
                }
            }
        }
    }

    pub fn add_tap(&mut self, address: u64, tap: Tap) {
        self.taps.insert(address, tap);
        self.stops.remove(&address);
        self.arm(address);
    }

    /// Whether its threads are to stop at their system calls. Python makes many, and few extensions
    /// take entropy.
    pub fn watches_system_calls(&self) -> bool {
        let may_take_entropy = !matches!(self.scope, Scope::Extensions(_))
            || self.mapped.iter().any(|mapped| mapped.module.names_entropy);
        may_take_entropy && self.system_call_stops < MOST_SYSTEM_CALL_STOPS
    }

    /// The code that a line of `/proc/PID/maps` describes. It must be a private mapping, since a write
    /// to any other would reach the file.
    fn mapped_by(&self, line: &[u8]) -> Option<Mapped> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (span, rights, offset) = (text()?, text()?, text()?);
        let path = Path::new(OsStr::from_bytes(fields.nth(2)?.trim_ascii_start()));
        let treatment = self.scope.treatment_of(path);
        if rights != "r-xp" || !path.is_absolute() || treatment == Treatment::Untouched {
            return None;
        }
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = span.split_once('-')?;
        let module = Module::of(path, treatment)?;
        let shift = number(start)?.wrapping_sub(number(offset)?).wrapping_sub(module.code_shift);
        Some(Mapped { addresses: number(start)?..number(end)?, shift, module })
    }

    pub fn mapped_at(&self, address: u64) -> Option<&Mapped> {
        self.mapped.iter().find(|mapped| mapped.addresses.contains(&address))
    }

    pub fn site_at(&self, address: u64) -> Option<Site> {
        self.taps.get(&address).map(|tap| tap.site)
    }

    pub fn addresses_of(&self, is_wanted: impl Fn(&Site) -> bool) -> Vec<u64> {
        self.taps
            .iter()
            .filter(|(_, tap)| is_wanted(&tap.site))
            .map(|(&address, _)| address)
            .collect()
    }

    pub fn stops_at(&mut self, address: u64) -> &mut Stops {
        self.stops.entry(address).or_default()
    }

    pub fn arm(&self, address: u64) {
        self.write(address, &[BREAKPOINT]);
    }

    pub fn disarm(&self, address: u64) {
        if let Some(tap) = self.taps.get(&address) {
            self.write(address, &[tap.first_byte]);
        }
    }

    /// Whether the bytes were written. They are not if the process has just been killed.
    pub fn write(&self, address: u64, bytes: &[u8]) -> bool {
        self.memory.write_all_at(bytes, address).is_ok()
    }

    /// The number that `size` bytes hold.
    pub fn number_at(&self, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes[..size], address).ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        self.number_at(address, 8)
    }
}

fn memory_of(pid: pid_t) -> Option<Arc<File>> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).ok().map(Arc::new)
}
