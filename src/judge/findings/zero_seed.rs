//! `zero-seed`: seed 0 is taken as no seed.

use super::remedies::remedy;
use super::{Code, Facts, Finding, Level, Rule};
use crate::facts::SeedFault;
use crate::judge::Action;
use crate::trace::Stream;

pub const RULE: Rule = Rule {
    summary: "seed 0 is taken as no seed",
    explanation: "With seed 0 the renderer does not repeat, or falls back on a default seed. The \
        cause is a test such as `if seed:` or `seed or 42`, and 0 is the seed that people try \
        first.\n\n\
        Test `seed is not None`. If 0 is meant to stand for \"random\", pass `--random-seed=0`.",
    find,
};

const GETS_OTHERS: &str = "gets every seed but 0";

fn find(facts: &Facts) -> Vec<Finding> {
    let found = facts.seed_faults.iter().filter_map(|fault| {
        let SeedFault::ZeroSeed { place, becomes, clock } = fault else { return None };
        let proof = match becomes {
            None => "seed 0 does not repeat, and other seeds do".to_owned(),
            Some(seed) => format!("seeds 0 and {seed} give the same noise and the same frames"),
        };
        let finding = Finding::new(Code::ZeroSeed, Level::Error, RULE.summary);
        let finding = match clock {
            Some(clock) => {
                finding.at(*clock, "reads the clock only if the seed is 0").see(*place, GETS_OTHERS)
            }
            None => finding.at(*place, GETS_OTHERS),
        };
        let accepting = |chain| remedy(facts, Action::AcceptZero, chain, &Stream::default());
        let finding = finding
            .remedies(clock.iter().chain(place).copied().map(accepting).collect())
            .proof(proof)
            .help("test whether the seed was given, and not whether it is zero");
        Some(finding)
    });
    found.collect()
}
