//! Where a stream's numbers come from, found by comparing its state between trials.
//!
//! The seed's value is never looked for, so `seed + rank` and other derived seeds work.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Source, Stream, Trace};
use crate::protocol::{Id, Seeder};

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// Changes with the seed, and repeats otherwise.
    Seeded,
    /// The same whatever the seed.
    Fixed,
    /// Changes when nothing else does.
    Unseeded,
}

/// The origin of each stream.
#[derive(Clone, Debug, Default)]
pub struct Origins(HashMap<Id, Origin>);

impl Origins {
    /// Finds the origins from `repeats`, which have one seed, and `other`, which has another.
    pub fn compare(repeats: &[&Trace], other: &Trace) -> Self {
        let other_states: HashSet<Id> = other.streams.iter().map(|stream| stream.state).collect();
        // Threads and workers reach one line in any order, so there the streams count as a whole.
        let groups: Vec<_> = repeats.iter().copied().chain([other]).map(states_by_group).collect();
        let agree = |group, traces: &[StatesByGroup]| {
            traces.iter().all(|it| it.get(group) == groups[0].get(group))
        };
        let steady: HashSet<_> =
            groups[0].keys().filter(|it| agree(it, &groups[..repeats.len()])).collect();
        let constant: HashSet<_> = steady.iter().copied().filter(|it| agree(it, &groups)).collect();
        let origin = |stream: &Stream| {
            let state_in = |trace: &Trace| trace.stream(stream.id).map(|twin| twin.state);
            let is_steady = steady.contains(&stream.group());
            if !is_steady && repeats.iter().any(|trace| state_in(trace) != Some(stream.state)) {
                return Origin::Unseeded;
            }
            // The other seed may take another branch to the same constant.
            let same = constant.contains(&stream.group())
                || state_in(other)
                    .map_or_else(|| other_states.contains(&stream.state), |it| it == stream.state);
            if same { Origin::Fixed } else { Origin::Seeded }
        };
        let streams = repeats.iter().flat_map(|trace| &trace.streams);
        Self(streams.map(|stream| (stream.id, origin(stream))).collect())
    }

    pub fn get(&self, stream: Id) -> Option<Origin> {
        self.0.get(&stream).copied()
    }

    pub fn is(&self, stream: Id, origin: Origin) -> bool {
        self.get(stream) == Some(origin)
    }

    pub fn set(&mut self, stream: Id, origin: Origin) {
        self.0.insert(stream, origin);
    }

    /// Notes that `streams` are seeded from draws of this `origin`.
    pub fn inherit(&mut self, streams: &[Id], origin: Origin) {
        for &stream in streams {
            if origin == Origin::Unseeded || self.is(stream, Origin::Fixed) {
                self.set(stream, origin);
            }
        }
    }

    /// Adds the streams that only `more` knows. One that either saw change by itself is unseeded.
    pub fn absorb(&mut self, more: &Self) {
        for (&stream, &origin) in &more.0 {
            let known = self.0.entry(stream).or_insert(origin);
            if origin == Origin::Unseeded {
                *known = origin;
            }
        }
    }

    /// The sources of noise in `trace` that have `origin`.
    pub fn noise<'t>(&self, trace: &'t Trace, origin: Origin) -> Vec<&'t Source> {
        trace.noise().filter(|source| self.is(source.key.stream, origin)).collect()
    }

    /// For each stream of `trace` whose generator had the seed earlier, that earlier stream.
    pub fn replaced_seeds<'t>(&self, trace: &'t Trace) -> HashMap<Id, &'t Stream> {
        let mut last_seeded = HashMap::new();
        let mut replaced = HashMap::new();
        for stream in &trace.streams {
            if self.is(stream.id, Origin::Seeded) {
                last_seeded.insert(stream.generator, stream);
            } else if let Some(&earlier) = last_seeded.get(&stream.generator) {
                replaced.insert(stream.id, earlier);
            }
        }
        replaced
    }
}

/// The streams of `one` that begin in another state in `other`, and have not just traded places.
pub fn reseeded(one: &Trace, other: &Trace) -> Vec<Id> {
    let (ours, theirs) = (states_by_group(one), states_by_group(other));
    let changed: HashSet<_> = ours.keys().filter(|it| ours.get(it) != theirs.get(it)).collect();
    let is_reseeded = |stream: &&Stream| {
        other.stream(stream.id).is_some_and(|twin| twin.state != stream.state)
            && (stream.chain.is_none() || changed.contains(&stream.group()))
    };
    one.streams.iter().filter(is_reseeded).map(|stream| stream.id).collect()
}

type StatesByGroup<'t> = HashMap<(&'t str, Option<Seeder>, Option<Id>), Vec<Id>>;

fn states_by_group(trace: &Trace) -> StatesByGroup<'_> {
    let seeded = trace.streams.iter().filter(|stream| stream.chain.is_some());
    seeded.sorted_by_key(|it| it.state).map(|it| (it.group(), it.state)).into_group_map()
}
