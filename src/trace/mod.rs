//! What a recorder saw in one trial: streams, and the places that drew from them.

mod event;
mod ops;
mod origin;
mod read;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

pub use event::{
    Chain, Clock, Environment, Fate, Id, Op, PROTOCOL, Read, Role, Seeder, SetOrder, Site, Start,
};
pub use ops::{Divergence, Match, Suspect};
pub use origin::{Origin, Origins, reseeded};
use serde::Serialize;

use crate::probe::Seed;
use crate::trial::Flag;

/// What to do about a command in which no recorder started.
pub const WHY_NO_AGENT: &str = "a Python is watched if it is 3.9 or later, is not run with -I, -E \
    or -S, and keeps the PYTHONPATH that it is given";

/// One generator from one seeding to the next.
#[derive(Clone, Debug)]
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
    /// None where the recorder watches only one.
    pub process: Option<Id>,
    /// The system seeded it, so no other draw can have.
    pub entropy: bool,
    /// How many draws the trial had made before the stream began.
    pub position: u64,
    /// How many calls of the renderer had started by then.
    pub call: usize,
}

impl Stream {
    /// Streams that one line begins again and again are one family, and are shown as one.
    pub fn family(&self) -> (&str, Option<Seeder>, Option<Id>) {
        (&self.name, self.by, self.chain)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct SourceKey {
    pub stream: Id,
    pub chain: Id,
}

/// All the draws that one call chain made from one stream.
#[derive(Clone, Debug)]
pub struct Source {
    pub key: SourceKey,
    pub op: String,
    pub device: String,
    pub role: Role,
    pub draws: u64,
    pub values: u64,
    /// The fewest values in any one draw.
    pub fewest: u64,
    /// The generator's state before the first draw.
    pub state: Id,
    /// How many draws the trial had made before the first.
    pub position: u64,
    /// The call of the renderer that made the last draw.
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
        ["urandom", "getrandom", "randbytes", "getrandbits"].contains(&&*self.op)
            && self.fewest >= 16
    }

    pub fn had(&self, fate: Fate) -> bool {
        self.fates.contains(&fate)
    }

    /// A draw of so few values may be a choice that two runs agree on by luck. Recorders can send
    /// draws up to this size to a chosen point of their range.
    pub fn may_be_a_choice(&self) -> bool {
        self.fewest <= 256 && self.role != Role::Weights
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Draw {
    /// Its place among the trace's sources.
    pub source: usize,
    pub values: u64,
    /// A hash of the values. Where they depend on the renderer's data, of the op and the state.
    pub noise: Id,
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
    /// Why the recorder would not run the plan.
    pub refusal: Option<String>,
    /// In the order that they began.
    pub streams: Vec<Stream>,
    /// In the order of their first draws.
    pub sources: Vec<Source>,
    /// In order. Only a trial that describes itself keeps them.
    pub draws: Vec<Draw>,
    /// Streams that moved with no draw to account for it.
    pub gaps: Vec<Id>,
    /// What the recorder knows that this render says nothing about.
    pub untested: Vec<String>,
    /// What may have drawn where the recorder cannot see: other programs, servers, native code.
    /// With each is the name that `--trust` takes for it, if there is one.
    pub unseen: BTreeMap<String, Option<String>>,
    /// The names of those that the user has cleared.
    pub trusted: BTreeSet<String>,
    /// The programs that were still running, and were killed, when the trial ended.
    pub abandoned: BTreeSet<String>,
    /// The process and the executable of each recorder.
    pub recorders: Vec<(u32, PathBuf)>,
    /// The executables that the agent saw started, and their names, where the trial is not traced.
    pub programs: Vec<(PathBuf, Option<String>)>,
    pub set_orders: Vec<SetOrder>,
    /// Where a thread drew from a generator that another thread had drawn from.
    pub shared_draws: Vec<Id>,
    pub reads_time: bool,
    /// Whether the renderer made an optimiser.
    pub trains: bool,
    pub reads: Vec<Read>,
    /// Of each process that has one.
    pub ranks: HashMap<Id, u32>,
    pub calls: usize,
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
    pub fn is_whole(&self) -> bool {
        self.seconds.is_some() && self.unfinished == 0 && !self.damaged
    }

    /// Stops counting as unseen or abandoned whatever has one of these names.
    pub fn trust(&mut self, names: &[String]) {
        let is_trusted =
            |_: &_, name: &mut Option<String>| names.iter().any(|it| Some(it) == name.as_ref());
        self.trusted.extend(self.unseen.extract_if(.., is_trusted).filter_map(|it| it.1));
        self.trusted.extend(self.abandoned.extract_if(.., |name| names.contains(name)));
    }

    pub fn is_damaged(&self) -> bool {
        self.damaged
    }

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

    /// `source` must be of this trace. Reading drops any draw whose stream or chain is unknown.
    pub fn stream_of(&self, source: &Source) -> &Stream {
        &self.streams[self.stream_index[&source.key.stream]]
    }

    pub fn chain_of(&self, source: &Source) -> &Chain {
        &self.chains[&source.key.chain]
    }

    pub fn seeding_of(&self, stream: &Stream) -> Option<&Chain> {
        self.chains.get(&stream.chain?)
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
}
