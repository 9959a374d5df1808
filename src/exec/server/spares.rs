//! Servers that one check has finished with, and that the next takes in the place of a start.
//!
//! The checks of a pack's nodes each need two processes that differ in their hash seed and in what they
//! drew as they loaded, and one more for each value of a choice that is made then. The same serve them all.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::running::RunningServer;
use crate::target::has_gpu;
use crate::trace::Trace;
use crate::trial::{Level, Perturbation, Spec};

/// Each is a whole ComfyUI, with some hundred megabytes of memory and as much of a GPU's.
const MOST_SPARES: usize = 16;
const MOST_SPARES_WITH_A_GPU: usize = 4;
/// No further one is kept unless one in so many bytes of the machine's memory is free.
const FREE_SHARE: u64 = 3;

/// All that a trial decides about the start of its server.
#[derive(Clone, PartialEq)]
pub struct StartConditions {
    hash_seed: Option<u32>,
    ends: Option<Level>,
    perturbation: Option<Perturbation>,
}

impl StartConditions {
    /// None if the trial needs a server of its own.
    pub fn of(spec: &Spec) -> Option<Self> {
        let Spec { hash_seed, ends, perturbation, .. } = spec.clone();
        let is_usual =
            Spec { perturbation: None, ..spec.clone() }.is_plain() && !spec.needs_new_process;
        is_usual.then_some(Self { hash_seed, ends: ends.map(|ends| ends.level), perturbation })
    }

    /// Whether another node's check may need the same. `trace` tells which draws are of the start-up.
    pub fn are_general(&self, trace: &Trace) -> bool {
        let mut changed = self.perturbation.iter().flat_map(|change| &change.sources);
        changed.all(|&key| trace.source(key).is_some_and(|source| source.call == 0))
    }
}

#[derive(Default)]
pub struct SpareServers {
    idle: Mutex<Vec<RunningServer>>,
    starts: AtomicUsize,
}

impl SpareServers {
    /// How often a server has been started by those who share these.
    pub fn starts(&self) -> usize {
        self.starts.load(Ordering::Relaxed)
    }

    pub(super) fn count_a_start(&self) {
        self.starts.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn take(&self, conditions: &StartConditions) -> Option<RunningServer> {
        let mut idle = self.idle();
        let place =
            idle.iter().position(|server| server.conditions.as_ref() == Some(conditions))?;
        Some(idle.remove(place))
    }

    /// Keeps `server` if another check may have a use for it, and otherwise stops it.
    pub(super) fn offer(&self, server: RunningServer) {
        let mut idle = self.idle();
        let is_new = idle.iter().all(|other| other.conditions != server.conditions);
        if server.conditions.is_some() && is_new && has_room_beside(idle.len()) {
            idle.push(server);
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<RunningServer>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether one more server may be kept beside so many. Every check needs the first two.
fn has_room_beside(count: usize) -> bool {
    let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let has_memory = |system: &System| match system.cgroup_limits() {
        Some(limits) => limits.total_memory.saturating_sub(limits.rss) > limits.total_memory / FREE_SHARE,
        None => true,
    } && system.available_memory() > system.total_memory() / FREE_SHARE;
    let most = if has_gpu() { MOST_SPARES_WITH_A_GPU } else { MOST_SPARES };
    count < 2
        || (count < most
            && System::new_with_specifics(memory).is_ok_and(|system| has_memory(&system)))
}
