//! Running one render: its plan, its process, and its folder in the run directory.

mod claim;
mod failure;
mod flag;
mod harvest;
mod head_start;
mod launch;
mod objections;
mod output;
mod pairing;
mod performance;
mod plan;
mod process;
mod programs;
mod retention;
mod reused;
mod room;
mod run_dir;
mod runner;
mod spec;
mod stage;
#[expect(unsafe_code, reason = "tracing has no safe interface")]
mod tracer;

pub use claim::Claim;
pub use flag::{Flag, Flags};
pub use harvest::Stamp;
pub use objections::Objections;
pub use output::{Output, Undecoded};
pub use performance::Performance;
pub use process::{catch_interrupts, interrupted, stop_leftovers};
pub use reused::Reused;
pub use run_dir::{RunDir, read_json, write_json};
pub use runner::{CLOCK_TICK, Runner};
pub use spec::{Ops, Perturbation, Pick, Pins, Spec, Subject};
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
    /// For each frame of the first trial, its place among these. None if they are in one order.
    places: Option<Vec<usize>>,
    pub undecoded: Vec<Undecoded>,
    /// What this trial was meant to test and could not.
    pub caveat: Option<&'static str>,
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
        let (labels, places, undecoded, caveat, files, objections) = Default::default();
        Self {
            number,
            spec,
            trace,
            frames,
            labels,
            places,
            undecoded,
            caveat,
            files,
            objections,
            seconds,
        }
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

    /// The frames in the order of the first trial's, which is how they are judged.
    fn paired(&self) -> impl Iterator<Item = &Fingerprint> {
        let place = |frame: usize| self.places.as_ref().map_or(frame, |places| places[frame]);
        (0..self.frames.len()).map(move |frame| &self.frames[place(frame)])
    }

    pub fn contents(&self) -> Vec<FrameHash> {
        self.paired().map(|frame| frame.content).collect()
    }

    pub fn void_frames(&self) -> FrameSet {
        self.paired().enumerate().filter(|(_, frame)| frame.void).map(|it| it.0).collect()
    }

    /// The frames whose values differ, or that only one of the two trials has.
    pub fn differs_from(&self, other: &Self) -> FrameSet {
        let (ours, theirs) = (self.contents(), other.contents());
        (0..ours.len().max(theirs.len()))
            .filter(|&frame| ours.get(frame) != theirs.get(frame))
            .collect()
    }

    /// Whether one of its undecoded outputs has this hash, under whatever name.
    pub fn wrote(&self, hash: &blake3::Hash) -> bool {
        self.undecoded.iter().any(|file| file.hash == *hash)
    }
}
