//! Makes probes take turns if they look for their results in one place, where they would take each
//! other's.
//!
//! Each locks a folder that holds the place, and shares the lock on every folder above it. So two
//! whose places overlap conflict, even if they chose different folders.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::interrupt::interrupted;
use crate::base::{Error, Result, shown_path};
use crate::target::{Pattern, Placeholder, Target};
use crate::trial::RunDir;

pub struct OutputLock {
    _locks: Vec<File>,
}

impl OutputLock {
    /// Waits until no other probe uses the targets' outputs, or the file of their `metrics`.
    pub fn take(targets: &[&Target], metrics: Option<&Pattern>, dir: &RunDir) -> Result<Self> {
        // All lock in the order of the paths, so no two wait for each other.
        let mut folders = BTreeMap::new();
        for target in targets {
            let places = target.outputs().iter().chain(metrics);
            let shared = places.filter(|place| !place.has(Placeholder::Out));
            for holder in shared.filter_map(|place| holder_of(place, &target.folder)) {
                for folder in holder.ancestors() {
                    *folders.entry(folder.to_owned()).or_default() |= folder == holder;
                }
            }
        }
        let locks = folders.iter().map(|(folder, &is_sole)| lock(folder, is_sole, dir));
        Ok(Self { _locks: locks.filter_map(Result::transpose).collect::<Result<_>>()? })
    }
}

/// The folder to lock for `place`. It is one above the output folder, which a renderer may make anew.
fn holder_of(place: &Pattern, start: &Path) -> Option<PathBuf> {
    let (start, place) = (start.canonicalize().ok()?, place.fill(&|_| "*".into()));
    let deepest = start.join(place).ancestors().find(|it| it.is_dir())?.canonicalize().ok()?;
    match (deepest.starts_with(&start), start.starts_with(&deepest)) {
        (true, _) => Some(start),
        (_, true) => Some(deepest),
        _ => deepest.parent().map(Path::to_owned),
    }
}

/// Waits for a lock. None for a folder that cannot be opened. On a file system without locks, nothing waits.
fn lock(folder: &Path, is_sole: bool, dir: &RunDir) -> Result<Option<File>> {
    let Ok(file) = File::open(folder) else { return Ok(None) };
    let attempt = if is_sole { File::try_lock } else { File::try_lock_shared };
    let is_taken = || matches!(attempt(&file), Err(TryLockError::WouldBlock));
    if is_taken() {
        let place = shown_path(folder);
        tracing::warn!("waiting for another probe, or whatever else has a `flock` on {place}");
    }
    while is_taken() {
        if interrupted() {
            return Err(Error::Interrupted(dir.path().to_owned()));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(Some(file))
}
