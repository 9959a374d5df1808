//! `zero-seed`: seed 0 is taken as no seed.

use super::{Code, Facts, Finding, Level, Rule};
use crate::facts::ThoroughFault;

pub const RULE: Rule = Rule {
    summary: "seed 0 is taken as no seed",
    explanation: "With seed 0 the renderer does not repeat, or falls back on a default seed. The \
        cause is a test such as `if seed:` or `seed or 42`, and 0 is the seed that people try \
        first. Only `--thorough` looks for this.\n\n\
        Test `seed is not None`.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let found = facts.thorough.iter().filter_map(|fault| {
        let ThoroughFault::ZeroSeed { place, becomes } = fault else { return None };
        let proof = match becomes {
            None => "seed 0 does not repeat, and other seeds do".to_owned(),
            Some(seed) => format!("seeds 0 and {seed} give the same noise and the same frames"),
        };
        let finding = Finding::new(Code::ZeroSeed, Level::Error, RULE.summary)
            .at(*place, "gets every seed but 0")
            .proof(proof)
            .help("test whether the seed was given, and not whether it is zero");
        Some(finding)
    });
    found.collect()
}
