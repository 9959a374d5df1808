//! What makes one trial different from another.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::probe::Seed;
use crate::trace::{Id, Origin, SourceKey};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    pub seed: Seed,
    /// Tells apart trials that are otherwise the same; the first is 0.
    pub repeat: u32,
    pub pins: Pins,
    pub perturbation: Option<Perturbation>,
    /// A render to make first in the same process.
    pub after: Option<Seed>,
    pub watched: bool,
    /// The renderer may refuse this seed without ending the probe.
    pub may_fail: bool,
}

/// Draws that get the same values in every trial.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pins {
    /// A stream, and one chain or all that draw from it.
    pub draws: BTreeSet<(Id, Option<Id>)>,
    pub salt: u32,
}

impl Pins {
    pub fn is_empty(&self) -> bool {
        self.draws.is_empty()
    }

    pub fn holds(&self, stream: Id) -> bool {
        self.draws.contains(&(stream, None))
    }
}

/// Draws that get new values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Perturbation {
    pub sources: BTreeSet<SourceKey>,
    pub origin: Origin,
    pub pick: Pick,
    pub salt: u32,
}

/// Which new values: ordinary ones, or an end of the draw's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pick {
    Any,
    Low,
    High,
}

impl Spec {
    pub fn plain(seed: Seed) -> Self {
        Self {
            seed,
            repeat: 0,
            pins: Pins::default(),
            perturbation: None,
            after: None,
            watched: true,
            may_fail: false,
        }
    }

    pub fn repeated(&self, repeat: u32) -> Self {
        Self { repeat, ..self.clone() }
    }

    /// Whether this is just the renderer as its users run it.
    pub fn is_plain(&self) -> bool {
        *self == Self::plain(self.seed).repeated(self.repeat)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "seed {}", self.seed)?;
        if self.repeat > 0 {
            f.write_str(" again")?;
        }
        if let Some(earlier) = self.after {
            write!(f, " after a call with seed {earlier}")?;
        }
        if !self.watched {
            f.write_str(", unwatched")?;
        }
        match &self.perturbation {
            Some(Perturbation { origin, pick: Pick::Any, .. }) => {
                write!(f, ", {origin} draws perturbed")
            }
            Some(Perturbation { origin, pick, .. }) => {
                let end = if *pick == Pick::Low { "lowest" } else { "highest" };
                write!(f, ", {origin} draws at their {end}")
            }
            None if self.pins.is_empty() => Ok(()),
            None => f.write_str(", unseeded draws pinned"),
        }
    }
}
