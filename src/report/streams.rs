//! The table of streams.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use crate::frames::FrameSet;
use crate::trace::{Chain, Id, Origin, Role, Site};
use crate::verdict::Facts;

/// The streams of one origin that one line began on one kind of generator.
#[derive(Debug, Default, Serialize)]
pub struct StreamRow {
    pub generator: String,
    /// None if no second render could be compared with the first.
    pub origin: Option<Origin>,
    /// The line that seeded them.
    pub site: Option<Site>,
    #[serde(skip)]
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
}

/// Leaves out the streams that neither drew nor had the seed, and folds those that only libraries
/// drew from, for their own ends, into one row.
pub fn rows(facts: &Facts) -> Vec<StreamRow> {
    let trace = &facts.first.trace;
    let mut sources: HashMap<_, Vec<_>> = HashMap::new();
    trace.sources.iter().for_each(|it| sources.entry(it.key.stream).or_default().push(it));
    let mut rows: Vec<(StreamRow, BTreeSet<_>)> = Vec::new();
    let mut places = HashMap::new();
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
        row.draws += count(Role::Noise) + count(Role::Weights) + count(Role::Setup);
        row.values = sources.iter().map(|it| it.values).fold(row.values, u64::saturating_add);
        row.weights += count(Role::Weights);
        row.setup += count(Role::Setup);
        all_keys.extend(keys);
    }
    rows.into_iter().map(|(row, keys)| StreamRow { reaches: facts.reach(&keys), ..row }).collect()
}
