//! One side of a comparison: frames, or a listing of their hashes.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;

use super::Tick;
use super::twins::{Known, Thumbnail};
use crate::base::{Result, shown_path};
use crate::frames::listing::{ListingEntry, Silence};
use crate::frames::read::Item;
use crate::frames::{Axes, Difference, Frame, FrameHash, FrameKind, Input, Listing};

pub struct Side {
    pub name: String,
    pub listing: Listing,
    /// None for a saved listing.
    pub input: Option<Input>,
    /// Whether its YUV video was read as RGB.
    pub is_converted: bool,
    /// Whether it has a sound that is not compared.
    pub is_muted: bool,
    /// Each frame's thumbnail, and whether it has a NaN. Empty for a saved listing.
    looks: Vec<Looks>,
    /// How its pictures differ from those at their places in the other side, by the hashes of both.
    measured: HashMap<[FrameHash; 2], Difference>,
}

type Looks = (Option<Thumbnail>, bool);

fn looks_of(frame: &Frame) -> Looks {
    (Thumbnail::of(frame), frame.has_nan())
}

impl Side {
    /// Reads two sides. Both are found first, so that a wrong name is reported at once.
    pub fn read_both(paths: [&Path; 2], axes: Option<&Axes>, tick: Tick) -> Result<[Self; 2]> {
        let mut sides = [Self::find(paths[0])?, Self::find(paths[1])?];
        sides.iter_mut().filter_map(|it| it.input.as_mut()).for_each(|it| it.axes = axes.cloned());
        if sides.iter().all(|side| side.input.is_some()) {
            let [one, other] = &mut sides;
            one.read_beside(other, tick)?;
        } else {
            sides.iter_mut().try_for_each(|side| side.read(tick))?;
        }
        Ok(sides)
    }

    /// Hashes the frames of both sides. Most pictures answer to the one at their own place, so those are
    /// measured now, while both are decoded.
    fn read_beside(&mut self, other: &mut Self, tick: Tick) -> Result<()> {
        let Some((ours, theirs)) = self.input.as_ref().zip(other.input.as_ref()) else {
            return Ok(());
        };
        let read = |item: Item| -> Result<_> {
            let (label, frame) = (item.label.clone(), item.decode()?);
            let entry = ListingEntry { hash: frame.hash(), form: frame.form.clone(), label };
            tick();
            Ok(((entry, looks_of(&frame)), frame))
        };
        let (pairs, [our_rest, their_rest]) = ours.map_side_by_side(theirs, |[one, other]| {
            let (one, first) = one.map(read).transpose()?.unzip();
            let (other, second) = other.map(read).transpose()?.unzip();
            let hashes =
                one.as_ref().zip(other.as_ref()).map(|(one, other)| [one.0.hash, other.0.hash]);
            let measured = hashes.zip(first.zip(second)).and_then(|(hashes, (first, second))| {
                let is_needed = hashes[0] != hashes[1] && first.form.is_picture();
                Some((hashes, is_needed.then(|| Difference::between(&first, &second))??))
            });
            Ok((one, other, measured))
        })?;
        let (own, others, measured): (Vec<_>, Vec<_>, Vec<_>) = pairs.into_iter().multiunzip();
        (self.listing, self.looks) =
            Listing::of_found(ours, own.into_iter().flatten().collect(), our_rest)?;
        (other.listing, other.looks) =
            Listing::of_found(theirs, others.into_iter().flatten().collect(), their_rest)?;
        self.measured = measured.into_iter().flatten().collect();
        Ok(())
    }

    /// How its frame `number` differs from one with this hash, if that was measured as they were read.
    pub(super) fn difference_to(&self, number: usize, hash: FrameHash) -> Option<Difference> {
        self.measured.get(&[self.entries()[number].hash, hash]).copied()
    }

    fn find(path: &Path) -> Result<Self> {
        let saved = Listing::load(path)?;
        let input = saved.is_none().then(|| Input::open(&[path])).transpose()?;
        let (name, listing) = (shown_path(path), saved.unwrap_or_default());
        let (looks, measured) = (Vec::new(), HashMap::new());
        Ok(Self { name, listing, input, is_converted: false, is_muted: false, looks, measured })
    }

    /// Hashes its frames, if it has any to read.
    fn read(&mut self, tick: Tick) -> Result<()> {
        let Some(input) = &self.input else { return Ok(()) };
        (self.listing, self.looks) = Listing::of(input, |item| {
            let frame = item.decode()?;
            let (hash, looks) = (frame.hash(), looks_of(&frame));
            tick();
            Ok((frame.form, hash, looks))
        })?;
        Ok(())
    }

    /// Reads YUV video again as RGB, if that is all that the other side has.
    pub(super) fn match_colours_of(&mut self, other: &Self, tick: Tick) -> Result<()> {
        let differ =
            self.has(FrameKind::Yuv) && !other.has(FrameKind::Yuv) && other.has(FrameKind::Picture);
        if let Some(input) = self.input.as_mut().filter(|_| differ) {
            input.as_rgb = true;
            self.read(tick)?;
            self.is_converted = !self.has(FrameKind::Yuv);
        }
        Ok(())
    }

    pub fn entries(&self) -> &[ListingEntry] {
        &self.listing.entries
    }

    pub fn has(&self, kind: FrameKind) -> bool {
        self.entries().iter().any(|entry| entry.form.kind == kind)
    }

    pub fn has_names(&self) -> bool {
        self.entries().iter().any(|entry| entry.label.name.is_some() && !entry.form.is_sound())
    }

    /// Leaves out its sound if the other side cannot tell of one: a saved listing that does not say
    /// whether it had any, or files with no room for a track.
    pub(super) fn match_sound_of(&mut self, other: &Self) {
        let is_sound = |entry: &ListingEntry| entry.form.is_sound();
        let may_leave_out = |entry: &ListingEntry| match other.listing.silence {
            None => is_sound(entry),
            Some(Silence::NoSound) => is_sound(entry) && entry.label.name.is_some(),
            Some(Silence::SilentVideo) => false,
        };
        let kept = self.entries().iter().rposition(|it| !may_leave_out(it)).map(|it| it + 1);
        if let Some(kept) = kept.filter(|_| !other.entries().iter().any(is_sound)) {
            self.is_muted = kept < self.entries().len();
            self.listing.entries.truncate(kept);
            self.looks.truncate(kept);
        }
    }

    pub fn frames_with_nan(&self) -> impl Iterator<Item = usize> {
        self.looks.iter().zip(0..).filter_map(|((_, has_nan), number)| has_nan.then_some(number))
    }

    pub(super) fn known(&self, number: usize) -> Known<'_> {
        let thumbnail = self.looks.get(number).and_then(|look| look.0.as_ref());
        Known { number, hash: self.entries()[number].hash, thumbnail }
    }
}
