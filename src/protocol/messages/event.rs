//! The events that a recorder writes, one JSON object a line.
//!
//! Only the harness writes them from these types, so fields that it lacks are `skip_serializing`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Flag, Id, Seed, Site};

/// Who seeded a generator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Seeder {
    Harness,
    Renderer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(not(harness), derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Noise,
    /// Its values end in a module's parameter, which a checkpoint usually replaces.
    Weights,
    /// Made by a library for its own ends, as it is imported or while it compiles.
    Setup,
}

/// The calls that lead to a draw or a seeding.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Chain {
    pub id: Id,
    /// The torch function that the renderer called.
    pub api: Option<String>,
    pub role: Role,
    /// Whether it is set-up that an installed library draws as it is imported, and not for a name.
    #[serde(default, skip_serializing)]
    pub at_import: bool,
    /// Innermost first, without the lines of torch and the standard library.
    pub sites: Vec<Site>,
    /// The node of a workflow that was running.
    #[serde(skip_serializing)]
    pub node: Option<Node>,
    /// One for each site, in a trial that describes itself.
    #[serde(default, skip_serializing)]
    pub scopes: Vec<Scope>,
}

/// The variables at one line of a chain that a fix could use, each as an expression.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Scope {
    pub seeds: Vec<String>,
    pub generators: Vec<HeldGenerator>,
    /// The models that are in training mode.
    pub training: Vec<String>,
    /// The line and the byte at which the running call ends.
    pub call_end: Option<(u32, u32)>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct HeldGenerator {
    pub name: String,
    pub stream: Id,
    /// Whether the function's caller gave it.
    pub is_parameter: bool,
}

/// A node of a ComfyUI workflow.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(not(harness), derive(schemars::JsonSchema))]
pub struct Node {
    pub id: String,
    pub title: String,
    pub class: String,
}

impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "node {} \"{}\" ({})", self.id, self.title, self.class)
    }
}

/// An input of a node that takes a seed.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SeedInput {
    pub node: Node,
    pub input: String,
}

/// A change that a node made to a value which it was given, and which ComfyUI's cache holds.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct InputWrite {
    pub node: String,
    pub input: String,
    /// The line that made it, if the plan asked for lines.
    pub chain: Option<Id>,
}

/// A video that an encoder wrote, as it was when it was closed.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Encoding {
    pub codec: String,
    pub bytes: u64,
    /// A digest of the encoder's settings, and of the frames that it was given.
    pub given: Id,
    pub chain: Id,
}

impl Chain {
    pub fn site(&self) -> Option<&Site> {
        self.sites.first()
    }
}

/// One generator from one seeding to the next.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Stream {
    /// The same in every trial that reaches this seeding.
    pub id: Id,
    /// Which generator, within this trial.
    pub generator: u64,
    pub name: String,
    /// A digest of the generator's state at the start.
    pub state: Id,
    pub seed: Option<Seed>,
    /// None if the generator was never seeded.
    pub by: Option<Seeder>,
    pub chain: Option<Id>,
    /// The chain that made a generator which was never seeded.
    #[serde(skip_serializing)]
    pub made: Option<Id>,
    /// The stream that its seed seems to be drawn from.
    #[serde(skip_serializing)]
    pub parent: Option<Id>,
    /// None where the recorder watches only one.
    #[serde(skip_serializing)]
    pub process: Option<Id>,
    /// The system seeded it, so no other draw can have.
    #[serde(default)]
    pub entropy: bool,
    /// Whether its generator is older than the request, which runs in a thread or a task.
    #[serde(default, skip_serializing)]
    pub shared: bool,
    /// How many draws the trial had made before the stream began. The reader counts this.
    #[serde(skip)]
    pub position: u64,
    /// How many calls of the renderer had started by then.
    #[serde(skip)]
    pub call: usize,
}

impl Stream {
    /// What the streams that one line begins again and again have in common. They are shown as one.
    pub fn group(&self) -> (&str, Option<Seeder>, Option<Id>) {
        (&self.name, self.by, self.chain)
    }

    pub fn library(&self) -> &str {
        self.name.split(' ').next().unwrap_or_default()
    }

    /// Whether it serves the draws that are given no generator.
    pub fn is_global(&self) -> bool {
        matches!(self.name.split(' ').nth(1), Some("default" | "global" | "random"))
    }
}

/// One draw, as a recorder reports it.
#[derive(Debug, Deserialize, Serialize)]
pub struct DrawEvent {
    pub stream: Id,
    pub chain: Id,
    pub op: String,
    pub values: u64,
    pub device: String,
    /// The generator's state before it.
    pub state: Id,
    pub altered: bool,
    pub noise: Option<Id>,
    /// The hash that `noise` would be for a weight, if that is another.
    #[serde(skip_serializing)]
    pub head: Option<Id>,
    #[serde(default)]
    pub aside: bool,
}

/// Something that the agent saw happen to the values of a draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct SetOrder {
    pub chain: Id,
    pub members: Id,
    pub order: Id,
}

impl SetOrder {
    pub fn is_same_set(&self, other: &Self) -> bool {
        (self.chain, self.members) == (other.chain, other.members)
    }
}

/// A seeding that followed a reading of the clock.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TimedSeeding {
    pub chain: Id,
    pub reading: Id,
    /// Each number in its value, with whether the recorder could explain that without the clock.
    pub parts: Vec<(u64, bool)>,
}

impl TimedSeeding {
    pub fn is_unexplained(&self) -> bool {
        self.parts.iter().any(|&(_, is_explained)| !is_explained)
    }
}

/// A file of data that the renderer opened.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FileRead {
    pub path: PathBuf,
    pub chain: Id,
}

/// Something in the renderer that an earlier call changed.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Kept {
    pub name: String,
    pub holder: Holder,
    /// Whether it belongs to an object of an installed library.
    pub library: bool,
    /// Whether the last call changed it once more.
    pub again: bool,
    /// The line that did so, or else the first that used it.
    pub chain: Option<Id>,
}

impl Kept {
    pub fn is_weight(&self) -> bool {
        matches!(self.holder, Holder::Parameter | Holder::Buffer)
    }

    /// Whether it is a weight or the user's own. A library's objects note much about each call.
    pub fn is_telling(&self) -> bool {
        self.is_weight() || !self.library
    }
}

/// What holds a value from one call to the next.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(not(harness), derive(strum::Display), strum(serialize_all = "lowercase"))]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    Parameter,
    Buffer,
    Attribute,
    Global,
    /// A variable of a closure, or a default argument.
    Variable,
}

/// The device, the torch and the settings that a process ended with.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Environment {
    pub torch: Option<String>,
    pub libtorch: String,
    pub device: String,
    /// Why CUDA, the default, was not used.
    pub fallback: Option<String>,
    pub cuda_loaded: bool,
    pub threads: u32,
    /// Whether a watched process started this one.
    #[serde(skip_serializing)]
    pub child: bool,
    /// Versions, and whatever else decides which kernels run.
    pub settings: BTreeMap<String, String>,
    #[serde(skip_serializing)]
    pub packages: BTreeMap<String, String>,
    /// The user's own files that it imported.
    #[serde(skip_serializing)]
    pub modules: Vec<PathBuf>,
    /// The file that describes each installed package that it imported.
    #[serde(skip_serializing)]
    pub package_files: Vec<PathBuf>,
    /// Whether it reports the plan's `noted_ops`.
    #[serde(skip_serializing)]
    pub notes_ops: bool,
}

/// The one op that `--locate` asked about.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Op {
    pub name: String,
    pub chain: Option<Id>,
    pub module: Option<String>,
    /// In a backward pass: autograd's node, and the chain of the op that made it.
    pub node: Option<String>,
    pub forward: Option<Id>,
}

/// When a process loaded, began and ended, in seconds since the epoch.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Clock {
    /// The last sign of loading: an import of torch, or a draw of weights.
    pub loaded: f64,
    /// The call of the renderer, or else its first draw of noise.
    pub began: Option<f64>,
    pub ended: f64,
}

/// The moment from which a render is timed.
#[derive(Clone, Copy)]
pub enum Start {
    Work,
    Loaded,
}

impl Clock {
    /// The clock of two processes together.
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

#[derive(Debug, Deserialize, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Hello {
        protocol: u32,
        recorder: String,
    },
    Environment(Environment),
    Call {
        #[serde(skip_deserializing)]
        seed: u64,
    },
    Chain(Chain),
    Stream(Stream),
    /// An unseeded stream from the loading was given new entropy before this trial.
    Renewed {
        stream: Id,
        state: Id,
    },
    /// A generator drew whose state cannot be set back, so no later trial may share the process.
    Unrewindable {},
    Kept(Kept),
    Rank {
        process: Id,
        rank: u32,
    },
    Read(FileRead),
    /// The renderer was ready for this file to be missing: it asked first, or catches the error.
    Optional {
        path: PathBuf,
    },
    /// It would have written this file, or run a program or a download, once a hidden one was missed.
    Withheld {
        path: Option<PathBuf>,
    },
    /// It was told that this hidden file is missing.
    Missed {
        path: PathBuf,
    },
    /// This chain took memory with no values in it.
    Allocated {
        chain: Id,
    },
    /// It listed this folder, opened this database, or found this file missing.
    Consulted {
        path: PathBuf,
    },
    /// It opened this file to add to its end.
    Appended {
        path: PathBuf,
    },
    /// It opened a file of this name to write it.
    Wrote {
        name: String,
        path: Option<PathBuf>,
    },
    Renamed {
        old: PathBuf,
        new: PathBuf,
    },
    Unseen {
        what: String,
        /// What `--trust` calls it, if it can be trusted.
        #[serde(skip_serializing)]
        name: Option<String>,
        /// Whether it was seen to run a generator, beside whatever cannot be seen.
        #[serde(default, skip_serializing)]
        drew: bool,
        /// Whether it is a Python that the agent did not start in.
        #[serde(default, skip_serializing)]
        lacks_agent: bool,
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
    /// The hash seeds that are likely to give one of those sets another order.
    Reorders {
        hash_seeds: Vec<u32>,
    },
    /// A second thread drew from a generator here.
    Shared {
        chain: Id,
    },
    /// Two requests to a server took turns.
    Overlap {},
    /// The renderer raised an error. For requests that took turns, it was no time limit and no refusal.
    Raised {
        chain: Id,
    },
    /// How many Python processes a server has.
    Workers {
        count: usize,
    },
    Seeds {
        inputs: Vec<SeedInput>,
        /// The ids of the nodes that get the same inputs under every seed.
        #[serde(default)]
        unvaried: Vec<String>,
        /// What each input that follows the seed was given, once that was brought within its range.
        #[serde(default)]
        values: Vec<String>,
    },
    Overwrote(InputWrite),
    Encoded(Encoding),
    /// The renderer's own code read the clock.
    Time {
        chain: Option<Id>,
    },
    Timed(TimedSeeding),
    Optimiser {},
    /// Noise that could not be given the values that a pass needs, and the name that `--trust` takes.
    Untried {
        what: String,
        name: String,
    },
    /// A process that was still running when its time was up.
    Abandoned {
        name: String,
    },
    Draw(DrawEvent),
    /// A generator moved with no draw to account for it.
    Gap {
        stream: Id,
    },
    /// The first call of one of the plan's `noted_ops`.
    Ran {
        op: String,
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

#[cfg(harness)]
impl Event {
    pub fn unseen(what: String) -> Self {
        Self::Unseen { what, name: None, drew: false, lacks_agent: false }
    }
}
