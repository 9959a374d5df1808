//! Chooses the inputs to try when a generator was seeded with a number that no known seed input has.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;

use super::{Classes, Graph, InputName, SeedInputs};

/// The least upper bound that makes a number look like a seed. ComfyUI's sizes end below it.
const WIDE_RANGE: u64 = (1 << 16) - 1;

/// A generator that a node seeded, and that then gave noise.
pub struct Seeding {
    pub node: String,
    pub seed: u64,
}

/// An input that may be a seed, with the value that it has and another to try.
#[derive(Debug, PartialEq)]
pub struct Candidate {
    pub input: InputName,
    pub value: u64,
    pub other_value: u64,
}

/// The inputs of the `filled` workflow that may decide one of the `seedings`, the likeliest first.
///
/// One that holds a generator's very seed may lie anywhere. Any other must be a number of a wide range
/// that feeds a node which no varied seed has reached as a seed.
pub fn candidates(
    filled: &Graph,
    classes: &Classes,
    seeds: &SeedInputs,
    seedings: &[Seeding],
) -> Vec<Candidate> {
    let known = BTreeSet::from_iter(seeds.varied().filter_map(|it| whole_number(filled.value(it))));
    let unvaried = seeds.unvaried_nodes(filled);
    let has_varied_seed = |node: &String| {
        let is_varied =
            |input: &InputName| filled.feeder(input).is_none_or(|id| !unvaried.contains(id));
        seeds.all().iter().any(|input| input.node == *node && is_varied(input))
    };
    let unexplained =
        seedings.iter().filter(|seeding| !known.contains(&seeding.seed)).collect_vec();
    let rank = |input: InputName| {
        let value = whole_number(filled.value(&input))?;
        let declared = classes.declaration(filled, &input);
        let (least, most) = declared.range();
        let is_wide = most >= WIDE_RANGE && declared.kind() != "FLOAT";
        let is_choice = ["", "COMBO"].contains(&declared.kind());
        let ranks = unexplained.iter().filter_map(|seeding| {
            let is_equal = seeding.seed == value;
            let is_near = feeds_a_number(filled, classes, &input.node, &seeding.node);
            let may_be_derived = is_wide && is_near && !has_varied_seed(&seeding.node);
            (is_equal || may_be_derived).then_some((!is_near, !is_wide, !is_equal))
        });
        let rank = ranks.min().filter(|_| !is_choice && least < most)?;
        let other_value = if value < most { value + 1 } else { value - 1 };
        Some((rank, Candidate { input, value, other_value }))
    };
    let open = filled.inputs().filter(|input| !seeds.varied().contains(input));
    open.filter_map(rank).sorted_by_key(|(rank, _)| *rank).map(|(_, found)| found).collect()
}

/// The value as a whole number, also if it is written as a text or with a decimal point.
fn whole_number(value: &Value) -> Option<u64> {
    let of_float = value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
    value.as_u64().or(of_float.map(|number| number as u64)).or_else(|| value.as_str()?.parse().ok())
}

/// Whether the node `from` is the node `to`, or feeds one of its inputs that take a whole number.
fn feeds_a_number(graph: &Graph, classes: &Classes, from: &str, to: &str) -> bool {
    let takes_a_number = |input: &InputName| {
        let declared = classes.declaration(graph, input);
        input.node == to && ["INT", "SEED"].iter().any(|kind| declared.kind().starts_with(kind))
    };
    let fed = graph.downstream_of([from.to_owned()].into());
    let mut numbers = graph.inputs().filter(takes_a_number);
    from == to || numbers.any(|input| graph.feeder(&input).is_some_and(|id| fed.contains(id)))
}
