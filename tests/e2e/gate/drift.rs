//! Each way that a release can change its frames gets its own name.

use std::fs;

use serde_json::json;

use super::{ADDED_DRAW, BASELINE, FIRST_DRAW, REVERSED_SUM, SUM, assert_outcome};
use crate::programs::{python, renderer, serve};
use crate::run::{ROOT, Run};
use crate::scene::Scene;

#[test]
fn an_added_draw_is_noise_at_its_line_whatever_the_tolerance() {
    let scene = Scene::recorded();
    scene.change(FIRST_DRAW, ADDED_DRAW);
    let report = scene.verify(&["--tolerance", "1e9"]);
    assert_outcome(&report, 1, "drifted", Some("noise"));
    let draw = &report["changes"]["draw"];
    assert_eq!(draw["change"], "added");
    assert_eq!(draw["after"]["sites"][0]["text"], "    angle = rng.random()");
    let shown = scene.run(&["report", report["run_dir"].as_str().unwrap()]);
    let (head, _) = shown.stdout.split_once("\n  seed").unwrap();
    insta::with_settings!({omit_expression => true, snapshot_path => "../snapshots", prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("verify-added", head.replace(ROOT, "").replace("tests/fixtures/python/", ""));
    });
}

#[test]
fn a_removed_or_changed_draw_is_noise_and_is_named() {
    for (old, new, change) in [
        ("np.random.default_rng(7).random(SHAPE, np.float32)", "0", "removed"),
        ("default_rng(7)", "default_rng(8)", "changed"),
    ] {
        let scene = Scene::recorded();
        scene.change(old, new);
        let report = scene.verify(&[]);
        assert_outcome(&report, 1, "drifted", Some("noise"));
        assert_eq!(report["changes"]["draw"]["change"], change);
        assert!(report["changes"]["draw"]["before"]["at"][0].to_string().contains("grain ="));
    }
}

#[test]
fn another_order_of_summation_is_arithmetic_and_a_tolerance_can_accept_it() {
    let scene = Scene::recorded();
    // Lines move, a function is renamed, and a draw goes into a helper, all at the same time.
    scene.change(
        "def render(seed):",
        "def stack(rng):\n    return rng.random((8, *SHAPE), np.float32)\n\ndef paint(seed):",
    );
    scene.change("layers = rng.random((8, *SHAPE), np.float32)", "layers = stack(rng)");
    scene.change(": render}", ": paint}");
    let report = scene.verify(&[]);
    assert_outcome(&report, 0, "same", None);
    assert_eq!(report["changes"]["draw"], json!(null));

    scene.change(SUM, REVERSED_SUM);
    let report = scene.verify(&["--tolerance", "1e-9"]);
    assert_outcome(&report, 1, "drifted", Some("arithmetic"));
    let worst = &report["changes"]["renders"][0]["worst"];
    assert!(worst["looks_like"] == "rounding" && worst["largest"].as_f64().unwrap() < 1e-6);
    assert_outcome(&scene.verify(&["--tolerance", "1e-6"]), 0, "tolerated", Some("arithmetic"));
}

#[test]
fn a_tolerance_accepts_nothing_that_it_cannot_measure() {
    let scene = Scene::recorded();
    let original = scene.read("render.py");
    for result in
        ["(F)[:3]", "(F).astype(float)", "np.where(grain > 0.99, np.nan, F)", "(F) * np.nan"]
    {
        scene.write("render.py", &original);
        let frames = "sum(layers) / 9 + grain / 9";
        scene.change(frames, &result.replace('F', frames));
        assert_outcome(&scene.verify(&["--tolerance", "1e9"]), 1, "drifted", Some("arithmetic"));
    }
    scene.write("render.py", original.replace(SUM, REVERSED_SUM));
    let kept = fs::read_dir(scene.path("render.toml.frames")).unwrap().map(|it| it.unwrap().path());
    let kept: Vec<_> = kept.filter(|path| path.extension().is_some()).collect();
    fs::copy(&kept[0], &kept[1]).unwrap();
    assert_outcome(&scene.verify(&["--tolerance", "1e9"]), 1, "drifted", Some("arithmetic"));
}

#[test]
fn arithmetic_that_feeds_a_draw_is_not_taken_for_noise() {
    let scene = Scene::with_renderer();
    scene.change("sum(layers) / 9", "rng.normal(sum(layers), 0.1) / 9");
    assert_eq!(scene.gate("record", &[]).code, 0);
    scene.change(SUM, REVERSED_SUM);
    assert_outcome(&scene.verify(&[]), 1, "drifted", Some("arithmetic"));
}

#[test]
fn a_new_leak_fails_even_while_it_leaves_the_frames_alone() {
    let scene = Scene::recorded();
    scene.change("np.random.rand(1000)", "grain *= np.random.rand() < 0.99");
    let report = scene.verify(&["--tolerance", "1e9"]);
    assert_eq!((&report["exit_code"], &report["verdict"]), (&json!(1), &json!("seed-leaky")));
    scene.change("np.random.rand() < 0.99", "np.random.rand(*SHAPE)");
    let report = scene.verify(&["--update"]);
    assert_outcome(&report, 1, "drifted", Some("noise"));
    assert_eq!(report["changes"]["draw"]["after"]["origin"], "unseeded");
}

#[test]
fn a_replaced_model_behind_an_api_is_unknown() {
    let scene = Scene::new();
    let ask = |subcommand, answer, more: &[&str]| {
        let options = [&[subcommand, "--json", "--baseline", BASELINE], more].concat();
        let mut command = scene.probing(&options, &renderer(&python(), "out_of_sight", "client"));
        Run::of(command.env("SERVER", serve(answer))).json()
    };
    assert_outcome(&ask("record", |seed, _| seed, &[]), 0, "recorded", None);
    assert_outcome(&ask("verify", |seed, _| seed, &[]), 0, "same", None);
    let replaced = ask("verify", |seed, _| seed + 1, &["--tolerance", "1e9"]);
    assert_outcome(&replaced, 1, "drifted", Some("unknown"));
}

#[test]
fn draws_from_threads_are_recorded_alike_in_any_order() {
    let scene = Scene::with_renderer();
    scene.change("def render", "def layer(seed):\n    time.sleep(time.time_ns() % 7 / 500)\n    return np.random.default_rng(seed).random(SHAPE)\n\ndef render");
    scene.change(
        "import numpy",
        "import time\nfrom concurrent.futures import ThreadPoolExecutor\nimport numpy",
    );
    scene.change(
        "rng.random((8, *SHAPE), np.float32)",
        "list(ThreadPoolExecutor(8).map(layer, range(seed, seed + 8)))",
    );
    assert_eq!(scene.gate("record", &[]).code, 0);
    scene.change(SUM, REVERSED_SUM);
    assert_outcome(&scene.verify(&[]), 1, "drifted", Some("arithmetic"));
}

#[test]
fn another_distribution_is_noise_even_where_the_draw_takes_an_array() {
    let scene = Scene::with_renderer();
    scene.change("rng.random((8, *SHAPE), np.float32)", "rng.normal(np.zeros((8, *SHAPE)))");
    assert_eq!(scene.gate("record", &[]).code, 0);
    scene.change("rng.normal", "rng.laplace");
    assert_outcome(&scene.verify(&["--tolerance", "100"]), 1, "drifted", Some("noise"));
}

#[test]
fn no_tolerance_applies_to_printed_text() {
    let scene = Scene::new();
    let gate = |options: &[&str], number| {
        let code = format!("import random; print(random.Random({{seed}}).random(), {number})");
        let options = [options, &["--json", "--baseline", BASELINE, "--stdout"]].concat();
        Run::of(&mut scene.probing(&options, &[&python(), "-c", &code])).json()
    };
    assert_outcome(&gate(&["record"], 1000), 0, "recorded", None);
    assert_outcome(&gate(&["verify", "--tolerance=1"], 2000), 1, "drifted", Some("arithmetic"));
}
