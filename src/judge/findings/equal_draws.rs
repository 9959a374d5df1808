//! Draws that start from the same state as an earlier one, and so give the same numbers.

use std::collections::{HashMap, HashSet};

use super::{Facts, Verdict};
use crate::trace::Source;

/// Pairs of an earlier and a later source that give the same numbers, one pair for each later chain.
/// They are those of two processes at one line if `across_processes`, and else those of one process.
pub fn pairs<'e>(facts: &Facts<'e>, across_processes: bool) -> Vec<(&'e Source, &'e Source)> {
    if Verdict::of(facts) == Verdict::Deterministic {
        return Vec::new();
    }
    let trace = &facts.first.trace;
    let (mut starts, mut seen) = (HashMap::new(), HashSet::new());
    let process = |source: &Source| trace.stream_of(source).process;

    let group = |it: &'e Source| {
        (it.state, &it.op, if across_processes { Some(it.key.chain) } else { process(it) })
    };
    let pairs = trace.noise().map(|it| (*starts.entry(group(it)).or_insert(it), it));
    let origin = |source: &Source| facts.draws.origins.get(source.key.stream);
    // torchsde's Brownian tree stores seeds in place of noise, and redraws an interval on purpose.
    let is_in_brownian_tree = |it: &Source| {
        trace.chain_of(it).site().is_some_and(|site| site.file.contains("/torchsde/"))
    };
    let is_real = |&(earlier, later): &(&Source, &Source)| {
        earlier.key.stream != later.key.stream
            && !is_in_brownian_tree(later)
            // A native generator is seen as it is seeded, and may be seeded again before it draws.
            && (later.is_counted() || earlier.key.chain == later.key.chain)
            && across_processes == (process(earlier) != process(later))
            // With different origins, the seed under test just happens to equal some constant.
            && origin(earlier) == origin(later)
            && seen.insert(later.key.chain)
            && !facts.draws.is_idle(earlier)
            && !facts.draws.is_idle(later)
    };
    pairs.filter(is_real).collect()
}
