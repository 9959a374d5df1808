//! Which inputs are tried, when a generator has a seed that no known input explains.

use serde_json::{Value, json};

use super::{classes, graph};
use crate::target::SeedInputs;
use crate::target::hidden_seeds::{Seeding, candidates};

/// Each candidate with its other value, after the last node has seeded a generator with `seed`.
fn tried(nodes: &[(&str, Value)], seed: u64) -> Vec<String> {
    let graph = graph(nodes);
    let seeds = SeedInputs::find(&graph, &classes(), &[]);
    let seedings = [Seeding { node: nodes.len().to_string(), seed }];
    let all = candidates(&graph, &classes(), &seeds, &seedings);
    all.iter().map(|candidate| format!("{}={}", candidate.input, candidate.other_value)).collect()
}

#[test]
fn a_sound_sampler_costs_no_render_even_if_it_derives_further_seeds() {
    let sampler = [("KSampler", json!({"seed": 5681, "steps": 20}))];
    assert_eq!([tried(&sampler, 5681), tried(&sampler, 5682)], [[""; 0]; 2]);
}

#[test]
fn a_wide_number_is_tried_whatever_the_seed_and_a_narrow_one_only_if_it_is_the_seed() {
    let inputs = json!({"variation": 7, "size": 64, "strength": 2.0, "stock": "12", "iso": 100});
    let grain = [("Grain", inputs)];
    assert_eq!(tried(&grain, 12), ["1.stock=13", "1.variation=8"]);
    assert_eq!(tried(&grain, 64), ["1.stock=13", "1.variation=8", "1.size=63"]);
    assert_eq!(tried(&grain, 2), ["1.stock=13", "1.variation=8", "1.strength=3"]);
    assert_eq!(tried(&grain, 100), ["1.stock=13", "1.variation=8"]);
}

#[test]
fn the_numbers_that_a_linked_seed_is_computed_from_are_tried_and_others_are_not() {
    let nodes = [
        ("Between", json!({"low": 1, "high": 9})),
        ("PrimitiveInt", json!({"value": 20})),
        ("KSampler", json!({"seed": ["1", 0]})),
    ];
    assert_eq!(tried(&nodes, 10), ["1.high=10", "1.low=2"]);
    assert_eq!(tried(&nodes, 20), ["1.high=10", "1.low=2", "2.value=21"]);
}
