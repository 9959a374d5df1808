//! A check's table of streams: where each was seeded, who drew from it, and what it moves.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::Report;
use crate::facts::Facts;
use crate::frames::FrameSet;
use crate::protocol::{Chain, Id, Role, Site};
use crate::trace::{Origin, SourceKey};

/// The streams of one origin that one line began on one kind of generator.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StreamRow {
    pub generator: String,
    /// None if no second render could be compared with the first.
    pub origin: Option<Origin>,
    /// The line that seeded them.
    pub site: Option<Site>,
    pub seeded_at: String,
    /// How many streams the row stands for.
    pub count: usize,
    pub draws: u64,
    pub values: u64,
    /// How many of the draws initialise weights.
    pub weights: u64,
    /// How many a library makes for its own ends.
    pub setup: u64,
    /// The frames that the draws were shown to move; none if they were not tested by themselves.
    pub reaches: Option<FrameSet>,
    /// Where a generator that had the seed was given another.
    pub replaced_at: Option<String>,
    pub calls: Vec<CallRow>,
    pub timeline: StreamTimes,
}

/// The draws that one line made from a row's streams. All of its weights are one row.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CallRow {
    pub api: String,
    pub site: Option<Site>,
    /// The user's own line that led there, or failing that the caller, if the site is a library's.
    pub from: Option<Site>,
    pub role: Role,
    pub draws: u64,
    pub reaches: Option<FrameSet>,
}

/// Times are counted in the draws of the whole render, and are rounded in a long one.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StreamTimes {
    pub seedings: Vec<u64>,
    /// The first and the last of each run of draws.
    pub runs: Vec<[u64; 2]>,
}

/// How many moments of a render a timeline tells apart.
const MOMENTS: u64 = 400;

impl StreamRow {
    pub fn origin_name(&self) -> String {
        self.origin.map_or("unknown".to_owned(), |origin| origin.to_string())
    }

    /// Whether it bears on the answer: its noise may reach a frame, or it has a seed that no row uses.
    pub fn is_telling(&self, report: &Report) -> bool {
        let is_seeded = |row: &Self| row.origin == Some(Origin::Seeded);
        let has_noise = |row: &Self| row.draws > row.weights + row.setup;
        let is_seed_used = report.streams.iter().any(|row| is_seeded(row) && has_noise(row));
        match &self.reaches {
            Some(frames) if !frames.is_empty() => true,
            _ if is_seeded(self) => has_noise(self) || !is_seed_used,
            reaches => reaches.is_none() && has_noise(self),
        }
    }

    /// Whether its draws move the frames, and which.
    pub fn reach_in_words(&self, report: &Report) -> String {
        match &self.reaches {
            Some(frames) if frames.is_empty() => "no".to_owned(),
            Some(frames) => format!("yes: {}", report.name_of(frames)),
            None if self.setup == self.draws => "not taken for noise".to_owned(),
            None if self.weights + self.setup == self.draws => "only as weights".to_owned(),
            None if self.origin == Some(Origin::Seeded) && !report.between_seeds.is_empty() => {
                format!("the seed moves {}", report.name_of(&report.between_seeds))
            }
            None => "not tested by itself".to_owned(),
        }
    }
}

/// Leaves out the streams that neither drew nor had the seed, and folds those that only libraries
/// drew from, for their own ends, into one row.
pub fn rows(facts: &Facts) -> Vec<StreamRow> {
    let trace = &facts.first.trace;
    let mut sources = trace.sources.iter().into_group_map_by(|it| it.key.stream);
    let mut rows: IndexMap<_, (StreamRow, BTreeSet<_>)> = IndexMap::new();
    let mut row_of = HashMap::new();
    let grain = trace.draws.len() as u64 / MOMENTS;
    for stream in &trace.streams {
        let origin = facts.draws.origins.get(stream.id);
        let sources = sources.remove(&stream.id).unwrap_or_default();
        let keys: BTreeSet<_> = sources.iter().map(|source| source.key).collect();
        let is_setup = sources.iter().all(|it| it.role == Role::Setup)
            && origin != Some(Origin::Seeded)
            && facts.draws.reach(&keys).is_none_or(|it| it.is_empty());
        if is_setup && (sources.is_empty() || stream.id == Id::HASH_SEED) {
            continue;
        }
        let site = trace.seeding_of(stream).and_then(Chain::site).filter(|_| !is_setup).cloned();
        let (generator, seeded_at) = match is_setup {
            true => ("imports and set-up".to_owned(), String::new()),
            false => (stream.name.clone(), trace.seeded_at(stream)),
        };
        let entry =
            rows.entry((generator.clone(), origin.filter(|_| !is_setup), seeded_at.clone()));
        row_of.insert(stream.id, entry.index());
        let new = StreamRow { generator, site, seeded_at, ..StreamRow::default() };
        let (row, all_keys) = entry.or_insert((new, BTreeSet::new()));
        let count =
            |role| sources.iter().filter(|it| it.role == role).map(|it| it.draws).sum::<u64>();
        row.origin = row.origin.max(origin);
        row.count += 1;
        let seedings = &mut row.timeline.seedings;
        if stream.by.is_some() && seedings.last().is_none_or(|last| last + grain < stream.position)
        {
            seedings.push(stream.position);
        }
        row.draws += count(Role::Noise) + count(Role::Weights) + count(Role::Setup);
        row.values = sources.iter().map(|it| it.values).fold(row.values, u64::saturating_add);
        row.weights += count(Role::Weights);
        row.setup += count(Role::Setup);
        all_keys.extend(keys);
    }
    for (position, draw) in (0..).zip(&trace.draws) {
        let Some(&index) = row_of.get(&trace.sources[draw.source].key.stream) else { continue };
        let runs = &mut rows[index].0.timeline.runs;
        match runs.last_mut().filter(|run| position <= run[1] + 1 + grain) {
            Some(run) => run[1] = position,
            None => runs.push([position; 2]),
        }
    }
    let replaced = facts.draws.origins.replaced_seeds(trace);
    for stream in &trace.streams {
        if let Some(&index) = replaced.get(&stream.id).and_then(|earlier| row_of.get(&earlier.id)) {
            rows[index].0.replaced_at.get_or_insert_with(|| trace.seeded_at(stream));
        }
    }
    let finish = |(row, keys): (StreamRow, BTreeSet<_>)| StreamRow {
        reaches: facts.draws.reach(&keys),
        calls: calls(facts, &keys),
        ..row
    };
    rows.into_values().map(finish).collect()
}

/// A row for each line that made the draws in `keys`, in the order of their first draws.
fn calls(facts: &Facts, keys: &BTreeSet<SourceKey>) -> Vec<CallRow> {
    let trace = &facts.first.trace;
    let mut rows = IndexMap::new();
    for source in keys.iter().filter_map(|&key| trace.source(key)).sorted_by_key(|it| it.position) {
        let (api, sites) = match source.role {
            Role::Noise => (trace.api_of(source), &trace.chain_of(source).sites[..]),
            Role::Weights => ("initial weights", &[][..]),
            Role::Setup => ("set-up", &[][..]),
        };
        let site = sites.first();
        let from = sites.iter().find(|it| !it.library).or(sites.get(1));
        let from = from.filter(|_| site.is_some_and(|it| it.library));
        let place = (api, [site, from].map(|it| it.map(|it| (&it.file, it.line))));
        let (api, site, from) = (api.to_owned(), site.cloned(), from.cloned());
        let new = CallRow { api, site, from, role: source.role, draws: 0, reaches: None };
        let (row, keys) = rows.entry(place).or_insert((new, BTreeSet::new()));
        row.draws += source.draws;
        keys.insert(source.key);
    }
    let finish = |(row, keys)| CallRow { reaches: facts.draws.reach(&keys), ..row };
    rows.into_values().map(finish).collect()
}
