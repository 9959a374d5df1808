//! Running one render: its plan, its process, and its folder in the run directory.

mod claim;
mod failure;
mod flag;
mod harvest;
mod head_start;
mod launch;
mod objections;
mod output;
mod performance;
mod plan;
mod process;
mod retention;
mod reused;
mod room;
mod run_dir;
mod runner;
mod spec;
mod stage;

pub use claim::Claim;
pub use flag::{Flag, Flags};
pub use harvest::Stamp;
pub use objections::Objections;
pub use output::Output;
pub use performance::Performance;
pub use process::{catch_interrupts, interrupted, stop_leftovers};
pub use reused::Reused;
pub use run_dir::{RunDir, read_json, write_json};
pub use runner::{CLOCK_TICK, Runner};
pub use spec::{Ops, Perturbation, Pick, Pins, Spec};
pub use stage::{Stage, read_trace};

use crate::frames::{Fingerprint, FrameHash, FrameSet, Label};
use crate::trace::Trace;

/// One finished render.
#[derive(Debug)]
pub struct Trial {
    /// Counted from 1, in the order that they ran.
    pub number: usize,
    pub spec: Spec,
    pub trace: Trace,
    /// Empty if the renderer failed and the spec allowed that.
    pub frames: Vec<Fingerprint>,
    /// Where a command wrote each of them.
    pub labels: Vec<Label>,
    pub files: Reused,
    pub objections: Objections,
    pub seconds: f64,
}

impl Trial {
    pub fn new(
        number: usize,
        spec: Spec,
        trace: Trace,
        frames: Vec<Fingerprint>,
        seconds: f64,
    ) -> Self {
        let (labels, files, objections) = Default::default();
        Self { number, spec, trace, frames, labels, files, objections, seconds }
    }

    /// Without its start-up and loading, where a recorder could tell them apart.
    pub fn working_seconds(&self) -> f64 {
        self.trace.clock.map_or(self.seconds, |clock| clock.start().1)
    }

    /// An output that a safety checker blanked, or that went to NaN, is no evidence.
    pub fn is_blank(&self) -> bool {
        self.frames.iter().all(|frame| frame.blank)
    }

    pub fn hashes(&self) -> Vec<FrameHash> {
        self.frames.iter().map(|frame| frame.hash).collect()
    }

    pub fn void_frames(&self) -> FrameSet {
        self.frames.iter().enumerate().filter(|(_, frame)| frame.void).map(|it| it.0).collect()
    }

    /// The frames whose values differ, or that only one of the two trials has.
    pub fn differs_from(&self, other: &Self) -> FrameSet {
        let content = |trial: &Self, index: usize| trial.frames.get(index).map(|it| it.content);
        let count = self.frames.len().max(other.frames.len());
        (0..count).filter(|&index| content(self, index) != content(other, index)).collect()
    }
}
