//! `--by-source`: sorts draws into the sources of randomness that people speak of, and varies each.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Job, Journal, Sweep};
use crate::base::{Result, base_name};
use crate::facts::{SourceObstacle, SourceSummary, TrialKey};
use crate::judge::is_regulariser;
use crate::protocol::{Id, Role, Site};
use crate::trace::{Origin, Origins, Source, Trace};
use crate::trial::{Spec, Subject, read_trace};

/// Each source costs as many trials as there are seeds.
pub const MOST_SOURCES: usize = 10;
const SHUFFLES: [&str; 4] = ["randperm", "shuffle", "permut", "sample"];

type Planned = Result<(Vec<SourceSummary>, Vec<Job>), SourceObstacle>;

/// The sources, and jobs that give each as many other values as there are seeds. Every job has the
/// first seed, with the unseeded draws pinned.
pub(super) fn plan(sweep: &Sweep, journal: &Journal) -> Result<Planned> {
    let (seed, mut traces) = (sweep.seeds[0], Vec::new());
    for (seed, repeat) in [(seed, 0), (seed, 1), (sweep.seeds[1], 0)] {
        let Some(record) = journal.finished(&sweep.key(0, seed, repeat)) else {
            return Ok(Err(SourceObstacle::TrialFailed));
        };
        traces.push(read_trace(&journal.dir().trial(record.number))?);
    }
    if traces.iter().any(|trace| trace.sources.is_empty() || trace.is_damaged()) {
        return Ok(Err(SourceObstacle::NoDraws));
    }

    let (trace, origins) = (&traces[0], Origins::compare(&[&traces[0], &traces[1]], &traces[2]));
    let mut pinned = Spec::plain(seed);
    let mut groups: IndexMap<String, Vec<&Source>> = IndexMap::new();
    for source in &trace.sources {
        let stream = source.key.stream;
        pinned.pins.draws.extend(origins.is(stream, Origin::Unseeded).then_some((stream, None)));
        let is_fixed = origins.is(stream, Origin::Fixed);
        if !is_fixed && source.role != Role::Setup && stream != Id::HASH_SEED {
            let name = name(trace, source);
            let is_listed = groups.len() < MOST_SOURCES - 1 || groups.contains_key(&name);
            let name = if is_listed { name } else { "all other draws".to_owned() };
            groups.entry(name).or_default().push(source);
        }
    }

    let mut jobs = Vec::new();
    for round in 0..sweep.seeds.len() as u32 {
        for (name, group) in &groups {
            let key = TrialKey { source: Some(name.clone()), ..sweep.key(0, seed, round) };
            let draws = group.iter().map(|source| source.key).collect();
            let spec = pinned.perturbed(draws, Subject::Noise(Origin::Seeded), round);
            jobs.push(Job { key, variant: 0, spec });
        }
    }
    Ok(Ok((groups.into_iter().map(|(name, it)| summary(trace, name, &it)).collect(), jobs)))
}

fn summary(trace: &Trace, name: String, group: &[&Source]) -> SourceSummary {
    let sites = group.iter().filter_map(|source| trace.chain_of(source).site());
    let sites = sites.unique_by(|&site| (&site.file, site.line)).cloned().collect();
    SourceSummary { name, draws: group.iter().map(|source| source.draws).sum(), sites }
}

/// What people call the source of randomness that these draws belong to.
fn name(trace: &Trace, source: &Source) -> String {
    let (api, site) = (trace.api_of(source), trace.chain_of(source).site());
    let shuffles = |it: &Source| SHUFFLES.iter().any(|part| it.op.contains(part));
    // A sampler draws one number to seed the generator that it shuffles with.
    let seeds_a_shuffle = || {
        let at_the_same_line = |it: &&Source| trace.chain_of(it).site() == site;
        source.op == "random_" && trace.sources.iter().filter(at_the_same_line).any(shuffles)
    };
    if source.role == Role::Weights {
        "initialisation".to_owned()
    } else if is_regulariser(trace, source) {
        "dropout".to_owned()
    } else if shuffles(source) || seeds_a_shuffle() {
        "data order".to_owned()
    } else {
        let kind =
            if source.op.contains("normal") || api.contains("randn") { "noise" } else { api };
        let file = |site: &Site| base_name(std::path::Path::new(&site.file));
        site.map_or(kind.to_owned(), |site| format!("{kind} at {}:{}", file(site), site.line))
    }
}
