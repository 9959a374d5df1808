//! What an experiment established, and the verdict that follows from it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Located, Verdict};
use crate::frames::{Distance, FrameSet};
use crate::probe::{Ranks, Seed, Seeds};
use crate::trace::{Chain, Origin, Origins, Read, Source, SourceKey, Stream, Trace};
use crate::trial::Trial;

pub struct Facts<'e> {
    /// The seeds that were compared, after any that gave a blank output were replaced.
    pub seeds: Seeds,
    /// The first of them, with no intervention.
    pub first: &'e Trial,
    /// The traces that interventions were planned from: the first seed's, and perhaps the second's.
    pub references: Vec<&'e Trace>,
    pub origins: Origins,
    pub frames: usize,

    /// The frames that differ between the two seeds, with unseeded draws pinned.
    pub between_seeds: FrameSet,
    /// Those, and the frames that move with a seeded draw.
    pub with_seed: FrameSet,
    pub with_fixed: FrameSet,
    /// The frames that move with the seed and with a fixed draw, and with no seeded one.
    pub with_seed_by_no_draw: FrameSet,
    pub with_unseeded: FrameSet,
    /// The frames that differ although every draw is the same.
    pub unsteady: FrameSet,
    /// The undecoded outputs that differ between repeats and are not text, beside frames that pass.
    pub unsteady_files: Vec<String>,
    /// The frames with no finite value, which could hide any amount of noise.
    pub void: FrameSet,

    /// The furthest that the seed or a seeded draw moved a frame.
    pub seed_effect: Distance,
    /// The furthest that a frame moved by itself.
    pub noise: Distance,
    pub tests: Vec<Test>,
    pub culprits: Vec<Culprit<'e>>,
    pub random_weights: Option<RandomWeights<'e>>,
    pub lapses: Vec<Lapse<'e>>,
    /// A render whose draws repeat and whose frames do not, and what `--locate` made of it.
    pub racing: Option<&'e Trial>,
    pub located: Option<Located<'e>>,

    pub cache: Option<Cache<'e>>,
    pub ranks: Option<Ranks>,
    /// Whether the recorder did the seeding, for a command that takes no seed.
    pub is_injected: bool,
    /// How often the first seed was rendered as it is, and how many different outputs that gave.
    pub renders: usize,
    pub outputs: usize,

    /// Other programs, servers and native code. They leave a frame that nothing moves unproved.
    /// With each is the name that `--trust` takes for it, if there is one.
    pub unseen: BTreeMap<String, Option<String>>,
    /// The names of those that were used, and that the user has cleared.
    pub trusted: BTreeSet<String>,
    /// Generators that moved unobserved. They rule out `deterministic`.
    pub blind_spots: BTreeSet<String>,
    /// Missing evidence, with the way to get it. It rules out any pass.
    pub doubts: Vec<String>,
    pub untested: Vec<String>,
}

/// Some draws were given other values, and these frames moved.
pub struct Test {
    pub sources: BTreeSet<SourceKey>,
    pub frames: FrameSet,
}

/// Weights that keep their random initial values, and the frames that they move.
pub struct RandomWeights<'e> {
    /// The first that no checkpoint was seen to replace.
    pub chain: &'e Chain,
    pub frames: FrameSet,
}

/// Signs that the frames came from an earlier render.
#[derive(Clone, Copy)]
pub struct Cache<'e> {
    pub trace: &'e Trace,
    pub read: Option<&'e Read>,
    /// A draw that only the first render made.
    pub skipped: Option<&'e Chain>,
}

/// Draws at one place that move frames and do not follow the seed.
pub struct Culprit<'e> {
    pub trace: &'e Trace,
    /// Never empty.
    pub sources: Vec<&'e Source>,
    /// Draws at other places that the same fix mends. They were not tested by themselves.
    pub same_cause: Vec<&'e Source>,
    pub origin: Origin,
    pub frames: FrameSet,
    /// The undecoded outputs that it moves, if it moves those and no frame.
    pub files: Vec<String>,
    /// False if the frames moved only when other culprits changed too.
    pub alone: bool,
    /// How many culprits, this among them, make the frames repeat when only they are pinned.
    pub pinning_mends: Option<usize>,
}

impl<'e> Culprit<'e> {
    pub fn source(&self) -> &'e Source {
        self.sources[0]
    }

    pub fn all_sources(&self) -> impl Iterator<Item = &'e Source> {
        self.sources.iter().chain(&self.same_cause).copied()
    }

    pub fn stream(&self) -> &'e Stream {
        self.trace.stream_of(self.source())
    }

    pub fn chain(&self) -> &'e Chain {
        self.trace.chain_of(self.source())
    }
}

/// A fault that only `--thorough` looks for.
pub enum Lapse<'e> {
    /// Seed 0 does not repeat, or is the same as the seed that it `becomes`.
    ZeroSeed {
        place: Option<&'e Chain>,
        becomes: Option<Seed>,
    },
    TruncatedSeed {
        place: Option<&'e Chain>,
        seeds: Seeds,
    },
    CallOrder {
        place: Option<&'e Chain>,
        after: Seed,
        frames: FrameSet,
    },
}

impl<'e> Facts<'e> {
    /// The one doubt that is not about whether the frames repeat.
    pub const LOSSY: &'static str = "fixed noise reaches a lossy video, whose codec spreads one \
        frame's change to the others, so frames that ignore the seed cannot be told; save \
        lossless frames";

    pub fn new(first: &'e Trial, seeds: Seeds) -> Self {
        Self {
            seeds,
            first,
            references: Vec::new(),
            origins: Origins::default(),
            frames: 0,
            between_seeds: FrameSet::default(),
            with_seed: FrameSet::default(),
            with_fixed: FrameSet::default(),
            with_seed_by_no_draw: FrameSet::default(),
            with_unseeded: FrameSet::default(),
            unsteady: FrameSet::default(),
            unsteady_files: Vec::new(),
            void: FrameSet::default(),
            seed_effect: Distance::default(),
            noise: Distance::default(),
            tests: Vec::new(),
            culprits: Vec::new(),
            random_weights: None,
            lapses: Vec::new(),
            racing: None,
            located: None,
            cache: None,
            ranks: None,
            is_injected: false,
            renders: 0,
            outputs: 0,
            unseen: BTreeMap::new(),
            trusted: BTreeSet::new(),
            blind_spots: BTreeSet::new(),
            doubts: Vec::new(),
            untested: Vec::new(),
        }
    }

    pub fn count_outputs(&mut self, repeats: &[&Trial]) {
        let contents = |trial: &&Trial| trial.contents();
        (self.renders, self.outputs) =
            (repeats.len(), repeats.iter().map(contents).collect::<HashSet<_>>().len());
    }

    /// The undecoded outputs that hold fixed noise, if the seed moves no frame either.
    pub fn files_without_seed(&self) -> Vec<&str> {
        let culprits = self.culprits.iter().filter(|_| self.with_seed.is_empty());
        let files = culprits.flat_map(|culprit| &culprit.files).map(String::as_str);
        BTreeSet::from_iter(files).into_iter().collect()
    }

    pub fn verdict(&self) -> Verdict {
        if !self.files_without_seed().is_empty() {
            return Verdict::SeedIgnored;
        }
        // Where nothing more can be known of them, unproved frames get a warning beside the others.
        let excused = if self.with_seed.is_empty() { FrameSet::default() } else { self.unproved() };
        let frames = (0..self.frames).filter(|&frame| !excused.contains(frame));
        frames.map(|frame| self.verdict_of(frame)).max().unwrap_or(Verdict::Inconclusive)
    }

    /// The frames that would be `deterministic`, if all that might draw could be watched.
    pub fn unproved(&self) -> FrameSet {
        let is_only_unseen = self.doubts.is_empty() && self.blind_spots.is_empty();
        let frames = &self.frames_that_are(Verdict::Inconclusive) - &self.void;
        if is_only_unseen { frames } else { FrameSet::default() }
    }

    pub fn verdict_of(&self, frame: usize) -> Verdict {
        let seed = self.with_seed.contains(frame);
        let unseeded = self.with_unseeded.contains(frame);
        if self.unsteady.contains(frame) {
            Verdict::Nondeterministic
        } else if seed && unseeded {
            Verdict::SeedLeaky
        } else if !seed && (unseeded || self.with_fixed.contains(frame)) {
            Verdict::SeedIgnored
        } else if !self.doubts.is_empty() {
            Verdict::Inconclusive
        } else if seed {
            Verdict::SeedSensitive
        } else if !self.blind_spots.is_empty() || !self.sees_all() || self.void.contains(frame) {
            Verdict::Inconclusive
        } else {
            Verdict::Deterministic
        }
    }

    /// False where the only question is whether the output repeats.
    pub fn has_seed(&self) -> bool {
        self.seeds.0 != self.seeds.1
    }

    /// Whether one seed can give different frames.
    pub fn varies(&self) -> bool {
        !self.unsteady.is_empty() || !self.with_unseeded.is_empty()
    }

    pub fn sees_all(&self) -> bool {
        let trace = &self.first.trace;
        (trace.is_watched() || !trace.trusted.is_empty()) && self.unseen.is_empty()
    }

    /// Whether other values for it are known to move nothing.
    pub fn is_idle(&self, source: &Source) -> bool {
        self.reach(&BTreeSet::from([source.key])).is_some_and(|frames| frames.is_empty())
    }

    pub fn frames_that_are(&self, verdict: Verdict) -> FrameSet {
        (0..self.frames).filter(|&frame| self.verdict_of(frame) == verdict).collect()
    }

    /// The frames that `sources` are proved to move, or none if no trial tested them by themselves.
    pub fn reach(&self, sources: &BTreeSet<SourceKey>) -> Option<FrameSet> {
        let is_harmless = |key: &SourceKey| {
            self.tests.iter().any(|test| test.frames.is_empty() && test.sources.contains(key))
        };
        let own = self.tests.iter().filter(|test| test.sources.is_subset(sources));
        let moved: FrameSet = own.flat_map(|test| test.frames.iter()).collect();
        (!moved.is_empty() || sources.iter().all(is_harmless)).then_some(moved)
    }
}
