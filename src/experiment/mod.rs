//! Which trials to run.
//!
//! An experiment is a pure function of the evidence so far, written as if every trial had already
//! run. The first one that has not ends the function with a [`Need`]; the driver supplies it and
//! starts the function again.

mod check;
mod evidence;
pub mod flags;
mod survey;

pub use evidence::{Evidence, Need, Step};
pub use survey::{Purpose, Steadiness, Survey, survey};

use crate::error::Result;
use crate::frames::{Difference, Distance};
use crate::trace::Divergence;
use crate::trial::{Spec, Trial};

/// Where evidence comes from.
pub trait Lab {
    /// `later` are likely to be asked for next, in that order.
    fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial>;

    /// Between the frames of two trials, given by their numbers.
    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>>;

    /// Between the records of every op that two trials kept.
    fn divergence(&mut self, _one: usize, _other: usize) -> Result<Option<Divergence>> {
        Ok(None)
    }

    /// Between the outputs of the one op that two trials kept.
    fn op_difference(&mut self, _one: usize, _other: usize) -> Option<Difference> {
        None
    }
}

pub fn drive<T>(lab: &mut impl Lab, experiment: impl Fn(&Evidence) -> Step<T>) -> Result<T> {
    let mut evidence = Evidence::default();
    loop {
        match experiment(&evidence) {
            Ok(result) => return Ok(result),
            Err(Need::Render(spec, later)) => evidence.add_trial(lab.render(*spec, &later)?),
            Err(Need::Distances(one, other)) => {
                evidence.distances.insert((one, other), lab.distances(one, other)?);
            }
            Err(Need::Divergence(one, other)) => {
                evidence.divergences.insert((one, other), lab.divergence(one, other)?);
            }
            Err(Need::OpDifference(one, other)) => {
                evidence.op_differences.insert((one, other), lab.op_difference(one, other));
            }
        }
    }
}
