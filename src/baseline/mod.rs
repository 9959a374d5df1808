//! Baselines: what a renderer gave once, and what has changed since.

mod drift;
mod environment;
mod file;
mod kept;
mod noise;
mod pairing;

use std::collections::BTreeMap;

pub use drift::{Cause, Changes, Setting, Shift};
pub use kept::{Earlier, KeptFrames};
pub use noise::{Draws, Render};
pub use pairing::DrawChange;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::probe::{Seed, Target};
use crate::trace::Trace;
use crate::verdict::Verdict;

const VERSION: i64 = 1;

/// A renderer's frames and noise under each seed, and what it ran with.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Snapshot {
    #[schemars(extend("const" = VERSION))]
    version: i64,
    pub target: String,
    pub verdict: Verdict,
    /// One for each render, which shows whether the file is whole.
    pub seeds: Vec<Seed>,
    /// Those given with `--arg`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    arguments: BTreeMap<String, String>,
    environment: BTreeMap<String, String>,
    /// The versions of those that were imported.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    packages: BTreeMap<String, String>,
    #[serde(default, rename = "render")]
    pub renders: Vec<Render>,
}

impl Snapshot {
    /// `trace` is of the first render.
    pub fn new(target: &Target, verdict: Verdict, trace: &Trace, renders: Vec<Render>) -> Self {
        let (environment, packages) = environment::of(target, trace);
        Self {
            version: VERSION,
            target: one_line(&target.short_name()),
            verdict,
            seeds: renders.iter().map(|render| render.seed).collect(),
            arguments: environment::arguments(target),
            environment,
            packages,
            renders,
        }
    }

    pub fn render(&self, seed: Seed) -> Option<&Render> {
        self.renders.iter().find(|render| render.seed == seed)
    }

    /// Without the paths and line numbers, which differ between checkouts and with every edit.
    pub fn portable(mut self) -> Self {
        let draws = self.renders.iter_mut().flat_map(|render| &mut render.draws);
        draws.for_each(|draws| draws.sites.clear());
        self
    }
}

/// So that no line of a user's text can look like a line of the file.
fn one_line(text: &str) -> String {
    text.replace('\n', "\\n").replace('\r', "\\r")
}
