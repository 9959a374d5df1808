//! Which process makes a trial.

use serde::{Deserialize, Serialize};

use crate::protocol::Site;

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
    /// Whether it first failed as a later call, for a reason that ordinary calls did not bring back.
    pub failed_later: bool,
}

/// A call with no value replaced that failed after others in its process, though a first call works.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaterFailure {
    /// Its place among the calls of its process, from 1.
    pub call: usize,
    /// What became of it, as in `crashed`.
    pub how: String,
    /// The last line of its log.
    pub last_words: Option<String>,
    /// The user's line that raised.
    pub site: Option<Site>,
}
