//! Draws that start from the same state as an earlier one, and so give the same numbers.

use std::collections::{HashMap, HashSet};

use crate::trace::Source;
use crate::verdict::{Facts, Verdict};

/// The earlier and the later.
type Twins<'e> = (&'e Source, &'e Source);

/// Those that two processes make at one place.
pub fn in_peers<'e>(facts: &Facts<'e>) -> impl Iterator<Item = Twins<'e>> {
    one_for_each_place(facts, true).into_iter()
}

pub fn elsewhere<'e>(facts: &Facts<'e>) -> impl Iterator<Item = Twins<'e>> {
    one_for_each_place(facts, false).into_iter()
}

fn one_for_each_place<'e>(facts: &Facts<'e>, in_peers: bool) -> Vec<Twins<'e>> {
    if facts.verdict() == Verdict::Deterministic {
        return Vec::new();
    }
    let trace = &facts.first.trace;
    let (mut starts, mut seen) = (HashMap::new(), HashSet::new());
    let process = |source: &Source| trace.stream_of(source).process;
    // Among peers, each place is compared by itself. Otherwise each process is.
    let group = |it: &'e Source| {
        (it.state, &it.op, if in_peers { Some(it.key.chain) } else { process(it) })
    };
    let pairs = trace.noise().map(|it| (*starts.entry(group(it)).or_insert(it), it));
    let origin = |source: &Source| facts.origins.get(source.key.stream);
    // A tree stores seeds in place of noise, and draws an interval again when it is asked for again.
    let is_in_brownian_tree = |it: &Source| {
        trace.chain_of(it).site().is_some_and(|site| site.file.contains("/torchsde/"))
    };
    let is_real = |&(earlier, later): &Twins| {
        earlier.key.stream != later.key.stream
            && !is_in_brownian_tree(later)
            && in_peers == (process(earlier) != process(later))
            // With different origins, the seed under test just happens to equal some constant.
            && origin(earlier) == origin(later)
            && seen.insert(later.key.chain)
            && !facts.is_idle(earlier)
            && !facts.is_idle(later)
    };
    pairs.filter(is_real).collect()
}
