//! What a sweep makes of its numbers.

use std::process::Command;

use serde_json::json;

use super::{METRICS, each, metric};
use crate::programs::{python, script};
use crate::run::{Run, sample};
use crate::scene::Scene;

/// `rare` takes these values by seed, or with a third argument the remedy's; `overall` barely moves.
fn with_data() -> (Scene, serde_json::Value) {
    crate::run::export_models();
    let data = Run::of(Command::new(python()).arg(script("by_scipy"))).json();
    let scene = Scene::training(r#"cp "data/$1$3" "$2/m""#);
    for (suffix, values) in [("", &data["plain"]), ("--ema", &data["remedy"])] {
        for (seed, value) in (1..).zip(values.as_array().unwrap()) {
            let metrics =
                json!({"overall": 900 + seed, "rare": value, "seed": seed, "model": "net"});
            scene.write(format!("data/{seed}{suffix}"), metrics.to_string());
        }
    }
    (scene, data["answers"].clone())
}

#[test]
fn the_statistics_agree_with_scipy_and_the_metric_that_swings_comes_first() {
    let (scene, answers) = with_data();
    let run = scene.sweep(&["--seeds", "1..8", "--variant", "ema=--ema", "--run-dir", "run"]);
    let (report, rare) = (run.json(), metric(&run.json(), "rare"));
    assert_eq!((run.code, each(&report["metrics"], "name")), (0, json!(["rare", "overall"])));
    assert!(answers.as_object().unwrap().len() >= 5, "{answers:#}");
    for (pointer, expected) in answers.as_object().unwrap() {
        let [found, expected] =
            [rare.pointer(pointer).unwrap(), expected].map(|it| it.as_f64().unwrap());
        assert!((found / expected - 1.0).abs() < 1e-6, "{pointer}: {found}, not {expected}");
    }
    assert_eq!([&rare["lowest"]["seed"], &rare["highest"]["seed"]], [7, 4]);
    assert_eq!(rare["variants"][0]["spread"], "narrows");
    assert_eq!(metric(&report, "overall")["variants"][0]["spread"], json!(null));

    scene.run(&["report", "run", "--html", "p.html"]).assert_snapshot("sweep");
    assert_eq!(scene.reader(&["page", "p.html"])["dark"]["dots"], json!([8, 8, 8, 8]));
    scene.write("sweep.json", &run.stdout);
    assert_eq!(scene.reader(&["violations", "sweep", "sweep.json"]), json!([]));
}

#[test]
fn a_limit_passes_only_with_enough_seeds_and_a_metric_that_exists() {
    let (scene, _) = with_data();
    let exit = |seeds, limit| scene.sweep(&["--seeds", seeds, "--max-spread", limit]).code;
    assert_eq!(
        [exit("1..8", "rare=0.5"), exit("1..8", "rare=0.1"), exit("1..3", "rare=0.5")],
        [0, 1, 4]
    );
    let run = scene.sweep(&["--seeds", "1..8", "--max-spread", "rar=0.5"]);
    assert!(run.code == 2 && run.stdout.contains("did you mean `rare`?"), "{run:#?}");
}

#[test]
fn nothing_is_claimed_from_three_seeds() {
    let report = with_data().0.sweep(&["--seeds", "1..3", "--variant", "ema=--ema"]).json();
    let rare = metric(&report, "rare");
    assert_eq!(report["outcome"], "too-few-seeds");
    assert_eq!((&rare["count"], each(&rare["variants"], "name")), (&json!(3), json!(["ema"])));
    assert!(
        [&rare["steadiness"], &rare["seeds_to_average"], &rare["variants"][0]["spread"]]
            .iter()
            .all(|it| it.is_null())
    );
}

#[test]
fn each_source_moves_only_what_hangs_on_it_and_repeats_give_the_floor() {
    let options =
        [&["sweep", "--json", "--seeds=1..5", "--by-source", "--jobs=2"], &METRICS[..]].concat();
    let run = Run::of(
        &mut Scene::new()
            .probing(&options, &[&python(), &script("three_sources"), "{seed}", "{out}"]),
    );
    let report = run.json();
    let sources = ["noise at three_sources.py:13", "data order", "random at three_sources.py:15"];
    assert_eq!(each(&report["sources"], "name"), json!(sources), "{run:#?}");
    for (place, name) in ["of_noise", "of_order", "of_chance"].into_iter().enumerate() {
        let found = metric(&report, name);
        let varies = |spread: &serde_json::Value| spread.as_f64().unwrap() > 0.0;
        let moves = [0, 1, 2].map(|source| varies(&found["sources"][source]["std"]));
        assert_eq!(moves, [0, 1, 2].map(|source| source == place), "{found:#}");
        assert_eq!(varies(&found["noise_floor"]), name == "of_chance");
    }
}

#[test]
fn without_metrics_it_measures_the_frames_and_finds_the_seeds_that_collide() {
    let scene = Scene::training(r#"cp "$(($1 % 3)).npy" "$2""#);
    let ramp = |level: f32| Vec::from_iter((0..4096).map(|it| level + it as f32 / 4096.0));
    (0..3).for_each(|it| scene.floats(&format!("{it}.npy"), "64, 64", &ramp(it as f32)));
    let options = ["sweep", "--json", "--seeds=1..4", "--html=p.html"];
    let report =
        Run::of(&mut scene.probing(&options, &["sh", "train.sh", "{seed}", "{out}"])).json();
    assert_eq!(
        (&report["frames"]["collisions"], &report["frames"]["between_repeats"]),
        (&json!([[1, 4]]), &json!(0.0))
    );
    // The six pairs of levels 1, 2, 0 and 1 are 1, 1, 0, 2, 1 and 1 apart.
    let found = report["frames"]["between_seeds"].as_f64().unwrap() / (8.0_f64 / 6.0).sqrt();
    assert!((found - 1.0).abs() < 0.15, "{found}");
    assert_eq!(scene.reader(&["page", "p.html"])["light"]["sheet"], 4);
}

#[test]
fn a_model_is_scored_on_the_pictures_that_it_returns() {
    let score = "sh -c 'ls \"$0\"/*.png | wc -l' {out}";
    let run = Run::on_cpu(&[
        "sweep",
        "--json",
        "--seeds=1,2",
        "--repeats=1",
        "--score",
        score,
        &sample("overwritten"),
    ]);
    assert_eq!(metric(&run.json(), "score")["mean"], 8.0, "{run:#?}");
    assert_eq!(run.json()["frames"]["collisions"], json!([[1, 2]]));
}

#[test]
fn one_seed_that_collapses_does_not_prove_a_remedy() {
    let scene = Scene::training(r#"[ "$1$3" = 3 ] && echo 0.1 > "$2/m" || echo 0.9$1 > "$2/m""#);
    let report = scene.sweep(&["--seeds=1..9", "--variant=lucky=x"]).json();
    let lucky = &metric(&report, "score")["variants"][0];
    assert!(
        lucky["std_ratio"]["high"].as_f64().unwrap() < 1.0 && lucky["spread"].is_null(),
        "{lucky:#}"
    );
}
