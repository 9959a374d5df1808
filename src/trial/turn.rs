//! Which process makes a trial.

use serde::{Deserialize, Serialize};

/// How an executor shares processes among trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Reuse {
    /// Each trial has its own.
    #[default]
    Fresh,
    /// One makes trial after trial, until it is replaced.
    Warm,
    /// One that was running already makes them all.
    Attached,
}

/// A trial's place among the processes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Turn {
    /// How often the renderer had been loaded by then, which also tells the process.
    pub load: usize,
    /// How many trials that process had made before.
    pub earlier: usize,
    /// Whether it first failed as a later call, in a process that was then replaced.
    pub failed_later: bool,
}
