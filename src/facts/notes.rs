//! What a check writes down as it goes. The list only grows, and [`Facts`](super::Facts) is a fold of it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{
    CacheSigns, CallOrder, ClockSeed, Culprit, Doubt, Located, NodeSeed, RandomWeights,
    RequestRace, SeedFault, UninitialisedMemory, Untested,
};
use crate::frames::{Distance, FrameSet};
use crate::protocol::{Chain, Id};
use crate::trace::{Origin, Origins, Source, SourceKey};
use crate::trial::Trial;

/// Something that could make two renders differ, and that a trial can vary.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Factor {
    Seed,
    Draws(SourceKey),
    StoredNoise(PathBuf),
    HashSeed,
    /// What a buffer holds that this chain allocates and does not fill.
    Memory(Id),
    /// Whatever else differs from one process to the next, such as the time at which it starts.
    Process,
    /// What the process has rendered before.
    History,
    /// The requests that run at the same time.
    Neighbours,
}

impl Factor {
    pub fn of(source: &Source) -> Self {
        if source.key.stream == Id::HASH_SEED { Self::HashSeed } else { Self::Draws(source.key) }
    }

    pub fn source_key(&self) -> Option<SourceKey> {
        match *self {
            Self::Draws(key) => Some(key),
            Self::HashSeed => Some(SourceKey { stream: Id::HASH_SEED, chain: Id::HASH_SEED }),
            _ => None,
        }
    }
}

/// What a frame's moving shows, in the trials of one effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    /// It differs between the seeds.
    Seed,
    /// It moves with draws of this origin.
    Draws(Origin),
    /// It moves with uninitialised memory.
    Memory,
    /// It does not repeat, though all that can be held was.
    Race,
    /// Nothing yet, as the factors are of several kinds. If no frame moves, they are all cleared.
    Mixed,
}

/// Two trials that differ in some factors, and what that moved.
#[derive(Clone)]
pub struct Effect<'e> {
    pub base: &'e Trial,
    pub varied: &'e Trial,
    pub topic: Topic,
    pub factors: Vec<Factor>,
    pub moved: FrameSet,
    /// The undecoded outputs that repeat otherwise, and that moved.
    pub moved_files: Vec<String>,
    /// How far each frame moved. It is empty where that does not matter, or where none did.
    pub sizes: &'e [Distance],
    /// Whether the repeats differ so much that a change could be lost among them.
    pub is_drowned: bool,
}

impl<'e> Effect<'e> {
    /// The effect of `factors`, where trials repeat exactly and no size matters.
    pub fn between(base: &'e Trial, varied: &'e Trial, topic: Topic, factors: Vec<Factor>) -> Self {
        let moved = base.differs_from(varied);
        let moved_files = Vec::new();
        Self { base, varied, topic, factors, moved, moved_files, sizes: &[], is_drowned: false }
    }

    /// The note that `varied` showed `factors` to be harmless, though its frames may not be compared.
    pub fn clearing(base: &'e Trial, varied: &'e Trial, factors: Vec<Factor>) -> Self {
        Self { moved: FrameSet::default(), ..Self::between(base, varied, Topic::Mixed, factors) }
    }

    pub fn moves_anything(&self) -> bool {
        !self.moved.is_empty() || !self.moved_files.is_empty()
    }

    pub fn size_of(&self, frame: usize) -> Distance {
        self.sizes.get(frame).copied().filter(|_| self.moved.contains(frame)).unwrap_or_default()
    }

    pub fn source_keys(&self) -> BTreeSet<SourceKey> {
        self.factors.iter().filter_map(Factor::source_key).collect()
    }
}

/// A render that others were compared with, and the origin of each of its streams.
pub struct Reference<'e> {
    pub trial: &'e Trial,
    pub origins: Origins,
    /// How many frames it and the other seed's render have.
    pub frame_count: usize,
}

/// The distances from which the seed's share is worked out, for one set of fixed draws.
pub struct ShareDistances<'e> {
    /// Between two renders of one seed, with other values for the fixed draws.
    pub fixed: Effect<'e>,
    /// Between each such render and the other seed's, which is what changing everything does.
    pub everything: Vec<&'e [Distance]>,
}

pub enum Note<'e> {
    Reference(Reference<'e>),
    /// The renders of one seed with no intervention.
    Repeats(Vec<&'e Trial>),
    Effect(Effect<'e>),
    Share(ShareDistances<'e>),
    Culprit(Culprit<'e>),
    Memory(UninitialisedMemory<'e>),
    RandomWeights(RandomWeights<'e>),
    Cache(CacheSigns<'e>),
    /// A draw that a server's cache spared a repeat.
    AvoidedCache(&'e Chain),
    CallOrder(CallOrder<'e>),
    Race(RequestRace<'e>),
    /// This many requests overlapped, and gave the frames that they give alone.
    AgreedAtOnce(usize),
    Node(NodeSeed<'e>),
    SeedFault(SeedFault<'e>),
    ClockSeed(ClockSeed<'e>),
    /// A seed may come from the clock, and the user has said that none does.
    TrustedClock,
    Located(Located<'e>),
    /// These undecoded outputs differ between repeats for no reason that was proved, and are not text.
    UnsteadyFiles(Vec<String>),
    Doubt(Doubt),
    Untested(Untested),
}

impl<'e> Note<'e> {
    pub fn as_effect(&self) -> Option<&Effect<'e>> {
        if let Self::Effect(effect) = self { Some(effect) } else { None }
    }
}
