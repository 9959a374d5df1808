//! What changed between two snapshots, and whether the noise or the arithmetic is to blame.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Snapshot;
use super::pairing::{DrawChange, first_change};
use crate::base::Seed;
use crate::facts::{Coverage, Render};
use crate::frames::{Difference, FrameHash, FrameSet};
use crate::judge::Level;

/// Why frames changed: the draws, initial weights included, are equal, are not all seen, or differ.
/// Where the seeds disagree, the later cause stands for both.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Drift {
    Arithmetic,
    Unknown,
    Noise,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Changes {
    pub tolerance: Option<f64>,
    /// One for each seed that both sides have.
    pub renders: Vec<RenderChange>,
    /// The first draw that differs.
    pub draw: Option<DrawChange>,
    pub environment: Vec<SettingChange>,
}

/// What became of one seed's frames.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct RenderChange {
    pub seed: Seed,
    /// Null if the frames are identical.
    pub drift: Option<Drift>,
    pub before: Vec<FrameHash>,
    pub after: Vec<FrameHash>,
    /// With those that only one side has.
    pub changed: FrameSet,
    /// Those of them whose earlier values were at hand.
    pub compared: FrameSet,
    /// Those of them that have the same shape and type on both sides.
    pub measured: FrameSet,
    /// In the measured frame that differs most.
    pub worst: Option<Difference>,
}

/// A setting, an argument or a package that differs. One side may lack it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct SettingChange {
    pub kind: SettingKind,
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SettingKind {
    Environment,
    Argument,
    Package,
}

impl Changes {
    /// The changes that hashes can show. Their sizes are filled in later, from the frames.
    pub fn between(before: &Snapshot, after: &Snapshot, tolerance: Option<f64>) -> Self {
        let pairs = before.renders.iter().filter_map(|old| Some((old, after.render(old.seed)?)));
        let (renders, draws): (Vec<_>, Vec<_>) = pairs.map(RenderChange::between).unzip();
        // A draw that changed with no effect explains nothing, so it is the last resort.
        let draws = renders.iter().zip(draws).filter_map(|(change, draw)| Some((change, draw?)));
        let draw = draws.min_by_key(|(change, _)| change.drift.is_none()).map(|it| it.1);

        let target = |it: &Snapshot| BTreeMap::from([("target".to_owned(), it.target.clone())]);
        let kinds = [
            (SettingKind::Environment, &target(before), &target(after)),
            (SettingKind::Argument, &before.arguments, &after.arguments),
            (SettingKind::Environment, &before.environment, &after.environment),
            (SettingKind::Package, &before.packages, &after.packages),
        ];
        let mut environment = Vec::new();
        for (kind, old, new) in kinds {
            for name in old.keys().merge(new.keys()).dedup().cloned() {
                let [before, after] = [old, new].map(|it| it.get(&name).cloned());
                environment.push(SettingChange { kind, name, before, after });
            }
        }
        environment.retain(|it| it.before != it.after);
        Self { tolerance, renders, draw, environment }
    }

    pub fn cause(&self) -> Option<Drift> {
        self.renders.iter().filter_map(|change| change.drift).max()
    }

    /// Whether the drift is arithmetic, and every changed frame was measured to be within the tolerance.
    pub fn are_tolerated(&self) -> bool {
        let is_within = |change: &RenderChange, most| {
            change.measured == change.changed && change.worst.is_none_or(|it| it.is_within(most))
        };
        self.cause() == Some(Drift::Arithmetic)
            && self.tolerance.is_some_and(|most| self.renders.iter().all(|it| is_within(it, most)))
    }

    pub fn are_acceptable(&self) -> bool {
        self.cause().is_none() || self.are_tolerated()
    }

    /// The level of the first draw that differs: an error only if the frames changed with it.
    pub fn draw_level(&self) -> Level {
        if self.cause() == Some(Drift::Noise) { Level::Error } else { Level::Note }
    }
}

impl RenderChange {
    fn between((before, after): (&Render, &Render)) -> (Self, Option<DrawChange>) {
        let count = before.frames.len().max(after.frames.len());
        let changed: FrameSet =
            (0..count).filter(|&it| before.frames.get(it) != after.frames.get(it)).collect();
        let coverage = before.watched.min(after.watched);
        let draw = first_change(before, after).filter(|_| coverage > Coverage::Nothing);
        let cause = match coverage {
            Coverage::Nothing => Drift::Unknown,
            _ if draw.is_some() || before.weights != after.weights => Drift::Noise,
            Coverage::Part => Drift::Unknown,
            Coverage::All => Drift::Arithmetic,
        };
        let change = Self {
            seed: after.seed,
            drift: (!changed.is_empty()).then_some(cause),
            before: before.frames.clone(),
            after: after.frames.clone(),
            changed,
            compared: FrameSet::default(),
            measured: FrameSet::default(),
            worst: None,
        };
        (change, draw)
    }
}

impl SettingChange {
    /// Whether it is a package that only one side imports, which says less than another version.
    pub fn is_lone_package(&self) -> bool {
        self.kind == SettingKind::Package && (self.before.is_none() || self.after.is_none())
    }
}
