//! The frames that a trial left: their fingerprints, their pictures, and how far they are from
//! another trial's.

use std::path::Path;

use crate::error::{OnFile, Result};
use crate::frames::{Distance, Extent, Fingerprint, Input, Kind, draw};

pub struct Output {
    input: Input,
    /// The numbers, within `input`, of the frames that are judged.
    judged: Vec<usize>,
    extent: Extent,
}

impl Output {
    pub fn read(input: Input) -> Result<(Self, Vec<Fingerprint>)> {
        let (mut frames, _) = input.map(|number, item| {
            let frame = item.decode()?;
            Ok((number, Fingerprint::of(&frame), Extent::of(&frame.values()), frame.form))
        })?;
        // A seed or a list of time steps that is returned beside the pictures must not vouch for them.
        if frames.iter().any(|(.., form)| form.shape.len() >= 2) {
            frames.retain(|(.., form)| form.shape.len() >= 2);
        }
        frames.retain(|(.., form)| !form.is_empty());
        let extent = frames.iter().map(|frame| frame.2).fold(Extent::default(), Extent::join);
        let (judged, fingerprints) = frames.into_iter().map(|frame| (frame.0, frame.1)).unzip();
        Ok((Self { input, judged, extent }, fingerprints))
    }

    pub fn len(&self) -> usize {
        self.judged.len()
    }

    /// Writes `0000.png` and so on, all on one scale of brightness.
    pub fn save_pictures(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder).on_file("create", folder)?;
        let saved = self.input.map(|number, item| {
            let Ok(place) = self.judged.binary_search(&number) else { return Ok(()) };
            let path = folder.join(format!("{place:04}.png"));
            let frame = item.decode()?;
            match frame.form.kind {
                Kind::Tensor => Ok(()),
                _ => draw(&frame, self.extent).save(&path).on_file("write", &path),
            }
        });
        saved.map(drop)
    }

    /// One distance for each frame that either has.
    pub fn distances(&self, other: &Self) -> Result<Vec<Distance>> {
        let pairs: Vec<_> = self.judged.iter().copied().zip(other.judged.iter().copied()).collect();
        let mut distances =
            self.input.map_pairs(&other.input, &pairs, |_, a, b| Ok(Distance::between(a, b)))?;
        distances.resize(self.judged.len().max(other.judged.len()), Distance::UNRELATED);
        Ok(distances)
    }
}
