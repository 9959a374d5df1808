//! What is known of the draws: their origins, the frames that they move, and the culprits.

use std::collections::BTreeSet;

use crate::frames::{Distance, FrameSet};
use crate::protocol::Chain;
use crate::trace::{Origin, Origins, Source, SourceKey, Stream, Trace};

#[derive(Default)]
pub struct DrawFacts<'e> {
    /// The traces that interventions were planned from: the first seed's, and perhaps the second's.
    pub references: Vec<&'e Trace>,
    pub origins: Origins,
    pub tests: Vec<DrawTest>,
    pub culprits: Vec<Culprit<'e>>,
    pub random_weights: Vec<RandomWeights<'e>>,
}

impl DrawFacts<'_> {
    /// Whether any noise is drawn, whether or not it reaches a frame.
    pub fn has_noise(&self) -> bool {
        self.references.iter().any(|trace| trace.noise().next().is_some())
    }

    /// The first weights that keep their random values and move a frame.
    pub fn telling_weights(&self) -> Option<&RandomWeights<'_>> {
        self.random_weights.iter().find(|weights| !weights.frames.is_empty())
    }

    /// Whether other values for `source` are known to move no frame.
    pub fn is_idle(&self, source: &Source) -> bool {
        self.reach(&BTreeSet::from([source.key])).is_some_and(|frames| frames.is_empty())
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

/// Some draws were given other values, and these frames moved.
pub struct DrawTest {
    pub sources: BTreeSet<SourceKey>,
    pub frames: FrameSet,
}

/// Weights that keep their random initial values, and the frames that they move.
#[derive(Clone)]
pub struct RandomWeights<'e> {
    pub sources: BTreeSet<SourceKey>,
    /// The first that no checkpoint was seen to replace.
    pub chain: &'e Chain,
    pub frames: FrameSet,
}

/// Draws at one place that move frames and do not follow the seed.
#[derive(Clone)]
pub struct Culprit<'e> {
    pub trace: &'e Trace,
    /// Never empty.
    pub sources: Vec<&'e Source>,
    /// Draws at other places that the same fix mends. They were not tested by themselves.
    pub same_cause: Vec<&'e Source>,
    /// The noise whose generators began in other states when these draws had other values.
    pub derived: Vec<&'e Source>,
    pub origin: Origin,
    pub frames: FrameSet,
    /// The undecoded outputs that it moves, if it moves those and no frame.
    pub files: Vec<String>,
    /// The furthest that it moved a frame, if it is fixed.
    pub size: Distance,
    /// The two trials that prove it.
    pub trials: [usize; 2],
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
