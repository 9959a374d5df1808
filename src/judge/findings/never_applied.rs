//! `never-applied`: no generator has the seed.

use super::blame::{self, LostSeed};
use super::{Code, Facts, Finding, Level, Rule};
use crate::facts::{IgnoredSeed, NodeSeed};

pub const RULE: Rule = Rule {
    summary: "no generator is given the seed",
    explanation: "The frames hold noise, and no generator's state depends on the seed. The noise \
        comes from the default generator, which starts from the system's entropy; from a new \
        `torch.Generator()`, which starts from the same state every time; or from a constant.\n\n\
        Call `torch.manual_seed(seed)` before the first draw, or seed a generator and pass it to \
        every draw.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let found = blame::without_seed(facts).into_iter().filter_map(|(blame, cause)| {
        let LostSeed::NeverApplied = cause else { return None };
        let finding = blame
            .at_draw(Code::NeverApplied, Level::Error, "the seed never reaches a generator")
            .help(blame.help("seed this generator with the caller's seed before it draws"));
        Some(finding)
    });
    found.chain(facts.nodes.iter().filter_map(|node| of_node(facts, node))).collect()
}

fn of_node(facts: &Facts, NodeSeed { input, ignored, .. }: &NodeSeed) -> Option<Finding> {
    let IgnoredSeed { trace, source, frames } = ignored.as_ref()?;
    let (name, moved) = (&input.input, facts.name_of(frames));
    let finding = Finding::new(
        Code::NeverApplied,
        Level::Error,
        "a node's seed never reaches its noise",
    )
    .at_source(trace, source)
    .see(trace.seeding_of(trace.stream_of(source)), "that generator is seeded here")
    .frames(frames.clone())
    .proof(format!(
        "another `{name}` changes nothing, and other values for the node's draws change {moved}"
    ))
    .help(format!("make a generator from the node's `{name}`, and pass it to this draw"));
    Some(finding)
}
