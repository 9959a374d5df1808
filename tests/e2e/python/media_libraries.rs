//! Native libraries for media and text, which count as noise only where they can make any.

use std::path::PathBuf;

use serde_json::json;

use crate::programs::script;
use crate::run::{ROOT, Run};
use crate::scene::Scene;

/// The folder of the real ffmpeg, which has ffplay beside it.
fn ffmpegs_folder() -> PathBuf {
    let path = format!("{}:{ROOT}/.tools/bin", std::env::var("PATH").unwrap());
    let mut found = std::env::split_paths(&path).flat_map(|it| it.join("ffmpeg").canonicalize());
    found.next().unwrap().parent().unwrap().to_owned()
}

fn check(name: &str) -> Run {
    let (scene, folder) = (Scene::new(), ffmpegs_folder());
    assert!(folder.join("ffplay").exists(), "there is no ffplay in {folder:?}");
    let call = format!("--call={}:{name}", script("media_libraries"));
    let mut command = scene.checking(&[&call], &[""; 0]);
    command.env("PYTHONPATH", format!("{ROOT}/target/extras"));
    command.env("PATH", format!("{}:{}", std::env::var("PATH").unwrap(), folder.display()));
    // torchcodec needs ffmpeg's libraries.
    Run::of(command.env("LD_LIBRARY_PATH", folder.with_file_name("lib")))
}

#[test]
fn decoding_tokenising_and_looking_for_a_player_add_no_noise() {
    for name in ["pyav", "torchcodec", "moviepy", "sentencepiece"] {
        check(name).assert_answer("deterministic", &[]);
    }
}

#[test]
fn a_filter_and_sampled_tokens_may() {
    for (name, trustable) in
        [("pyav_with_grain", json!(["av"])), ("sentencepiece_with_sampling", json!([]))]
    {
        let report = check(name).json();
        assert_eq!(
            [&report["verdict"], &report["untrusted"]],
            [&json!("inconclusive"), &trustable]
        );
    }
}

fn check_video(way: &str) -> Run {
    let python = format!("{ROOT}/.venv/bin/python");
    let command = [&*python, &script("encodes"), way, "{seed}", "{out}"];
    let scene = Scene::new();
    Run::of(scene.checking(&[""; 0], &command).env("PYTHONPATH", format!("{ROOT}/target/extras")))
}

#[test]
fn an_encoder_that_does_not_repeat_is_named_and_costs_no_search() {
    let (steady, unsteady) = (check_video("steady"), check_video("unsteady"));
    steady.assert_answer("seed-sensitive", &[]);
    unsteady.assert_answer("seed-sensitive", &[("unsteady-encoder", "stream.encode")]);
    assert_eq!((unsteady.code, unsteady.renders()), (0, steady.renders()));
    check_video("leaky").assert_answer("seed-leaky", &[("unseeded-draw", "randint")]);
}
