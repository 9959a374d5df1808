//! No part of the output is skipped in silence, and no file's name moves a frame.

use serde_json::json;

use super::{python, script};
use crate::answers::{answers, check};
use crate::scene::Scene;

answers! {
    table, "odd_outputs", python:
    database_from_a_constant: "seed-ignored" within 8, "overwritten" at "np.random.seed(7)";
    table_from_a_constant: "seed-ignored", "never-applied" at "default_rng(0).random((40";
    waveform_among_the_arrays: "seed-ignored", "never-applied" at "sound=np.random";
    database_from_the_seed: "inconclusive";
    unseeded_table: "seed-ignored", "never-applied" at "np.random.rand(40";
    fixed_database_beside_seeded_frames: "seed-sensitive", "fixed-noise" at "save_database(";
    unseeded_database_beside_seeded_frames: "seed-leaky", "unseeded-draw" at "rand(800)";
    collects_the_new_files: "seed-sensitive";

    forks_a_writer: "seed-ignored" within 8, "never-applied" at "save_later(np.random";
    detaches_a_writer: "seed-ignored", "never-applied" at "default_rng(seed)";
    shell_copies_later: "seed-ignored", "never-applied" at "default_rng(seed)";

    seed_in_a_name: "deterministic" within 3;
    seed_in_a_name_beside_fixed_noise: "seed-ignored", "never-applied" at "default_rng(seed)";
    random_names: "deterministic" within 5, "noise-discarded" at "uuid4()";
    seeded_names_and_fixed_noise: "seed-ignored", "wrong-generator" at "default_rng(seed).normal";
    seed_shuffles_the_files: "seed-sensitive";
}

#[test]
fn logs_are_named_and_withhold_nothing() {
    let run = check("odd_outputs", "writes_a_log", &[]);
    run.assert_answer("deterministic", &[("noise-discarded", "default_rng(seed)")]);
    assert_eq!(run.json()["undecoded"], json!(["log.txt", "settings.json"]));
}

#[test]
fn a_child_that_never_ends_gives_no_pass_unless_it_is_trusted() {
    let run = check("odd_outputs", "leaves_a_daemon", &["--timeout=8"]);
    run.assert_answer("inconclusive", &[]);
    assert!(run.json()["summary"].as_str().unwrap().contains("`--trust tail`"), "{run:#?}");
    check("odd_outputs", "leaves_a_daemon", &["--trust=tail", "--timeout=8"])
        .assert_answer("seed-sensitive", &[]);
}

fn injecting(name: &str) -> [String; 5] {
    [python(), script("odd_outputs"), name.into(), "--out".into(), "{out}".into()]
}

#[test]
fn an_injected_seed_reaches_no_worker() {
    for name in ["forkserver_worker", "spawned_worker", "worker_script"] {
        let run = Scene::new().check(&["--inject-seed"], &injecting(name));
        run.assert_answer("seed-ignored", &[("wrong-generator", "np.random.rand(*SCENE")]);
    }
}

#[test]
fn a_script_with_no_seed_is_told_that_it_repeats_only_once_seeded_and_where() {
    let report = Scene::new().check(&["--inject-seed"], &injecting("draw")).json();
    let injected = &report["injected_seed"];
    assert_eq!(injected["calls"], json!(["numpy.random.seed"]));
    let place = format!("odd_outputs.py:{}", injected["before"]["line"]);
    let summary = report["summary"].as_str().unwrap();
    assert!(summary.starts_with("it repeats only once it is seeded") && summary.ends_with(&place));
    assert!(crate::run::source_line(&injected["before"]).contains("np.random.rand(*SCENE"));
}
