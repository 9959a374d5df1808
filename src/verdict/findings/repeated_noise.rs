//! `repeated-noise`: the same noise is drawn twice in one render.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Code, Rule};
use crate::trace::{Source, Trace};
use crate::verdict::{Facts, Finding, Level, Verdict};

pub const RULE: Rule = Rule {
    name: "repeated-noise",
    summary: "the same noise is drawn twice in one render",
    explanation: "Two draws start from the same generator state, so they give the same numbers: \
        two generators have one seed, or one is seeded alike at every step or frame. A sampler \
        that assumes independent noise is then biased.\n\n\
        Seed once, or give each generator or step a seed of its own. If one noise frame is \
        repeated on purpose, waive the finding with `--allow repeated-noise@FILE:LINE`.",
    find,
};

/// Each source that starts as an earlier one did, with that earlier one.
fn twins(trace: &Trace) -> Vec<(&Source, &Source)> {
    let mut starts = HashMap::new();
    let pairs = trace.noise().map(|it| (*starts.entry((it.state, &it.op)).or_insert(it), it));
    pairs.filter(|(earlier, later)| earlier.key.stream != later.key.stream).collect()
}

fn find(facts: &Facts) -> Vec<Finding> {
    if facts.verdict() == Verdict::Deterministic {
        return Vec::new();
    }
    let trace = &facts.first.trace;
    let origin = |source: &Source| facts.origins.get(source.key.stream);
    let is_idle =
        |it: &Source| facts.reach(&BTreeSet::from([it.key])).is_some_and(|it| it.is_empty());
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for (earlier, later) in twins(trace) {
        // With different origins, the seed under test just happens to equal some constant.
        let is_real = origin(earlier) == origin(later);
        if !is_real || !seen.insert(later.key.chain) || is_idle(earlier) || is_idle(later) {
            continue;
        }
        let finding = Finding::new(Code::RepeatedNoise, Level::Warning, RULE.summary);
        let finding = match trace.seeding_of(trace.stream_of(later)) {
            Some(seeding) => {
                finding.at(seeding, "goes back to a state that was already drawn from")
            }
            None => finding.at(trace.chain_of(later), "draws numbers that were already drawn"),
        };
        let finding = finding
            .see(trace.chain_of(earlier), "first drawn here")
            .proof(format!("two `{}` calls start from the same state", trace.api_of(later)))
            .help("seed once, or use a different seed each time");
        found.push(finding);
    }
    found
}
