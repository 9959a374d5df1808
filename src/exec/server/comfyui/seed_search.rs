//! Finds by experiment the inputs that seed a generator, though nothing declares them as seeds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{ComfyUi, Prompts};
use crate::base::{Result, SCHEMA, Seed, read_json, write_json};
use crate::exec::FinishedTrial;
use crate::protocol::Id;
use crate::target::InputName;
use crate::target::hidden_seeds::{self, Candidate, Seeding};
use crate::trace::Trace;
use crate::trial::{RunDir, Spec};

/// The most inputs that are tried, as each costs a render.
const MOST_CANDIDATES: usize = 6;

/// A run's `seed-inputs.json`: what the search found for each side of a comparison, or for the only one.
/// A resumed run must fill the same inputs.
pub struct FoundSeeds {
    file: PathBuf,
    side: usize,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    schema: u32,
    sides: BTreeMap<String, Vec<InputName>>,
}

impl FoundSeeds {
    pub fn of(dir: &RunDir, spec: &Spec) -> Self {
        Self { file: dir.seed_inputs(), side: spec.side.as_ref().map_or(0, |side| side.number) }
    }

    fn of_all_sides(&self) -> BTreeMap<String, Vec<InputName>> {
        read_json::<Stored>(&self.file).map(|stored| stored.sides).unwrap_or_default()
    }

    /// None until the search has been made.
    pub fn read(&self) -> Option<Vec<InputName>> {
        self.of_all_sides().remove(&self.side.to_string())
    }

    pub fn save(&self, inputs: Vec<InputName>) -> Result<()> {
        let mut sides = self.of_all_sides();
        sides.insert(self.side.to_string(), inputs);
        write_json(&self.file, &Stored { schema: SCHEMA, sides })
    }
}

/// A search that starts from one finished render.
pub struct SeedSearch {
    candidates: Vec<Candidate>,
    first: Seen,
}

/// What a render shows of the generators that its nodes seeded.
#[derive(Default, PartialEq)]
struct Seen {
    seeds: BTreeMap<Id, Seed>,
    /// How many values each of them gave.
    values: BTreeMap<Id, u64>,
}

impl Seen {
    fn in_trace(trace: &Trace) -> Self {
        let mut seen = Self::default();
        for source in trace.noise() {
            let stream = trace.stream_of(source);
            if let Some(seed) = stream.seed.filter(|_| stream.call > 0 && !stream.entropy) {
                seen.seeds.insert(stream.id, seed);
                *seen.values.entry(stream.id).or_default() += source.values;
            }
        }
        seen
    }
}

impl SeedSearch {
    pub fn after(trial: &FinishedTrial, comfyui: &ComfyUi, prompts: &Prompts) -> Self {
        let (trace, first) = (&trial.trace, Seen::in_trace(&trial.trace));
        let seedings = first.seeds.iter().filter_map(|(&stream, seed)| {
            let node = trace.seeding_of(trace.stream(stream)?)?.node.as_ref()?;
            Some(Seeding { node: node.id.clone(), seed: seed.0 })
        });
        let filled = comfyui.filled(prompts, trial.spec.seed, None);
        let seedings = Vec::from_iter(seedings);
        let candidates =
            hidden_seeds::candidates(&filled, &comfyui.classes, &prompts.seeds, &seedings);
        Self { candidates, first }
    }

    /// The inputs that change a generator's seed, and not how much is drawn. `render` gives the trace of
    /// a render with one input's number, or None if that failed.
    pub fn run(
        self,
        mut render: impl FnMut(&InputName, u64) -> Result<Option<Trace>>,
    ) -> Result<Vec<InputName>> {
        let (mut found, mut open) = (Vec::new(), self.first.seeds.clone());
        for Candidate { input, value, other_value } in
            self.candidates.into_iter().take(MOST_CANDIDATES)
        {
            let Some(trace) = render(&input, other_value)? else { continue };
            let seen = Seen::in_trace(&trace);
            let has_changed =
                |stream: &Id, seed: &Seed| seen.seeds.get(stream).is_some_and(|new| new != seed);
            let mut changed = open.clone();
            changed.retain(|stream, seed| has_changed(stream, seed));
            if changed.is_empty() || seen.values != self.first.values {
                continue;
            }
            // A seed from the clock changes with any input, and does not come back with its old value.
            if !changed.keys().any(|stream| seen.seeds[stream] == Seed(other_value)) {
                let again =
                    render(&input, value)?.map(|trace| Seen::in_trace(&trace)).unwrap_or_default();
                changed.retain(|stream, seed| again.seeds.get(stream) == Some(seed));
            }
            open.retain(|stream, _| !changed.contains_key(stream));
            found.extend((!changed.is_empty()).then_some(input));
            if open.is_empty() {
                break;
            }
        }
        Ok(found)
    }
}
