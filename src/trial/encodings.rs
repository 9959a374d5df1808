//! Keeps an encoder's own unsteadiness out of a probe.
//!
//! x264 can make other frames of equal ones. So a video whose encoder was given what it was in an
//! earlier trial counts as that trial's video.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Trial;
use crate::frames::{Fingerprint, Label};
use crate::protocol::Id;
use crate::trace::Trace;

/// An output that is just as an encoder left it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EncodedVideo {
    /// Its place among the trace's encodings.
    pub encoding: usize,
    /// The places of its pictures among the trial's frames.
    pub frames: Vec<usize>,
    /// The earlier trial whose frames it has been given, since its own were others.
    pub repeats: Option<usize>,
}

impl EncodedVideo {
    /// Those among a trial's frames. A file is known by its size, as it may have been moved or copied.
    pub fn find(trace: &Trace, frames: &[Fingerprint], labels: &[Label]) -> Vec<Self> {
        if trace.encodings.is_empty() {
            return Vec::new();
        }
        let pictures = (0..frames.len()).filter(|&place| !frames[place].is_sound);
        let by_file = pictures.chunk_by(|&place| &*labels[place].file);
        let videos = by_file.into_iter().filter_map(|(file, places)| {
            let bytes = Path::new(file).metadata().ok()?.len();
            let fitting = trace.encodings.iter().positions(|encoding| encoding.bytes == bytes);
            let encoding = fitting.exactly_one().ok()?;
            Some(Self { encoding, frames: places.collect(), repeats: None })
        });
        videos.collect()
    }
}

/// By what an encoder was given, the first trial in which it was, and the frames that came of that.
#[derive(Default)]
pub struct FirstEncodings(HashMap<Id, (usize, Vec<Fingerprint>)>);

impl FirstEncodings {
    /// Gives each of the trial's videos the frames that the first of its kind had.
    pub fn settle(&mut self, trial: &mut Trial) {
        for video in &mut trial.encoded {
            let Some(encoding) = trial.trace.encodings.get(video.encoding) else { continue };
            let own = video
                .frames
                .iter()
                .filter_map(|&place| trial.frames.get(place))
                .copied()
                .collect_vec();
            let (number, first) =
                self.0.entry(encoding.given).or_insert_with(|| (trial.number, own.clone()));
            let is_other = own.iter().zip(&*first).any(|(own, first)| own.content != first.content);
            if is_other && own.len() == first.len() && own.len() == video.frames.len() {
                video
                    .frames
                    .iter()
                    .zip(first)
                    .for_each(|(&place, frame)| trial.frames[place] = *frame);
                video.repeats = Some(*number);
            }
        }
    }
}

#[cfg(test)]
#[path = "../../tests/unit/trial/encodings.rs"]
mod tests;
