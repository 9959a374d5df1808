//! `duplicate-streams`: ranks or workers draw the same numbers.

use super::{Code, Facts, Finding, Level, Rule, equal_draws};
use crate::facts::Ranks;
use crate::protocol::Seeder;

pub const RULE: Rule = Rule {
    summary: "ranks or workers draw the same numbers",
    explanation: "Two processes draw at one line from the same state: each rank is given the same \
        seed, or forked workers go on from their parent's generator. Where each is meant to make \
        its own samples, they are copies. It is an error with `--ranks distinct`.\n\n\
        Add the rank or the worker's number to the seed. If the ranks share one latent on \
        purpose, pass `--ranks same`, which checks that instead.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let trace = &facts.first.trace;
    let level = if facts.ranks == Some(Ranks::Distinct) { Level::Error } else { Level::Warning };
    let found = equal_draws::pairs(facts, true).into_iter().filter_map(|(earlier, later)| {
        let ranks = [earlier, later].map(|source| trace.rank_of(trace.stream_of(source)));
        let (stream, are_ranks) = (trace.stream_of(later), ranks[0] != ranks[1]);
        let is_injected = are_ranks && facts.is_injected && stream.by == Some(Seeder::Harness);
        let is_meant = facts.ranks == Some(Ranks::Same) && (are_ranks || ranks[0].is_none());
        if is_injected || is_meant {
            return None;
        }
        let (who, help) = match ranks {
            [Some(one), Some(other)] if one != other => (
                format!("ranks {} and {}", one.min(other), one.max(other)),
                "add the rank to the seed",
            ),
            _ => ("two workers".to_owned(), "give each worker a seed of its own"),
        };
        let finding = Finding::new(Code::DuplicateStreams, level, RULE.summary)
            .at(trace.chain_of(later), format!("draws the same from {} in {who}", stream.name))
            .see(trace.seeding_of(stream), "their generators are seeded here")
            .proof(format!("their `{}` calls start from the same state", trace.api_of(later)))
            .help(help);
        Some(finding)
    });
    found.collect()
}
