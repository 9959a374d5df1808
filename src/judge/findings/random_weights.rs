//! `random-weights`: the frames come from weights that keep their random initial values.

use super::{Code, Facts, Finding, Level, Rule};
use crate::facts::RandomWeights;

pub const RULE: Rule = Rule {
    summary: "the frames come from weights that keep their random initial values",
    explanation: "Parameters are initialised at random, alike in every run, and nothing replaces \
        them. That is usual for a test model. In a trained one, a layer is missing from the \
        checkpoint.\n\n\
        A parameter that the renderer optimises or starts from is noise, and is judged so where \
        that can be seen. If these are such parameters, the seed does not reach that noise: draw \
        them after the seeding. `--deny random-weights` makes this an error.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let is_not_noise = |weights: &&RandomWeights| !facts.frames.with_fixed.covers(&weights.frames);
    let found = facts.draws.telling_weights().filter(is_not_noise).into_iter().map(|RandomWeights { chain, frames, .. }| {
        Finding::new(Code::RandomWeights, Level::Note, RULE.summary)
            .at(*chain, "draws the first of the random weights")
            .frames(frames.clone())
            .proof(format!("other initial weights change {}", facts.name_of(frames)))
            .help("load a checkpoint; if the renderer optimises or starts from these, they are noise that the seed misses")
    });
    found.collect()
}
