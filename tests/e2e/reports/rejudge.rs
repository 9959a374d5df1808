//! `seedprobe report` judges a run again, with other options and without its renderer.

use std::fs;

use serde_json::{Value, json};

use crate::gate::assert_outcome;
use crate::run::Run;
use crate::scene::Scene;

fn report(scene: &Scene, line: &str) -> Run {
    scene.run(&Vec::from_iter(["report", "--json"].into_iter().chain(line.split(' '))))
}

/// The exit code, and the codes of the findings that stand and of the waived ones.
#[track_caller]
fn ruling(scene: &Scene, line: &str) -> Value {
    let run = report(scene, line);
    assert_eq!((run.json()["exit_code"].clone(), &*run.stderr), (json!(run.code), ""));
    let codes = |list: &str| {
        let findings = run.json()[list].as_array().unwrap().clone();
        Vec::from_iter(findings.iter().map(|it| it["code"].clone()))
    };
    json!([run.code, codes("findings"), codes("allowed")])
}

/// With a check of a renderer that has fixed noise beside its seeded noise in `run`, and no renderer.
fn checked(options: &[&str]) -> Scene {
    let scene = Scene::new();
    let source = "import numpy as np\ndef render(seed):\n    grain = np.random.default_rng(7).random((32, 32))\n    \
        return np.random.default_rng(seed).random((32, 32)) + grain\n";
    scene.write("grainy.py", source);
    let run = scene
        .check_target(&[&["--call", "grainy.py:render", "--run-dir", "run"], options].concat());
    assert_eq!(run.json()["verdict"], "seed-sensitive");
    fs::remove_file(scene.path("grainy.py")).unwrap();
    scene
}

#[test]
fn other_options_give_another_ruling_and_leave_the_run_as_it_was() {
    let scene = checked(&["--deny", "fixed-noise"]);
    let stored = scene.read("run/report.json");
    assert_eq!(ruling(&scene, "run"), json!([1, ["fixed-noise"], []]));
    assert_eq!(ruling(&scene, "run --allow fixed-noise"), json!([0, [], ["fixed-noise"]]));
    assert_eq!(ruling(&scene, "run --allow fixed-noise@grainy.py:3")[0], 0);
    assert_eq!(ruling(&scene, "run --allow fixed-noise@grainy.py:4")[0], 1);
    assert_eq!(ruling(&scene, "run --allow fixed-noise --expect deterministic")[0], 1);
    report(&scene, "run --allow weak-seed --deny weak-seed").assert_error(2, &["both allowed"]);
    assert_eq!(scene.read("run/report.json"), stored);
}

#[test]
fn the_verdict_comes_from_the_evidence_and_damaged_evidence_is_said_to_be_so() {
    let scene = checked(&[]);
    let stored = scene.read("run/report.json");
    scene.write("run/report.json", stored.replace("seed-sensitive", "deterministic"));
    assert_eq!(report(&scene, "run").json()["verdict"], "seed-sensitive");

    scene.write("run/report.json", stored);
    for file in ["run/trials/02/events.jsonl", "run/evidence.json"] {
        scene.write(file, "");
        report(&scene, "run --deny fixed-noise").assert_error(1, &[file, "the stored report"]);
    }
}

#[test]
fn a_verify_is_judged_again_and_a_record_is_not() {
    let scene = Scene::with_renderer();

    assert_eq!(scene.gate("record", &["--run-dir", "record"]).code, 0);
    report(&scene, "record --deny weak-seed").assert_error(2, &["whether to write a baseline"]);

    let verified = scene.verify(&["--run-dir", "verify", "--expect", "deterministic"]);
    assert_outcome(&verified, 1, "refused", None);
    assert_eq!(report(&scene, "verify").json(), verified);
    assert_outcome(&report(&scene, "verify --expect seed-sensitive").json(), 0, "same", None);
}

#[test]
fn a_run_of_the_released_version_is_judged_by_its_findings() {
    let scene = Scene::unpacked("written-at-d27b183");
    for (line, expected) in [
        ("runs/warning", json!([0, ["fixed-noise"], []])),
        ("runs/warning --deny fixed-noise", json!([1, ["fixed-noise"], []])),
        ("runs/warning --allow fixed-noise", json!([0, [], ["fixed-noise"]])),
        ("runs/failing --allow overwritten", json!([1, [], ["overwritten"]])),
        ("runs/failing --expect seed-ignored", json!([0, ["overwritten"], []])),
        ("runs/expected --expect seed-sensitive", json!([1, ["overwritten"], []])),
    ] {
        assert_eq!(ruling(&scene, line), expected, "{line}");
    }
    assert_eq!(report(&scene, "runs/folder --expect seed-ignored").code, 1);
    for (run, cause) in [("verify", "was not stored"), ("sweep", "only `check` and `verify`")] {
        report(&scene, &format!("runs/{run} --deny weak-seed")).assert_error(2, &[cause]);
    }
}
