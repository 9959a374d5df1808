//! The recorder's side of the protocol in `docs/contributing/protocol.md`: a plan in, events out.

#[allow(dead_code, reason = "the CLI uses the rest")]
mod messages;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

pub use self::messages::*;
use crate::error::{Result, refuse};

pub const RECORDER: &str = concat!("seedprobe-tch ", env!("CARGO_PKG_VERSION"));
pub const EVENTS_FILE: &str = "events.jsonl";
pub const OUTPUT_FILE: &str = "output.safetensors";

/// The name of a determinism setting, which the shim looks up.
type Flag = String;
type Seed = u64;

/// One line of source on the way to a draw or a seeding.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Site {
    pub file: String,
    pub line: u32,
    /// The column in bytes, from 1.
    pub column: Option<u32>,
    pub function: String,
    pub text: Option<String>,
    pub library: bool,
}

/// The plan that seedprobe named in the environment. None if it did not start this process.
pub fn plan_file() -> Option<PathBuf> {
    std::env::var_os("SEEDPROBE_PLAN").map(PathBuf::from)
}

impl Plan {
    pub fn read(file: &Path) -> Result<Self> {
        match serde_json::from_slice::<Self>(&std::fs::read(file)?) {
            Ok(plan) if plan.protocol == PROTOCOL => Ok(plan),
            _ => refuse(format!("{RECORDER} cannot read this seedprobe's plan; upgrade it")),
        }
    }

    /// Refuses an `--arg` that is none of the renderer's `known` arguments.
    pub fn refuse_unknown_args(&self, known: &[&str]) -> Result<()> {
        let Some(name) = self.args.keys().find(|name| !known.contains(&name.as_str())) else {
            return Ok(());
        };
        let takes = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        refuse(format!(
            "the renderer has no argument `{name}` for `--arg` to set; it takes: {takes}"
        ))
    }
}

/// A trial's events file. Each event is one unbuffered write, so a killed trial loses none.
pub struct Events {
    /// The trial's folder.
    pub folder: PathBuf,
    file: File,
    /// How many events have been written.
    lines: AtomicU64,
}

impl Events {
    /// Opens the events file in the folder of `plan_file`, and writes `hello`.
    pub fn beside(plan_file: &Path) -> std::io::Result<Arc<Self>> {
        let events = Self::after_loading(plan_file)?;
        events.emit(Event::Hello { protocol: PROTOCOL, recorder: RECORDER.into() });
        Ok(events)
    }

    /// Opens the events of a later trial, which seedprobe has begun with those of the loading.
    pub fn after_loading(plan_file: &Path) -> std::io::Result<Arc<Self>> {
        let folder = plan_file.parent().unwrap_or(Path::new(".")).to_owned();
        let file = File::options().create(true).append(true).open(folder.join(EVENTS_FILE))?;
        Ok(Arc::new(Self { folder, file, lines: AtomicU64::new(0) }))
    }

    /// Appends an event. A failure ends the process, since a record with holes could give a false
    /// pass.
    pub fn emit(&self, event: Event) {
        let written = serde_json::to_vec(&event).map_err(Into::into).and_then(|mut line| {
            line.push(b'\n');
            (&self.file).write_all(&line)
        });
        if let Err(error) = written {
            eprintln!("seedprobe-tch: cannot write {EVENTS_FILE}: {error}");
            std::process::exit(1);
        }
        self.lines.fetch_add(1, Ordering::Release);
    }

    /// Writes the last event, without which the record can never prove a renderer deterministic.
    pub fn end(&self, seconds: f64) {
        self.emit(Event::End { seconds, lines: self.lines.load(Ordering::Acquire) });
    }
}

/// A short name for `parts` that is the same in every process.
pub fn digest(parts: &[&[u8]]) -> Id {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    let mut head = [0; 8];
    hasher.finalize_xof().fill(&mut head);
    Id(u64::from_le_bytes(head))
}

/// The seconds since the epoch.
pub fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
