//! `truncated-seed`: two seeds collide in the renderer's own code.

use super::{Code, Facts, Finding, Level, Rule};
use crate::base::Seeds;
use crate::facts::SeedFault;

pub const RULE: Rule = Rule {
    summary: "two seeds collide in the renderer's own code",
    explanation: "Two seeds give the same noise, because the seed is clamped, cut to a few bits or \
        passed through a float on its way to the generator. Seeds picked at random from 64 bits \
        then fall on far fewer outputs. Only `--thorough` looks for this.\n\n\
        Keep the seed an integer. If it must fit 32 bits, take it modulo 2**32.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let found = facts.seed_faults.iter().filter_map(|fault| {
        let SeedFault::TruncatedSeed { place, seeds: Seeds(a, b) } = fault else { return None };
        let finding = Finding::new(Code::TruncatedSeed, Level::Warning, RULE.summary)
            .at(*place, "gets one value for both seeds")
            .proof(format!("seeds {a} and {b} give the same noise and the same frames"))
            .help("keep the seed an integer, and keep at least its low 32 bits");
        Some(finding)
    });
    found.collect()
}
