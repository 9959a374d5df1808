//! What changed between two snapshots, and whether the noise or the arithmetic is to blame.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::noise::Sight;
use super::pairing::{DrawChange, first_change};
use super::{Earlier, Render, Snapshot};
use crate::diff::HeatMaps;
use crate::error::Result;
use crate::frames::{Difference, FrameHash, FrameSet};
use crate::probe::Seed;
use crate::trial::Output;
use crate::verdict::named;

/// Of several seeds' causes, the greatest stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Arithmetic,
    Unknown,
    Noise,
}

named!(Cause, "drift");

impl Cause {
    const ALL: [Self; 3] = [Self::Noise, Self::Arithmetic, Self::Unknown];

    pub fn name(self) -> &'static str {
        match self {
            Self::Noise => "noise",
            Self::Arithmetic => "arithmetic",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Changes {
    pub tolerance: Option<f64>,
    /// One for each seed that both sides have.
    pub renders: Vec<Shift>,
    /// The first draw that differs.
    pub draw: Option<DrawChange>,
    pub environment: Vec<Setting>,
}

/// What became of one seed's frames.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Shift {
    pub seed: Seed,
    /// Null if the frames are identical.
    pub drift: Option<Cause>,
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
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Setting {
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
    /// No size is known until each shift has been measured.
    pub fn between(before: &Snapshot, after: &Snapshot, tolerance: Option<f64>) -> Self {
        let pairs = before.renders.iter().filter_map(|old| Some((old, after.render(old.seed)?)));
        let (renders, draws): (Vec<_>, Vec<_>) = pairs.map(Shift::between).unzip();
        // A draw that changed with no effect explains nothing, so it is the last resort.
        let draws = renders.iter().zip(draws).filter_map(|(shift, draw)| Some((shift, draw?)));
        let draw = draws.min_by_key(|(shift, _)| shift.drift.is_none()).map(|it| it.1);

        let target = |it: &Snapshot| BTreeMap::from([("target".to_owned(), it.target.clone())]);
        let environment = [
            (SettingKind::Environment, &target(before), &target(after)),
            (SettingKind::Argument, &before.arguments, &after.arguments),
            (SettingKind::Environment, &before.environment, &after.environment),
            (SettingKind::Package, &before.packages, &after.packages),
        ];
        let environment = environment.into_iter().flat_map(Setting::differing).collect();
        Self { tolerance, renders, draw, environment }
    }

    pub fn cause(&self) -> Option<Cause> {
        self.renders.iter().filter_map(|shift| shift.drift).max()
    }

    /// Only arithmetic is ever tolerated, and only if every changed frame was measured.
    pub fn are_tolerated(&self) -> bool {
        let is_within = |shift: &Shift, most| {
            shift.measured == shift.changed && shift.worst.is_none_or(|it| it.is_within(most))
        };
        self.cause() == Some(Cause::Arithmetic)
            && self.tolerance.is_some_and(|most| self.renders.iter().all(|it| is_within(it, most)))
    }

    pub fn are_acceptable(&self) -> bool {
        self.cause().is_none() || self.are_tolerated()
    }
}

impl Shift {
    fn between((before, after): (&Render, &Render)) -> (Self, Option<DrawChange>) {
        let count = before.frames.len().max(after.frames.len());
        let changed: FrameSet =
            (0..count).filter(|&it| before.frames.get(it) != after.frames.get(it)).collect();
        let sight = before.watched.min(after.watched);
        let draw = first_change(before, after).filter(|_| sight > Sight::Nothing);
        let cause = match sight {
            Sight::Nothing => Cause::Unknown,
            _ if draw.is_some() || before.weights != after.weights => Cause::Noise,
            Sight::Part => Cause::Unknown,
            Sight::All => Cause::Arithmetic,
        };
        let shift = Self {
            seed: after.seed,
            drift: (!changed.is_empty()).then_some(cause),
            before: before.frames.clone(),
            after: after.frames.clone(),
            changed,
            compared: FrameSet::default(),
            measured: FrameSet::default(),
            worst: None,
        };
        (shift, draw)
    }

    pub fn measure(&mut self, old: &Earlier, new: &Output, maps: Option<&HeatMaps>) -> Result<()> {
        let found = old.map_pairs(new, &self.changed, |number, a, b| {
            // Files that were changed after their render say nothing about it.
            if [self.before.get(number), self.after.get(number)]
                != [Some(&a.hash()), Some(&b.hash())]
            {
                return Ok(None);
            }
            let same_type = a.form.type_name() == b.form.type_name();
            // In text, a digit that moves by one may be a number that moves by a million.
            let is_text = a.form.type_name() == "u8" && a.form.shape.len() == 1;
            let difference = Difference::between(a, b).filter(|_| same_type && !is_text);
            if let (Some(maps), Some(_)) = (maps, difference) {
                maps.write(number, a, b)?;
            }
            Ok(Some((number, difference)))
        })?;
        let compared = || found.iter().flatten();
        self.compared = compared().map(|it| it.0).collect();
        self.measured = compared().filter(|it| it.1.is_some()).map(|it| it.0).collect();
        let size = |it: &Difference| (it.not_finite > 0, it.largest.to_bits());
        self.worst = compared().filter_map(|it| it.1).max_by_key(size);
        Ok(())
    }
}

impl Setting {
    fn differing(
        (kind, before, after): (SettingKind, &BTreeMap<String, String>, &BTreeMap<String, String>),
    ) -> Vec<Self> {
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let setting = |name: &String| {
            let [before, after] = [before, after].map(|it| it.get(name).cloned());
            (before != after).then(|| Self { kind, name: name.clone(), before, after })
        };
        names.into_iter().filter_map(setting).collect()
    }

    /// A package that only one side imports says less than one whose version differs.
    pub fn is_lone_package(&self) -> bool {
        self.kind == SettingKind::Package && (self.before.is_none() || self.after.is_none())
    }

    pub fn title(&self) -> String {
        match self.kind {
            SettingKind::Argument => format!("--arg {}", self.name),
            _ => self.name.clone(),
        }
    }
}
