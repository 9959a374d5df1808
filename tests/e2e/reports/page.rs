//! The HTML page, in Chromium.

use serde_json::{Value, json};

use super::HOSTILE;
use crate::gate::{REVERSED_SUM, SUM};
use crate::run::{ROOT, Run, sample};
use crate::scene::Scene;

/// What it shows in light, once it is known to be sound in light and in dark.
fn open(scene: &Scene, file: &str) -> Value {
    let found = scene.reader(&["page", file]);
    assert_eq!(found["trouble"], json!([]));
    let shade = |scheme: &str, part: &str| found[scheme][part].as_u64().unwrap();
    assert!(shade("light", "background") > 200 && shade("light", "ink") < 60);
    assert!(shade("dark", "background") < 60 && shade("dark", "ink") > 200);
    let page = &found["light"];
    assert!(
        page["broken_images"] == 0 && page["overflowing_nodes"] == 0 && page["too_wide"] == false,
        "{page:#}"
    );
    page.clone()
}

fn strips(page: &Value, field: &str) -> Value {
    page["strips"].as_array().unwrap().iter().map(|strip| strip[field].clone()).collect()
}

#[test]
fn the_page_answers_first_and_shows_where_the_seed_stops() {
    let scene = Scene::new();
    assert_eq!(
        scene
            .run(&[
                "check",
                &format!("{ROOT}/{}", sample("overwritten")),
                "--fresh",
                "--html",
                "p.html"
            ])
            .code,
        1
    );
    let page = open(&scene, "p.html");
    let headings = [
        "FAIL seed-ignored",
        "Findings",
        "Renders",
        "Where the seed goes",
        "Draws by stream",
        "The ledger",
    ];
    assert_eq!(page["headings"], json!(headings));
    assert_eq!(strips(&page, "pictures"), json!([8, 8, 8, 8]));
    assert_eq!(strips(&page, "marked"), json!([[], [], [], [0, 1, 2, 3, 4, 5, 6, 7]]));
    assert_eq!(strips(&page, "maps"), json!([0, 0, 0, 8]));
    assert_eq!(page["faults"], json!(["replaced at ignored.py:32"]));
    assert_eq!(
        (&page["lanes"], &page["guilty"]),
        (&json!([0, 1]), &json!(["torch.manual_seed(42)"]))
    );
}

#[test]
fn a_drift_is_shown_against_the_baseline_even_after_that_is_gone() {
    let scene = Scene::recorded();
    scene.change(SUM, REVERSED_SUM);
    assert_eq!(scene.gate("verify", &["--update", "--run-dir", "run"]).code, 0);
    std::fs::remove_dir_all(scene.path("render.toml.frames")).unwrap();
    assert_eq!(scene.run(&["report", "run", "--html", "p.html"]).code, 0);
    let page = open(&scene, "p.html");
    assert_eq!(
        page["headings"].as_array().unwrap()[..4],
        ["PASS updated", "Findings", "What changed", "Against the baseline"]
    );
    assert_eq!(strips(&page, "pictures").as_array().unwrap()[..4], [4, 4, 4, 4]);
    assert_eq!(strips(&page, "maps").as_array().unwrap()[..4], [0, 4, 0, 4]);
    assert_eq!(page["faults"], json!([]));
}

#[test]
fn names_source_and_logs_stay_text() {
    let scene = Scene::with_probes();
    assert_eq!(scene.check_target(&["probes", "--html", "p.html"]).code, 3);
    let page = open(&scene, "p.html");
    assert_eq!(page["headings"][0], "1 of 3 passed");
    assert!(!page["tags"].as_array().unwrap().contains(&json!("i")));
    for text in [
        format!("probes/1 {HOSTILE}.toml"),
        format!("# {HOSTILE}"),
        format!("ValueError: {HOSTILE}"),
    ] {
        assert!(page["text"].as_str().unwrap().contains(&text), "{text}");
    }
}

#[test]
fn a_thousand_frames_of_pure_noise_take_under_10_mb_and_a_lone_change_is_among_them() {
    let scene = Scene::with_renderer();
    let frames = "rng.integers(0, 256, (1000, 128, 128, 3), np.uint8)";
    scene.change(
        "return sum(layers) / 9 + grain / 9",
        &format!("video = {frames}\n    video[777, :12, :10] = grain[0] * 255\n    return video"),
    );
    let run = Run::of(&mut scene.on_renderer(&["check", "--html", "p.html"]));
    assert_eq!(run.code, 0, "{run:#?}");
    assert!(scene.path("p.html").metadata().unwrap().len() < 10_000_000);
    let page = open(&scene, "p.html");
    assert!(strips(&page, "marked").as_array().unwrap().contains(&json!([777])));
    assert!(strips(&page, "pictures")[0].as_u64().unwrap() >= 24);
}
