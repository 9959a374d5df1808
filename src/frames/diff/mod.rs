//! Compares two sets of frames: which frame answers to which, and how each pair differs.
//!
//! Both sides are hashed together, and pictures that differ at one place are measured then. Any other pair
//! that differs is decoded a second time, so no side is ever held in memory.

mod align;
mod heatmaps;
mod side;
mod twins;

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use self::align::Pair;
pub use self::heatmaps::{HeatMaps, heat_map};
pub use self::side::Side;
use super::{Difference, Form, FrameKind, Sound, SoundChange};
use crate::base::Result;

/// Called once for each frame that has been dealt with.
pub type Tick<'a> = &'a (dyn Fn() + Sync);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Values,
    Shape,
    Type,
    /// In A, and not in B.
    Dropped,
    /// In B, and not in A.
    Inserted,
    Moved,
    /// Its values differ by no more than the tolerance.
    Tolerated,
}

/// A frame that is not the same, or not in the same place, on both sides.
pub struct Mismatch {
    pub change: Change,
    /// Its number on each side.
    pub a: Option<usize>,
    pub b: Option<usize>,
    pub difference: Option<Difference>,
    pub sound: Option<SoundChange>,
}

pub struct Comparison {
    pub a: Side,
    pub b: Side,
    pub tolerance: Option<f64>,
    /// In the order of the frames.
    pub mismatches: Vec<Mismatch>,
}

impl Comparison {
    pub fn of(
        [mut a, mut b]: [Side; 2],
        tolerance: Option<f64>,
        heat_maps: Option<&HeatMaps>,
        tick: Tick,
    ) -> Result<Self> {
        a.match_colours_of(&b, tick)?;
        b.match_colours_of(&a, tick)?;
        a.match_sound_of(&b);
        b.match_sound_of(&a);
        let mut comparison = Self { a, b, tolerance, mismatches: Vec::new() };
        let mut pairs = comparison.pairs(true);
        if tolerance.is_some() {
            // In a scene that barely moves, a frame may be nearer to its neighbour than to itself.
            let in_place = comparison.pairs(false);
            if in_place != pairs && in_place.iter().all(|it| it.a.and(it.b).is_some()) {
                comparison.mismatches = comparison.measure(&in_place, None, tick)?;
                pairs = if comparison.is_same() { in_place } else { pairs };
            }
        }
        comparison.mismatches = comparison.measure(&pairs, heat_maps, tick)?;
        Ok(comparison)
    }

    pub fn is_same(&self) -> bool {
        self.mismatches.iter().all(|mismatch| mismatch.change == Change::Tolerated)
            && self.viewing_changes().iter().all(|(.., is_stated)| !is_stated)
    }

    /// The ways in which the videos of one side are shown otherwise than those of the other.
    pub fn viewing_changes(&self) -> Vec<(&'static str, [String; 2], bool)> {
        let videos = self.a.listing.viewings.iter().zip(&self.b.listing.viewings);
        // Range and matrix say how YUV is to be read, and nothing about video that is not YUV.
        let is_yuv = [&self.a, &self.b].iter().all(|it| it.has(FrameKind::Yuv));
        let changes = videos.flat_map(|(a, b)| a.changes_to(b));
        changes.filter(|it| is_yuv || it.0 == "rotation").unique().collect()
    }

    /// Pairs each frame with one of the same name, unless one side has no names at all.
    fn pairs(&self, by_content: bool) -> Vec<Pair> {
        let by_name = self.a.has_names() && self.b.has_names();
        let mut groups: BTreeMap<_, [Vec<_>; 2]> = BTreeMap::new();
        for (which, side) in [&self.a, &self.b].into_iter().enumerate() {
            for (number, entry) in side.entries().iter().enumerate() {
                let name =
                    entry.label.name.as_deref().filter(|_| by_name && !entry.form.is_sound());
                groups.entry((entry.form.is_sound(), name)).or_default()[which]
                    .push(side.known(number));
            }
        }
        groups.values().flat_map(|[a, b]| align::pairs(a, b, by_content)).collect()
    }

    /// The mismatches among the pairs, each measured if both sides have frames to decode.
    fn measure(&self, all: &[Pair], maps: Option<&HeatMaps>, tick: Tick) -> Result<Vec<Mismatch>> {
        let mut found: Vec<_> = all.iter().filter_map(|&pair| self.mismatch(pair)).collect();
        found.sort_by_key(|it| (it.a.or(it.b), it.change));
        let (Some(one), Some(other)) = (&self.a.input, &self.b.input) else { return Ok(found) };

        let unequal =
            |&(a, b): &(usize, usize)| self.a.entries()[a].hash != self.b.entries()[b].hash;
        let is_sound = |it: &Mismatch| it.a.is_some_and(|a| self.a.entries()[a].form.is_sound());
        for mismatch in found.iter_mut().filter(|it| it.change != Change::Shape && maps.is_none()) {
            let pair = mismatch.a.zip(mismatch.b);
            mismatch.difference =
                pair.and_then(|(a, b)| self.a.difference_to(a, self.b.entries()[b].hash));
        }
        let measurable = found.iter_mut().filter(|it| it.difference.is_none());
        let measurable = measurable.filter(|it| it.change != Change::Shape || is_sound(it));
        let (pairs, mut measurable): (Vec<_>, Vec<_>) =
            measurable.filter_map(|it| Some((it.a.zip(it.b).filter(unequal)?, it))).unzip();
        let differences = one.map_pairs(other, &pairs, |pair, a, b| {
            // Sounds of two lengths are measured as far as both go.
            let sounds = Sound::of(a).zip(Sound::of(b));
            let shared = sounds.filter(|_| a.form != b.form).map(|(a, b)| a.shared_parts(b));
            let [a, b] = shared.as_ref().map_or([a, b], |it| it.each_ref());
            let difference = Difference::between(a, b);
            if let (Some(maps), Some(_)) = (maps, &difference) {
                maps.write(pairs[pair].0, a, b)?;
            }
            tick();
            Ok((difference, sounds.map(|(a, b)| a.change_to(b))))
        })?;
        for (mismatch, (difference, sound)) in measurable.iter_mut().zip(differences) {
            (mismatch.difference, mismatch.sound) = (difference, sound);
        }
        for mismatch in &mut found {
            let is_within = |(it, most): (Difference, f64)| it.is_within(most);
            if mismatch.change == Change::Values
                && mismatch.difference.zip(self.tolerance).is_some_and(is_within)
            {
                mismatch.change = Change::Tolerated;
            }
        }
        Ok(found)
    }

    fn mismatch(&self, Pair { a, b, has_moved }: Pair) -> Option<Mismatch> {
        let is_retyped = |one: &Form, other: &Form| {
            one.grid()[..2] == other.grid()[..2] && one.type_name() != other.type_name()
        };
        let change = match (a.map(|a| &self.a.entries()[a]), b.map(|b| &self.b.entries()[b])) {
            (_, None) => Change::Dropped,
            (None, _) => Change::Inserted,
            _ if has_moved => Change::Moved,
            (Some(one), Some(other)) if one.hash == other.hash => return None,
            (Some(one), Some(other)) if is_retyped(&one.form, &other.form) => Change::Type,
            (Some(one), Some(other)) if !one.form.has_shape_of(&other.form) => Change::Shape,
            _ => Change::Values,
        };
        Some(Mismatch { change, a, b, difference: None, sound: None })
    }
}
