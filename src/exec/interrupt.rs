//! Catches Ctrl-C and the end of `--max-time`, so that a probe can end its renderer and keep its evidence.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, io};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static DEADLINE: OnceLock<Instant> = OnceLock::new();

/// Installs the handlers. Renderers have process groups of their own, which Ctrl-C does not reach.
pub fn catch_interrupts() -> io::Result<()> {
    let hangup = Some(SIGHUP).filter(|_| !ignores_hangup());
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

/// Whether SIGHUP is ignored, as under `nohup`, whose purpose a handler would defeat.
fn ignores_hangup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}

/// Has the renders end after `time`, as they do at Ctrl-C.
pub fn interrupt_after(time: Duration) {
    if let Some(deadline) = Instant::now().checked_add(time) {
        DEADLINE.get_or_init(|| deadline);
    }
}

/// Whether the renders are to end, for either reason.
pub fn interrupted() -> bool {
    was_signalled() || DEADLINE.get().is_some_and(|&deadline| Instant::now() >= deadline)
}

pub fn was_signalled() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}
