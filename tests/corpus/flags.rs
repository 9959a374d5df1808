//! `flags`, on programs that really add with atomics.

use serde_json::{Value, json};

use crate::driver::flags::{BOTH, assert_either_suffices, assert_outcome, setting};
use crate::programs::{oldest_python, python, renderer, script};
use crate::run::{Run, built, source_line};
use crate::scene::Scene;

/// With torch 2.1, which starts twice as fast.
fn racing(name: &str) -> Run {
    Scene::new().flags(&[], &renderer(&oldest_python(), "racing", name))
}

#[test]
fn a_fine_tune_needs_no_seed_and_the_pasted_lines_mend_it() {
    let scene = Scene::new();
    let run = scene
        .flags(&["--output", "ckpt/*.pt", "--run-dir", "run"], &[python(), script("fine_tune")]);
    let report = assert_outcome(&run, 0, "found");
    assert_either_suffices(&report);
    let first = &report["first_difference"];
    assert_eq!([&first["file"], &first["tensor"]], ["ckpt/step-4.pt", "layers.0.table"]);
    assert_eq!([&first["differing"], &first["total"]], [2, 9]);
    let files = walkdir::WalkDir::new(scene.path("run")).into_iter().flatten();
    let copies = files.filter(|it| it.file_name().to_string_lossy().ends_with("step-4.pt"));
    assert_eq!(copies.count(), 4);
    let plans = scene
        .path("run/trials")
        .read_dir()
        .unwrap()
        .flatten()
        .map(|it| it.path().join("plan.json"));
    let mut plans =
        plans.map(|it| serde_json::from_slice::<Value>(&std::fs::read(it).unwrap()).unwrap());
    let tested = plans.find(|it| it["flags"] == report["needed"]).unwrap();
    assert_eq!(tested["flag_lines"], report["paste"]["python"]);
    assert_eq!(setting(&report, "mkldnn-off")["reason"], "no op of oneDNN's ran");

    let lines = report["paste"]["python"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let source = std::fs::read_to_string(script("fine_tune")).unwrap();
    scene.write(
        "mended.py",
        format!("import torch\n{}\n{source}", Vec::from_iter(lines).join("\n")),
    );
    let run = scene.flags(&["--output", "ckpt/*.pt"], &[&python(), "mended.py"]);
    assert_eq!(assert_outcome(&run, 0, "repeats")["needed"], json!([]));
}

#[test]
fn a_setting_that_the_program_sets_back_is_held_and_reported_at_its_line() {
    let report = assert_outcome(&racing("sets_both_back"), 0, "found");
    assert_either_suffices(&report);
    assert!(report["summary"].as_str().unwrap().ends_with("no longer sets it back"));
    for (name, line) in BOTH.into_iter().zip(["algorithms(False)", "set_num_threads(2)"]) {
        assert!(
            source_line(&setting(&report, name)["set_back"][0][0]).contains(line),
            "{report:#}"
        );
    }
}

#[test]
fn what_a_rust_renderer_sets_back_loses_to_a_setting_that_it_leaves_alone() {
    let harness = built("examples/fixture");
    let options =
        ["flags", "--json", "--repeats=3", "--arg=case=backward-race", "--harness", &harness];
    let report = assert_outcome(&Run::on_cpu(&options), 0, "found");
    assert_eq!(report["needed"], json!(["deterministic-algorithms"]));
    let site = &setting(&report, "single-thread")["set_back"][0][0];
    assert!(source_line(site).contains("set_num_threads(2)"), "{report:#}");
}

#[test]
fn a_rare_leak_beside_a_race_is_a_leak() {
    let report = assert_outcome(&racing("blinks"), 1, "seed-leak");
    assert!(source_line(&report["findings"][0]["site"]).contains("random.random()"));
    assert_eq!(report["needed"], json!([]));
}

#[test]
fn where_nothing_suffices_an_op_without_a_deterministic_kernel_is_named() {
    let report = assert_outcome(&racing("reads_the_clock"), 1, "nothing-suffices");
    assert_eq!(report["no_deterministic_kernel"], json!(["put_"]));
}

#[test]
fn a_setting_under_which_the_program_skips_its_work_only_warns() {
    let report = assert_outcome(&racing("skips_a_step_that_raises"), 0, "found");
    assert_eq!(report["no_deterministic_kernel"], json!(["put_"]));
    assert!(!report["notes"].to_string().contains("far from"), "{report:#}");
}
