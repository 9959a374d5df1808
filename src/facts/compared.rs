//! What a comparison found: whether each side repeats, and how and why their frames differ.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Seed;
use crate::frames::{Difference, FrameHash, FrameSet, Likeness};
use crate::protocol::{Chain, Id};
use crate::trace::{Divergence, Draw, Source, Stream};
use crate::trial::{LaterFailure, Trial};

#[derive(Default)]
pub struct Compared {
    /// In the order that they ran.
    pub trials: Vec<Rc<Trial>>,
    pub obstacle: Option<Obstacle>,
    /// The first side against each other, or each item of a batch against that item alone.
    pub pairs: Vec<Pair>,
    pub false_claims: Vec<Claim>,
    /// Whether the sides could not share a process, since a later call gave other frames.
    pub went_fresh: bool,
    /// Why the renders ended before the experiment did, if they did.
    pub stop: Option<super::Stop>,
}

/// Why the sides cannot be compared.
pub enum Obstacle {
    /// One side gave two outputs.
    Varies(Box<Pair>),
    FailsLater(Box<LaterFailure>),
    /// Equal frames that are blank, or have no finite value.
    Blank(Rc<Trial>),
    /// A render made no draw, and so may have given a stored result.
    Skipped(Rc<Trial>),
    /// A render's frames are those of the file that it read, which has this place among its reads.
    Copied(Rc<Trial>, usize),
    /// The frames are equal, and this file, which cannot be decoded, is not.
    Undecoded(String),
    /// A batch's frames are those of its items only if the items take turns at them.
    InTurns,
}

/// Some frames of a render, in the order that they are compared in.
#[derive(Clone)]
pub struct View {
    pub trial: Rc<Trial>,
    /// The place of each among the trial's own.
    pub places: Vec<usize>,
}

impl View {
    pub fn whole(trial: &Rc<Trial>) -> Self {
        let places = trial.places.clone().unwrap_or_else(|| (0..trial.frames.len()).collect());
        Self { trial: trial.clone(), places }
    }

    /// Words for some of its frames, in which a sound is called a sound.
    pub fn name_of(&self, frames: &FrameSet) -> String {
        frames.among_with(self.places.len(), &self.sounds())
    }

    pub fn sounds(&self) -> FrameSet {
        (0..self.places.len()).filter(|&own| self.trial.frames[self.places[own]].is_sound).collect()
    }

    pub fn contents(&self) -> Vec<FrameHash> {
        self.places.iter().map(|&place| self.trial.frames[place].content).collect()
    }

    pub fn is_blank(&self) -> bool {
        self.places.iter().all(|&place| self.trial.frames[place].blank)
    }
}

/// How far apart two views are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Contrast {
    pub changed: FrameSet,
    /// Those of them that have the same shape, and a type that can be compared, on both sides.
    pub measured: FrameSet,
    /// In the measured frame that differs most.
    pub worst: Option<Difference>,
}

impl Contrast {
    pub fn is_within(&self, tolerance: Option<f64>) -> bool {
        let is_within = |most| self.worst.is_none_or(|it| it.is_within(most));
        self.changed == self.measured && tolerance.is_some_and(is_within)
    }

    pub fn is_rounding(&self) -> bool {
        self.changed == self.measured
            && self.worst.is_none_or(|it| it.looks_like <= Likeness::Rounding)
    }

    /// Whether a viewer would see another picture.
    pub fn is_of_content(&self) -> bool {
        self.changed != self.measured
            || self.worst.is_some_and(|it| it.looks_like >= Likeness::Content)
    }
}

/// Two views that should be equal.
pub struct Pair {
    /// The first side, or the item within its batch.
    pub reference: View,
    pub other: View,
    pub item: Option<Item>,
    pub contrast: Contrast,
    /// None if they are equal, or if another item has settled the answer.
    pub cause: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Item {
    pub number: usize,
    /// How many the batch has.
    pub among: usize,
}

pub struct Cause {
    /// The first draw that differs and reaches the frames.
    pub culprit: Option<GuiltyDraw>,
    /// The other side as it renders with the reference's noise, if it had other noise.
    pub with_loan: Option<View>,
    pub rest: Rest,
}

/// What is left of a difference once the noise is equal.
pub enum Rest {
    Nothing,
    Arithmetic(Box<Arithmetic>),
    Unknown(Unproved),
}

#[derive(Default)]
pub struct Arithmetic {
    pub contrast: Contrast,
    /// Whether the item changes with the noise of the others in its batch, if that could be tested.
    pub mixes: Option<bool>,
    pub op: Option<FirstOp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unproved {
    /// Something may have drawn where no recorder sees.
    Unwatched(Vec<String>),
    /// A draw that matters has no counterpart whose values fit it.
    Unlendable,
    /// The lent values led the renderer to other draws, or to an error.
    Diverted,
}

/// What `--locate` found.
pub enum FirstOp {
    /// The trial has the op.
    Found {
        trial: Rc<Trial>,
        divergence: Divergence,
        size: Option<Difference>,
    },
    /// The sides agree while every op is recorded.
    Vanished,
    NotFound,
}

/// One draw of a trial that keeps its list of them.
#[derive(Clone)]
pub struct Drawn {
    pub trial: Rc<Trial>,
    pub place: usize,
}

impl Drawn {
    pub fn draw(&self) -> &Draw {
        &self.trial.trace.draws[self.place]
    }

    pub fn source(&self) -> &Source {
        &self.trial.trace.sources[self.draw().source]
    }

    pub fn stream(&self) -> &Stream {
        self.trial.trace.stream_of(self.source())
    }

    pub fn chain(&self) -> &Chain {
        self.trial.trace.chain_of(self.source())
    }

    pub fn seeding(&self) -> Option<&Chain> {
        self.trial.trace.seeding_of(self.stream())
    }

    /// The draws that its trial made before it.
    pub fn earlier(&self) -> impl Iterator<Item = Self> {
        (0..self.place).map(|place| Self { trial: self.trial.clone(), place })
    }

    /// How many values its stream had given before it.
    pub fn position(&self) -> u64 {
        let stream: Id = self.stream().id;
        let before = self.earlier().filter(|it| it.stream().id == stream);
        before.map(|it| it.draw().values).sum()
    }
}

/// A draw that differs, as each side makes it. One side may not.
pub struct GuiltyDraw {
    pub why: Why,
    pub reference: Option<Drawn>,
    pub other: Option<Drawn>,
    /// How far into the reference's draw the values lie that answer to the other's.
    pub start: u64,
    /// The shape and the type of each side's values, where they were kept.
    pub forms: [Option<String>; 2],
    /// An earlier draw from the same stream that only one side makes, or makes at another size.
    pub shifted_by: Option<Drawn>,
    /// For a draw that only the other side makes, one that only the reference makes in that function.
    pub replaces: Option<Drawn>,
    /// An earlier draw of the other side that began in the same state.
    pub replays: Option<Drawn>,
}

/// Why a draw gives other values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Why {
    Device,
    /// One draw serves the whole batch.
    Batch,
    Seed,
    Shape,
    Position,
    Type,
    /// The generator's state, the shape and the type are the same.
    Algorithm,
    /// Only the other side makes it.
    Added,
    /// Only the reference makes it.
    Removed,
}

/// A seed that a file of a batch gives as its own, and that makes other frames alone.
pub struct Claim {
    pub file: String,
    pub seed: Seed,
    pub is_in_name: bool,
    /// Whether every item claims this seed.
    pub is_shared: bool,
}
