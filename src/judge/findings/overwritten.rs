//! `overwritten`: the generator had the seed, and was seeded again.

use super::blame::{self, LostSeed};
use super::constants::holds_seed_of;
use super::remedies::remedy;
use super::{Code, Facts, Finding, Level, Rule};
use crate::judge::Action;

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
        let seeding = trace.seeding_of(stream);
        let message = "the seed is replaced before the noise is drawn";
        let mut finding = blame.finding(Code::Overwritten, Level::Error, message);
        if let Some(seeding) = seeding {
            // A library's `seed_everything` is not at fault for the constant that it is given.
            let is_given = seeding.own_sites().first().is_some_and(|it| holds_seed_of(it, stream));
            let sites = if is_given { seeding.own_sites() } else { &seeding.sites };
            finding.node.clone_from(&seeding.node);
            finding.repair.draw.clone_from(&seeding.sites);
            finding = finding
                .at_sites(sites, format!("replaces your seed{value}"))
                .remedies(vec![remedy(facts, Action::KeepSeed, seeding, stream)]);
        }
        let finding = finding
            .see(blame.culprit.chain(), "the noise is drawn here")
            .see_own(trace.seeding_of(had_seed), "your seed is given here")
            .help("remove this seeding, or pass it the caller's seed");
        Some(finding)
    });
    found.collect()
}
