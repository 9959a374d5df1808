//! `diff` on two run directories.

use std::fs;

use super::{ADDED_DRAW, FIRST_DRAW, REVERSED_SUM, SUM};
use crate::run::Run;
use crate::scene::Scene;

fn check(scene: &Scene, options: &[&str]) {
    let run = Run::of(&mut scene.on_renderer(&[&["check", "--run-dir"], options].concat()));
    assert_eq!(run.code, 0, "{run:#?}");
}

#[test]
fn runs_are_compared_as_a_baseline_is_wherever_they_have_been_moved() {
    let scene = Scene::with_renderer();
    check(&scene, &["first"]);
    fs::rename(scene.path("first"), scene.path("a")).unwrap();
    check(&scene, &["again"]);
    assert!(scene.diff(&["a", "again"])["same"] == true);

    scene.change(SUM, REVERSED_SUM);
    check(&scene, &["reversed"]);
    let report = scene.diff(&["a", "reversed", "--heatmap", "maps"]);
    assert!(report["drift"] == "arithmetic" && report["same"] == false);
    assert!(scene.path("maps/seed-5681/heatmap-0003.png").exists());
    assert!(scene.diff(&["a", "reversed", "--tolerance", "1e-6"])["same"] == true);
    // Frames that were swapped in afterwards are not the run's.
    for trial in ["01", "02"] {
        let [from, to] =
            ["a", "reversed"].map(|it| scene.path(format!("{it}/trials/{trial}/out/frames.npy")));
        fs::copy(from, to).unwrap();
    }
    assert!(scene.diff(&["a", "reversed", "--tolerance", "1e-6"])["same"] == false);

    scene.change(FIRST_DRAW, ADDED_DRAW);
    check(&scene, &["added"]);
    let report = scene.diff(&["added", "a", "--tolerance", "1e9"]);
    assert!(report["drift"] == "noise" && report["changes"]["draw"]["change"] == "removed");

    check(&scene, &["others", "--seeds", "1,2"]);
    scene.run(&["diff", "a", "others"]).assert_error(2, &["no seed in common"]);
    scene.run(&["diff", "a", "a/trials/01/out"]).assert_error(2, &["not a run directory"]);
    fs::remove_file(scene.path("others/report.json")).unwrap();
    scene.run(&["diff", "a", "others"]).assert_error(2, &["did not finish"]);
}

#[test]
fn a_renderers_own_report_does_not_make_its_folder_a_run() {
    let scene = Scene::new();
    for folder in ["a", "b"] {
        scene.frames(folder, [1]);
        scene.write(format!("{folder}/report.json"), r#"{"schema": 1, "loss": 0.5}"#);
    }
    assert!(scene.diff(&["a", "b"])["same"] == true);
}

#[test]
fn a_run_that_does_not_repeat_is_never_tolerated() {
    let scene = Scene::with_renderer();
    assert_eq!(Run::of(&mut scene.on_renderer(&["check", "--run-dir", "a"])).code, 0);
    scene.change("grain / 9", "grain / 9 + np.float32(__import__('time').time_ns() % 9973 / 1e7)");
    assert_eq!(Run::of(&mut scene.on_renderer(&["check", "--run-dir", "b"])).code, 1);
    assert_eq!(scene.diff(&["a", "b", "--tolerance", "0.1"])["same"], false);
}
