//! Outputs of one render that draw from one stream, one after another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::protocol::{Id, Site};
use crate::trace::Trace;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SharedStream {
    pub generator: String,
    pub seeded_at: String,
    pub turns: Vec<Turn>,
}

/// Where in the stream one output's noise begins.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    /// A file's name, or the numbers of some frames.
    pub output: String,
    pub after_draws: u64,
    pub after_values: u64,
    /// The outermost of the user's lines that led to its first draw.
    pub site: Option<Site>,
}

impl SharedStream {
    pub fn new(trace: &Trace, stream: Id, turns: Vec<Turn>) -> Self {
        let names = trace.stream(stream).map(|it| (it.name.clone(), trace.seeded_at(it)));
        let (generator, seeded_at) = names.unwrap_or_default();
        Self { generator, seeded_at, turns }
    }
}
