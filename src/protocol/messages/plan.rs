//! The plan that a recorder reads: what to render, and which draws get other values.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Flag, Id, Node, Seed};

/// Where the other values of bash's `$RANDOM` begin.
const LEAST_SHELL_RANDOM: u32 = 20_011;

/// What to do in one trial.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub protocol: u32,
    pub model: Option<PathBuf>,
    /// The name of one of the agent's loaders, and what it is to load.
    pub entry: Option<BTreeMap<String, PathBuf>>,
    pub args: BTreeMap<String, String>,
    pub batch: Option<Batch>,
    pub device: Option<String>,
    /// The seed of each call of the renderer. The last call's output is kept.
    pub seeds: Vec<Seed>,
    /// Whether the seeds are in two's complement, so that the largest stands for -1.
    pub signed_seeds: bool,
    pub watch: bool,
    /// Whether the values of draws are hashed, and the packages reported.
    pub describe: bool,
    /// Whether each draw's values are kept, in a file of its own in the trial's folder `noise`.
    pub keeps_noise: bool,
    /// A folder of such files. A draw that has one there gets its values.
    pub loans: Option<PathBuf>,
    pub self_test: bool,
    pub inject_seed: bool,
    /// Whether threads that share a generator are made to draw in another order.
    pub reorder_threads: bool,
    /// Goes into the values that replace a long draw of entropy, which may become a key or a name.
    pub entropy_salt: String,
    pub watch_parameters: bool,
    pub watch_sets: bool,
    /// Whether to report what the earlier calls changed in the renderer.
    pub watch_state: bool,
    /// Whether to report what this trial's one call changes there.
    pub watch_changes: bool,
    /// Whether the process stays after this trial, and takes further plans from its input.
    pub stays: bool,
    /// For a process that was running already: the `PYTHONPATH` that gives its children the agent.
    pub attached: Option<String>,
    /// For a server: the socket that each of its processes connects to.
    pub server: Option<PathBuf>,
    /// How many requests it gets at once. It is 0 in the plan of its start-up.
    pub requests: usize,
    /// Whether a later trial may need to follow the lines of its threads.
    pub follows_lines: bool,
    /// The nodes of the workflow that it runs.
    pub nodes: Vec<Node>,
    /// Why a command is not expected to use CUDA.
    pub fallback: Option<String>,
    pub probe_pid: u32,
    pub interventions: Vec<Intervention>,
    pub unseeded: Option<UnseededDraws>,
    /// The `PYTHONHASHSEED` that the process was given, unless its user had set one.
    pub hash_seed: Option<u32>,
    pub memory: Option<MemoryFill>,
    /// The files that the renderer is told are missing. Such a trial changes no file of its user's.
    pub hidden_files: Vec<PathBuf>,
    pub flags: Vec<Flag>,
    pub warn_only: bool,
    /// The Python that turns the flags on.
    pub flag_lines: Vec<String>,
    /// The ops of which to report whether they ran.
    pub noted_ops: Vec<String>,
    pub locate: Option<Locate>,
    /// By the resolved path of a Python file, the copy to run in its place.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub patched_sources: BTreeMap<PathBuf, PathBuf>,
}

/// The items that a diffusers pipeline is to make in one call.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Batch {
    /// How many, unless one of the plan's arguments says so.
    pub size: Option<usize>,
    /// The seed of each one's generator. With none, they share one generator.
    pub seeds: Vec<Seed>,
}

/// The plan for `--locate`: record every op, or with `capture` describe one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Locate {
    pub capture: Option<OpCall>,
    pub ignored: Vec<String>,
    /// Parts of the names of ops whose forward results, after the first, are scratch space.
    pub scratch_ops: Vec<String>,
    pub scratch_arguments: Vec<String>,
}

/// An order to replace the draws of a stream, or only those from one call chain.
#[derive(Clone, Serialize, Deserialize)]
pub struct Intervention {
    pub stream: Id,
    pub chain: Option<Id>,
    pub values: Values,
}

/// An order to replace the draws of every stream that the system seeded, before any is known. It
/// leaves out weights, and what a library draws for names or while it compiles.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct UnseededDraws {
    pub values: Values,
    /// Whether it is only for the draws before the first call, and those of a library's import.
    pub only_while_loading: bool,
}

/// What uninitialised memory is filled with.
#[derive(Clone, Serialize, Deserialize)]
pub struct MemoryFill {
    pub value: u8,
    /// The chains whose memory gets zeros instead.
    pub zeroed: Vec<Id>,
    pub only_while_loading: bool,
}

/// The values that replace a draw's own.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Values {
    pub from: Basis,
    pub salt: u32,
    pub pick: Pick,
    /// How many draws of each call chain keep their own values first.
    #[serde(default)]
    pub skip: u64,
}

/// What the new values are derived from, besides the salt.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The draw's stream, chain and occurrence, so that every trial gets the same values.
    Key,
    /// The generator's state, so that draws which were equal stay equal.
    State,
}

/// Which new values: ordinary ones, or those at a percentile of many redraws.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pick {
    Any,
    /// Each of a draw's values by itself, which reaches a rare event in all of them at once.
    EachValue(u8),
    /// One whole redraw, which is a result that a real seed could give.
    WholeDraw(u8),
}

/// One call of an op in one process, as a recorder can find it again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OpCall {
    pub process: String,
    /// A digest of its name.
    pub op: u64,
    pub by: Match,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Match {
    /// The digest of the inputs, which gave different outputs.
    Inputs(u64),
    /// Its place among the ops. There the runs part, though every earlier op agreed.
    Index(u64),
}

impl Plan {
    pub fn seed(&self) -> Seed {
        self.seeds[self.seeds.len() - 1]
    }

    /// The least that bash's `$RANDOM` is to be, if it is given other values.
    pub fn shell_random(&self) -> Option<u32> {
        let last = self.interventions.iter().rfind(|it| it.stream == Id::SHELL_RANDOM);
        last.map(|intervention| LEAST_SHELL_RANDOM + intervention.values.salt)
    }
}
