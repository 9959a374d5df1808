//! `kernel-nondeterminism`: equal draws, unequal frames.

use super::{Code, Rule};
use crate::verdict::{Facts, Finding, Level};

pub const RULE: Rule = Rule {
    name: "kernel-nondeterminism",
    summary: "equal draws give unequal frames",
    explanation: "Every draw that can be watched was the same in two renders, and the frames \
        differ. A faint difference is usually a kernel that adds floats in whatever order its \
        threads arrive, or an algorithm chosen by timing. A large one may be that, grown over many \
        steps, or randomness from outside torch, such as the clock or another library.\n\n\
        Turn on `torch.use_deterministic_algorithms`, or on the CPU try `OMP_NUM_THREADS=1`.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    // What was not watched may have drawn, and only a faint difference points away from that.
    let may_be_draws =
        !facts.sees_all() && (facts.noise.is_visible() || !facts.first.trace.is_watched());
    if facts.unsteady.is_empty() || may_be_draws {
        return Vec::new();
    }
    let proof = format!(
        "with the same draws, values in {} differ by {}; another seed changes them by {}",
        facts.unsteady.among(facts.frames),
        facts.noise,
        facts.seed_effect
    );
    let help = if facts.noise.is_visible() {
        "look for randomness from outside torch, then try deterministic algorithms or one thread"
    } else {
        "use deterministic algorithms, or on the CPU set OMP_NUM_THREADS=1"
    };
    let finding = Finding::new(Code::KernelNondeterminism, Level::Error, RULE.summary);
    vec![finding.frames(facts.unsteady.clone()).proof(proof).help(help)]
}
