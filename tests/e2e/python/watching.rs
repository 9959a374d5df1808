//! The agent sees every draw, and changes nothing.

use std::process::Command;

use serde_json::Value;

use super::{middle_python, oldest_python, python, renderer};
use crate::run::{Run, built};
use crate::scene::Scene;

/// Renders with the agent and, quite apart from seedprobe, without it. Returns the trace.
fn assert_unchanged(python: &str, file: &str, name: &str) -> Value {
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

fn calls(trace: &Value) -> impl Iterator<Item = &Value> {
    trace["streams"].as_array().unwrap().iter().flat_map(|it| it["calls"].as_array().unwrap())
}

#[test]
fn frames_are_bit_identical_with_and_without_the_agent_on_the_newest_and_the_oldest_torch() {
    for (python, release) in [(python(), "2.15"), (oldest_python(), "2.1.")] {
        let trace = assert_unchanged(&python, "with_torch", "everything");
        assert!(trace["torch"].as_str().unwrap().starts_with(release));
        let noise = calls(&trace).filter(|call| call["role"] == "noise");
        let lines: String = noise.map(|call| call["site"]["text"].to_string()).collect();
        for part in
            "torch.rand( randn_like checkpoint( gumbel randperm multinomial Beta jitter".split(' ')
        {
            assert!(lines.contains(part), "no draw at `{part}` under {release}: {lines}");
        }
    }
    assert_unchanged(&python(), "with_numpy", "every_kind_of_generator");
}

#[test]
fn compiled_code_gives_the_same_frames_and_its_draws_are_seen() {
    let trace = assert_unchanged(&python(), "with_torch", "compiled");
    let in_compiled =
        |call: &&Value| call["role"] == "noise" && call["site"]["function"] == "jitter";
    assert!(calls(&trace).any(|call| in_compiled(&call)), "{trace:#}");
}

#[test]
fn python_random_in_compiled_code_breaks_the_graph_only_where_it_would_unwatched() {
    for python in [middle_python(), python()] {
        assert_unchanged(&python, "with_torch", "compiled_around_python_random");
    }
}

#[test]
fn the_users_own_sitecustomize_still_runs_and_nothing_is_imported_early() {
    let scene = Scene::new();
    scene.write("site/sitecustomize.py", "MARK = 'theirs'");
    let code = "import sys, sitecustomize; assert 'numpy' not in sys.modules; print(sitecustomize.MARK, {seed})";
    let run =
        Run::of(scene.checking(&["--stdout"], &[&python(), "-c", code]).env("PYTHONPATH", "site"));
    assert_eq!((run.code, &run.json()["watched"]), (0, &true.into()), "{run:#?}");
}

#[test]
fn a_tch_program_with_one_more_line_is_watched_as_a_command() {
    let check = |options, case: &str, seed: &str| {
        Scene::new().check(options, &[&*built("examples/watched"), case, seed, "{out}"])
    };
    check(&[], "overwritten", "{seed}")
        .assert_answer("seed-ignored", &[("overwritten", "manual_seed(42)")]);
    check(&[], "feed-forward", "{seed}").assert_answer("deterministic", &[]);
    check(&["--inject-seed"], "sound", "none").assert_answer("seed-sensitive", &[]);
    let scene = Scene::new();
    let mut alone = Command::new(built("examples/watched"));
    assert_eq!(Run::of(alone.args(["sound", "1", "."]).current_dir(scene.path("."))).code, 0);
}
