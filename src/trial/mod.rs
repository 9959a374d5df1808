//! One render's evidence: its spec, its output, and its folder in the run directory.

mod determinism_errors;
mod digest;
mod encodings;
mod metrics;
mod noise;
mod output;
mod ownership;
mod pairing;
mod plan;
mod retention;
mod reused;
mod run_dir;
mod spec;
mod turn;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::determinism_errors::DeterminismErrors;
pub use self::digest::{OutputDigest, SketchGroup};
pub use self::encodings::{EncodedVideo, FirstEncodings};
pub use self::metrics::{Metrics, Reading};
pub use self::noise::{Noise, NoiseFiles};
pub use self::output::{Output, Undecoded, hash_file};
pub use self::ownership::RunFiles;
pub use self::pairing::{FrameOrder, match_frames};
pub use self::plan::plan_for;
pub use self::retention::{SWEEP_LOCK, Standing};
pub use self::reused::Reused;
pub use self::run_dir::{
    DEFAULT_PARENT, EVENTS_FILE, LOG_FILE, OUTPUT_FILE, PLAN_FILE, RunDir, close_to_others,
    read_trace,
};
pub use self::spec::{Ends, Level, Ops, Perturbation, Side, Spec, Subject, calls_with};
pub use self::turn::{LaterFailure, Reuse, Turn};
use crate::frames::{Fingerprint, FrameHash, FrameSet, Label};
use crate::trace::{Source, Trace};

/// One finished render.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Trial {
    /// Counted from 1, in the order that they ran.
    pub number: usize,
    pub spec: Spec,
    /// Not stored with the rest, since the trial's events are.
    #[serde(skip)]
    pub trace: Trace,
    /// Empty if the renderer failed and the spec allowed that.
    pub frames: Vec<Fingerprint>,
    /// Where a command wrote each of them.
    pub labels: Vec<Label>,
    /// For each frame of the first trial, its place among these. None if they are in one order.
    pub places: Option<Vec<usize>>,
    pub undecoded: Vec<Undecoded>,
    #[serde(default)]
    pub encoded: Vec<EncodedVideo>,
    /// How it failed as a later call. It has frames if a new process then made it.
    #[serde(default)]
    pub later_failure: Option<LaterFailure>,
    pub files: Reused,
    pub determinism_errors: DeterminismErrors,
    pub seconds: f64,
    pub turn: Turn,
}

impl Trial {
    /// The places of the sounds among its frames.
    pub fn sounds(&self) -> FrameSet {
        self.frames.iter().positions(|frame| frame.is_sound).collect()
    }

    /// The trial with this trace. Its list of single draws is kept only where a report needs it.
    pub fn with_trace(self, mut trace: Trace) -> Self {
        if !self.spec.describes_itself() {
            trace.draws = Vec::new();
        }
        Self { trace, ..self }
    }

    /// How long it rendered, without start-up and loading where a recorder could tell them apart.
    pub fn working_seconds(&self) -> f64 {
        self.trace.clock.map_or(self.seconds, |clock| clock.start().1)
    }

    /// Whether it has no frame that is evidence, as when a safety checker blanked all or they are
    /// NaN.
    pub fn is_blank(&self) -> bool {
        self.frames.iter().all(|frame| frame.blank)
    }

    /// The hash of each frame's bits, in the order of its own files.
    pub fn hashes(&self) -> Vec<FrameHash> {
        self.frames.iter().map(|frame| frame.hash).collect()
    }

    /// The frames in the order of the first trial's, which is how they are judged.
    fn paired(&self) -> impl Iterator<Item = &Fingerprint> {
        let place = |frame: usize| self.places.as_ref().map_or(frame, |places| places[frame]);
        (0..self.frames.len()).map(move |frame| &self.frames[place(frame)])
    }

    /// The hash of each frame's values, in the order that they are judged in.
    pub fn contents(&self) -> Vec<FrameHash> {
        self.paired().map(|frame| frame.content).collect()
    }

    /// The same in an order that no file's name decides.
    pub fn sorted_contents(&self) -> Vec<FrameHash> {
        let mut contents = self.contents();
        contents.sort_by_key(|hash| *hash.0.as_bytes());
        contents
    }

    /// The frames that have no finite value.
    pub fn non_finite_frames(&self) -> FrameSet {
        self.paired().enumerate().filter(|(_, frame)| frame.non_finite).map(|it| it.0).collect()
    }

    /// The frames whose values differ, or that only one of the two trials has.
    pub fn differs_from(&self, other: &Self) -> FrameSet {
        FrameSet::differing(&self.contents(), &other.contents())
    }

    /// Whether every frame has the same values in both trials.
    pub fn matches(&self, other: &Self) -> bool {
        self.contents() == other.contents()
    }

    /// Whether its call was just as the renderer's users make it, with no draw replaced.
    pub fn is_plain(&self) -> bool {
        self.spec.is_plain() && !self.has_replaced_draws()
    }

    /// Whether a draw in its last call had other values than its own.
    pub fn has_replaced_draws(&self) -> bool {
        let is_in_call = |source: &Source| source.call == self.trace.calls && !source.at_import;
        self.trace.sources.iter().any(|source| source.altered && is_in_call(source))
    }

    /// Whether it draws noise only at places where `other` draws too.
    pub fn draws_within(&self, other: &Self) -> bool {
        self.trace.noise().all(|source| other.trace.source(source.key).is_some())
    }

    /// Whether one of its undecoded outputs has this hash, under whatever name.
    pub fn wrote(&self, hash: &FrameHash) -> bool {
        self.undecoded.iter().any(|file| file.hash == *hash)
    }

    /// Whether every index that it holds is in range. In a damaged stored trial one may not be.
    pub fn is_consistent(&self) -> bool {
        let (count, reads) = (self.frames.len(), [self.files.copied, self.files.left_by_earlier]);
        let fits = |places: &Vec<_>| places.len() == count && places.iter().all(|&it| it < count);
        self.places.iter().all(fits)
            && reads.into_iter().flatten().all(|place| place < self.trace.reads.len())
    }
}

#[cfg(test)]
#[path = "../../tests/unit/trial/mod.rs"]
mod tests;
