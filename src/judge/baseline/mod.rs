//! Baselines: what a renderer gave once, and what has changed since.

mod drift;
mod pairing;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::drift::*;
pub use self::pairing::{DrawChange, changed_draws};
use super::Verdict;
use crate::base::Seed;
use crate::facts::Render;

/// The version of the baseline format.
pub const BASELINE_VERSION: i64 = 1;

/// What may decide a render's frames apart from its noise, by name.
pub type Named = BTreeMap<String, String>;

/// A renderer's frames and noise under each seed, and what it ran with.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Snapshot {
    #[schemars(extend("const" = BASELINE_VERSION))]
    pub version: i64,
    pub target: String,
    pub verdict: Verdict,
    /// One for each render, which shows whether the file is whole.
    pub seeds: Vec<Seed>,
    /// Those given with `--arg`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: Named,
    /// A command's options. A baseline from before these were kept has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Named>,
    /// The hash of each file that the renders read. Only `record` and `verify` take these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Named>,
    pub environment: Named,
    /// The versions of those that were imported.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: Named,
    #[serde(default, rename = "render")]
    pub renders: Vec<Render>,
}

impl Snapshot {
    pub fn render(&self, seed: Seed) -> Option<&Render> {
        self.renders.iter().find(|render| render.seed == seed)
    }

    /// The snapshot without the paths and line numbers, which differ between checkouts and with every edit.
    pub fn portable(mut self) -> Self {
        let draws = self.renders.iter_mut().flat_map(|render| &mut render.draws);
        draws.for_each(|draws| draws.sites.clear());
        self
    }
}
