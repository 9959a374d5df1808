//! Judging: from what the experiment established to a verdict and findings. All of it is pure.

mod facts;
mod finding;
mod findings;
mod located;
mod name;
mod summary;

pub use facts::{Cache, Culprit, Facts, Lapse, RandomWeights, Test};
pub use finding::{Finding, Level, Mark, Operation};
pub use findings::{Code, HELPERS_DRAW, findings, is_regulariser};
pub use located::Located;
pub(crate) use name::named;
pub use name::unknown;
pub use summary::trust_option;

use crate::error::Exit;

/// Ordered from best to worst. A target gets the worst verdict that any of its frames has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Deterministic,
    SeedSensitive,
    Inconclusive,
    Nondeterministic,
    SeedLeaky,
    SeedIgnored,
}

name::named!(Verdict, "verdict");

impl Verdict {
    pub const ALL: [Self; 6] = [
        Self::Deterministic,
        Self::SeedSensitive,
        Self::Inconclusive,
        Self::Nondeterministic,
        Self::SeedLeaky,
        Self::SeedIgnored,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Deterministic => "deterministic",
            Self::SeedSensitive => "seed-sensitive",
            Self::Inconclusive => "inconclusive",
            Self::Nondeterministic => "nondeterministic",
            Self::SeedLeaky => "seed-leaky",
            Self::SeedIgnored => "seed-ignored",
        }
    }

    pub fn exit(self) -> Exit {
        match self {
            Self::Deterministic | Self::SeedSensitive => Exit::Passed,
            Self::Inconclusive => Exit::Inconclusive,
            Self::Nondeterministic | Self::SeedLeaky | Self::SeedIgnored => Exit::Failed,
        }
    }

    pub fn passes(self) -> bool {
        self.exit() == Exit::Passed
    }

    pub fn summary(self) -> &'static str {
        match self {
            Self::Deterministic => "the frames repeat, and move with neither the seed nor any draw",
            Self::SeedSensitive => "the frames repeat, and move with the seed",
            Self::Inconclusive => "the evidence cannot carry a verdict",
            Self::Nondeterministic => "the frames differ with every draw pinned",
            Self::SeedLeaky => "the frames move with the seed, and also with an unseeded draw",
            Self::SeedIgnored => "a frame moves with some draw, but not with the seed",
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::Deterministic => {
                "Either the renderer draws nothing, or its draws were given other values and no \
                 frame changed. Equal hashes under two seeds are then what is to be expected. \
                 Random weights that never change get the note `random-weights`.\n\n\
                 Noise that is stored in the model or in an input file is data, and is not seen."
            }
            Self::SeedSensitive => {
                "One seed gives the same frames in separate processes, and another seed gives \
                 others. Frames that hold no noise at all, such as a conditioning image, may stay \
                 as they are.\n\n\
                 If two seeds agree on a choice by luck, the verdict rests on giving the seeded \
                 draws other values."
            }
            Self::Inconclusive => {
                "Nothing was found to be wrong, and a pass could not be proved: the output was \
                 blank, a render skipped its draws, a program or library that cannot be watched was \
                 used, or the record is damaged. The report says which, and how to get the missing evidence."
            }
            Self::Nondeterministic => {
                "Two renders drew the same numbers and gave different frames, so no seed can make \
                 them repeat. The report still says whether the seed's effect stands above that \
                 noise. See `kernel-nondeterminism`."
            }
            Self::SeedLeaky => {
                "Part of the noise follows the seed and part does not, so one seed gives different \
                 frames from run to run. See `unseeded-draw` and `train-mode`."
            }
            Self::SeedIgnored => {
                "The frame holds noise, since it changes when a draw is given other values, and \
                 the seed has no say in that noise. If the noise is fixed, every seed gives the \
                 same hashes, which looks like determinism. See `never-applied`, `overwritten` \
                 and `wrong-generator`."
            }
        }
    }
}
