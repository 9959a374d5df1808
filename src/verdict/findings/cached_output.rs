//! `cached-output`: the frames came from an earlier render.

use super::{Code, Rule};
use crate::frames::FrameSet;
use crate::report::shown_path;
use crate::verdict::{Cache, Facts, Finding, Level};

pub const RULE: Rule = Rule {
    name: "cached-output",
    summary: "the frames came from an earlier render",
    explanation: "A render skipped the draws that its seed made before, or drew nothing and copied \
        its frames from a file. If another seed gets the same frames, the cache's key lacks the \
        seed. Otherwise the cache hides the seed's path, and nothing can be proved.\n\n\
        Put the seed in the key. To probe the renderer, empty the cache and turn it off, or point \
        it at {out}, which is new for each render.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let Some(Cache { trace, read, skipped }) = facts.cache else { return Vec::new() };
    let (a, b) = (facts.seeds.0, facts.seeds.1);
    let (proof, help) = match (skipped, facts.with_fixed.is_empty()) {
        (None, _) => (
            "no draw moves the frames, and this file holds them or was left by an earlier render"
                .to_owned(),
            "empty the cache, and turn it off for the probe",
        ),
        (_, true) => (
            format!("seed {a} drew noise once, and gave the same frames again without it"),
            "turn the cache off for the probe",
        ),
        (_, false) => (
            format!("seed {b} skipped the noise that seed {a} drew, and gave its frames"),
            "put the seed in the cache's key",
        ),
    };
    let finding = Finding::new(Code::CachedOutput, Level::Error, RULE.summary);
    let finding = match read {
        Some(read) => {
            finding.at(trace.chain(read.chain), format!("reads {}", shown_path(&read.path)))
        }
        None => finding.at(skipped, "only the first render draws this"),
    };
    let finding = finding.see(skipped, "only the first render draws this");
    vec![finding.frames(FrameSet::all(facts.frames)).proof(proof).help(help)]
}
