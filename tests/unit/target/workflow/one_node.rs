//! The workflow around one node, from `/object_info` in the shapes that ComfyUI's releases give it.

use serde_json::{Value, json};

use crate::target::{Classes, SeedInputs, workflows_for};

fn class(required: Value, optional: Value, output: Value) -> Classes {
    let input = json!({"required": required, "optional": optional, "hidden": {"id": "UNIQUE_ID"}});
    Classes(
        json!({"Node": {"input": input, "output": output, "python_module": "custom_nodes.pack"}}),
    )
}

/// The workflow, and its seed inputs.
fn built(classes: &Classes, given: &[(&str, &str)]) -> (Value, Vec<String>) {
    let given = Vec::from_iter(given.iter().map(|&(name, value)| (name.into(), value.into())));
    let graph = workflows_for(classes, "Node", &given).unwrap().remove(0);
    let seeds = SeedInputs::find(&graph, classes, &[]);
    (json!(graph), seeds.all().iter().map(ToString::to_string).collect())
}

#[test]
fn a_class_of_the_older_shape_gets_its_defaults_a_test_value_for_each_link_and_a_saver_for_each_output()
 {
    let required = json!({
        "image": ["IMAGE"], "mask": ["MASK", {}], "mode": [["soft", "hard"], {"default": "gone"}],
        "size": ["INT", {"min": 8}], "amount": ["FLOAT", {"default": 2, "max": 1.0}], "text": ["STRING"],
        "start": ["INT:seed", {"default": 3}], "on": ["BOOLEAN", {}], "tint": ["COLOR", {"default": "#fff"}],
    });
    let optional = json!({"seed": ["INT", {"default": 1}], "other": ["IMAGE"], "late": ["INT", {"forceInput": true}]});
    let (workflow, seeds) = built(&class(required, optional, json!(["IMAGE", "BOXES"])), &[]);
    let node = |class: &str, inputs: Value| json!({"class_type": class, "inputs": inputs});
    let inputs = json!({"image": ["2", 0], "mask": ["3", 0], "mode": "soft", "size": 8, "amount": 1.0,
        "text": "", "start": 3, "on": false, "tint": "#fff", "seed": 1});
    let expected = json!({
        "1": node("Node", inputs),
        "2": node("SeedprobeIMAGE", json!({"variant": 0, "items": 4})),
        "3": node("SeedprobeMASK", json!({"variant": 1, "items": 4})),
        "4": node("SeedprobeSave", json!({"value": ["1", 0]})),
        "5": node("SeedprobeSave", json!({"value": ["1", 1]})),
    });
    assert_eq!((workflow, seeds), (expected, vec!["1.start".to_owned(), "1.seed".to_owned()]));
}

#[test]
fn one_of_the_newer_shape_gets_the_option_that_has_a_seed_unless_another_is_given() {
    let seed = json!(["INT", {"default": 0, "min": 0, "max": u64::MAX, "control_after_generate": "fixed"}]);
    let required = json!({
        "mode": ["COMFY_DYNAMICCOMBO_V3", {"options": [
            {"key": "off", "inputs": {"required": {}}},
            {"key": "on", "inputs": {"required": {"roll": seed}}},
        ]}],
        "kind": ["COMBO", {"multiselect": false, "options": ["a", "b"], "default": "b"}],
        "any": ["COMFY_MATCHTYPE_V3", {"template": {"allowed_types": "MODEL,LATENT"}}],
    });
    let classes = class(required, json!({}), json!(["COMFY_MATCHTYPE_V3"]));
    let (workflow, seeds) = built(&classes, &[]);
    assert_eq!(
        workflow["1"]["inputs"],
        json!({"mode": "on", "mode.roll": 0, "kind": "b", "any": ["2", 0]})
    );
    assert_eq!(
        (&workflow["2"]["class_type"], &*seeds),
        (&json!("SeedprobeLATENT"), &["1.mode.roll".to_owned()][..])
    );
    assert_eq!(built(&classes, &[("mode", "off")]).1, [""; 0]);
}

#[test]
fn an_optional_link_and_a_single_item_are_only_for_a_node_that_fails_without() {
    let offers = |required, optional| {
        let graphs = workflows_for(&class(required, optional, json!(["IMAGE"])), "Node", &[]);
        Value::from_iter(
            graphs.unwrap().iter().map(|graph| json!(graph)["2"]["inputs"]["items"].clone()),
        )
    };
    assert_eq!(offers(json!({}), json!({"start": ["MASK"]})), json!([null, 4, 1]));
    assert_eq!(offers(json!({"image": ["IMAGE"]}), json!({"start": ["MASK"]})), json!([4, 1]));
    assert_eq!(offers(json!({}), json!({})), json!([null]));
}

#[test]
fn a_given_value_is_json_unless_the_input_takes_a_text() {
    let classes =
        class(json!({"amount": ["FLOAT"], "text": ["STRING"]}), json!({}), json!(["INT"]));
    let (workflow, _) = built(&classes, &[("amount", "0.5"), ("text", "12")]);
    assert_eq!(workflow["1"]["inputs"], json!({"amount": 0.5, "text": "12"}));
}

#[test]
fn what_stands_in_the_way_is_named() {
    for (required, output, cause) in [
        (json!({"model": ["MODEL"]}), json!(["IMAGE"]), "`model` takes a MODEL"),
        (json!({"lora": [[]]}), json!(["IMAGE"]), "`lora` has nothing to choose from"),
        (json!({}), json!(["NOISE"]), "cannot be compared: NOISE"),
        (json!({}), json!([]), "no output"),
        (json!({"odd": 7}), json!(null), "`odd`"),
    ] {
        let error = workflows_for(&class(required, json!(null), output), "Node", &[]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_pack_is_known_by_its_whole_name() {
    let classes = class(json!({}), json!({}), json!([]));
    assert_eq!(["pack", "pac"].map(|name| classes.of_pack(&[name.to_owned()]).len()), [1, 0]);
}
