//! `fixed-noise`: the seed moves the frames, but some noise in them ignores it.

use super::{Code, Facts, Finding, Level, Rule, blame};
use crate::facts::{LEAST_SHARE, SeedFault};
use crate::trace::Origin;

pub const RULE: Rule = Rule {
    summary: "the seed moves the frames, but some noise in them ignores it",
    explanation: "The output repeats and changes with the seed, yet part of its noise is the same \
        for every seed, so the seeds vary less than they appear to. It is an error if the seed's \
        share is below one half: another seed then does less than half of what changing all the \
        noise would. A watermark or a dither is only a warning. Noise that stays the same under \
        the value of `--random-seed` is an error too.\n\n\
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
        let (level, message) = match facts.outweighs_the_seed(blame.culprit) {
            true => (Level::Error, outweighing(facts)),
            false => (Level::Warning, "this noise is the same for every seed".to_owned()),
        };
        let help = "derive its generator's seed from the caller's";
        blame.at_draw(Code::FixedNoise, level, &message).help(blame::help_at(
            blame.culprit.trace,
            blame.culprit.chain(),
            help,
        ))
    });
    found.chain(facts.seed_faults.iter().filter_map(not_random)).collect()
}

fn outweighing(facts: &Facts) -> String {
    let lead = "this noise is the same for every seed, and outweighs the seed";
    match facts.frames.seed_share.filter(|&share| share < LEAST_SHARE) {
        Some(share) => format!("{lead}, whose share is {share:.2}"),
        None => format!("{lead} in {}", facts.name_of(&facts.frames.outweighed)),
    }
}

fn not_random(fault: &SeedFault) -> Option<Finding> {
    let &SeedFault::NotRandom { value, draw, seeding } = fault else { return None };
    let (subject, proof) = match draw {
        Some(_) => (
            "this noise",
            "its generator starts alike in two renders, and other values for it change the frames",
        ),
        None => ("the output", "two renders give the same frames"),
    };
    let message = format!("seed {value} means \"random\", and {subject} is the same every time");
    let finding = Finding::new(Code::FixedNoise, Level::Error, message)
        .at(draw, format!("follows other seeds, and does not vary under {value}"))
        .see(seeding, "its generator is seeded here")
        .proof(proof)
        .help(format!("turn {value} into a random seed once, and give that to every generator"));
    Some(finding)
}
