//! What a recorder saw in one trial: streams, and the places that drew from them.

mod ops;
mod origin;
mod read;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::ops::Divergence;
pub use self::origin::{Origin, Origins, reseeded};
use crate::base::relative_to;
pub use crate::protocol::Stream;
use crate::protocol::{
    Chain, Clock, Encoding, Environment, Fate, FileRead, Flag, Id, InputWrite, Kept,
    MOST_VALUES_OF_A_CHOICE, Node, Op, Role, SeedInput, Seeder, SetOrder, TimedSeeding,
};

/// What to do about a command in which no recorder started.
pub const WHY_NO_AGENT: &str = "a Python is watched if it is 3.9 or later, is not run with -I, -E \
    or -S, and keeps the PYTHONPATH that it is given";

/// What `--trust` takes for a seed that may come from the clock.
pub const CLOCK: &str = "clock";

/// The device of a trial whose recorder named none.
const UNKNOWN: &str = "unknown";

/// What names a source in every trial.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SourceKey {
    pub stream: Id,
    pub chain: Id,
}

/// All the draws that one call chain made from one stream.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub key: SourceKey,
    pub op: String,
    pub device: String,
    pub role: Role,
    /// Whether an installed library drew it as it was imported.
    pub at_import: bool,
    pub draws: u64,
    /// 0 if the recorder could not count them.
    pub values: u64,
    /// The fewest values in any one draw.
    pub fewest: u64,
    /// The generator's state before the first draw.
    pub state: Id,
    /// How many draws the trial had made before the first.
    pub position: u64,
    /// The call of the renderer that made the last draw, from 1. Loading counts as call 0.
    pub call: usize,
    pub altered: bool,
    /// What became of its values, if they ended in a parameter.
    pub fates: BTreeSet<Fate>,
    /// Known only from a trial that sent it to a point of its range, and only to the agent.
    pub middle: Option<Middle>,
    /// How many of its draws became parameters afterwards.
    adopted: u64,
}

/// What lies between the ends of a small draw's range.
#[derive(Clone, Debug, Default)]
pub struct Middle {
    /// A percentile for each outcome between the first and the last, if there are only a few.
    pub points: BTreeSet<u8>,
    /// The renderer cut the value into bands, so one in the middle may do what the ends do not.
    pub banded: bool,
}

impl Source {
    /// Whether it is tested as noise. A parameter that is optimised is where the output starts.
    pub fn is_noise(&self) -> bool {
        self.role == Role::Noise || self.had(Fate::Optimised) && !self.had(Fate::Replaced)
    }

    /// Whether it takes as much entropy as a UUID has, which makes a name or a key and not a choice.
    pub fn is_key(&self) -> bool {
        self.is_raw_bits() && self.fewest >= 16
    }

    pub fn is_counted(&self) -> bool {
        self.values > 0
    }

    /// Whether its values have ends to be sent to. For a key, or for all that a generator goes on to
    /// draw, any other values are as good a test.
    pub fn has_a_range(&self) -> bool {
        !self.is_key() && self.is_counted()
    }

    /// Whether it gives bits or bytes with no distribution, as the id of a run is made from.
    pub fn is_raw_bits(&self) -> bool {
        ["urandom", "getrandom", "randbytes", "getrandbits"].contains(&&*self.op)
    }

    /// Whether a recorder sends it to a chosen point of its range. What a library draws for a name
    /// keeps ordinary values, so that no name is taken twice.
    pub fn can_be_picked(&self) -> bool {
        self.may_be_a_choice() && (self.is_noise() || self.at_import)
    }

    /// Whether other values for it may do what they did not in two renders that differed in it.
    pub fn needs_own_trial(&self) -> bool {
        self.is_noise() || (self.may_be_a_choice() && !self.is_key())
    }

    pub fn had(&self, fate: Fate) -> bool {
        self.fates.contains(&fate)
    }

    /// Whether it draws so few values that they may be a choice, which two runs agree on by luck.
    pub fn may_be_a_choice(&self) -> bool {
        (1..=MOST_VALUES_OF_A_CHOICE).contains(&self.fewest) && self.role != Role::Weights
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Draw {
    /// Its place among the trace's sources.
    pub source: usize,
    pub values: u64,
    /// A hash of the values. Where they depend on the renderer's data, of the op and the state.
    pub noise: Id,
    /// The generator's state before it.
    pub state: Id,
    /// How many draws its source had made before.
    pub occurrence: u64,
    /// The hash to use instead if the draw turns out to be a weight.
    head: Option<Id>,
    /// Made in another thread or process than the first, so in no fixed order with the others.
    pub aside: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The protocol and the name that the recorder announced, if it started at all.
    pub recorder: Option<(u32, String)>,
    pub environment: Option<Environment>,
    /// Those of the plan's `noted_ops` that ran.
    pub noted_ops: BTreeSet<String>,
    /// The files that Python opened to write.
    pub written: BTreeSet<PathBuf>,
    /// The files that Python opened to add to their ends, as to a log.
    pub appended: BTreeSet<PathBuf>,
    /// The folders that it listed, the databases that it opened, and the files that it found missing.
    pub consulted: BTreeSet<PathBuf>,
    /// The old and the new path of each file that Python renamed.
    pub renamed: Vec<(PathBuf, PathBuf)>,
    /// Why the recorder would not run the plan.
    pub refusal: Option<String>,
    /// In the order that they began.
    pub streams: Vec<Stream>,
    /// In the order of their first draws.
    pub sources: Vec<Source>,
    /// Every draw, in order. Only a trial that describes itself keeps them.
    pub draws: Vec<Draw>,
    /// Streams that moved with no draw to account for it.
    pub gaps: Vec<Id>,
    /// What the recorder knows that this render says nothing about.
    pub untested: Vec<String>,
    /// What may have drawn where the recorder cannot see: other programs, servers, native code.
    /// With each is the name that `--trust` takes for it, if there is one.
    pub unseen: BTreeMap<String, Option<String>>,
    /// The names of those that ran a generator which could be watched.
    pub seen_to_draw: BTreeSet<String>,
    pub has_python_without_agent: bool,
    /// The names of those that the user has cleared.
    pub trusted: BTreeSet<String>,
    /// The programs that were still running, and were killed, when the trial ended.
    pub abandoned: BTreeSet<String>,
    /// The noise that could not be given the values that a pass needs, with its name for `--trust`.
    pub untried: BTreeMap<String, String>,
    /// The process and the executable of each recorder.
    pub recorders: Vec<(u32, PathBuf)>,
    /// The executables that the agent saw started, and their names, where the trial is not traced.
    pub programs: Vec<(PathBuf, Option<String>)>,
    pub set_orders: Vec<SetOrder>,
    /// Each hash seed, once for every one of those sets that it is likely to reorder.
    pub reordering_seeds: Vec<u32>,
    /// Where a thread drew from a generator that another thread had drawn from.
    pub shared_draws: Vec<Id>,
    /// Whether two requests to a server took turns.
    pub has_overlap: bool,
    /// Where the renderer last raised an error.
    pub raised: Option<Id>,
    /// How many Python processes the server has.
    pub workers: usize,
    pub seed_inputs: Vec<SeedInput>,
    /// What the inputs that follow the seed were given.
    pub seed_values: Vec<String>,
    /// The ids of a workflow's nodes that get the same inputs under every seed.
    pub unvaried_nodes: Vec<String>,
    pub input_writes: Vec<InputWrite>,
    pub encodings: Vec<Encoding>,
    pub reads_time: bool,
    /// The lines of the renderer's own that read the clock.
    pub clock_readings: Vec<Id>,
    pub timed_seedings: Vec<TimedSeeding>,
    /// Whether the user has said that no seed comes from the clock.
    pub trusts_clock: bool,
    /// Whether the renderer made an optimiser.
    pub trains: bool,
    pub reads: Vec<FileRead>,
    /// The files among those that the renderer was ready to do without.
    pub optional_files: BTreeSet<PathBuf>,
    /// Each hidden file that it looked for, and how many draws it had made by then.
    pub missed_files: Vec<(PathBuf, u64)>,
    /// The files that it was then kept from writing.
    pub withheld: Vec<PathBuf>,
    /// The chains that took uninitialised memory, each with the first call that did. Loading is call 0.
    pub allocations: IndexMap<Id, usize>,
    /// The name of each file that it began to write, and how many draws it had made by then.
    pub writes: Vec<(String, usize)>,
    /// The rank of each process that has one.
    pub ranks: HashMap<Id, u32>,
    pub calls: usize,
    /// What the earlier calls changed in the renderer, if the plan asked.
    pub kept: Vec<Kept>,
    /// Whether a generator drew that its recorder cannot set back for a later trial.
    pub is_unrewindable: bool,
    /// The time spent rendering. Only a trace that reached its end has one.
    pub seconds: Option<f64>,
    pub clock: Option<Clock>,
    /// The flags that the program tried to undo, and where.
    pub resets: Vec<(Flag, Option<Id>)>,
    pub op: Option<Op>,
    damaged: bool,
    lines: u64,
    /// How many recorders have said hello, and have not reached their end.
    unfinished: usize,
    generators: HashMap<(Option<Id>, u64), u64>,
    chains: HashMap<Id, Chain>,
    stream_index: HashMap<Id, usize>,
    source_index: HashMap<SourceKey, usize>,
}

impl Trace {
    /// Whether every recorder reached its end, and no event was lost.
    pub fn is_whole(&self) -> bool {
        self.seconds.is_some() && self.unfinished == 0 && !self.damaged
    }

    /// Stops counting as unseen or abandoned whatever has one of these names.
    pub fn trust(&mut self, names: &[String]) {
        let is_trusted =
            |_: &_, name: &mut Option<String>| names.iter().any(|it| Some(it) == name.as_ref());
        self.trusted.extend(self.unseen.extract_if(.., is_trusted).filter_map(|it| it.1));
        self.trusted.extend(self.abandoned.extract_if(.., |name| names.contains(name)));
        self.trusted
            .extend(self.untried.extract_if(.., |_, name| names.contains(name)).map(|it| it.1));
        self.trusts_clock = names.iter().any(|name| name == CLOCK);
    }

    /// Why no draw, or only those of native generators, could be watched. None if a recorder ran.
    pub fn why_unwatched(&self) -> Option<String> {
        let reason = match self.has_python_without_agent {
            true => format!("no recorder started: {WHY_NO_AGENT}"),
            false => "in a native program, only the usual generators can be watched".to_owned(),
        };
        (!self.is_watched()).then_some(reason)
    }

    pub fn is_damaged(&self) -> bool {
        self.damaged
    }

    /// Whether a recorder ran in the trial.
    pub fn is_watched(&self) -> bool {
        self.recorder.is_some() || self.seconds.is_some()
    }

    pub fn chain(&self, id: Id) -> Option<&Chain> {
        self.chains.get(&id)
    }

    pub fn rank_of(&self, stream: &Stream) -> Option<u32> {
        self.ranks.get(&stream.process?).copied()
    }

    /// Whether a library began it for its own ends.
    pub fn is_setup(&self, stream: &Stream) -> bool {
        self.seeding_of(stream).is_some_and(|chain| chain.role == Role::Setup)
    }

    pub fn stream(&self, id: Id) -> Option<&Stream> {
        self.stream_index.get(&id).map(|&index| &self.streams[index])
    }

    pub fn source(&self, key: SourceKey) -> Option<&Source> {
        self.source_index.get(&key).map(|&index| &self.sources[index])
    }

    /// The stream of one of this trace's sources. Reading drops any draw that lacks one.
    pub fn stream_of(&self, source: &Source) -> &Stream {
        &self.streams[self.stream_index[&source.key.stream]]
    }

    /// Whether `source` takes a key's worth of bits that no seed decides, as the id of a job does.
    pub fn is_random_name(&self, source: &Source) -> bool {
        source.is_key() && self.stream_of(source).entropy
    }

    pub fn chain_of(&self, source: &Source) -> &Chain {
        &self.chains[&source.key.chain]
    }

    pub fn seeding_of(&self, stream: &Stream) -> Option<&Chain> {
        self.chains.get(&stream.chain?)
    }

    /// The chain that made the generator of a stream which nothing has seeded. The stream may be of
    /// another trial.
    pub fn maker_of(&self, stream: &Stream) -> Option<&Chain> {
        self.chain(self.stream(stream.id)?.made?)
    }

    /// The sources that are not set aside as weights or as a library's set-up.
    pub fn noise(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(|source| source.is_noise())
    }

    /// The function that the renderer called, or failing that the op that it ended in.
    pub fn api_of<'a>(&'a self, source: &'a Source) -> &'a str {
        self.chain_of(source).api.as_deref().unwrap_or(&source.op)
    }

    /// Where a stream was seeded, in words.
    pub fn seeded_at(&self, stream: &Stream) -> String {
        match (stream.by, self.seeding_of(stream).and_then(Chain::site)) {
            (_, Some(site)) => site.to_string(),
            (Some(Seeder::Harness), _) => "the harness".to_owned(),
            (Some(Seeder::Renderer), _) => "an unknown line".to_owned(),
            (None, _) => "never".to_owned(),
        }
    }

    /// Whether it is of a workflow that is the same under every seed.
    pub fn has_no_seed_input(&self) -> bool {
        self.seed_inputs.is_empty() && !self.unvaried_nodes.is_empty()
    }

    /// Whether `source`, if it is fixed, is a mere constant. What a library draws as ComfyUI starts
    /// cannot take the place of a seed that the workflow does not have.
    pub fn is_a_constant(&self, source: &Source) -> bool {
        self.has_no_seed_input() && source.at_import && source.call == 0
    }

    /// The node that `chain` ran in, if that is one of the user's and has no seed input.
    pub fn node_without_seed<'a>(&self, chain: &'a Chain) -> Option<&'a Node> {
        let is_users = chain.sites.last().is_some_and(|site| !site.library);
        let has_seed = |node: &Node| self.seed_inputs.iter().any(|input| input.node == *node);
        chain.node.as_ref().filter(|node| is_users && !has_seed(node))
    }

    /// Whether every draw of the trial is known to be in it.
    pub fn is_complete(&self) -> bool {
        self.is_whole() && self.gaps.is_empty() && self.unseen.is_empty()
    }

    /// Makes the paths that lie below `folder` relative to it.
    pub fn shorten_paths(&mut self, folder: &Path) {
        for site in self.chains.values_mut().flat_map(|chain| &mut chain.sites) {
            site.file = relative_to(folder, Path::new(&site.file)).display().to_string();
        }
        for read in &mut self.reads {
            read.path = relative_to(folder, &read.path).to_owned();
        }
    }
}

/// What a renderer ran on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Platform {
    pub device: String,
    /// Why CUDA, the default, was not used.
    pub device_fallback: Option<String>,
    pub torch: Option<String>,
}

impl Platform {
    pub fn of(trace: &Trace) -> Self {
        let environment = trace.environment.clone().unwrap_or_default();
        let device_fallback = environment.fallback;
        let device =
            if environment.device.is_empty() { UNKNOWN.into() } else { environment.device };
        Self { device, device_fallback, torch: environment.torch }
    }
}

impl std::fmt::Display for Platform {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if self.device == UNKNOWN { "an unknown device" } else { &self.device })?;
        self.device_fallback.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}
