//! `noise-discarded`: noise is drawn, and none of it reaches the frames.

use super::{Code, Facts, Finding, Level, Rule, Verdict};

pub const RULE: Rule = Rule {
    summary: "noise is drawn, and none of it reaches the frames",
    explanation: "The renderer draws, but other values for those draws leave every frame as it \
        was, as with DDIM at eta 0 from given latents. Counting draws would call such a renderer \
        random; it is deterministic.\n\n\
        Nothing needs mending unless the noise was meant to have an effect.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let mut drawn =
        facts.draws.references.iter().filter_map(|it| Some(it.chain_of(it.noise().next()?)));
    let Some(chain) = drawn.next().filter(|_| Verdict::of(facts) == Verdict::Deterministic) else {
        return Vec::new();
    };
    let finding = Finding::new(Code::NoiseDiscarded, Level::Note, RULE.summary)
        .at(chain, "makes the first draw")
        .proof("other values for the draws change no frame");
    vec![finding]
}
