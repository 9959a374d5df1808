//! What trials showed, in small typed parts. The experiments find them, and `judge` reads them.

mod compared;
mod coverage;
mod draws;
mod flags;
mod fold;
mod gaps;
mod ledger;
mod located;
mod noise;
mod notes;
mod server;
mod share;
mod shared_stream;
mod sweep;
mod unfinished;

use std::collections::HashMap;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    compared::*,
    coverage::*,
    draws::*,
    flags::*,
    gaps::*,
    ledger::*,
    located::*,
    noise::*,
    notes::*,
    server::*,
    share::{LEAST_SHARE, SeedSizes},
    shared_stream::*,
    sweep::*,
    unfinished::*,
};
use crate::base::{Seed, Seeds};
use crate::frames::{Distance, FrameSet};
use crate::protocol::{Chain, FileRead, Node};
use crate::trace::{Origin, Trace};
use crate::trial::{LaterFailure, Trial};

/// All that one check established. It borrows from the trials.
pub struct Facts<'e> {
    /// The seeds that were compared, after any that gave a blank output were replaced.
    pub seeds: Seeds,
    /// The survey: the one render of the second seed, with no intervention.
    pub first: &'e Trial,
    pub ranks: Option<Ranks>,
    /// Whether the recorder did the seeding, for a command that takes no seed.
    pub is_injected: bool,
    pub is_server: bool,
    pub nodes: Vec<NodeSeed<'e>>,
    pub frames: FrameFacts,
    pub draws: DrawFacts<'e>,
    pub repeats: RepeatFacts<'e>,
    pub memory: Vec<UninitialisedMemory<'e>>,
    pub seed_faults: Vec<SeedFault<'e>>,
    pub clock_seeds: Vec<ClockSeed<'e>>,
    pub gaps: Gaps,
    pub ledger: Ledger,
    /// By the number of a trial, that of the trial which it was compared with.
    pub comparisons: HashMap<usize, usize>,
    /// The lines that a check which stopped early was searching among.
    pub suspects: Vec<Suspect<'e>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ranks {
    Same,
    Distinct,
}

impl<'e> Facts<'e> {
    pub fn new(first: &'e Trial, seeds: Seeds) -> Self {
        Self {
            seeds,
            first,
            ranks: None,
            is_injected: false,
            is_server: false,
            nodes: Vec::new(),
            frames: FrameFacts::default(),
            draws: DrawFacts::default(),
            repeats: RepeatFacts::default(),
            memory: Vec::new(),
            seed_faults: Vec::new(),
            clock_seeds: Vec::new(),
            gaps: Gaps::default(),
            ledger: Ledger::default(),
            comparisons: HashMap::new(),
            suspects: Vec::new(),
        }
    }

    /// Words for some of its frames, in which a sound is called a sound.
    pub fn name_of(&self, frames: &FrameSet) -> String {
        frames.among_with(self.frames.count, &self.first.sounds())
    }

    /// Why the check stopped early, if it did.
    pub fn stop(&self) -> Option<Stop> {
        self.gaps.doubts.iter().find_map(|doubt| match doubt {
            Doubt::Stopped(stop) => Some(*stop),
            _ => None,
        })
    }

    /// Whether fixed noise outweighs the seed, and this culprit has a part in that. A mark has none,
    /// unless there is nothing but marks.
    pub fn outweighs_the_seed(&self, culprit: &Culprit) -> bool {
        let is_there = |culprit: &Culprit| {
            culprit.origin == Origin::Fixed
                && !(&culprit.frames & &self.frames.outweighed).is_empty()
        };
        let is_mark = |culprit: &Culprit| culprit.size.rms < self.frames.largest_mark;
        let mut others = self.draws.culprits.iter().filter(|other| is_there(other));
        is_there(culprit) && (!is_mark(culprit) || others.all(is_mark))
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
    /// The frames that move with a seeded draw, or that differ between the seeds by more than an echo.
    pub with_seed: FrameSet,
    /// The frames that move with a draw which is the same under every seed.
    pub with_fixed: FrameSet,
    /// Those of them in which that is only a mark, such as a watermark, beside what the seed does.
    pub marked: FrameSet,
    /// Those of them in which it outweighs the seed.
    pub outweighed: FrameSet,
    /// The frames that only show the seed, as a caption does.
    pub seed_only_echoed: FrameSet,
    /// Those of `with_seed` that no draw was seen to move, and in which the seed changes only a patch.
    pub like_a_caption: FrameSet,
    /// The frames that move with uninitialised memory.
    pub with_memory: FrameSet,
    /// The frames that move with a draw which changes from run to run.
    pub with_unseeded: FrameSet,
    /// The frames that differ although every draw is the same.
    pub unsteady: FrameSet,
    /// The frames with no finite value, which could hide any amount of noise.
    pub non_finite: FrameSet,
    /// The furthest that the seed or a seeded draw moved a frame.
    pub seed_effect: Distance,
    /// The seed's part in what changing all the noise does. None if no noise was seen to reach a frame.
    pub seed_share: Option<f64>,
    /// The root mean square of the largest change that counts as a mark.
    pub largest_mark: f64,
}

impl FrameFacts {
    /// Whether one seed can give different frames.
    pub fn vary(&self) -> bool {
        !self.unsteady.is_empty() || !self.with_unseeded.is_empty() || !self.with_memory.is_empty()
    }

    /// Those of `frames` that neither the seed moves nor a mere mark.
    pub fn ignoring(&self, frames: &FrameSet) -> FrameSet {
        let only_marked = &self.marked - &self.with_unseeded;
        &(frames - &self.with_seed) - &only_marked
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
    pub unsteady_encoder: Option<UnsteadyEncoder<'e>>,
}

/// An encoder that was given equal frames in two `trials`, and made different videos of them.
#[derive(Clone, Copy)]
pub struct UnsteadyEncoder<'e> {
    pub codec: &'e str,
    pub chain: Option<&'e Chain>,
    pub trials: [usize; 2],
}

impl<'e> UnsteadyEncoder<'e> {
    fn in_trial(trial: &'e Trial) -> Option<Self> {
        trial.encoded.iter().find_map(|video| {
            let encoding = trial.trace.encodings.get(video.encoding)?;
            let (chain, trials) =
                (trial.trace.chain(encoding.chain), [video.repeats?, trial.number]);
            Some(Self { codec: &encoding.codec, chain, trials })
        })
    }
}

/// Signs that the frames came from an earlier render.
#[derive(Clone, Copy)]
pub struct CacheSigns<'e> {
    pub trace: &'e Trace,
    pub read: Option<&'e FileRead>,
    /// A draw that only the first render made.
    pub skipped: Option<&'e Chain>,
    /// Whether the other seed skipped that draw too, and gave the same frames.
    pub lacks_the_seed: bool,
    /// Whether the renderer would write the file again, once that was hidden from it.
    pub is_rewritten: bool,
}

impl<'e> CacheSigns<'e> {
    pub fn in_trace(trace: &'e Trace) -> Self {
        Self { trace, read: None, skipped: None, lacks_the_seed: false, is_rewritten: false }
    }
}

/// These `frames` of `seed` are not its first call's `after` calls with other seeds.
#[derive(Clone)]
pub struct CallOrder<'e> {
    pub seed: Seed,
    pub after: Vec<Seed>,
    pub frames: FrameSet,
    /// None if the draws are equal.
    pub noise: Option<KeptNoise<'e>>,
    /// The later call's, which says what else has changed in the renderer.
    pub trace: &'e Trace,
    /// The id of the node that ran again while those before it came from ComfyUI's cache.
    pub rerun: Option<&'e str>,
}

/// A draw that a later call does not make as the first did.
#[derive(Clone)]
pub struct KeptNoise<'e> {
    pub draw: &'e Chain,
    pub seeding: Option<&'e Chain>,
    /// Whether it is not made at all.
    pub is_skipped: bool,
    /// What drew from its generator before it, in the first call alone.
    pub used_up_by: Option<&'e Chain>,
}

/// A seeding whose value nothing explains, and the reading of the clock that came before it.
#[derive(Clone, Copy)]
pub struct ClockSeed<'e> {
    pub seeding: &'e Chain,
    pub reading: &'e Chain,
}

/// A buffer whose contents reach the frames before anything has filled it.
#[derive(Clone)]
pub struct UninitialisedMemory<'e> {
    pub chain: &'e Chain,
    pub frames: FrameSet,
    /// The two trials that prove it.
    pub trials: [usize; 2],
}

/// A fault that only some seeds have.
#[derive(Clone, Copy)]
pub enum SeedFault<'e> {
    /// Seed 0 does not repeat, or is the same as the seed that it `becomes`.
    /// `clock` is the line that reads the clock for that seeding under seed 0 alone.
    ZeroSeed { place: Option<&'e Chain>, becomes: Option<Seed>, clock: Option<&'e Chain> },
    /// The renderer makes one seed of these two.
    TruncatedSeed { place: Option<&'e Chain>, seeds: Seeds },
    /// Under the `value` that means "random", this draw is the same every time. With no draw, the
    /// whole output is.
    NotRandom { value: i64, draw: Option<&'e Chain>, seeding: Option<&'e Chain> },
}
