//! Each trial of a sweep with its readings, and what the frames of all of them say.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::probe::Seed;
use crate::sweep::{Crowd, Key, Looks, Reading, Record, Results};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SweepTrial")]
pub struct Trial {
    #[serde(flatten)]
    pub key: Key,
    /// Of its folder in `trials`.
    pub number: usize,
    pub seconds: f64,
    pub error: Option<String>,
    /// Each a number, or the text that stood in its place.
    pub metrics: BTreeMap<String, Reading>,
}

/// Of the first variant's outputs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Frames {
    pub distinct: usize,
    /// Each a group of seeds with the same output.
    pub collisions: Vec<Vec<Seed>>,
    /// Root mean square differences, in the frames' own units. Null if there are other metrics.
    pub between_seeds: Option<f64>,
    pub between_repeats: Option<f64>,
}

fn records(results: &Results) -> impl Iterator<Item = &Record> {
    results.trials.iter().flat_map(|(_, record)| record)
}

fn crowd<'a>(looks: impl Iterator<Item = &'a Looks>) -> Option<Crowd> {
    Crowd::of(&Vec::from_iter(looks.flat_map(|it| &it.sketch)))
}

impl Trial {
    pub fn all(results: &Results, of_frames: bool) -> Vec<Self> {
        // A trial's distance is from the other seeds of its variant, or other values of its source.
        let group = |key: &Key| (key.variant.clone(), key.source.clone());
        let mut groups: HashMap<_, Vec<&Looks>> = HashMap::new();
        for record in records(results).filter(|it| it.key.repeat == 0 || it.key.source.is_some()) {
            groups.entry(group(&record.key)).or_default().extend(&record.looks);
        }
        let crowds: HashMap<_, _> =
            groups.into_iter().map(|(key, it)| (key, crowd(it.into_iter()))).collect();
        let trial = |record: &Record| {
            let Record { key, number, seconds, error, .. } = record;
            let mut metrics = record.metrics.values.clone();
            if let Some(looks) = record.looks.as_ref().filter(|_| of_frames) {
                metrics = readings(looks, crowds.get(&group(key)).and_then(Option::as_ref));
            }
            Self {
                key: key.clone(),
                number: *number,
                seconds: *seconds,
                error: error.clone(),
                metrics,
            }
        };
        records(results).map(trial).collect()
    }

    pub fn value(&self, metric: &str) -> Option<f64> {
        self.metrics.get(metric)?.number()
    }
}

fn readings(looks: &Looks, others: Option<&Crowd>) -> BTreeMap<String, Reading> {
    let values = match &looks.sketch {
        Some(sketch) => {
            let distance = others.and_then(|others| others.distance_of(sketch));
            let distance = distance
                .map_or(Reading::Other("an output of another size".into()), Reading::Number);
            [distance, Reading::Number(sketch.mean), Reading::Number(sketch.std)]
        }
        None => ["NaN"; 3].map(Reading::of),
    };
    ["distance", "brightness", "contrast"].map(String::from).into_iter().zip(values).collect()
}

impl Frames {
    pub fn of(results: &Results, reference: &str, first: Seed) -> Option<Self> {
        let plain = || {
            let own = records(results)
                .filter(|it| it.key.variant == reference && it.key.source.is_none());
            own.filter_map(|record| Some((&record.key, record.looks.as_ref()?)))
        };
        let by_seed = || plain().filter(|(key, _)| key.repeat == 0);
        let mut groups: Vec<Vec<Seed>> = Vec::new();
        let mut places = HashMap::new();
        for (key, looks) in by_seed() {
            let place = *places.entry(looks.hash).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(key.seed);
        }
        let repeats = plain().filter(|(key, _)| key.seed == first);
        (!groups.is_empty()).then(|| Self {
            distinct: groups.len(),
            collisions: groups.into_iter().filter(|group| group.len() > 1).collect(),
            between_seeds: crowd(by_seed().map(|it| it.1)).map(|it| it.distance()),
            between_repeats: crowd(repeats.map(|it| it.1)).map(|it| it.distance()),
        })
    }
}
