//! One side of a comparison: frames, or a listing of their hashes.

use std::path::Path;

use super::Tick;
use super::twins::{Known, Thumbnail};
use crate::base::{Result, shown_path};
use crate::frames::listing::{ListingEntry, Silence};
use crate::frames::{Axes, FrameKind, Input, Listing};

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
    looks: Vec<(Option<Thumbnail>, bool)>,
}

impl Side {
    /// Reads two sides. Both are found first, so that a wrong name is reported at once.
    pub fn read_both(paths: [&Path; 2], axes: Option<&Axes>, tick: Tick) -> Result<[Self; 2]> {
        let mut sides = [Self::find(paths[0])?, Self::find(paths[1])?];
        sides.iter_mut().filter_map(|it| it.input.as_mut()).for_each(|it| it.axes = axes.cloned());
        sides.iter_mut().try_for_each(|side| side.read(tick))?;
        Ok(sides)
    }

    fn find(path: &Path) -> Result<Self> {
        let saved = Listing::load(path)?;
        let input = saved.is_none().then(|| Input::open(&[path])).transpose()?;
        let (name, listing) = (shown_path(path), saved.unwrap_or_default());
        Ok(Self { name, listing, input, is_converted: false, is_muted: false, looks: Vec::new() })
    }

    /// Hashes its frames, if it has any to read.
    fn read(&mut self, tick: Tick) -> Result<()> {
        let Some(input) = &self.input else { return Ok(()) };
        (self.listing, self.looks) = Listing::of(input, |item| {
            let frame = item.decode()?;
            let (hash, looks) = (frame.hash(), (Thumbnail::of(&frame), frame.has_nan()));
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
