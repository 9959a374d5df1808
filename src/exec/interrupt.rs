//! Catches Ctrl-C, so that a probe can end its renderer and keep its evidence.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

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

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}
