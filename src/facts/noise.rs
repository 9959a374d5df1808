//! One seed's frames, and a hash of the noise that each call site drew for them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Seed, base_name, one_line};
use crate::frames::{FrameHash, FrameSet};
use crate::protocol::{Id, Role, Site};
use crate::trace::{Draw, Origin, Source, Trace};
use crate::trial::{Trial, match_frames};

const LONGEST_CODE: usize = 80;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Render {
    pub seed: Seed,
    pub watched: Coverage,
    pub frames: Vec<FrameHash>,
    /// The file of each of those, where a uuid or a time in the names may give them another order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<Arc<str>>,
    /// How many of the last frames are sounds. A baseline that does not say may be from before sound
    /// was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sounds: Option<usize>,
    /// Of all the draws in order, wherever they were made.
    pub noise: Id,
    /// Of the random initial weights, unless there are none or a checkpoint replaces them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weights: Option<Id>,
    #[serde(default, rename = "draw", skip_serializing_if = "Vec::is_empty")]
    pub draws: Vec<Draws>,
}

/// How much of what may have drawn was watched.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Coverage {
    Nothing,
    Part,
    All,
}

/// All that one call site drew from one kind of generator.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Draws {
    pub call: String,
    /// The line that drew, its caller, and the user's own line, each as `FILE, FUNCTION: CODE`.
    pub at: Vec<String>,
    pub generator: String,
    pub origin: Origin,
    pub draws: u64,
    pub values: u64,
    pub noise: Id,
    /// The same lines with their numbers, which a baseline leaves out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<Site>,
}

impl Render {
    /// The frames that `baseline` can tell of.
    pub fn frames_known_to(&self, baseline: &Self) -> &[FrameHash] {
        let unknown = self.sounds.filter(|_| baseline.sounds.is_none()).unwrap_or(0);
        &self.frames[..self.frames.len().saturating_sub(unknown)]
    }

    /// The frames, each at the place that its counterpart has in `later`.
    pub fn frames_in_order_of(&self, later: &Self) -> Vec<FrameHash> {
        let named = |render: &Self| {
            Vec::from_iter(render.names.iter().cloned().zip(render.frames.iter().copied()))
        };
        let has_names = self.names.len() == self.frames.len();
        match match_frames(&named(later), &named(self)).filter(|_| has_names) {
            Some(places) => places.into_iter().map(|place| self.frames[place]).collect(),
            None => self.frames.clone(),
        }
    }

    /// The frames that are not those of `baseline`, with those that only one of the two has.
    pub fn changed_since(&self, baseline: &Self) -> FrameSet {
        FrameSet::differing(&baseline.frames_in_order_of(self), self.frames_known_to(baseline))
    }

    /// Hashes the noise of a trial by call site. `origin` gives None for a source to leave out.
    /// With it come the places, among the trial's, of each call site's draws.
    pub fn of(
        trial: &Trial,
        origin: impl Fn(&Source) -> Option<Origin>,
    ) -> (Self, Vec<Vec<usize>>) {
        let trace = &trial.trace;
        let mut sites: Vec<(Draws, NoiseHasher)> = Vec::new();
        let mut places = HashMap::new();
        let place_of = |source: &Source| {
            let origin = origin(source)?;
            if source.role == Role::Weights && origin != Origin::Unseeded {
                return Some(Place::Weights);
            }
            let draws = Draws::at(trace, source, origin);
            let lines: Vec<_> = draws.sites.iter().map(|it| (it.line, it.column)).collect();
            let key =
                (draws.at.clone(), lines, draws.call.clone(), draws.generator.clone(), origin);
            Some(Place::Site(*places.entry(key).or_insert_with(|| {
                sites.push((draws, NoiseHasher::default()));
                sites.len() - 1
            })))
        };
        let place_of: Vec<_> = trace.sources.iter().map(place_of).collect();

        let (mut all, mut weights) = (NoiseHasher::default(), NoiseHasher::default());
        for (position, draw) in trace.draws.iter().enumerate() {
            match place_of[draw.source] {
                Some(Place::Site(place)) => {
                    sites[place].1.add(position, draw);
                    all.add(position, draw);
                }
                Some(Place::Weights) => weights.add(position, draw),
                None => {}
            }
        }
        for (site, hasher) in &mut sites {
            (site.draws, site.values, site.noise) = (hasher.draws, hasher.values, hasher.hash());
        }
        sites.sort_by_cached_key(|(site, hasher)| {
            (hasher.first.unwrap_or(usize::MAX), site.at.clone(), site.noise)
        });
        let (draws, places) = sites.into_iter().map(|(site, hasher)| (site, hasher.places)).unzip();
        let render = Self {
            seed: trial.spec.seed,
            watched: Coverage::of(trace),
            frames: trial.hashes(),
            names: trial.file_names(),
            sounds: Some(trial.frames.iter().filter(|frame| frame.is_sound).count()),
            noise: all.hash(),
            weights: (weights.draws > 0).then(|| weights.hash()),
            draws,
        };
        (render, places)
    }
}

#[derive(Clone, Copy)]
enum Place {
    Site(usize),
    Weights,
}

impl Coverage {
    fn of(trace: &Trace) -> Self {
        match trace.is_watched() {
            false => Self::Nothing,
            true if trace.is_complete() => Self::All,
            true => Self::Part,
        }
    }
}

impl Draws {
    fn at(trace: &Trace, source: &Source, origin: Origin) -> Self {
        let all = &trace.chain_of(source).sites;
        let own = all.iter().position(|site| !site.library);
        let shown = all.iter().enumerate().filter(|&(depth, _)| depth < 2 || Some(depth) == own);
        let sites: Vec<_> = shown.map(|(_, site)| site.clone()).collect();
        Self {
            call: trace.api_of(source).to_owned(),
            at: sites.iter().map(without_number).collect(),
            generator: trace.stream_of(source).name.clone(),
            origin,
            draws: 0,
            values: 0,
            noise: Id(0),
            sites,
        }
    }
}

/// The hash that a call site would have if it made only these draws of the trace.
pub fn noise_of(trace: &Trace, places: &[usize]) -> Id {
    let mut hasher = NoiseHasher::default();
    places.iter().for_each(|&place| hasher.add(place, &trace.draws[place]));
    hasher.hash()
}

/// A site as `FILE, FUNCTION: CODE`. It has no folder, which would differ between checkouts.
fn without_number(site: &Site) -> String {
    let file = site.in_package().map_or_else(|| base_name(Path::new(&site.file)), str::to_owned);
    let code = site.text.as_deref().unwrap_or_default().trim();
    let code: String = code.chars().take(LONGEST_CODE).collect();
    one_line(format!("{file}, {}: {code}", site.function).trim_end())
}

/// Hashes draws in the order that every run makes them in. Threads and workers have no order among
/// themselves, so each of their sources is hashed alone.
#[derive(Default)]
struct NoiseHasher {
    draws: u64,
    values: u64,
    /// The position of the first draw that is not made aside.
    first: Option<usize>,
    places: Vec<usize>,
    lanes: BTreeMap<Option<usize>, u64>,
}

impl NoiseHasher {
    fn add(&mut self, position: usize, draw: &Draw) {
        self.draws += 1;
        self.places.push(position);
        self.values = self.values.saturating_add(draw.values);
        self.first = self.first.or((!draw.aside).then_some(position));
        let lane = self.lanes.entry(draw.aside.then_some(draw.source)).or_default();
        *lane = digest([*lane, draw.noise.0, draw.values]);
    }

    fn hash(&self) -> Id {
        Id(digest(self.lanes.values().copied().sorted()))
    }
}

fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for word in words {
        hasher.update(&word.to_le_bytes());
    }
    let mut head = [0; 8];
    hasher.finalize_xof().fill(&mut head);
    u64::from_le_bytes(head)
}
