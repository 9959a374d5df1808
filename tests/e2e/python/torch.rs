//! torch and diffusers in Python. Each render costs seconds of imports, so the rest is in the corpus.

use serde_json::{Value, json};

use crate::answers::answers;
use crate::programs::{oldest_python, python, script};
use crate::scene::Scene;
use crate::watching::{assert_unchanged, calls};

answers! {
    oldest, "with_torch", oldest_python:
    dropout_on: "seed-leaky", "train-mode" at "self.dropout(";
}

answers! {
    weights, "with_weights", python:
    random_layers: "deterministic" within 5, "random-weights" at "nn.Sequential(nn.Linear";
    weights_copied_into_a_cycle: "deterministic" within 5, "random-weights" at "copy_(torch.randn";
}

#[test]
fn frames_are_bit_identical_with_and_without_the_agent_on_the_newest_and_the_oldest_torch() {
    for (python, release) in [(python(), "2.15"), (oldest_python(), "2.1.")] {
        let trace = assert_unchanged(&python, "with_torch", "everything");
        assert!(trace["torch"].as_str().unwrap().starts_with(release));
        let noise = calls(&trace).filter(|call| call["role"] == "noise");
        let lines: String = noise.map(|call| call["site"]["text"].to_string()).collect();
        for part in
            "torch.rand( randn_like checkpoint( gumbel randperm multinomial Beta jitter".split(' ')
        {
            assert!(lines.contains(part), "no draw at `{part}` under {release}: {lines}");
        }
    }
    assert_unchanged(&python(), "with_numpy", "every_kind_of_generator");
}

#[test]
fn a_function_gets_its_arguments_by_name() {
    let call = |file, name| format!("--call={}:{name}", script(file));
    let run = Scene::new().check_target(&[
        &call("with_torch", "with_generator"),
        "--arg=steps=2",
        "--arg=prompt=5",
    ]);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(
        (&run.json()["frame_verdicts"][1], &run.json()["device"]),
        (&json!("seed-sensitive"), &json!("cpu"))
    );
    assert!(run.json()["device_fallback"].as_str().unwrap().contains("no CUDA device"));
    let run = Scene::new().check_target(&["--call=with_numpy:takes_no_seed", "--arg=scale=0.5"]);
    run.assert_answer("seed-sensitive", &[]);
}

#[test]
fn an_exported_program_runs_on_its_example_inputs_and_keeps_its_lines() {
    let scene = Scene::new();
    scene.prepare("import with_torch; with_torch.export('model.pt2')");
    let run = scene.run(&["trace", "--json", "model.pt2", "--python", &python()]).json();
    let stream = run["streams"].as_array().unwrap().last().unwrap();
    assert_eq!((&stream["seed"], &run["complete"]), (&json!(1234), &json!(true)), "{run:#}");
    assert!(
        stream["calls"][0]["site"]["text"].as_str().unwrap().contains("frames + torch.randn_like")
    );
}

#[test]
fn ddpm_is_seed_sensitive_in_two_loads_with_a_short_table() {
    let run = Scene::new().check_target(&[
        "--diffusers",
        "google/ddpm-cifar10-32",
        "--arg",
        "num_inference_steps=5",
    ]);
    run.assert_answer("seed-sensitive", &[]);
    let row =
        |row: &Value| json!([row["generator"], row["draws"] == row["setup"] || row["draws"] == 5]);
    let rows = Value::from_iter(run.json()["streams"].as_array().unwrap().iter().map(row));
    assert_eq!(rows, json!([["imports and set-up", true], ["torch generator (cpu)", true]]));
    assert_eq!((run.code, run.renders(), run.loads()), (0, 3, 2));
}
