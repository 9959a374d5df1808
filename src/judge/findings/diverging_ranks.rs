//! `diverging-ranks`: ranks that share one latent draw different numbers.

use std::collections::{BTreeMap, BTreeSet};

use super::{Code, Facts, Finding, Level, Rule};
use crate::facts::Ranks;
use crate::protocol::Id;

pub const RULE: Rule = Rule {
    summary: "ranks that share one latent draw different numbers",
    explanation: "With `--ranks same`, the ranks are meant to work on one sample, as in sequence or \
        tensor parallelism. Here they draw at one line from different states, so each holds other \
        noise. The usual cause is that each rank picks a seed by itself.\n\n\
        Pick the seed on one rank and broadcast it. If the noise itself is broadcast after this \
        line, waive the finding with `--allow diverging-ranks@FILE:LINE`.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    if facts.ranks != Some(Ranks::Same) {
        return Vec::new();
    }
    let trace = &facts.first.trace;
    let mut states: BTreeMap<Id, BTreeMap<_, BTreeSet<Id>>> = BTreeMap::new();
    for source in trace.noise() {
        let stream = trace.stream_of(source);
        let rank = trace.rank_of(stream).ok_or(stream.process);
        states.entry(source.key.chain).or_default().entry(rank).or_default().insert(source.state);
    }
    let diverging = trace.noise().filter(|source| {
        let by_rank = states.remove(&source.key.chain).unwrap_or_default();
        by_rank.values().collect::<BTreeSet<_>>().len() > 1 && !facts.draws.is_idle(source)
    });
    let found = diverging.map(|source| {
        let (stream, api) = (trace.stream_of(source), trace.api_of(source));
        Finding::new(Code::DivergingRanks, Level::Error, RULE.summary)
            .at(
                trace.chain_of(source),
                format!("draws from another state of {} in each rank", stream.name),
            )
            .see(trace.seeding_of(stream), "it is seeded here")
            .proof(format!("the ranks' `{api}` calls start from different states"))
            .help("choose the seed once, and give it to every rank")
    });
    found.collect()
}
