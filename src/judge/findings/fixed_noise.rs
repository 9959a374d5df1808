//! `fixed-noise`: the seed moves the frames, but some noise in them ignores it.

use super::{Code, Facts, Finding, Level, Rule, blame};
use crate::trace::Origin;

pub const RULE: Rule = Rule {
    summary: "the seed moves the frames, but some noise in them ignores it",
    explanation: "The output repeats and changes with the seed, yet part of its noise is the same \
        for every seed, so the seeds vary less than they appear to. It is an error if no \
        seeded draw reaches those frames, as when the seed only shows in a caption or a log.\n\n\
        Derive that generator's seed from the caller's. If the noise is fixed on purpose, waive \
        the finding with `--allow fixed-noise@FILE:LINE`.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    // `never-applied` has the line of a node that ignores its seed.
    let is_ignored =
        |key| facts.nodes.iter().flat_map(|it| &it.ignored).any(|it| it.source.key == key);
    let blames = blame::beside_seed(facts, Origin::Fixed).into_iter();
    let found = blames.filter(|it| !is_ignored(it.culprit.source().key)).map(|blame| {
        let frames = &blame.culprit.frames;
        let is_all_fixed =
            facts.sees_all() && !(frames & &facts.frames.with_seed_by_no_draw).is_empty();
        let caption = "this noise is fixed, and the seed acts by no draw, as in a caption";
        let (level, message) = match is_all_fixed {
            true => (Level::Error, caption),
            false => (Level::Warning, "this noise is the same for every seed"),
        };
        let help = "derive its generator's seed from the caller's";
        blame.at_draw(Code::FixedNoise, level, message).help(help)
    });
    found.collect()
}
