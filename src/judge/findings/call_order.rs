//! `call-order`: a second call in one process differs from the first.

use super::{Code, Facts, Finding, Level, Rule};
use crate::facts::ThoroughFault;

pub const RULE: Rule = Rule {
    summary: "the frames depend on what was rendered before",
    explanation: "A seed repeats in a fresh process, and gives other frames after an earlier call, \
        as it would in a server. The renderer keeps a generator, a noise sampler or the noise \
        itself between calls. Only `--thorough` looks for this.\n\n\
        Seed the generator, and draw the noise, anew in every call.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let found = facts.thorough.iter().filter_map(|fault| {
        let ThoroughFault::CallOrder { place, after, frames } = fault else { return None };
        let (seed, changed) = (facts.seeds.0, frames.among(facts.frames.count));
        let finding = Finding::new(Code::CallOrder, Level::Error, RULE.summary)
            .at(*place, "this noise does not start afresh in a second call")
            .frames(frames.clone())
            .proof(format!("an earlier call with seed {after} changes {changed} of seed {seed}"))
            .help("keep no generator and no noise between calls");
        Some(finding)
    });
    found.collect()
}
