//! Each mistake in a command or a call is named, with what to change.

use std::process::Command;

use super::{python, script};
use crate::run::Run;
use crate::scene::Scene;

#[test]
fn a_command_that_cannot_be_probed_says_what_to_change() {
    let scene = Scene::new();
    scene.write("config.yaml", "seed: {sed}");
    scene.write("plain.yaml", "seed: {seed}");
    for (options, words, parts) in [
        ("", "true {out}", &["no way to receive the seed", "--inject-seed"][..]),
        ("", "true {seed}", &["where the frames go", "--output"]),
        ("", "true {seed} {output}", &["did you mean `{out}`"]),
        ("", "true {seed} {template}", &["--template FILE"]),
        ("--template plain.yaml", "true {out}", &["put {template} in it"]),
        ("--template config.yaml", "true {template}", &["config.yaml", "`{seed}`"]),
        ("", "true {seed} {out}", &["without writing to", "--output"]),
        ("--stdout", "true {seed}", &["printed nothing"]),
        ("", "touch {out}/{seed}.txt", &["side file", "--stdout"]),
        ("--inject-seed", "true {out}", &["needs a Python"]),
        ("", "no-such-program {seed} {out}", &["cannot run no-such-program"]),
        ("--device cuda", "true {seed} {out}", &["no CUDA device"]),
        ("--arg a=1", "true {seed} {out}", &["not for a command"]),
        ("--call a.py:f", "true", &["not both"]),
        ("--call a.py:f --stdout", "", &["`--stdout` is for a command"]),
        ("--call a.py", "", &["FILE.py:FUNCTION"]),
        ("--call a.py:f", "", &["a.py does not exist"]),
        ("--call with_numpy:absent", "", &["has no `absent`", "global_seed"]),
        ("--call with_numpy:feed_forward --arg step=1", "", &["no argument `step`"]),
        ("--call out_of_sight:pool", "", &["--arg method=VALUE"]),
        ("--call with_numpy:latents --python absent", "", &["cannot find absent"]),
        ("--call with_torch:with_generator --device cuda", "", &["cannot run on cuda"]),
        ("infer.py", "", &["is a Python program"]),
        ("probe.toml.txt", "", &["rename it"]),
    ] {
        let [options, words] = [options, words].map(|it| Vec::from_iter(it.split_whitespace()));
        scene.check(&options, &words).assert_error(2, parts);
    }
    scene.check(&[], &["python render.py {seed} {out}"]).assert_error(2, &["drop its quotes"]);
}

#[test]
fn a_python_without_torch_is_named() {
    let scene = Scene::new();
    let mut venv = Command::new(python());
    assert!(
        venv.args(["-m", "venv", "--without-pip"])
            .arg(scene.path("bare"))
            .status()
            .unwrap()
            .success()
    );
    scene.write("model.pt2", "");
    scene
        .check_target(&["model.pt2", "--python", "bare"])
        .assert_error(2, &["bare/bin/python has no torch", "--python"]);
    let run = scene.check(&[], &["bare/bin/python", "-c", "import torch", "{seed}", "{out}"]);
    run.assert_error(2, &["has no torch"]);
}

#[test]
fn secrets_reach_neither_a_report_nor_the_run_directory() {
    let secrets =
        ["--token", "t0p-first", "-H", "Authorization: Bearer t0p-second", "KEY=t0p-third"];
    let (scene, python) = (Scene::new(), python());
    let run = |code: &str| {
        let words = [&[&*python, "-c", code, "{seed}"][..], &secrets].concat();
        let run = Run::of(scene.checking(&["--stdout"], &words).env("MY_API_KEY", "t0p-fourth"));
        assert!(!format!("{run:?}").contains("t0p-"), "{run:#?}");
        run
    };
    assert_eq!(run("import sys; print(sys.argv[1])").code, 0);
    let call = format!("--call={}:takes_no_seed", script("with_numpy"));
    scene.check_target(&[&call, "--arg", "token=t0p-fifth"]).assert_error(2, &["token"]);
    let mut grep = Command::new("grep");
    assert_eq!(Run::of(grep.args(["-r", "t0p-"]).arg(scene.path(".seedprobe"))).code, 1);
    run("import os, sys; sys.exit(str(sys.argv) + os.environ['MY_API_KEY'])")
        .assert_error(3, &["[hidden]"]);
}
