//! The table of streams.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use crate::frames::FrameSet;
use crate::trace::{Chain, Origin, Role, Site};
use crate::verdict::Facts;

/// The streams of one origin that one line began on one kind of generator.
#[derive(Debug, Serialize)]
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
    /// The frames that the draws were shown to move; none if they were not tested by themselves.
    pub reaches: Option<FrameSet>,
}

/// Leaves out the streams that neither drew nor had the seed.
pub fn rows(facts: &Facts) -> Vec<StreamRow> {
    let trace = &facts.first.trace;
    let mut rows = Vec::new();
    let mut by_family = HashMap::new();
    let mut by_stream = HashMap::new();
    for stream in &trace.streams {
        let origin = facts.origins.get(stream.id);
        let site = trace.seeding_of(stream).and_then(Chain::site).cloned();
        let seeded_at = trace.seeded_at(stream);
        let family = (&stream.name, origin, seeded_at.clone());
        let index = *by_family.entry(family).or_insert(rows.len());
        if index == rows.len() {
            let (generator, reaches) = (stream.name.clone(), None);
            let (count, draws, values, weights) = (0, 0, 0, 0);
            let row = StreamRow {
                generator,
                origin,
                site,
                seeded_at,
                count,
                draws,
                values,
                weights,
                reaches,
            };
            rows.push((row, BTreeSet::new()));
        }
        rows[index].0.count += 1;
        by_stream.insert(stream.id, index);
    }
    for source in &trace.sources {
        let (row, keys) = &mut rows[by_stream[&source.key.stream]];
        row.draws += source.draws;
        row.values = row.values.saturating_add(source.values);
        row.weights += if source.role == Role::Weights { source.draws } else { 0 };
        keys.insert(source.key);
    }
    rows.retain(|(row, _)| row.draws > 0 || row.origin == Some(Origin::Seeded));
    rows.into_iter().map(|(row, keys)| StreamRow { reaches: facts.reach(&keys), ..row }).collect()
}
