//! The outputs that a run keeps. Equal frames are stored once, and each distance is measured once.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::{Result, SCHEMA, Seed, read_json, write_json};
use crate::frames::{Distance, FrameHash};
use crate::trial::{Output, RunDir, Trial};

/// `distances.json`: how far a trial's frames are from those of earlier trials, by their numbers.
#[derive(Default, Serialize, Deserialize)]
struct Distances {
    schema: u32,
    between: BTreeMap<String, Vec<Distance>>,
}

/// What it takes to measure one trial's output against another's.
struct Kept {
    seed: Seed,
    places: Option<Vec<usize>>,
    count: usize,
}

pub struct Outputs<'a> {
    dir: &'a RunDir,
    by_number: HashMap<usize, Kept>,
    /// The first trial with each list of frames.
    by_frames: HashMap<Vec<FrameHash>, usize>,
    /// The first trial with each frame.
    by_frame: HashMap<FrameHash, usize>,
}

impl<'a> Outputs<'a> {
    pub fn new(dir: &'a RunDir) -> Self {
        Self { dir, by_number: HashMap::new(), by_frames: HashMap::new(), by_frame: HashMap::new() }
    }

    /// Takes in the output of `trial`, and frees the space of the frames that an earlier one has.
    pub fn add(&mut self, trial: &Trial) -> Result<()> {
        if !trial.spec.kept || trial.frames.is_empty() {
            return Ok(());
        }
        let (number, hashes) = (trial.number, trial.hashes());
        let kept =
            Kept { seed: trial.spec.seed, places: trial.places.clone(), count: hashes.len() };
        self.by_number.insert(number, kept);
        let folder = self.dir.trial(number);
        if !Output::is_saved(&folder) {
            return Ok(());
        }
        // The text in a side's own files may claim a seed, which `compare` reads.
        let may_share = trial.spec.side.is_none() || trial.spec.repeat > 0;
        let twin = self.by_frames.get(&hashes).filter(|_| may_share);
        let with_some = hashes.iter().find_map(|hash| self.by_frame.get(hash));
        match (twin, with_some) {
            (Some(&twin), _) => return Output::replace_with(&folder, &self.dir.trial(twin)),
            (None, Some(&other)) => Output::link_equal_files(&folder, &self.dir.trial(other))?,
            (None, None) => {}
        }
        for &hash in &hashes {
            self.by_frame.entry(hash).or_insert(number);
        }
        self.by_frames.entry(hashes).or_insert(number);
        Ok(())
    }

    /// How far apart each frame is in the two trials with these numbers.
    pub fn distances(&self, one: usize, other: usize) -> Result<Vec<Distance>> {
        let (ours, theirs) = match (self.by_number.get(&one), self.by_number.get(&other)) {
            (Some(ours), Some(theirs)) => (ours, theirs),
            (ours, theirs) => {
                return Ok(vec![Distance::UNRELATED; ours.or(theirs).map_or(0, |kept| kept.count)]);
            }
        };
        let (file, name) = (self.file_of_distances(one.max(other)), format!("{one} {other}"));
        let mut known = read_json::<Distances>(&file).unwrap_or_default().between;
        if let Some(distances) = known.remove(&name) {
            return Ok(distances);
        }
        let seeds = [ours.seed, theirs.seed];
        let distances = self.open(one, ours)?.distances(&self.open(other, theirs)?, seeds)?;
        known.insert(name, distances.clone());
        write_json(&file, &Distances { schema: SCHEMA, between: known }).map(|()| distances)
    }

    fn file_of_distances(&self, number: usize) -> PathBuf {
        self.dir.trial(number).join("distances.json")
    }

    fn open(&self, number: usize, kept: &Kept) -> Result<Output> {
        let mut output = Output::open(&self.dir.trial(number))?;
        output.places.clone_from(&kept.places);
        Ok(output)
    }
}
