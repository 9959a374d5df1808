//! `overwritten`: the generator had the seed, and was seeded again.

use super::blame::{self, LostSeed};
use super::{Code, Facts, Finding, Level, Rule};

pub const RULE: Rule = Rule {
    summary: "the generator had the seed, and was seeded again",
    explanation: "The generator was given the caller's seed, and something else before it drew the \
        noise. The usual cause is a warm-up, a library or a default argument that seeds with a \
        constant.\n\n\
        Remove the second seeding, pass it the caller's seed, or give that code a generator of \
        its own.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let found = blame::without_seed(facts).into_iter().filter_map(|(blame, cause)| {
        let LostSeed::Overwritten(had_seed) = cause else { return None };
        let (trace, stream) = (blame.culprit.trace, blame.culprit.stream());
        let value = stream.seed.map(|seed| format!(" with {seed}")).unwrap_or_default();
        let label = format!("replaces the seed from {}{value}", trace.seeded_at(had_seed));
        let message = "the seed is replaced before the noise is drawn";
        let finding = blame
            .finding(Code::Overwritten, Level::Error, message)
            .at(trace.seeding_of(stream), label)
            .see(blame.culprit.chain(), "the noise is drawn here")
            .help("remove this seeding, or pass it the caller's seed");
        Some(finding)
    });
    found.collect()
}
