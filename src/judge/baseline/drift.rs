//! What changed between two snapshots, and whether the noise or the arithmetic is to blame.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pairing::{DrawChange, DrawChangeKind, changed_draws};
use super::{Named, Snapshot};
use crate::base::Seed;
use crate::facts::{Coverage, Render};
use crate::frames::{Difference, FrameHash, FrameSet, Likeness};
use crate::judge::Level;

/// Why frames changed: the draws, initial weights included, are equal, are not all seen, or differ.
/// Where the seeds disagree, the later cause stands for both.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Drift {
    Arithmetic,
    Unknown,
    Noise,
}

/// The settings that a baseline may lack, since not every release of seedprobe recorded them.
const LATER_SETTINGS: [&str; 8] = [
    "cudnn_attention",
    "flash_attention_deterministic",
    "inductor_deterministic",
    "mkldnn_deterministic",
    "nccl_algorithm",
    "nccl_protocol",
    "reduced_bf16_sums",
    "reduced_fp16_sums",
];

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Changes {
    pub tolerance: Option<f64>,
    /// One for each seed that both sides have.
    pub renders: Vec<RenderChange>,
    /// The first draw that differs and reaches the frames, or failing that the first that differs.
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
    /// The places of the sounds in `after`.
    #[serde(default)]
    pub sounds: FrameSet,
    /// With those that only one side has.
    pub changed: FrameSet,
    /// Those of them whose earlier values were at hand.
    pub compared: FrameSet,
    /// Those of them that have the same shape and type on both sides.
    pub measured: FrameSet,
    /// In the measured frame that differs most.
    pub worst: Option<Difference>,
    /// Whether there is a sound now, which is not compared since the baseline does not say
    /// whether it had one.
    #[serde(default)]
    pub has_new_sound: bool,
    /// Whether the only draw to blame is one that is no longer made, and so cannot be tested.
    #[serde(skip)]
    pub rests_on_removal: bool,
}

/// What became of the test of one seed's changed draws.
pub struct TestedDraws {
    pub seed: Seed,
    /// The first that reaches a changed frame, if any does.
    pub culprit: Option<DrawChange>,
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
    Command,
    File,
}

impl Changes {
    /// The changes that hashes can show. Their sizes are filled in later, from the frames.
    pub fn between(before: &Snapshot, after: &Snapshot, tolerance: Option<f64>) -> Self {
        Self::after_tests(before, after, tolerance, &[])
    }

    /// Where a seed's changed draws were not `tested`, the first is blamed.
    pub fn after_tests(
        before: &Snapshot,
        after: &Snapshot,
        tolerance: Option<f64>,
        tested: &[TestedDraws],
    ) -> Self {
        let pairs = before.renders.iter().filter_map(|old| Some((old, after.render(old.seed)?)));
        let changes = pairs.map(|(old, new)| {
            RenderChange::between(old, new, tested.iter().find(|it| it.seed == old.seed))
        });
        let (renders, draws): (Vec<_>, Vec<_>) = changes.unzip();
        // A draw that changed with no effect explains nothing, so it is the last resort.
        let draws = renders.iter().zip(draws).filter_map(|(change, draw)| Some((change, draw?)));
        let draw = draws.min_by_key(|(change, _)| Reverse(change.drift)).map(|it| it.1);

        let target = |it: &Snapshot| BTreeMap::from([("target".to_owned(), it.target.clone())]);
        let kinds = [
            (SettingKind::Environment, &target(before), &target(after)),
            (SettingKind::Argument, &before.arguments, &after.arguments),
            (SettingKind::Environment, &before.environment, &after.environment),
            (SettingKind::Package, &before.packages, &after.packages),
        ];
        let inputs = [
            (SettingKind::Command, &before.command, &after.command),
            (SettingKind::File, &before.files, &after.files),
        ];
        let inputs = inputs
            .into_iter()
            .filter_map(|(kind, old, new)| Some((kind, old.as_ref()?, new.as_ref()?)));
        let changes = inputs.chain(kinds).flat_map(SettingChange::between);
        let environment = changes.filter(|it| !it.was_not_recorded()).collect();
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
    fn between(
        before: &Render,
        after: &Render,
        tested: Option<&TestedDraws>,
    ) -> (Self, Option<DrawChange>) {
        let frames = after.frames_known_to(before);
        let changed = after.changed_since(before);
        let coverage = before.watched.min(after.watched);
        let draws =
            if coverage > Coverage::Nothing { changed_draws(before, after) } else { Vec::new() };
        let removed = draws.iter().find(|it| it.change == DrawChangeKind::Removed);
        let culprit = tested.map_or(draws.first(), |it| it.culprit.as_ref().or(removed));
        let has_other_weights = before.weights != after.weights;
        let draw = culprit.or(draws.first().filter(|_| !has_other_weights)).cloned();
        let cause = match coverage {
            Coverage::Nothing => Drift::Unknown,
            _ if culprit.is_some() || has_other_weights => Drift::Noise,
            Coverage::Part => Drift::Unknown,
            Coverage::All => Drift::Arithmetic,
        };
        let change = Self {
            seed: after.seed,
            drift: (!changed.is_empty()).then_some(cause),
            before: before.frames_in_order_of(after),
            after: frames.to_vec(),
            sounds: (after.frames.len().saturating_sub(after.sounds.unwrap_or(0))..frames.len())
                .collect(),
            has_new_sound: frames.len() < after.frames.len(),
            changed,
            compared: FrameSet::default(),
            measured: FrameSet::default(),
            worst: None,
            rests_on_removal: removed.is_some()
                && tested.is_some_and(|it| it.culprit.is_none())
                && !has_other_weights,
        };
        (change, draw)
    }

    /// Noise that is left out shows as more than rounding, so a removed draw does not explain that.
    pub fn set_worst(&mut self, worst: Option<Difference>) {
        self.worst = worst;
        if self.rests_on_removal && worst.is_some_and(|it| it.looks_like <= Likeness::Rounding) {
            self.drift = self.drift.and(Some(Drift::Unknown));
        }
    }
}

impl SettingChange {
    /// The entries that differ between two lists of one kind.
    pub fn between((kind, old, new): (SettingKind, &Named, &Named)) -> Vec<Self> {
        let change = |name: &String| {
            let [before, after] = [old, new].map(|it| it.get(name).cloned());
            (before != after).then(|| Self { kind, name: name.clone(), before, after })
        };
        old.keys().merge(new.keys()).dedup().filter_map(change).collect()
    }

    /// Whether it is a setting that only the later side's seedprobe records.
    fn was_not_recorded(&self) -> bool {
        self.kind == SettingKind::Environment
            && self.before.is_none()
            && LATER_SETTINGS.contains(&&*self.name)
    }

    /// Whether it is something that the user gives the renderer.
    pub fn is_input(&self) -> bool {
        matches!(self.kind, SettingKind::Command | SettingKind::Argument | SettingKind::File)
    }

    /// Whether it is a package that only one side imports, which says less than another version.
    pub fn is_lone_package(&self) -> bool {
        self.kind == SettingKind::Package && (self.before.is_none() || self.after.is_none())
    }
}
