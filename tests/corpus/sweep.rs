//! `sweep` on a real training run.

use crate::programs::python;
use crate::run::{ROOT, Run};
use crate::scene::Scene;

#[test]
fn the_sample_fine_tune_has_the_four_usual_sources() {
    let options = [
        "sweep",
        "--json",
        "--seeds=1,2",
        "--by-source",
        "--repeats=2",
        "--jobs=2",
        "--metrics={out}/metrics.json",
    ];
    let program = format!("{ROOT}/sample_models/fine_tune.py");
    let words = [&python(), &program, "--seed={seed}", "--out={out}", "--epochs=1"];
    let run = Run::of(Scene::new().probing(&options, &words).env("OMP_NUM_THREADS", "1"));
    assert_eq!(run.code, 0, "{run:#?}");
    let sources = run.json()["sources"].as_array().unwrap().clone();
    let names: String = sources.iter().map(|it| it["name"].to_string()).collect();
    for name in ["initialisation", "data order", "dropout", "noise at fine_tune.py"] {
        assert!(names.contains(name), "{names}");
    }
}
