//! The ways in which real renderers get their seed and leave their frames.

use std::fs;

use serde_json::json;

use super::{python, renderer, script};
use crate::run::{ROOT, Run};
use crate::scene::Scene;

fn with_config(scene: &Scene, more: &str, options: &[&str]) -> Run {
    scene.write("my config.json", format!(r#"{{"sampler": {{"seed": {{seed}}}}{more}}}"#));
    let words = [&python(), &script("writes_files"), "{template}"];
    scene.check(&[&["--template", "my config.json"], options].concat(), &words)
}

#[test]
fn a_template_takes_any_u64_and_only_the_new_files_are_judged_on_pixels_alone() {
    let scene = Scene::new();
    scene.frames("results/earlier", [0]);
    let seeds = "18446744073709551615,9223372036854775808";
    let run =
        with_config(&scene, "", &["--output", "results", "--exclude", "*.prof", "--seeds", seeds]);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(run.json()["trials"][1]["seed"], u64::MAX);
    assert_eq!(run.json()["frame_verdicts"].as_array().unwrap().len(), 4);
    // The renders' files are gone again, and the earlier one is where it was.
    assert_eq!(scene.hash(&["results/**/*.png"])["frames"].as_array().unwrap().len(), 1);
    assert_eq!(fs::read_dir(scene.path("results")).unwrap().count(), 1);
}

#[test]
fn a_plain_sound_track_is_no_fault_and_fixed_noise_is_weighed_in_lossy_video_too() {
    let (scene, glob) = (Scene::new(), ["--output", "results/*/*.mp4"]);
    let run = with_config(&scene, r#", "video": 1"#, &glob);
    run.assert_answer("seed-sensitive", &[("frames-unmoved", "")]);
    let note = &run.json()["findings"][0];
    assert_eq!(note["level"], "note");
    assert_eq!(note["message"], "the seed does not move the sound");
    let run = with_config(&scene, r#", "video": 1, "grain": 1"#, &glob);
    run.assert_answer(
        "seed-sensitive",
        &[("fixed-noise", "default_rng(0)"), ("frames-unmoved", "")],
    );
    assert!(run.json()["seed_share"].as_f64().unwrap() < 1.0);
}

#[test]
fn stale_output_is_an_error() {
    let run = with_config(&Scene::new(), r#", "keep": 1"#, &["--output", "results/*/*.png"]);
    run.assert_error(2, &["stale", "results/*/*.png", "seed 0"]);
}

#[test]
fn a_seed_is_injected_into_a_program_that_takes_none() {
    let words = |name| [python(), script("with_numpy"), name, "--out".into(), "{out}".into()];
    let check = |name: &str| Scene::new().check(&["--inject-seed"], &words(name.into()));
    check("never_seeded").assert_answer("seed-sensitive", &[]);
    check("constant_seed").assert_answer("seed-ignored", &[("wrong-generator", "RandomState(0)")]);
}

#[test]
fn python_is_followed_behind_a_shell_script_and_a_console_script() {
    let scene = Scene::new();
    let console = format!(
        "#!{}\nimport command_line, with_numpy\ncommand_line.main(vars(with_numpy))\n",
        python()
    );
    scene.executable("render", &console);
    let wrapper = "#!/bin/sh\nset -e # a note\ncd \"$(dirname \"$0\")\"\nexport PYTHONPATH=.:$PYTHONPATH\n./render \"$@\" 2>&1\necho done\n";
    scene.executable("run.sh", wrapper);
    let check = |name| scene.check(&[], &["./run.sh", name, "--seed={seed}", "--out={out}"]);
    check("overwritten").assert_answer("seed-ignored", &[("overwritten", "np.random.seed(42)")]);
    check("feed_forward").assert_answer("deterministic", &[]);
    scene.executable("run.sh", &format!("{wrapper}awk 'BEGIN {{ print 1 }}'\n"));
    check("feed_forward").assert_answer("inconclusive", &[]);
}

#[test]
fn placeholders_are_filled_for_each_argument_with_no_shell_between() {
    let (scene, odd) = (Scene::new(), "a b; $(touch sprung) `x` '\"é {{seed}}");
    let code = "import sys; print(sys.argv[1:])";
    let run = scene.check(
        &["--stdout", "--run-dir", "ev"],
        &[&python(), "-c", code, odd, "{seed}", "{device}"],
    );
    assert_eq!(run.code, 0, "{run:#?}");
    let printed = fs::read_to_string(scene.path("ev/trials/01/stdout")).unwrap();
    assert_eq!(printed, "['a b; $(touch sprung) `x` \\'\"é {seed}', '5681', 'cpu']\n");
    assert!(!scene.path("sprung").exists());
}

#[test]
fn all_of_it_can_be_written_in_a_probe_file() {
    let scene = Scene::new();
    scene.write("probes/config.json", r#"{"sampler": {"seed": {seed}}, "grain": 1}"#);
    let (python, files) = (json!(python()), json!(script("writes_files")));
    let probes = [
        format!(
            "command = [{python}, {files}, '{{template}}']\ntemplate = 'config.json'\noutput = 'results'\nexclude = ['*.prof']\nexpect = 'seed-sensitive'\nfindings = ['fixed-noise']"
        ),
        format!(
            "command = [{python}, '-c', 'import random; print(random.random())']\ninject_seed = true\nstdout = true\nranks = 'same'\nexpect = 'inconclusive'"
        ),
        format!(
            "call = 'with_numpy:takes_no_seed'\npython = '{ROOT}/.venv'\nargs = {{ scale = 2 }}\nexpect = 'seed-sensitive'"
        ),
    ];
    for (number, probe) in probes.iter().enumerate() {
        scene.write(format!("probes/{number}.toml"), format!("version = 1\n{probe}\n"));
    }
    let run = scene.check_target(&["probes"]);
    assert_eq!((run.code, run.stdout.lines().count()), (0, 3), "{run:#?}");
    scene
        .check(&["probes/0.toml"], &renderer("python", "a", "b"))
        .assert_error(2, &["its own target"]);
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
