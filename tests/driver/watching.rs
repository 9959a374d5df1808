//! Assertions on what the agent sees, and on what it says that it cannot see.

use std::process::Command;

use serde_json::{Value, json};

use crate::programs::renderer;
use crate::run::Run;
use crate::scene::Scene;

/// Renders with the agent and, quite apart from seedprobe, without it. Returns the trace.
pub fn assert_unchanged(python: &str, file: &str, name: &str) -> Value {
    let (scene, words) = (Scene::new(), renderer(python, file, name));
    let with_cache = |command: &mut Command| {
        let command = command.env("TORCHINDUCTOR_CACHE_DIR", scene.path("kernels"));
        Run::of(command.env("PYTHONDONTWRITEBYTECODE", "1").env("OMP_NUM_THREADS", "2"))
    };
    let trace = with_cache(scene.command(&["trace", "--json", "--"]).args(&words)).json();
    let plain = words[1..].iter().map(|word| word.replace("{seed}", "1234").replace("{out}", "."));
    assert_eq!(with_cache(Command::new(python).args(plain).current_dir(scene.path("."))).code, 0);
    assert_eq!(trace["frames"], scene.hash(&["frames.npy"])["frames"], "{trace:#}");
    assert_eq!(trace["complete"], true, "{:#}", trace["unseen"]);
    trace
}

pub fn calls(trace: &Value) -> impl Iterator<Item = &Value> {
    trace["streams"].as_array().unwrap().iter().flat_map(|it| it["calls"].as_array().unwrap())
}

/// The report must print the option, and that option must clear the doubt and be named.
#[track_caller]
pub fn assert_needs_trust(check: impl Fn(&[&str]) -> Run, name: &str, cause: &str) {
    let run = check(&[]);
    run.assert_answer("inconclusive", &[]);
    let summary = run.json()["summary"].as_str().unwrap().to_owned();
    assert!(
        summary.contains(cause) && summary.ends_with(&format!("`--trust {name}`")),
        "{summary}"
    );
    assert_eq!(run.json()["untrusted"], json!([name]));
    let run = check(&["--trust", name, "--trust", "never-used"]);
    run.assert_answer("deterministic", &[]);
    assert_eq!(run.json()["trusted"], json!([name]));
}
