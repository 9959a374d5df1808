//! What is known only of a server: requests that race, and the seeds of a workflow's nodes.

use crate::base::Seed;
use crate::frames::FrameSet;
use crate::protocol::SeedInput;
use crate::trace::{Source, Trace};

/// Of `requests` that ran at once, those with the `differing` seeds did not give their own frames.
#[derive(Clone)]
pub struct RequestRace<'e> {
    pub requests: usize,
    pub differing: Vec<Seed>,
    pub frames: FrameSet,
    /// Whether one of them gave no reply at all.
    pub has_failed: bool,
    pub trace: &'e Trace,
    /// The first draw that got other values than alone. None if the draws are equal.
    pub draw: Option<&'e Source>,
    /// Whether that line drew from one generator for several requests.
    pub shares_generator: bool,
}

/// One seed of a workflow, and the frames that it moves by itself.
#[derive(Clone)]
pub struct NodeSeed<'e> {
    pub input: &'e SeedInput,
    pub frames: FrameSet,
    pub ignored: Option<IgnoredSeed<'e>>,
}

/// Noise that a node draws, which moves `frames` though the node's seed moves none.
#[derive(Clone)]
pub struct IgnoredSeed<'e> {
    pub trace: &'e Trace,
    pub source: &'e Source,
    pub frames: FrameSet,
}
