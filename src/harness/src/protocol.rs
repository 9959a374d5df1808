//! The recorder's side of the protocol in `docs/formats.md`: a plan in, events out.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::tap::Settings;

pub const VERSION: u32 = 1;
pub const PLAN_VARIABLE: &str = "SEEDPROBE_PLAN";
pub const EVENTS_FILE: &str = "events.jsonl";
pub const OUTPUT_FILE: &str = "output.safetensors";

#[derive(Deserialize)]
pub struct Plan {
    pub protocol: u32,
    pub model: Option<PathBuf>,
    pub args: BTreeMap<String, String>,
    pub device: Option<String>,
    /// One call of the renderer for each; the last one's output is kept.
    pub seeds: Vec<u64>,
    pub watch: bool,
    pub self_test: bool,
    #[serde(default)]
    pub describe: bool,
    #[serde(default)]
    pub inject_seed: bool,
    #[serde(default)]
    pub probe_pid: u32,
    pub interventions: Vec<Intervention>,
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub warn_only: bool,
    pub locate: Option<Ops>,
}

/// Record every op, or with `capture` describe one.
#[derive(Clone, Deserialize)]
pub struct Ops {
    pub capture: Option<Suspect>,
    pub ignored: Vec<String>,
    /// Parts of the names of ops of whose forward results only the first counts.
    pub scratch_ops: Vec<String>,
    pub scratch_arguments: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct Suspect {
    pub op: u64,
    pub by: Match,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Match {
    Inputs(u64),
    Index(u64),
}

/// In seconds since the epoch.
#[derive(Clone, Copy, Serialize)]
pub struct Clock {
    pub loaded: f64,
    pub began: Option<f64>,
}

pub fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Other values for the draws that `chain` makes from `stream`, or for all of the stream's.
#[derive(Deserialize)]
pub struct Intervention {
    pub stream: String,
    pub chain: Option<String>,
    pub values: Values,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Values {
    pub from: Basis,
    pub salt: u32,
    pub pick: Pick,
}

/// What the replacement values are derived from, besides the salt.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The draw's key, so that every trial gets the same values.
    Key,
    /// The generator's state, so that draws which were equal stay equal.
    State,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pick {
    Any,
    /// Each value at this percentile of its range.
    EachValue(u8),
    /// The redraw at this percentile of many, which is a result that a real seed could give.
    WholeDraw(u8),
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Seeder {
    Harness,
    Renderer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Noise,
    Weights,
}

/// One line of source on the way to a draw or a seeding.
#[derive(Debug, PartialEq, Serialize)]
pub struct Site {
    pub file: String,
    pub line: u32,
    /// In bytes, from 1.
    pub column: Option<u32>,
    pub function: String,
    pub text: Option<String>,
    pub library: bool,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event<'a> {
    Hello {
        protocol: u32,
        recorder: &'a str,
    },
    Environment {
        torch: &'a str,
        libtorch: &'a str,
        device: &'a str,
        fallback: Option<&'a str>,
        cuda_loaded: bool,
        threads: i32,
        settings: &'a Settings,
    },
    Call {
        seed: u64,
    },
    Chain {
        id: &'a str,
        api: Option<&'a str>,
        role: Role,
        sites: &'a [Site],
    },
    Stream {
        id: &'a str,
        generator: usize,
        name: &'a str,
        state: &'a str,
        seed: Option<u64>,
        by: Option<Seeder>,
        chain: Option<&'a str>,
    },
    Draw {
        stream: &'a str,
        chain: &'a str,
        op: &'a str,
        values: u64,
        device: &'a str,
        state: &'a str,
        altered: bool,
        noise: Option<&'a str>,
        aside: bool,
    },
    Gap {
        stream: &'a str,
    },
    Reset {
        flag: &'a str,
        chain: &'a str,
    },
    Op {
        name: &'a str,
        chain: Option<&'a str>,
        module: Option<&'a str>,
        node: Option<&'a str>,
        forward: Option<&'a str>,
    },
    Clock {
        #[serde(flatten)]
        clock: Clock,
        ended: f64,
    },
    Untested {
        message: &'a str,
    },
    Unseen {
        what: &'a str,
    },
    Refused {
        message: &'a str,
    },
    End {
        seconds: f64,
        lines: u64,
    },
}

/// How many events this process has written.
static LINES: AtomicU64 = AtomicU64::new(0);

/// The events file. Each event is one unbuffered write, so a killed trial keeps all it reported.
pub struct Events(File);

impl Events {
    pub fn open(trial_dir: &Path) -> std::io::Result<Self> {
        File::options().create(true).append(true).open(trial_dir.join(EVENTS_FILE)).map(Self)
    }

    pub fn try_clone(&self) -> std::io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// Ends the process if the event cannot be written: a record with holes could give a false pass.
    pub fn emit(&self, event: &Event) {
        let written = serde_json::to_vec(event).map_err(Into::into).and_then(|mut line| {
            line.push(b'\n');
            (&self.0).write_all(&line)
        });
        if let Err(error) = written {
            eprintln!("seedprobe-tch: cannot write {EVENTS_FILE}: {error}");
            std::process::exit(1);
        }
        LINES.fetch_add(1, Ordering::Release);
    }

    pub fn end(&self, seconds: f64) {
        self.emit(&Event::End { seconds, lines: LINES.load(Ordering::Acquire) });
    }
}

/// A short name for `parts` that is the same in every process.
pub fn digest(parts: &[&[u8]]) -> String {
    format!("{:016x}", number(parts))
}

pub fn number(parts: &[&[u8]]) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    let mut head = [0; 8];
    hasher.finalize_xof().fill(&mut head);
    u64::from_le_bytes(head)
}
