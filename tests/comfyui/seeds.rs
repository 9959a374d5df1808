//! Seeds that are declared in other ways, that are seen to be seeds, and that the user names.

use serde_json::{Value, json};

use crate::run::{ROOT, Run};
use crate::{assert_grain, check, on_a_picture, probe, user};

fn seeds_of(run: &Run) -> Value {
    let report = run.json();
    report["nodes"].as_array().unwrap().iter().map(|row| json!([row["id"], row["input"]])).collect()
}

#[test]
fn one_that_is_typed_as_a_seed_is_varied() {
    assert_grain("TypedGrain", "seed-sensitive", &[]);
}

#[test]
fn so_is_one_in_a_dynamic_input_where_comfyui_has_those() {
    let scene = user();
    let node = std::fs::read(format!("{ROOT}/tests/fixtures/comfyui/nested.py")).unwrap();
    scene.write("base/custom_nodes/nested.py", node);
    let run =
        check(&scene, &on_a_picture("NestedGrain", json!({"look": "grainy", "look.seed": 1})));
    let types = format!("{}/comfy_api/latest/_io.py", std::env::var("COMFYUI").unwrap());
    if std::fs::read_to_string(types).unwrap().contains("class Autogrow(") {
        run.assert_answer("seed-sensitive", &[]);
        assert_eq!(seeds_of(&run), json!([["2", "look.seed"]]));
    } else {
        run.assert_error(2, &["NestedGrain"]);
    }
}

#[test]
fn a_number_that_seeds_a_generator_is_a_seed_whatever_its_name() {
    let run =
        check(&user(), &on_a_picture("UndeclaredGrain", json!({"passes": 1, "variation": 5})));
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(seeds_of(&run), json!([["2", "variation"]]));
}

#[test]
fn so_is_one_that_a_linked_seed_is_computed_from() {
    let mut nodes = on_a_picture("SoundGrain", json!({"seed": ["4", 0]}));
    nodes["4"] = json!({"class_type": "Sum", "inputs": {"one": 2, "other": 3}});
    let run = check(&user(), &nodes);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(seeds_of(&run), json!([["2", "seed"], ["4", "one"]]));
}

#[test]
fn a_node_whose_seed_was_not_varied_is_not_blamed_and_passes_once_that_is_named() {
    let scene = user();
    let run = check(&scene, &on_a_picture("WordedGrain", json!({"stock": "portra"})));
    run.assert_answer("inconclusive", &[]);
    assert!(run.json()["summary"].to_string().contains("--seed-input 2.INPUT"), "{run:#?}");
    let named = ["check", "--json", "--seed-input=WordedGrain.stock", "workflow.json"];
    probe(&scene, &named, &[]).assert_answer("seed-sensitive", &[]);
}
