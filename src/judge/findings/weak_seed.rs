//! `weak-seed`: the seed moves the frames too little to see.

use super::{Code, Facts, Finding, Level, Rule};
use crate::trace::Origin;

pub const RULE: Rule = Rule {
    summary: "the seed moves the frames too little to see",
    explanation: "The hashes change with the seed, but no value changes by as much as 1% of its \
        frame's range, so every seed looks the same.\n\n\
        Look for a noise scale, a strength or an eta that is close to zero.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    if facts.frames.with_seed.is_empty() || facts.frames.seed_effect.is_visible() {
        return Vec::new();
    }
    let trace = &facts.first.trace;
    let seeded = facts.draws.origins.noise(trace, Origin::Seeded);
    let finding = Finding::new(Code::WeakSeed, Level::Warning, RULE.summary)
        .at(seeded.first().map(|source| trace.chain_of(source)), "makes the first seeded draw")
        .frames(facts.frames.with_seed.clone())
        .proof(format!("another seed changes values by {}", facts.frames.seed_effect))
        .help("check what this noise is multiplied by");
    vec![finding]
}
