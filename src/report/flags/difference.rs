//! Where two plain runs first differ.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::frames::Distance;
use crate::trial::Trial;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FirstDifference {
    /// None for what a renderer returned.
    file: Option<String>,
    tensor: Option<String>,
    /// Its place among all the frames and tensors, how many of those differ, and how many there are.
    frame: usize,
    differing: usize,
    total: usize,
    distance: Option<Distance>,
}

impl FirstDifference {
    pub fn of([one, other]: [&Trial; 2], distances: &[Distance]) -> Option<Self> {
        let (ours, theirs) = (one.hashes(), other.hashes());
        let total = ours.len().max(theirs.len());
        let differing = || (0..total).filter(|&frame| ours.get(frame) != theirs.get(frame));
        let frame = differing().next()?;
        let label = one.labels.get(frame).or(other.labels.get(frame));
        Some(Self {
            file: label.map(|label| label.file.to_string()),
            tensor: label.and_then(|label| label.name.as_deref()).map(str::to_owned),
            frame,
            differing: differing().count(),
            total,
            distance: distances.get(frame).copied(),
        })
    }
}

impl fmt::Display for FirstDifference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, tensor, frame, differing, total, distance } = self;
        let noun = if tensor.is_some() { "tensors" } else { "frames" };
        write!(f, "{differing} of {total} {noun} differ; the first is ")?;
        match tensor {
            Some(tensor) => write!(f, "`{tensor}`")?,
            None => write!(f, "frame {frame}")?,
        }
        file.iter().try_for_each(|file| write!(f, " in {file}"))?;
        distance.iter().try_for_each(|distance| write!(f, ", by {distance}"))
    }
}
