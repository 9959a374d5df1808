//! The tests of what `trial` exports, and a short way for other tests to make a trial.

mod metrics;

use super::*;

impl Trial {
    pub fn new(
        number: usize,
        spec: Spec,
        trace: Trace,
        frames: Vec<Fingerprint>,
        seconds: f64,
    ) -> Self {
        Self { number, spec, frames, seconds, ..Self::default() }.with_trace(trace)
    }
}
