//! `uninitialised-memory`: a buffer is read before anything has filled it.

use super::{Code, Facts, Finding, Level, Rule};

pub const RULE: Rule = Rule {
    summary: "uninitialised memory reaches the frames",
    explanation: "`empty` gives memory with whatever was in it before. Here some of that is read \
        before it is written, so the frames can change with anything that the process did earlier. \
        The usual cause is a parameter that the checkpoint lacks.\n\n\
        Fill the buffer, or make it with `zeros`. Load checkpoints with `strict=True`.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let findings = facts.memory.iter().map(|memory| {
        let frames = facts.name_of(&memory.frames);
        Finding::new(Code::UninitialisedMemory, Level::Error, RULE.summary)
            .at(memory.chain, "takes memory that is not filled before it is read")
            .frames(memory.frames.clone())
            .proof(format!("zeros in this memory, in the place of ones, change {frames}"))
            .help("fill it, or make it with `zeros`; if it is a parameter, does the checkpoint lack it?")
    });
    findings.collect()
}
