//! Files whose names change from render to render, in `check` and in baselines.

use serde_json::Value;

use crate::driver::gate::assert_outcome;
use crate::programs::python;
use crate::scene::Scene;

/// Saves four frames of seeded noise, each under the Python expression `name`, after the line `edit`.
fn renderer(name: &str, edit: &str) -> Scene {
    let scene = Scene::new();
    let source = format!(
        "import os, random, sys, tempfile, uuid, numpy as np
frames = list(np.random.default_rng(int(sys.argv[1])).random((4, 9, 9)))
{edit}
os.chdir(sys.argv[2])
for index, frame in enumerate(frames):
    np.save({name}, frame)
"
    );
    scene.write("render.py", source);
    scene
}

fn run(scene: &Scene, action: &[&str]) -> Value {
    scene
        .run(&[action, &["--json", "--", &python(), "render.py", "{seed}", "{out}"]].concat())
        .json()
}

#[test]
fn random_names_move_no_frame() {
    for name in
        ["str(uuid.uuid4())", "tempfile.mktemp(dir='.')", "tempfile.mkdtemp(dir='.') + '/a'"]
    {
        let report = run(&renderer(name, ""), &["check"]);
        assert_eq!(report["verdict"], "seed-sensitive", "{report:#}");
        assert!(report["exit_code"] == 0 && report["trials"].as_array().unwrap().len() <= 5);
    }
}

#[test]
fn a_leak_is_found_under_random_names_and_a_shuffle_under_steady_ones() {
    let shuffle = "frames *= 3; random.shuffle(frames)";
    for (name, edit) in [
        ("uuid.uuid4().hex", "frames[2] += np.random.rand(9, 9)"),
        ("f'{sys.argv[1]}-{index}'", shuffle),
        ("f'{uuid.uuid4().hex}_{index}'", shuffle),
    ] {
        let report = run(&renderer(name, edit), &["check"]);
        assert_eq!(report["verdict"], "seed-leaky", "{report:#}");
        assert_eq!(report["findings"][0]["site"]["text"], edit, "{report:#}");
    }
}

#[test]
fn a_baseline_of_random_names_verifies_and_shows_which_frame_changed() {
    let scene = renderer("uuid.uuid4().hex", "#edit");
    assert_outcome(&run(&scene, &["record", "--baseline=b.toml"]), 0, "recorded", None);
    assert_outcome(&run(&scene, &["verify", "--baseline=b.toml"]), 0, "same", None);
    scene.replace("render.py", "#edit", "frames[1] += 1e-9");
    let report = run(&scene, &["verify", "--baseline=b.toml", "--tolerance=1e-8"]);
    assert_outcome(&report, 0, "tolerated", Some("arithmetic"));
    assert_eq!(report["changes"]["renders"][0]["changed"].as_array().unwrap().len(), 1);
}

#[test]
fn a_baseline_holds_frames_to_their_index_and_has_no_names_that_it_does_not_need() {
    for (name, has_names) in
        [("f'{uuid.uuid4().hex}_{index}'", true), ("f'{os.getpid()}_{index}'", false)]
    {
        let scene = renderer(name, "#edit");
        assert_outcome(&run(&scene, &["record", "--baseline=b.toml"]), 0, "recorded", None);
        assert_eq!(scene.read("b.toml").contains("names = "), has_names);
        scene.replace("render.py", "#edit", "frames.reverse()");
        assert_eq!(run(&scene, &["verify", "--baseline=b.toml"])["outcome"], "drifted");
    }
}
