//! Reading workflows, and finding and filling their seeds.

mod hidden_seeds;
mod one_node;

use serde_json::{Value, json};

use super::file::parse;
use super::options::options_beside;
use super::{Classes, Graph, Placement, SeedInputs};
use crate::base::Seed;

const API: &str = r#"{
    "10": {"class_type": "KSampler", "_meta": {"title": "Base é"},
           "inputs": {"steps": 20, "seed": 18446744073709551615, "model": ["2", 0]}},
    "2": {"class_type": "Loader", "inputs": {"name": "NaN"}, "is_changed": [NaN]}
}"#;

fn classes() -> Classes {
    let int = |options: Value| json!(["INT", options]);
    let offered = int(json!({"min": 0, "max": u64::MAX, "control_after_generate": true}));
    let class = |required: Value| json!({"input": {"required": required}});
    Classes(json!({
        "KSampler": class(json!({"seed": offered, "steps": int(json!({}))})),
        "RandomNoise": class(json!({"noise_seed": offered})),
        "PrimitiveInt": class(json!({"value": offered})),
        "Reroute": class(json!({"any": ["*"]})),
        "Between": class(json!({"low": int(json!({})), "high": int(json!({}))})),
        "Dice": class(json!({"roll": offered})),
        "Narrow": class(json!({"Seed": int(json!({"min": -1, "max": 999}))})),
        "Typed": class(json!({"start": ["INT:seed", {}]})),
        "Worded": class(json!({"roll": int(json!({"control_after_generate": "randomize"}))})),
        "Modes": class(json!({"mode": ["COMFY_DYNAMICCOMBO_V3", {"options": [
            {"key": "text", "inputs": {"required": {"seed": ["STRING", {}]}}},
            {"key": "on", "inputs": {"required": {"seed": int(json!({"max": 99}))}}},
        ]}]})),
        "Custom": {"input": {
            "required": {"seed_behavior": [["fixed", "random"]], "seed_count": int(json!({})), "use_seed": ["BOOLEAN"]},
            "optional": {"variation_seed": ["INT"], "seed_2": ["INT"]},
        }},
        "Grain": class(json!({"image": ["IMAGE"], "variation": int(json!({})), "size": int(json!({"max": 64})),
            "strength": ["FLOAT", {}], "stock": ["STRING", {}], "iso": [[100, 200]]})),
    }))
}

/// A workflow from the class and the inputs of each node, which are numbered from 1.
fn graph(nodes: &[(&str, Value)]) -> Graph {
    let node =
        |(id, (class, inputs))| (format!("{id}"), json!({"class_type": class, "inputs": inputs}));
    serde_json::from_value(Value::Object((1..).zip(nodes.iter().cloned()).map(node).collect()))
        .unwrap()
}

fn found(graph: &Graph) -> Vec<String> {
    let inputs = SeedInputs::find(graph, &classes(), &[]).described(graph);
    inputs.iter().map(|it| format!("{}.{}", it.node.id, it.input)).collect()
}

fn filled(graph: &Graph, seed: u64, other: Option<(usize, Seed)>) -> Value {
    let graph = SeedInputs::find(graph, &classes(), &[]).fill(graph, &classes(), Seed(seed), other);
    graph.0.values().map(|node| json!(node.inputs)).collect()
}

fn png_with(add: impl FnOnce(&mut png::Encoder<&mut Vec<u8>>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, 1, 1);
    add(&mut encoder);
    encoder.write_header().unwrap().write_image_data(&[0]).unwrap();
    bytes
}

#[test]
fn a_workflow_reads_alike_from_json_a_request_or_a_png_and_keeps_its_order() {
    let editors = || r#"{"nodes": []}"#.to_owned();
    let utf16 = [0xfeff].into_iter().chain(API.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for bytes in [
        API.into(),
        format!("\u{feff}{}", API.replace('\n', "\r\n")).into(),
        utf16,
        format!(r#"{{"client_id": "a", "prompt": {API}}}"#).into(),
        png_with(|it| {
            it.add_text_chunk("workflow".into(), editors()).unwrap();
            it.add_text_chunk("prompt".into(), API.into()).unwrap();
        }),
        png_with(|it| it.add_ztxt_chunk("prompt".into(), API.into()).unwrap()),
        png_with(|it| it.add_itxt_chunk("prompt".into(), API.into()).unwrap()),
    ] {
        let graph = parse(&bytes).unwrap();
        let nodes = Vec::from_iter(graph.nodes().map(|it| it.to_string()));
        assert_eq!(nodes, [r#"node 10 "Base é" (KSampler)"#, r#"node 2 "Loader" (Loader)"#]);
        let sent = serde_json::to_string(&graph).unwrap();
        assert!(sent.contains(r#"{"steps":20,"seed":18446744073709551615,"model""#), "{sent}");
        assert!(sent.contains(r#""name":"NaN""#) && !sent.contains("is_changed"), "{sent}");
    }
}

#[test]
fn any_other_file_is_refused_with_its_cause() {
    let whole = png_with(|it| it.add_text_chunk("prompt".into(), API.into()).unwrap());
    let only_editors =
        png_with(|it| it.add_text_chunk("workflow".into(), r#"{"nodes": []}"#.into()).unwrap());
    for (bytes, cause) in [
        (&br#"{"nodes": [{"id": 1}], "links": []}"#[..], "the editor's own format"),
        (&only_editors, "the editor's own format"),
        (&png_with(|_| {}), "holds no workflow"),
        (&whole[..60], "the PNG is damaged"),
        (br#"{"1": {"inputs": {}}}"#, "missing field `class_type`"),
        (b"[1]", "not in API format"),
        (b"{}", "no nodes"),
        (&API.as_bytes()[..40], "neither JSON nor a PNG"),
        (b"", "neither JSON nor a PNG"),
    ] {
        let error = parse(bytes).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_seed_is_a_whole_number_that_is_so_named_or_that_the_editor_draws_anew() {
    let custom = json!({"seed_behavior": "fixed", "seed_count": 3, "use_seed": true, "variation_seed": 1, "seed_2": 1});
    let graph = graph(&[
        ("KSampler", json!({"seed": 7, "steps": ["5", 0]})),
        ("RandomNoise", json!({"noise_seed": 7})),
        ("Custom", custom),
        ("Dice", json!({"roll": 1})),
        ("PrimitiveInt", json!({"value": 20})),
        ("NotInstalled", json!({"seed": 1})),
    ]);
    assert_eq!(found(&graph), ["1.seed", "2.noise_seed", "3.seed_2", "3.variation_seed", "4.roll"]);
    let inputs = filled(&graph, 1234, None);
    assert_eq!((&inputs[0]["seed"], &inputs[4]["value"]), (&json!(1234), &json!(20)));
    assert_ne!(inputs[1]["noise_seed"], 1234);
}

#[test]
fn a_shared_number_gets_the_seed_and_one_node_can_still_get_another() {
    let graph = graph(&[
        ("PrimitiveInt", json!({"value": 7})),
        ("Reroute", json!({"any": ["1", 0]})),
        ("KSampler", json!({"seed": ["2", 0]})),
        ("RandomNoise", json!({"noise_seed": ["1", 0]})),
    ]);
    assert_eq!(found(&graph), ["3.seed", "4.noise_seed"]);
    let expected =
        |seed| json!([{"value": 5}, {"any": ["1", 0]}, {"seed": seed}, {"noise_seed": ["1", 0]}]);
    assert_eq!(filled(&graph, 5, None), expected(json!(["2", 0])));
    assert_eq!(filled(&graph, 5, Some((0, Seed(9)))), expected(json!(9)));
}

#[test]
fn a_node_that_makes_the_seed_in_its_own_way_is_left_to_do_so() {
    for feeder in [("Between", json!({"low": 1, "high": 9})), ("Reroute", json!({"any": ["1", 0]}))]
    {
        let graph = graph(&[feeder.clone(), ("KSampler", json!({"seed": ["1", 0]}))]);
        assert_eq!(filled(&graph, 5, None), json!([feeder.1, {"seed": ["1", 0]}]));
    }
    let dangling = graph(&[("KSampler", json!({"seed": ["9", 0]}))]);
    assert_eq!(filled(&dangling, 5, None), json!([{"seed": ["9", 0]}]));
}

#[test]
fn a_seed_is_brought_within_the_inputs_range() {
    let graph = graph(&[("Narrow", json!({"Seed": -1}))]);
    assert_eq!([7, 1234].map(|seed| filled(&graph, seed, None)[0]["Seed"].clone()), [7, 234]);
}

#[test]
fn so_is_one_that_is_typed_as_a_seed_or_lies_in_the_chosen_option() {
    let graph = graph(&[
        ("Typed", json!({"start": 7})),
        ("Worded", json!({"roll": 7})),
        ("Modes", json!({"mode": "on", "mode.seed": 7})),
        ("Modes", json!({"mode": "text", "mode.seed": "pear"})),
    ]);
    assert_eq!(found(&graph), ["1.start", "2.roll", "3.mode.seed"]);
    assert_eq!(filled(&graph, 0, None)[2]["mode.seed"], 2 * 1009 % 100);
}

#[test]
fn an_input_is_named_by_id_class_or_title_and_then_gets_the_seed_in_its_own_form() {
    let mut graph =
        graph(&[("Grain", json!({"stock": "portra", "size": 3})), ("Grain", json!({"size": 3}))]);
    graph.0.extend(parse(API.as_bytes()).unwrap().0.into_iter().take(1));
    let called = |name| {
        graph.inputs_called(name).map(|all| Vec::from_iter(all.iter().map(ToString::to_string)))
    };
    assert_eq!(called("Grain.size").unwrap(), ["1.size", "2.size"]);
    assert_eq!(called("Base é.steps").unwrap(), ["10.steps"]);
    for (name, cause) in
        [("1.seed", "that node has size, stock"), ("9.seed", "1 (Grain)"), ("seed", "NODE.INPUT")]
    {
        assert!(called(name).unwrap_err().to_string().contains(cause), "{name}");
    }
    let named = ["1.stock", "2.size"].map(|name| graph.inputs_called(name).unwrap()).concat();
    let filled =
        SeedInputs::find(&graph, &classes(), &named).fill(&graph, &classes(), Seed(7), None);
    assert_eq!(
        [filled.value(&named[0]), filled.value(&named[1])],
        [&json!("7"), &json!((7 + 1009) % 65)]
    );
}

#[test]
fn a_node_is_unvaried_unless_a_seed_is_filled_in_at_it_or_before_it() {
    let graph = graph(&[
        ("Between", json!({"low": 1, "high": 9})),
        ("KSampler", json!({"seed": ["1", 0]})),
        ("RandomNoise", json!({"noise_seed": 7})),
        ("Grain", json!({"image": ["3", 0]})),
        ("Grain", json!({"image": ["4", 0]})),
    ]);
    assert_eq!(SeedInputs::find(&graph, &classes(), &[]).unvaried_nodes(&graph), ["1", "2"]);
}

#[test]
fn the_users_options_for_the_cache_the_memory_and_the_gpu_give_way_only_where_they_clash() {
    let beside = |given: &str, placement| {
        options_beside(&Vec::from_iter(given.split(' ').map(String::from)), placement).join(" ")
    };
    let given = "--cache-lru 9 --lowvram --cuda-device 1 --fast --cache-ram=3 --default-device=1";
    let own = "--lowvram --cuda-device 1 --fast --default-device=1 --cache-classic";
    assert_eq!(beside(given, Placement::Open), own);
    assert_eq!(beside(given, Placement::ChosenGpu), "--lowvram --fast --cache-classic");
    assert_eq!(beside(given, Placement::Cpu), "--fast --cpu --cache-classic");
    assert_eq!(beside("--cache-none --cpu", Placement::Cpu), "--cpu --cache-none");
}
