//! The table of streams.

use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Report;
use crate::frames::FrameSet;
use crate::trace::{Chain, Id, Origin, Role, Site, SourceKey};
use crate::verdict::Facts;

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
    pub timeline: Timeline,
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
pub struct Timeline {
    pub seedings: Vec<u64>,
    /// The first and the last of each run of draws.
    pub runs: Vec<[u64; 2]>,
}

/// How many moments of a render a timeline tells apart.
const MOMENTS: u64 = 400;

impl StreamRow {
    pub fn reach_in_words(&self, report: &Report) -> String {
        let total = report.frame_verdicts.len();
        match &self.reaches {
            Some(frames) if frames.is_empty() => "no".to_owned(),
            Some(frames) => format!("yes: {}", frames.among(total)),
            None if self.setup == self.draws => "not taken for noise".to_owned(),
            None if self.weights + self.setup == self.draws => "only as weights".to_owned(),
            None if self.origin == Some(Origin::Seeded) && !report.between_seeds.is_empty() => {
                format!("the seed moves {}", report.between_seeds.among(total))
            }
            None => "not tested by itself".to_owned(),
        }
    }
}

/// Leaves out the streams that neither drew nor had the seed, and folds those that only libraries
/// drew from, for their own ends, into one row.
pub fn rows(facts: &Facts) -> Vec<StreamRow> {
    let trace = &facts.first.trace;
    let mut sources: HashMap<_, Vec<_>> = HashMap::new();
    trace.sources.iter().for_each(|it| sources.entry(it.key.stream).or_default().push(it));
    let mut rows: Vec<(StreamRow, BTreeSet<_>)> = Vec::new();
    let mut places = HashMap::new();
    let mut row_of = HashMap::new();
    let grain = trace.draws.len() as u64 / MOMENTS;
    for stream in &trace.streams {
        let (origin, sources) =
            (facts.origins.get(stream.id), sources.remove(&stream.id).unwrap_or_default());
        let keys: BTreeSet<_> = sources.iter().map(|source| source.key).collect();
        let is_harmless =
            || origin != Some(Origin::Seeded) && facts.reach(&keys).is_none_or(|it| it.is_empty());
        let is_setup = sources.iter().all(|it| it.role == Role::Setup) && is_harmless();
        if is_setup && (sources.is_empty() || stream.id == Id::HASH_SEED) {
            continue;
        }
        let site = trace.seeding_of(stream).and_then(Chain::site).filter(|_| !is_setup).cloned();
        let (generator, seeded_at) = if is_setup {
            ("imports and set-up".to_owned(), String::new())
        } else {
            (stream.name.clone(), trace.seeded_at(stream))
        };
        let family = (generator.clone(), origin.filter(|_| !is_setup), seeded_at.clone());
        let index = *places.entry(family).or_insert(rows.len());
        if index == rows.len() {
            rows.push((
                StreamRow { generator, site, seeded_at, ..StreamRow::default() },
                BTreeSet::new(),
            ));
        }
        let (row, all_keys) = &mut rows[index];
        let count =
            |role| sources.iter().filter(|it| it.role == role).map(|it| it.draws).sum::<u64>();
        row.origin = row.origin.max(origin);
        row.count += 1;
        row_of.insert(stream.id, index);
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
    let replaced = facts.origins.replaced_seeds(trace);
    for stream in &trace.streams {
        if let Some(&index) = replaced.get(&stream.id).and_then(|earlier| row_of.get(&earlier.id)) {
            rows[index].0.replaced_at.get_or_insert_with(|| trace.seeded_at(stream));
        }
    }
    let finish = |(row, keys): (StreamRow, BTreeSet<_>)| StreamRow {
        reaches: facts.reach(&keys),
        calls: calls(facts, &keys),
        ..row
    };
    rows.into_iter().map(finish).collect()
}

fn calls(facts: &Facts, keys: &BTreeSet<SourceKey>) -> Vec<CallRow> {
    let trace = &facts.first.trace;
    let mut sources: Vec<_> = keys.iter().filter_map(|&key| trace.source(key)).collect();
    sources.sort_by_key(|source| source.position);
    let mut rows: Vec<(CallRow, BTreeSet<_>)> = Vec::new();
    let mut places = HashMap::new();
    for source in sources {
        let (api, sites) = match source.role {
            Role::Noise => (trace.api_of(source), &trace.chain_of(source).sites[..]),
            Role::Weights => ("initial weights", &[][..]),
            Role::Setup => ("set-up", &[][..]),
        };
        let site = sites.first();
        let from = sites.iter().find(|it| !it.library).or(sites.get(1));
        let from = from.filter(|_| site.is_some_and(|it| it.library));
        let place = (api, [site, from].map(|it| it.map(|it| (&it.file, it.line))));
        let index = *places.entry(place).or_insert(rows.len());
        if index == rows.len() {
            let (api, site, from) = (api.to_owned(), site.cloned(), from.cloned());
            let row = CallRow { api, site, from, role: source.role, draws: 0, reaches: None };
            rows.push((row, BTreeSet::new()));
        }
        rows[index].0.draws += source.draws;
        rows[index].1.insert(source.key);
    }
    rows.into_iter().map(|(row, keys)| CallRow { reaches: facts.reach(&keys), ..row }).collect()
}
