//! `fixed-noise`: the seed moves the frames, but some noise in them ignores it.

use super::{Code, Rule, blame};
use crate::trace::Origin;
use crate::verdict::{Facts, Finding, Level};

pub const RULE: Rule = Rule {
    name: "fixed-noise",
    summary: "the seed moves the frames, but some noise in them ignores it",
    explanation: "The output repeats and changes with the seed, yet part of its noise is the same \
        for every seed, so the seeds vary less than they appear to.\n\n\
        Derive that generator's seed from the caller's. If the noise is fixed on purpose, waive \
        the finding with `--allow fixed-noise@FILE:LINE`.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let found = blame::beside_seed(facts, Origin::Fixed).into_iter().map(|blame| {
        blame
            .at_draw(Code::FixedNoise, Level::Warning, "this noise is the same for every seed")
            .help("derive its generator's seed from the caller's")
    });
    found.collect()
}
