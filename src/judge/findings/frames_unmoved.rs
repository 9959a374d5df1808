//! `frames-unmoved`: the seed leaves some frames alone.

use super::{Code, Facts, Finding, Level, Rule, Verdict};
use crate::judge::unproved_frames;

pub const RULE: Rule = Rule {
    summary: "the seed leaves some frames alone",
    explanation: "The seed moves some frames, and others are the same under both seeds. \
        That is usual for a conditioning image copied into the output, a title card or padding.\n\n\
        Nothing needs mending unless those frames were meant to be generated. Where part of \
        the renderer cannot be watched, they may hide noise, and this is a warning.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let unproved = unproved_frames(facts);
    if !unproved.is_empty() && !facts.frames.with_seed.is_empty() {
        let message = format!("the seed does not move {}", facts.name_of(&unproved));
        let finding = Finding::new(Code::FramesUnmoved, Level::Warning, message)
            .proof("part of the renderer cannot be watched, so there may be noise there that ignores the seed")
            .help("check that those frames are meant to stay as they are");
        return vec![finding.frames(unproved)];
    }
    let frames = &Verdict::Deterministic.frames(facts) - &facts.frames.seed_only_echoed;
    if frames.is_empty() || facts.frames.with_seed.is_empty() {
        return Vec::new();
    }
    let message = format!("the seed does not move {}", facts.name_of(&frames));
    let finding = Finding::new(Code::FramesUnmoved, Level::Note, message);
    vec![
        finding
            .frames(frames)
            .proof("both seeds give the same values there, and so do the repeats"),
    ]
}
