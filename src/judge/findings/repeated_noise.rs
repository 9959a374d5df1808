//! `repeated-noise`: the same noise is drawn twice in one render.

use super::{Code, Facts, Finding, Level, Rule, equal_draws};

pub const RULE: Rule = Rule {
    summary: "the same noise is drawn twice in one render",
    explanation: "Two draws start from the same generator state, so they give the same numbers: \
        two generators have one seed, or one is seeded alike at every step or frame. A sampler \
        that assumes independent noise is then biased.\n\n\
        Seed once, or give each generator or step a seed of its own. If one noise frame is \
        repeated on purpose, waive the finding with `--allow repeated-noise@FILE:LINE`.",
    find,
};

fn find(facts: &Facts) -> Vec<Finding> {
    let trace = &facts.first.trace;
    let found = equal_draws::pairs(facts, false).into_iter().map(|(earlier, later)| {
        let (place, label) = match trace.seeding_of(trace.stream_of(later)) {
            Some(seeding) => (seeding, "goes back to a state that was already drawn from"),
            None => (trace.chain_of(later), "draws numbers that were already drawn"),
        };
        Finding::new(Code::RepeatedNoise, Level::Warning, RULE.summary)
            .at(place, label)
            .see(trace.chain_of(earlier), "first drawn here")
            .see(
                Some(trace.chain_of(later))
                    .filter(|chain| ![place.id, earlier.key.chain].contains(&chain.id)),
                "drawn again here",
            )
            .proof(format!("two `{}` calls start from the same state", trace.api_of(later)))
            .help("seed once, or use a different seed each time")
    });
    found.collect()
}
