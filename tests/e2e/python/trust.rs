//! Other programs and native code withhold `deterministic`, unless they are known or trusted.

use std::process::Command;

use serde_json::json;

use super::{python, renderer, script};
use crate::answers::{answers, check};
use crate::run::{ROOT, Run};
use crate::scene::Scene;
use crate::watching::assert_needs_trust;

answers! {
    programs, "unwatched_code", python:
    converts_a_file_called_noise: "deterministic" within 3;
    encodes_from_a_shell: "deterministic" within 3;
    encodes_under_another_name: "deterministic" within 3;
    asks_git: "deterministic" within 3;
    names_from_bash: "deterministic" within 4;
    spare_workers: "deterministic";
    constant_in_bash: "seed-ignored", "never-applied" at "";
}

#[test]
fn an_unknown_program_or_an_unknown_use_of_ffmpeg_needs_trust() {
    for (name, program, cause) in [
        ("grain_from_a_file", "ffmpeg", "filter"),
        ("grain_from_an_expression", "ffmpeg", "the function random"),
        ("grain_from_a_variable", "ffmpeg", "the filter noise"),
        ("impostor", "git", "the program git"),
        ("started_by_a_fork", "awk", "the program awk"),
    ] {
        assert_needs_trust(|options| check("unwatched_code", name, options), program, cause);
    }
}

#[test]
fn trust_does_not_clear_a_generator_that_was_seen() {
    for (file, name, trusted) in
        [("out_of_sight", "onnx_noise", "onnxruntime"), ("unwatched_code", "pillow_noise", "PIL")]
    {
        assert_eq!(check(file, name, &["--trust", trusted]).json()["verdict"], "seed-ignored");
    }
}

#[test]
fn a_native_extension_needs_trust_only_if_it_runs_and_wherever_it_lies() {
    for folder in ["own", "site-packages"] {
        let scene = Scene::new();
        let library = scene.path(format!("{folder}/grain.so"));
        let code = "import sysconfig; print(sysconfig.get_path('include'), end='')";
        let headers = Run::of(Command::new(python()).args(["-c", code])).stdout;
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", "-I", &headers, "-o"]).arg(&library);
        assert_eq!(Run::of(compile.arg(format!("{ROOT}/tests/fixtures/python/grain.c"))).code, 0);
        let check = |name, options: &[&str]| {
            let mut command = scene.checking(options, &renderer(&python(), "unwatched_code", name));
            Run::of(command.env("PYTHONPATH", folder).env("GRAIN", &library))
        };
        check("imports_an_extension", &[]).assert_answer("deterministic", &[]);
        check("calls_it_in_a_daemon", &[]).assert_answer("inconclusive", &[]);
        assert_needs_trust(|options| check("calls_an_extension", options), "grain", "native code");
        assert_needs_trust(
            |options| check("calls_it_through_ctypes", options),
            "grain.so",
            "native code",
        );
    }
}

#[test]
fn a_probe_file_can_trust_and_a_launcher_still_names_the_programs() {
    let scene = Scene::new();
    let command =
        json!([python(), script("out_of_sight"), "native_child", "--seed={seed}", "--out={out}"]);
    scene
        .write("probe.toml", format!("version = 1\ncommand = {command}\ntrust = ['/usr/bin/awk']"));
    let printed = scene.run(&["check", "probe.toml"]);
    assert!(printed.code == 0 && printed.stdout.contains("trusted: awk"), "{printed:#?}");

    let launched = |options: &[&str]| {
        check("out_of_sight", "native_child", &[options, &["--launcher=env"]].concat())
    };
    assert_needs_trust(launched, "awk", "the program awk");
    check("out_of_sight", "feed_forward_child", &["--launcher=env"])
        .assert_answer("deterministic", &[]);
}
