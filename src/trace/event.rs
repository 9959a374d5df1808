//! The events that a recorder writes, one JSON object a line. `docs/formats.md` describes them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::probe::Seed;
use crate::report::shown_path;
use crate::trial::Flag;

/// The version of the plan and of the events.
pub const PROTOCOL: u32 = 1;

/// A recorder's name for a stream, a chain or a state: 16 hexadecimal digits.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Id(pub u64);

impl Id {
    /// The stream, and the chain, of the salt in Python's string hashes.
    pub const HASH_SEED: Self = Self(u64::MAX);
    /// The stream, and the chain, of bash's `$RANDOM`.
    pub const SHELL_RANDOM: Self = Self(u64::MAX - 1);

    /// Another id, which depends on both.
    pub fn with(self, text: &str) -> Self {
        let mut head = [0; 8];
        blake3::Hasher::new().update(text.as_bytes()).finalize_xof().fill(&mut head);
        Self(self.0 ^ u64::from_le_bytes(head))
    }
}

impl TryFrom<String> for Id {
    type Error = std::num::ParseIntError;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        format!("{:016x}", id.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Seeder {
    Harness,
    Renderer,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Noise,
    /// Its values end in a module's parameter, which a checkpoint usually replaces.
    Weights,
    /// Made by a library for its own ends, as it is imported or while it compiles.
    Setup,
}

/// One line of source.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Site {
    #[serde(serialize_with = "as_shown")]
    #[schemars(with = "String")]
    pub file: String,
    pub line: u32,
    /// In bytes, from 1.
    pub column: Option<u32>,
    pub function: String,
    pub text: Option<String>,
    /// In an installed package, not the user's own code.
    pub library: bool,
    /// The function has a `generator` that is not None.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub has_generator: bool,
    /// The line only passes on the `generator=None` that its function was given.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub forwards_none: bool,
}

fn as_shown<S: serde::Serializer>(file: &str, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&shown_path(Path::new(file)))
}

impl Site {
    /// The path from the top of its package, if it is in one.
    pub fn in_package(&self) -> Option<&str> {
        self.file.rsplit_once("-packages/").filter(|_| self.library).map(|it| it.1)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let file = Path::new(self.in_package().unwrap_or(&self.file));
        write!(f, "{}:{}", shown_path(file), self.line)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Chain {
    pub id: Id,
    /// The torch function that the renderer called.
    pub api: Option<String>,
    pub role: Role,
    /// Innermost first, without the lines of torch and the standard library.
    pub sites: Vec<Site>,
}

impl Chain {
    pub fn site(&self) -> Option<&Site> {
        self.sites.first()
    }
}

/// Something that the agent saw happen to the values of a draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// They became a parameter after they were drawn.
    Adopted,
    /// The parameter belongs to none of torch's own layers, so it may be noise to start from.
    Bare,
    /// A state dict was loaded over the parameter.
    Replaced,
    /// An optimiser was given the parameter.
    Optimised,
    /// The parameter was applied to other data, as a layer applies its weights.
    Applied,
}

/// The order in which the renderer's own code went through a set of strings.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct SetOrder {
    pub chain: Id,
    pub members: Id,
    pub order: Id,
}

/// A file of data that the renderer opened.
#[derive(Clone, Debug, Deserialize)]
pub struct Read {
    pub path: PathBuf,
    pub chain: Id,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub torch: Option<String>,
    pub libtorch: String,
    pub device: String,
    /// Why CUDA, the default, was not used.
    pub fallback: Option<String>,
    pub cuda_loaded: bool,
    pub threads: u32,
    /// Of a process that a watched one started.
    pub child: bool,
    /// Versions, and whatever else decides which kernels run.
    pub settings: BTreeMap<String, String>,
    pub packages: BTreeMap<String, String>,
    /// The user's own files that it imported.
    pub modules: Vec<PathBuf>,
}

impl Environment {
    /// torch 2.1 has no such switch, and always fills new memory under deterministic algorithms.
    pub fn can_switch_fill(&self) -> bool {
        self.torch.as_ref().is_some_and(|it| !it.starts_with("2.1."))
    }
}

/// The one op that `--locate` asked about.
#[derive(Clone, Debug, Deserialize)]
pub struct Op {
    pub name: String,
    pub chain: Option<Id>,
    pub module: Option<String>,
    /// In a backward pass: autograd's node, and the chain of the op that made it.
    pub node: Option<String>,
    pub forward: Option<Id>,
}

/// In seconds since the epoch.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Clock {
    /// The last sign of loading: an import of torch, or a draw of weights.
    loaded: f64,
    /// The call of the renderer, or else its first draw of noise.
    began: Option<f64>,
    ended: f64,
}

#[derive(Clone, Copy)]
pub enum Start {
    Work,
    Loaded,
}

impl Clock {
    /// Of two processes together.
    pub fn join(self, other: Self) -> Self {
        Self {
            loaded: self.loaded.max(other.loaded),
            began: self.began.into_iter().chain(other.began).reduce(f64::min),
            ended: self.ended.max(other.ended),
        }
    }

    /// Where the timing starts, and the seconds from there to the end.
    pub fn start(self) -> (Start, f64) {
        let (start, at) = self.began.map_or((Start::Loaded, self.loaded), |at| (Start::Work, at));
        (start, self.ended - at)
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Hello {
        protocol: u32,
        recorder: String,
    },
    Environment(Environment),
    Call {},
    Chain(Chain),
    Stream {
        id: Id,
        generator: u64,
        name: String,
        state: Id,
        seed: Option<Seed>,
        by: Option<Seeder>,
        chain: Option<Id>,
        process: Option<Id>,
        #[serde(default)]
        entropy: bool,
    },
    Rank {
        process: Id,
        rank: u32,
    },
    Read(Read),
    Unseen {
        what: String,
        /// What `--trust` calls it, if it can be trusted.
        name: Option<String>,
    },
    /// A process that has a recorder in it.
    Process {
        pid: u32,
        program: PathBuf,
    },
    /// An executable that the agent saw started, where the trial is not traced.
    Program {
        path: PathBuf,
        /// As it was called.
        name: Option<String>,
    },
    Parameter {
        stream: Id,
        chain: Id,
        fate: Fate,
    },
    Choice {
        stream: Id,
        chain: Id,
        #[serde(default)]
        points: Vec<u8>,
        #[serde(default)]
        banded: bool,
    },
    Order(SetOrder),
    /// A second thread drew from a generator here.
    Shared {
        chain: Id,
    },
    /// The renderer's own code read the clock, and was told an earlier time.
    Time {},
    Optimiser {},
    /// A process that was still running when its time was up.
    Abandoned {
        name: String,
    },
    Draw {
        stream: Id,
        chain: Id,
        op: String,
        values: u64,
        device: String,
        state: Id,
        altered: bool,
        noise: Option<Id>,
        /// The hash that `noise` would be for a weight, if that is another.
        head: Option<Id>,
        #[serde(default)]
        aside: bool,
    },
    Gap {
        stream: Id,
    },
    Reset {
        flag: Flag,
        chain: Option<Id>,
    },
    Op(Op),
    Clock(Clock),
    Untested {
        message: String,
    },
    Refused {
        message: String,
    },
    End {
        seconds: f64,
        /// How many events its process wrote before this one.
        #[serde(default)]
        lines: u64,
    },
}
