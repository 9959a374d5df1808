//! Renderers written in Rust.

use std::process::Command;

use crate::run::{Run, built};
use crate::scene::Scene;

#[test]
fn the_sample_sampler_is_sound() {
    let run = Run::check(&["probes/rust-sampler.toml"]);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!((run.code, run.renders(), run.loads()), (0, 3, 2));
}

#[test]
fn a_seed_from_the_clock_is_ignored_however_fast_the_render() {
    let run = Run::check_rust("clock-seed", &[]);
    run.assert_answer("seed-ignored", &[("overwritten", "now.as_secs()")]);
    assert_eq!(run.json()["streams"][1]["origin"], "unseeded");
}

#[test]
fn draws_on_two_threads_are_all_counted_and_leave_no_gap() {
    let run = Run::check_rust("threads", &[]);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(run.json()["streams"][1]["draws"], 401);
    assert!(!run.stdout.contains("unobserved") && run.stdout.contains("several threads"));
}

#[test]
fn the_rand_crate_is_watched_beside_libtorch() {
    let sound = Run::check_rust("rand-seeded", &[]);
    sound.assert_answer("seed-sensitive", &[]);
    assert_eq!(sound.renders(), 3);
    Run::check_rust("rand-constant", &[])
        .assert_answer("seed-ignored", &[("wrong-generator", "seed_from_u64(42)")]);
    Run::check_rust("rand-unseeded", &[])
        .assert_answer("seed-leaky", &[("unseeded-draw", "thread_rng()")]);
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
