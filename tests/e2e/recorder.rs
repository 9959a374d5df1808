//! What any recorder must do, checked by handing the harness plans directly.

use std::fs;
use std::path::Path;
use std::process::Command;

use safetensors::SafeTensors;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::run::{ROOT, built, export_models, fixture, in_python, sample};

/// The fixture `every-op` returns this many tensors, each from one draw.
const OPS: usize = 23;

struct Recording {
    folder: TempDir,
    events: Vec<Value>,
    tensors: Vec<Vec<u8>>,
}

fn record(model: &str, seed: u64, watch: bool, interventions: &[Value]) -> Recording {
    export_models();
    let folder = tempfile::tempdir().unwrap();
    let plan = json!({"protocol": 1, "model": Path::new(ROOT).join(model), "args": {}, "device": "cpu",
        "seeds": [seed], "watch": watch, "self_test": false, "interventions": interventions});
    let path = |name| folder.path().join(name);
    fs::write(path("plan.json"), plan.to_string()).unwrap();
    let mut worker = Command::new(built("seedprobe-tch"));
    worker.env("SEEDPROBE_PLAN", path("plan.json")).env("OMP_NUM_THREADS", "2");
    assert!(worker.status().unwrap().success());

    let events = fs::read_to_string(path("events.jsonl")).unwrap();
    let events = events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let bytes = fs::read(path("output.safetensors")).unwrap();
    let file = SafeTensors::deserialize(&bytes).unwrap();
    let tensors = (0..file.len()).map(|i| file.tensor(&i.to_string()).unwrap().data().to_vec());
    Recording { tensors: tensors.collect(), events, folder }
}

fn every_op(seed: u64, interventions: &[Value]) -> Recording {
    record(&fixture("every-op"), seed, true, interventions)
}

impl Recording {
    fn all(&self, kind: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["event"] == kind).collect()
    }

    fn change(&self, draw: usize, from: &str, pick: &Value) -> Value {
        let draw = self.all("draw")[draw];
        json!({"stream": draw["stream"], "chain": draw["chain"],
            "values": {"from": from, "salt": 1, "pick": pick}})
    }

    fn change_all(&self, from: &str, pick: &Value) -> Vec<Value> {
        (0..OPS).map(|draw| self.change(draw, from, pick)).collect()
    }
}

#[test]
fn frames_are_bit_identical_with_the_harness_watching_and_without_it() {
    for model in [fixture("every-op"), sample("explicit-generator"), sample("ddpm")] {
        let [watched, unwatched] = [true, false].map(|watch| record(&model, 1234, watch, &[]));
        assert!(!watched.all("draw").is_empty() && unwatched.all("draw").is_empty());
        assert!(watched.tensors == unwatched.tensors, "{model}");
    }
}

#[test]
fn a_watched_render_is_what_python_computes() {
    let recording = every_op(1234, &[]);
    let output = recording.folder.path().join("output.safetensors");
    in_python(&["same_output", &fixture("every-op"), output.to_str().unwrap()]);
}

#[test]
fn each_random_op_is_one_draw_with_its_line_and_leaves_no_gap() {
    let recording = every_op(1234, &[]);
    let draws = recording.all("draw");
    assert_eq!((draws.len(), recording.tensors.len()), (OPS, OPS));
    assert!(recording.all("gap").is_empty());
    let chains = recording.all("chain");
    let line_of = |draw: &Value| {
        let chain = chains.iter().find(|chain| chain["id"] == draw["chain"]).unwrap();
        chain["sites"][0]["line"].as_u64().unwrap()
    };
    for (index, draw) in draws.iter().enumerate() {
        assert_eq!((&draw["values"], &draw["device"]), (&json!(64), &json!("cpu")), "{draw}");
        assert_eq!(line_of(draw), line_of(draws[0]) + index as u64);
    }
}

#[test]
fn a_perturbed_draw_changes_only_itself_and_leaves_its_generator_where_it_would_have_been() {
    let plain = every_op(1234, &[]);
    for (parity, pick) in [
        (0, json!("any")),
        (1, json!("any")),
        (0, json!({"each_value": 0})),
        (1, json!({"whole_draw": 100})),
    ] {
        let chosen = (0..OPS).filter(|draw| draw % 2 == parity);
        let changed =
            every_op(1234, &Vec::from_iter(chosen.map(|it| plain.change(it, "state", &pick))));
        for (draw, (before, after)) in plain.all("draw").iter().zip(changed.all("draw")).enumerate()
        {
            let is_chosen = draw % 2 == parity;
            assert_eq!((&after["state"], &after["altered"]), (&before["state"], &json!(is_chosen)));
            assert_eq!(plain.tensors[draw] != changed.tensors[draw], is_chosen, "{pick} {after}");
        }
    }
}

#[test]
fn pinned_draws_give_the_same_values_whatever_the_seed() {
    let plain = every_op(1234, &[]);
    assert!(plain.tensors != every_op(1, &[]).tensors);
    let pins = plain.change_all("key", &json!("any"));
    assert!(every_op(1, &pins).tensors == every_op(2, &pins).tensors);
}

#[test]
fn extremes_reach_the_ends_of_the_range_and_stay_possible_results() {
    let plain = every_op(1234, &[]);
    let integers =
        |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|&it| i64::from_le_bytes(it)));
    for (pick, end, first) in [(0, 0..20, 0), (100, 980..1000, 63)] {
        let pick = json!({"each_value": pick});
        let extreme = every_op(1234, &plain.change_all("state", &pick));
        assert!(integers(&extreme.tensors[3]).iter().all(|value| end.contains(value)));
        let mut permutation = integers(&extreme.tensors[4]);
        assert_eq!(permutation[0], first);
        permutation.sort_unstable();
        assert_eq!(permutation, Vec::from_iter(0..64));
    }
}
