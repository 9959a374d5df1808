//! What a sweep keeps of each trial, the readings taken from that, and what all the frames say.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{SCHEMA, Seed};
use crate::protocol::Site;
use crate::trace::Platform;
use crate::trial::{Metrics, OutputDigest, Reading, SketchGroup};

/// What tells one trial of a sweep from the others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TrialKey {
    pub variant: String,
    pub seed: Seed,
    /// From 0, among the trials that are otherwise alike.
    pub repeat: u32,
    /// The one source of randomness that gets other values.
    pub source: Option<String>,
}

impl fmt::Display for TrialKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "seed {}", self.seed)?;
        if self.variant != PLAIN {
            write!(f, " of {}", self.variant)?;
        }
        match (&self.source, self.repeat) {
            (None, 0) => Ok(()),
            (None, repeat) => write!(f, ", repeat {repeat}"),
            (Some(source), repeat) => write!(f, ", variation {} of {source}", repeat + 1),
        }
    }
}

/// The name of the target as it is, among variants.
pub const PLAIN: &str = "plain";

/// What became of one trial.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TrialRecord {
    pub schema: u32,
    #[serde(flatten)]
    pub key: TrialKey,
    /// Of its folder.
    pub number: usize,
    pub seconds: f64,
    /// A trial that failed is run again when the sweep is resumed, or with an output only measured.
    pub error: Option<String>,
    pub has_output: bool,
    pub platform: Option<Platform>,
    pub metrics: Metrics,
    pub looks: Option<OutputDigest>,
}

impl TrialRecord {
    pub fn new(key: TrialKey, number: usize) -> Self {
        Self { schema: SCHEMA, key, number, ..Self::default() }
    }
}

/// All that the trials of a sweep gave.
pub struct SweepResults {
    /// In the order that they were planned. None for a trial that has not run.
    pub trials: Vec<(TrialKey, Option<TrialRecord>)>,
    pub sources: Vec<SourceSummary>,
    /// Why `--by-source` could not be done.
    pub obstacle: Option<SourceObstacle>,
    /// How many trials were taken from the journal.
    pub resumed: usize,
}

/// One source of randomness that `--by-source` varied.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SourceSummary {
    pub name: String,
    pub draws: u64,
    pub sites: Vec<Site>,
}

/// Why `--by-source` could not be done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceObstacle {
    /// A trial of one of the first two seeds failed.
    TrialFailed,
    NoDraws,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SweepTrial {
    #[serde(flatten)]
    pub key: TrialKey,
    /// Of its folder in `trials`.
    pub number: usize,
    pub seconds: f64,
    pub error: Option<String>,
    /// Each a number, or the text that stood in its place.
    pub metrics: BTreeMap<String, Reading>,
}

/// Of the first variant's outputs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SweepFrames {
    pub distinct: usize,
    /// Each a group of seeds with the same output.
    pub collisions: Vec<Vec<Seed>>,
    /// Root mean square differences, in the frames' own units. Null if there are other metrics.
    pub between_seeds: Option<f64>,
    pub between_repeats: Option<f64>,
}

fn records(results: &SweepResults) -> impl Iterator<Item = &TrialRecord> {
    results.trials.iter().flat_map(|(_, record)| record)
}

fn sketch_group<'a>(looks: impl Iterator<Item = &'a OutputDigest>) -> Option<SketchGroup> {
    SketchGroup::of(&Vec::from_iter(looks.flat_map(|it| &it.sketch)))
}

impl SweepTrial {
    pub fn all(results: &SweepResults, of_frames: bool) -> Vec<Self> {
        // A trial's distance is from the other seeds of its variant, or other values of its source.
        let group = |key: &TrialKey| (key.variant.clone(), key.source.clone());
        let mut groups: HashMap<_, Vec<&OutputDigest>> = HashMap::new();
        for record in records(results).filter(|it| it.key.repeat == 0 || it.key.source.is_some()) {
            groups.entry(group(&record.key)).or_default().extend(&record.looks);
        }
        let sketch_groups: HashMap<_, _> =
            groups.into_iter().map(|(key, it)| (key, sketch_group(it.into_iter()))).collect();
        let trial = |record: &TrialRecord| {
            let TrialRecord { ref key, number, seconds, ref error, .. } = *record;
            let others = sketch_groups.get(&group(key)).and_then(Option::as_ref);
            let looks = record.looks.as_ref().filter(|_| of_frames);
            let metrics = looks.map_or(record.metrics.values.clone(), |it| readings(it, others));
            Self { key: key.clone(), number, seconds, error: error.clone(), metrics }
        };
        records(results).map(trial).collect()
    }

    pub fn value(&self, metric: &str) -> Option<f64> {
        self.metrics.get(metric)?.number()
    }
}

fn readings(looks: &OutputDigest, others: Option<&SketchGroup>) -> BTreeMap<String, Reading> {
    let values = looks.sketch.as_ref().map_or(["NaN"; 3].map(Reading::of), |sketch| {
        let distance = others.and_then(|others| others.distance_of(sketch)).map(Reading::Number);
        let distance = distance.unwrap_or(Reading::Other("an output of another size".into()));
        [distance, Reading::Number(sketch.mean), Reading::Number(sketch.std)]
    });
    ["distance", "brightness", "contrast"].map(String::from).into_iter().zip(values).collect()
}

impl SweepFrames {
    pub fn of(results: &SweepResults, reference: &str, first: Seed) -> Option<Self> {
        let plain = || {
            let own = records(results)
                .filter(|it| it.key.variant == reference && it.key.source.is_none());
            own.filter_map(|record| Some((&record.key, record.looks.as_ref()?)))
        };
        let by_seed = || plain().filter(|(key, _)| key.repeat == 0);
        let mut groups: IndexMap<_, Vec<Seed>> = IndexMap::new();
        for (key, looks) in by_seed() {
            groups.entry(looks.hash).or_default().push(key.seed);
        }
        let repeats = plain().filter(|(key, _)| key.seed == first);
        (!groups.is_empty()).then(|| Self {
            distinct: groups.len(),
            collisions: groups.into_values().filter(|group| group.len() > 1).collect(),
            between_seeds: sketch_group(by_seed().map(|it| it.1)).map(|it| it.distance()),
            between_repeats: sketch_group(repeats.map(|it| it.1)).map(|it| it.distance()),
        })
    }
}
