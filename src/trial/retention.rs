//! Which of the run directories in `.seedprobe` stay. `docs/contributing/formats.md` has the rule.
//!
//! A run that holds only its own files is sealed as it ends, with a digest of every file's place,
//! size and time. Only one that still matches its seal is known to hold nothing of the user's.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use super::ownership::RunFiles;
use crate::base::{OnFile, Result, SCHEMA, base_name, read_json, shown_path, write_json};

pub const SEAL_FILE: &str = "seal.json";
/// The file that every run begins with. It is locked while the run goes on.
pub const FIRST_FILE: &str = ".gitignore";
/// The file that only a sweep has. It is locked while the sweep goes on, even a resumed one.
pub const SWEEP_LOCK: &str = "sweep.lock";

const MOST_RUNS: usize = 20;
const MOST_BYTES: u64 = 10 << 30;
/// This many runs stay however large they are, so that `diff` has two to compare.
const FEWEST_RUNS: usize = 2;

#[derive(PartialEq, Deserialize, Serialize)]
struct Seal {
    schema: u32,
    name: String,
    bytes: u64,
    digest: String,
}

impl Seal {
    fn of(run: &Path) -> Result<Self, walkdir::Error> {
        let (mut bytes, mut hasher) = (0, blake3::Hasher::new());
        for entry in WalkDir::new(run).min_depth(1).sort_by_file_name() {
            let (found, entry) = entry.and_then(|it| Ok((it.metadata()?, it)))?;
            let place = entry.path().strip_prefix(run).unwrap_or(entry.path());
            if place != Path::new(SEAL_FILE) {
                let stamp = (found.len(), found.mtime(), found.mtime_nsec());
                hasher.update(place.as_os_str().as_encoded_bytes());
                hasher.update(format!("\0{stamp:?}").as_bytes());
                bytes = found.len().saturating_add(bytes);
            }
        }
        let digest = hasher.finalize().to_string();
        Ok(Self { schema: SCHEMA, name: base_name(run), bytes, digest })
    }
}

/// Seals a run that has ended, unless it holds a file that may be the user's.
pub fn seal(run: &Path) -> Result<()> {
    if !RunFiles::at_its_end(run).foreign.is_empty() {
        return Ok(());
    }
    write_json(&run.join(SEAL_FILE), &Seal::of(run).on_file("list", run)?)
}

/// Whether a run matches its seal. None if it has none.
pub fn is_intact(run: &Path) -> Option<bool> {
    let seal = read_json::<Seal>(&run.join(SEAL_FILE)).ok()?;
    Some(Seal::of(run).is_ok_and(|now| now == seal))
}

/// The path, the size and the time of each file in a run.
pub fn file_stamps(run: &Path) -> BTreeSet<(PathBuf, u64, i64, i64)> {
    let files = WalkDir::new(run).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    let stamp = |entry: walkdir::DirEntry| {
        let found = entry.metadata().ok()?;
        Some((entry.into_path(), found.len(), found.mtime(), found.mtime_nsec()))
    };
    files.filter_map(stamp).collect()
}

/// The folders in `parent`, in the order of their names. Links are not followed.
pub fn folders_in(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
    folders.map(|entry| entry.path()).sorted().collect()
}

/// What may be done with a folder among the runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// It holds only what a run left.
    Disposable,
    /// Someone has renamed it, or added or changed a file.
    Touched,
    Running,
    NoRun,
}

impl Standing {
    pub fn of(run: &Path) -> Self {
        let is_locked = |name| {
            let file = File::open(run.join(name));
            file.is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
        };
        if !fs::read(run.join(FIRST_FILE)).is_ok_and(|it| it == b"*\n") {
            return Self::NoRun;
        } else if [FIRST_FILE, SWEEP_LOCK].into_iter().any(is_locked) {
            return Self::Running;
        }
        let is_untouched = is_intact(run)
            .unwrap_or_else(|| is_timestamped(run) && RunFiles::afterwards(run).foreign.is_empty());
        if is_untouched { Self::Disposable } else { Self::Touched }
    }
}

fn is_timestamped(run: &Path) -> bool {
    let shape = base_name(run).replace(|it: char| it.is_ascii_digit(), "0");
    shape
        .strip_prefix("0000-00-00T00-00-00")
        .is_some_and(|it| it.trim_matches(['-', '0']).is_empty())
}

/// Removes the oldest sealed runs in `parent`, until those that are left are within the limits.
/// Sweeps have limits of their own, so that quick checks do not push out a day's work.
pub fn prune(parent: &Path) {
    let (sweeps, others) =
        folders_in(parent).into_iter().partition(|it| it.join(SWEEP_LOCK).exists());
    prune_among(sweeps);
    prune_among(others);
}

fn prune_among(folders: Vec<PathBuf>) {
    let sealed = folders.into_iter().filter_map(|run| {
        let file = run.join(SEAL_FILE);
        Some((file.metadata().ok()?.modified().ok()?, run, read_json::<Seal>(&file).ok()?))
    });
    let mut runs: Vec<_> = sealed.filter(|(_, run, seal)| seal.name == base_name(run)).collect();
    runs.sort_by_key(|(ended, run, _)| Reverse((*ended, run.clone())));

    let mut bytes = 0_u64;
    for (newer, (_, run, seal)) in runs.iter().enumerate() {
        bytes = bytes.saturating_add(seal.bytes);
        let is_kept = newer < FEWEST_RUNS || (newer < MOST_RUNS && bytes <= MOST_BYTES);
        if !is_kept && Standing::of(run) == Standing::Disposable {
            let result = fs::remove_dir_all(run);
            tracing::info!(run = shown_path(run), ?result, "removed an old run");
        }
    }
}
