//! What trials showed, in small typed parts. The experiments fill these in, and `judge` reads them.

mod compared;
mod draws;
mod flags;
mod gaps;
mod located;
mod noise;
mod server;
mod shared_stream;
mod sweep;

use clap::ValueEnum;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    compared::*, draws::*, flags::*, gaps::*, located::*, noise::*, server::*, shared_stream::*,
    sweep::*,
};
use crate::base::{Seed, Seeds};
use crate::frames::{Distance, FrameSet};
use crate::protocol::{Chain, FileRead, Node};
use crate::trace::Trace;
use crate::trial::{LaterFailure, Trial};

/// All that one check established. It borrows from the trials.
pub struct Facts<'e> {
    /// The seeds that were compared, after any that gave a blank output were replaced.
    pub seeds: Seeds,
    /// The render of the first seed, with no intervention.
    pub first: &'e Trial,
    pub ranks: Option<Ranks>,
    /// Whether the recorder did the seeding, for a command that takes no seed.
    pub is_injected: bool,
    pub is_server: bool,
    pub nodes: Vec<NodeSeed<'e>>,
    pub frames: FrameFacts,
    pub draws: DrawFacts<'e>,
    pub repeats: RepeatFacts<'e>,
    pub thorough: Vec<ThoroughFault<'e>>,
    pub clock_seeds: Vec<ClockSeed<'e>>,
    pub gaps: Gaps,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ranks {
    Same,
    Distinct,
}

impl<'e> Facts<'e> {
    pub fn new(first: &'e Trial, seeds: Seeds) -> Self {
        let (ranks, is_injected, frames, draws, repeats, thorough, gaps) = Default::default();
        let (is_server, nodes, clock_seeds) = Default::default();
        Self {
            seeds,
            first,
            ranks,
            is_injected,
            is_server,
            nodes,
            frames,
            draws,
            repeats,
            thorough,
            clock_seeds,
            gaps,
        }
    }

    /// Whether two seeds were compared. Otherwise the only question is whether the output repeats.
    pub fn has_seed(&self) -> bool {
        self.seeds.0 != self.seeds.1
    }

    /// The first node whose noise moves one of `frames` while its seed moves none.
    pub fn node_that_ignores_its_seed(&self, frames: &FrameSet) -> Option<&Node> {
        let moves = |it: &IgnoredSeed| !(&it.frames & frames).is_empty();
        self.nodes.iter().find(|it| it.ignored.as_ref().is_some_and(moves)).map(|it| &it.input.node)
    }

    /// Whether everything that may have drawn was watched or is trusted.
    pub fn sees_all(&self) -> bool {
        let trace = &self.first.trace;
        (trace.is_watched() || !trace.trusted.is_empty()) && self.gaps.unseen.is_empty()
    }
}

/// What moves each frame.
#[derive(Default)]
pub struct FrameFacts {
    /// How many frames there are to judge.
    pub count: usize,
    /// The frames that differ between the two seeds, with unseeded draws pinned.
    pub between_seeds: FrameSet,
    /// The frames that differ between the seeds, or that move with a seeded draw.
    pub with_seed: FrameSet,
    /// The frames that move with a draw which is the same under every seed.
    pub with_fixed: FrameSet,
    /// The frames that move with the seed and with a fixed draw, and with no seeded one.
    pub with_seed_by_no_draw: FrameSet,
    /// The frames that move with a draw which changes from run to run.
    pub with_unseeded: FrameSet,
    /// The frames that differ although every draw is the same.
    pub unsteady: FrameSet,
    /// The frames with no finite value, which could hide any amount of noise.
    pub non_finite: FrameSet,
    /// The furthest that the seed or a seeded draw moved a frame.
    pub seed_effect: Distance,
}

impl FrameFacts {
    /// Whether one seed can give different frames.
    pub fn vary(&self) -> bool {
        !self.unsteady.is_empty() || !self.with_unseeded.is_empty()
    }
}

/// What happened when one seed was rendered again.
#[derive(Default)]
pub struct RepeatFacts<'e> {
    /// How often the first seed was rendered with no intervention.
    pub renders: usize,
    /// How many different outputs those renders gave.
    pub outputs: usize,
    /// The furthest that a frame moved by itself.
    pub noise: Distance,
    /// The undecoded outputs that differ between repeats and are not text, beside frames that pass.
    pub unsteady_files: Vec<String>,
    /// A render whose draws repeat and whose frames do not.
    pub racing: Option<&'e Trial>,
    /// What `--locate` made of that render.
    pub located: Option<Located<'e>>,
    pub cache: Option<CacheSigns<'e>>,
    /// A draw that a server's cache spared a repeat, so that each trial had a new server.
    pub avoided_cache: Option<&'e Chain>,
    pub call_order: Option<CallOrder<'e>>,
    pub later_failure: Option<&'e LaterFailure>,
    pub race: Option<RequestRace<'e>>,
    /// How many requests overlapped, and gave the frames that they give alone.
    pub agreed_at_once: Option<usize>,
}

impl RepeatFacts<'_> {
    pub fn count_outputs(&mut self, repeats: &[&Trial]) {
        self.renders = repeats.len();
        self.outputs = repeats.iter().map(|trial| trial.contents()).unique().count();
    }
}

/// Signs that the frames came from an earlier render.
#[derive(Clone, Copy)]
pub struct CacheSigns<'e> {
    pub trace: &'e Trace,
    pub read: Option<&'e FileRead>,
    /// A draw that only the first render made.
    pub skipped: Option<&'e Chain>,
}

/// These `frames` of `seed` are not its first call's `after` calls with other seeds.
pub struct CallOrder<'e> {
    pub seed: Seed,
    pub after: Vec<Seed>,
    pub frames: FrameSet,
    /// None if the draws are equal.
    pub noise: Option<KeptNoise<'e>>,
    /// The later call's, which says what else has changed in the renderer.
    pub trace: &'e Trace,
    /// The node that ran again while those before it came from ComfyUI's cache.
    pub rerun: Option<&'e Node>,
    pub is_error: bool,
}

/// A draw that a later call does not make as the first did.
pub struct KeptNoise<'e> {
    pub draw: &'e Chain,
    pub seeding: Option<&'e Chain>,
    /// Whether it is not made at all.
    pub is_skipped: bool,
}

/// A seeding whose value nothing explains, and the reading of the clock that came before it.
pub struct ClockSeed<'e> {
    pub seeding: &'e Chain,
    pub reading: &'e Chain,
}

/// A fault that only `--thorough` looks for.
pub enum ThoroughFault<'e> {
    /// Seed 0 does not repeat, or is the same as the seed that it `becomes`.
    ZeroSeed { place: Option<&'e Chain>, becomes: Option<Seed> },
    /// The renderer makes one seed of these two.
    TruncatedSeed { place: Option<&'e Chain>, seeds: Seeds },
}
