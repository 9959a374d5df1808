//! A pass needs every factor to be cleared. These renderers seem sound until one of them is varied.

mod caches;
mod seeds;
mod share;

use serde_json::{Value, json};

use crate::answers::{answers, check};
use crate::run::Run;
use crate::scene::Scene;

answers! {
    factors, "nearly_sound", python:
    rare_dust: "seed-leaky" within 6, "unseeded-draw" at "np.random.rand(";
    unfilled_row: "nondeterministic", "uninitialised-memory" at "np.empty(";
    filled_buffer: "seed-sensitive" in 3;
    unseeded_caption_file: "seed-leaky", "unseeded-draw" at "random.choices";
    run_id_in_a_file: "deterministic" in 3, "noise-discarded" at "uuid4()";
}

/// Checks the function `render` of this source.
fn check_function(scene: &Scene, source: &str) -> Run {
    scene.write("r.py", source);
    scene.check_target(&["--call", "r.py:render"])
}

/// The factor and the status of each entry in the ledger.
fn ledger(run: &Run) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let entries = run.json()["ledger"].as_array().unwrap().clone();
    entries.iter().map(|entry| (text(&entry["factor"]), text(&entry["status"]))).collect()
}

#[test]
fn a_sound_function_takes_three_renders_that_clear_every_entry() {
    let source = "import uuid, numpy as np, sympy\ndef render(seed):\n    print(uuid.uuid4())\n    \
        return np.random.default_rng(seed).random((32, 32))";
    let run = check_function(&Scene::new(), source);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!((run.renders(), run.loads(), &run.json()["seed_share"]), (3, 2, &json!(1.0)));
    for factor in ["seed", "draws", "hash-seed", "process", "history"] {
        assert!(ledger(&run).iter().any(|entry| entry.0 == factor), "{factor}: {:?}", ledger(&run));
    }
    for entry in run.json()["ledger"].as_array().unwrap() {
        assert!(entry["status"] == "cleared" && entry["trials"][1].is_u64(), "{entry:#}");
    }
}

#[test]
fn what_cannot_be_watched_stays_open_until_it_is_trusted() {
    let status = |options: &[&str]| {
        let run = check("out_of_sight", "native_child", options);
        let entry = ledger(&run).into_iter().find(|entry| entry.0 == "unwatched").unwrap();
        (run.code, entry.1)
    };
    assert_eq!(status(&[]), (4, "open".to_owned()));
    assert_eq!(status(&["--trust=awk"]), (0, "trusted".to_owned()));
}

#[test]
fn a_rare_choice_that_an_installed_package_makes_at_import_is_found() {
    let scene = Scene::new();
    scene.write("site-packages/easel.py", "import random\nIS_FLIPPED = random.random() < 0.05\n");
    let source = "import sys\nsys.path.append('site-packages')\nimport easel, numpy as np\n\
        def render(seed):\n    picture = np.random.default_rng(seed).random((32, 32))\n    \
        return picture[::-1] if easel.IS_FLIPPED else picture";
    let report = check_function(&scene, source).json();
    assert_eq!(report["verdict"], "seed-leaky", "{report:#}");
    assert!(report["findings"][0]["site"]["text"].to_string().contains("IS_FLIPPED"), "{report:#}");
}

#[test]
fn a_rare_remainder_and_an_unloaded_parameter_are_found_in_torch() {
    let source = "import torch\nhead = torch.nn.Module()\n\
        head.offset = torch.nn.Parameter(torch.empty(32))\n\
        def render(seed):\n    x = torch.rand(32, 32, generator=torch.Generator().manual_seed(seed))\n    \
        is_inverted = torch.randint(0, 2**31, ()).item() % 40 == 0\n    \
        return (1 - x if is_inverted else x) + head.offset.detach().nan_to_num().clamp(-1, 1)";
    let report = check_function(&Scene::new(), source).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let mut found =
        Vec::from_iter(findings.map(|it| (it["code"].as_str(), it["site"]["line"].as_u64())));
    found.sort_unstable();
    assert_eq!(found, [(Some("uninitialised-memory"), Some(3)), (Some("unseeded-draw"), Some(6))]);
}

#[test]
fn a_step_cache_that_is_never_cleared_is_an_error_at_its_line() {
    let source = "import numpy as np\nKEPT = {}\ndef render(seed):\n    \
        x = np.random.default_rng(seed).random((32, 32))\n    for step in range(4):\n        \
        if step % 2 or not KEPT:\n            KEPT['change'] = np.roll(x, 1) - x\n        \
        x = x + KEPT['change'] / 2\n    return x";
    let run = check_function(&Scene::new(), source);
    let finding = &run.json()["findings"][0];
    assert_eq!(
        (run.code, &finding["code"], &finding["site"]["line"]),
        (1, &json!("call-order"), &json!(7))
    );
}

#[test]
fn two_draws_that_matter_only_together_are_not_each_said_to_matter_alone() {
    let run = check("nearly_sound", "two_draws_together", &[]);
    run.assert_answer("seed-ignored", &[("never-applied", "is_first_up")]);
    assert!(run.json()["findings"][0]["related"].to_string().contains("is_second_up"));
    for finding in run.json()["findings"].as_array().unwrap() {
        assert!(!finding["proof"].to_string().contains("alone"), "{finding:#}");
    }
}
