//! Which of the run directories in `.seedprobe` stay. `docs/formats.md` states the rule.
//!
//! A run is sealed as it ends, with a digest of its name and of every file's place, size and time.
//! Only one that still matches its seal is known to hold nothing of the user's.

use std::cmp::Reverse;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use super::{read_json, write_json};
use crate::error::{self, OnFile};
use crate::report::{SCHEMA, shown_path};

const SEAL_FILE: &str = "seal.json";

const MOST_RUNS: usize = 20;
const MOST_BYTES: u64 = 10 << 30;
/// However large they are, so that `diff` has two to compare.
const FEWEST_RUNS: usize = 2;

#[derive(PartialEq, Deserialize, Serialize)]
struct Seal {
    schema: u32,
    bytes: u64,
    digest: String,
}

impl Seal {
    fn of(run: &Path) -> Result<Self, walkdir::Error> {
        let (mut bytes, mut hasher) = (0, blake3::Hasher::new());
        hasher.update(run.file_name().unwrap_or_default().as_encoded_bytes());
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
        Ok(Self { schema: SCHEMA, bytes, digest: hasher.finalize().to_string() })
    }
}

pub fn seal(run: &Path) -> error::Result<()> {
    write_json(&run.join(SEAL_FILE), &Seal::of(run).on_file("list", run)?)
}

/// Removes the sealed runs in `parent` for which the rule has no room.
pub fn prune(parent: &Path) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
    let sealed = folders.map(|entry| entry.path()).filter_map(|run| {
        let file = run.join(SEAL_FILE);
        Some((file.metadata().ok()?.modified().ok()?, run, read_json::<Seal>(&file).ok()?))
    });
    let mut runs: Vec<_> = sealed.collect();
    runs.sort_by_key(|(ended, run, _)| Reverse((*ended, run.clone())));

    let mut bytes = 0_u64;
    for (newer, (_, run, seal)) in runs.iter().enumerate() {
        bytes = bytes.saturating_add(seal.bytes);
        let has_room = newer < FEWEST_RUNS || (newer < MOST_RUNS && bytes <= MOST_BYTES);
        if !has_room && Seal::of(run).is_ok_and(|now| now == *seal) {
            let result = fs::remove_dir_all(run);
            tracing::info!(run = shown_path(run), ?result, "removed an old run");
        }
    }
}
