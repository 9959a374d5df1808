//! One side of a comparison: frames, or a listing of their hashes.

use std::path::Path;

use super::Tick;
use super::twins::Known;
use crate::error::Result;
use crate::frames::{Input, Kind, Sketch};
use crate::listing::{Entry, Listing};
use crate::report::shown_path;

pub struct Side {
    pub name: String,
    pub listing: Listing,
    /// None for a saved listing.
    pub input: Option<Input>,
    /// Whether its YUV video was read as RGB.
    pub is_converted: bool,
    /// One for each frame, or none at all for a saved listing.
    looks: Vec<Look>,
}

struct Look {
    sketch: Option<Sketch>,
    has_nan: bool,
}

impl Side {
    /// Both are found before either is read, so that a wrong name is reported at once.
    pub fn read_both(paths: [&Path; 2], tick: Tick) -> Result<[Self; 2]> {
        enum Found {
            Saved(Listing),
            Frames(Input),
        }
        let find = |path: &Path| match Listing::load(path)? {
            Some(listing) => Ok(Found::Saved(listing)),
            None => Input::open(&[path]).map(Found::Frames),
        };
        let read = |path: &Path, found| -> Result<Self> {
            let ((listing, looks), input) = match found {
                Found::Saved(listing) => ((listing, Vec::new()), None),
                Found::Frames(input) => (survey(&input, tick)?, Some(input)),
            };
            Ok(Self { name: shown_path(path), listing, input, is_converted: false, looks })
        };
        let (a, b) = (find(paths[0])?, find(paths[1])?);
        Ok([read(paths[0], a)?, read(paths[1], b)?])
    }

    /// Reads YUV video again as RGB, if that is all that the other side has.
    pub(super) fn match_colours_of(&mut self, other: &Self, tick: Tick) -> Result<()> {
        let differ = self.has(Kind::Yuv) && !other.has(Kind::Yuv) && other.has(Kind::Picture);
        if let Some(input) = self.input.as_mut().filter(|_| differ) {
            input.convert_to_rgb();
            (self.listing, self.looks) = survey(input, tick)?;
            self.is_converted = !self.has(Kind::Yuv);
        }
        Ok(())
    }

    pub fn entries(&self) -> &[Entry] {
        &self.listing.entries
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.entries().iter().any(|entry| entry.form.kind == kind)
    }

    pub fn has_names(&self) -> bool {
        self.entries().iter().any(|entry| entry.label.name.is_some())
    }

    pub fn frames_with_nan(&self) -> impl Iterator<Item = usize> {
        self.looks.iter().enumerate().filter(|(_, look)| look.has_nan).map(|(number, _)| number)
    }

    pub(super) fn known(&self, number: usize) -> Known<'_> {
        let sketch = self.looks.get(number).and_then(|look| look.sketch.as_ref());
        Known { number, hash: self.entries()[number].hash, sketch }
    }
}

fn survey(input: &Input, tick: Tick) -> Result<(Listing, Vec<Look>)> {
    Listing::of(input, |item| {
        let frame = item.decode()?;
        let (hash, look) =
            (frame.hash(), Look { sketch: Sketch::of(&frame), has_nan: frame.has_nan() });
        tick();
        Ok((frame.form, hash, look))
    })
}
