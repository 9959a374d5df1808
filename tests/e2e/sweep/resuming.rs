//! A sweep that is stopped, and trials that run side by side.

use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{METRICS, each, metric, wait_until};
use crate::programs::python;
use crate::run::{Run, SEEDPROBE};
use crate::scene::Scene;

const OPTIONS: [&str; 2] = ["--seeds=1..5", "--run-dir=run"];

/// Seed 3 does `third` the first time that it runs.
fn logging(third: &str) -> Scene {
    Scene::training(&format!(
        r#"printf $1 >> started
        if [ $1 = 3 ] && mkdir once; then {third}; fi
        echo $1 > "$2/m""#
    ))
}

#[test]
fn after_ctrl_c_or_a_kill_it_resumes_without_repeating_a_trial() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let scene = logging("echo $$ > pid.new; mv pid.new pid; exec sleep 600");
        let child =
            scene.sweeping(&OPTIONS).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("seed 3 runs", || scene.path("pid").exists());
        scene.sweep(&OPTIONS).assert_error(2, &["another sweep is running"]);
        kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
        let stopped = child.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&stopped.stderr).contains("--run-dir run"));
        assert_eq!(stopped.status.code(), (signal == Signal::SIGINT).then_some(130));

        let run = scene.sweep(&OPTIONS);
        assert_eq!((run.code, &*scene.read("started")), (0, "123345"), "{run:#?}");
        assert_eq!(metric(&run.json(), "score")["mean"], 3.0);
        let orphan = std::fs::read(format!("/proc/{}/cmdline", scene.read("pid").trim()));
        assert!(orphan.unwrap_or_default().is_empty());
    }
}

#[test]
fn a_failed_seed_stops_no_other_and_alone_is_run_again_with_any_new_ones() {
    let scene = logging("echo out of memory; exit 1");
    let run = scene.sweep(&OPTIONS);
    assert_eq!((run.code, &metric(&run.json(), "score")["count"]), (3, &json!(4)));
    assert!(run.json()["problems"][0]["problem"].as_str().unwrap().contains("out of memory"));
    assert!(run.stderr.contains("1 of 5 trials done, about"), "{}", run.stderr);
    assert_eq!(scene.sweep(&["--seeds=1..6", OPTIONS[1]]).code, 0);
    assert_eq!(scene.read("started"), "1234536");
}

#[test]
fn it_does_not_resume_into_another_command_script_module_or_configuration() {
    let scene = Scene::new();
    let source = "import sys, part\nopen(sys.argv[3], 'a').write('x')\nopen(sys.argv[1] + '/m', 'w').write('1')";
    let files = [("train.py", source), ("part.py", ""), ("config.yaml", ""), ("log", "")];
    files.iter().for_each(|(name, text)| scene.write(name, text));
    let sweep = |more| {
        let words = [&python(), "train.py", "{out}", "--config=config.yaml", "log", "{seed}", more];
        let options = [&["sweep", "--seeds=1,2", "--repeats=1", OPTIONS[1]], &METRICS[..]].concat();
        Run::of(&mut scene.probing(&options, &words))
    };
    assert_eq!(sweep("a").code, 0);
    sweep("b").assert_error(2, &["the command or the model has changed"]);
    for (name, text) in &files[..3] {
        scene.write(name, format!("{text}\n# edited"));
        sweep("a").assert_error(2, &[&format!("{name} has changed")]);
        scene.write(name, text);
    }
    assert_eq!((sweep("a").code, &*scene.read("log")), (0, "xx"));
}

#[test]
fn a_script_that_is_edited_during_a_sweep_ends_it() {
    logging("echo '# edited' >> train.sh")
        .sweep(&OPTIONS)
        .assert_error(2, &["train.sh was edited"]);
}

#[test]
fn each_gpu_has_one_trial_at_a_time_and_both_run_at_once() {
    let scene = Scene::training(
        r#"mkdir busy$CUDA_VISIBLE_DEVICES || exit 1
        touch seen$CUDA_VISIBLE_DEVICES
        until [ -e seen4 ] && [ -e seen6 ]; do sleep 0.05; done
        echo $CUDA_VISIBLE_DEVICES > "$2/m"; rmdir busy$CUDA_VISIBLE_DEVICES"#,
    );
    let run = scene.sweep(&["--seeds=1..6", "--gpus=4,6", "--timeout=60"]);
    assert_eq!((run.code, each(&run.json()["trials"], "seed")), (0, json!([1, 2, 3, 4, 5, 6])));
    let score = metric(&run.json(), "score");
    assert_eq!([&score["lowest"]["value"], &score["highest"]["value"]], [4.0, 6.0]);
}

#[test]
fn a_mended_scorer_is_run_on_the_outputs_that_there_are_and_a_mended_trainer_is_refused() {
    let scene = logging(":");
    let sweep = || {
        let options = ["sweep", "--repeats=1", "--score=sh score.sh", OPTIONS[0], OPTIONS[1]];
        Run::of(&mut scene.probing(&options, &["sh", "-c", "sh train.sh {seed} '{out}'"]))
    };
    scene.write("score.sh", "exit 1");
    assert_eq!(sweep().code, 3);
    scene.write("score.sh", r#"cat "$1/m""#);
    assert_eq!((sweep().code, &*scene.read("started")), (0, "12345"));
    scene.write("train.sh", "");
    sweep().assert_error(2, &["train.sh has changed"]);
}

#[test]
fn the_option_that_resumes_it_can_be_pasted_into_a_shell() {
    for name in ["my runs", "-it's $HOME", "tab\t\"and\"\nline"] {
        let scene = logging("true");
        let first = scene.sweep(&[OPTIONS[0], &format!("--run-dir={name}")]);
        let hint =
            first.stderr.split_once("resume it with `").unwrap().1.split_once('`').unwrap().0;
        let line = format!(
            "\"$0\" sweep --seeds=1..6 --repeats=1 --metrics '{{out}}/m' {hint} -- sh train.sh '{{seed}}' '{{out}}'"
        );
        let mut shell = Command::new("bash");
        let run = Run::of(shell.args(["-c", &line, SEEDPROBE]).current_dir(scene.path(".")));
        assert_eq!((run.code, &*scene.read("started")), (0, "123456"), "{run:#?}");
    }
}

#[test]
fn a_sweep_by_source_says_what_it_will_cost_before_it_estimates_its_time() {
    let scene = Scene::slow();
    let run = Run::of(&mut scene.on_command(&["sweep", "--seeds=1..5", "--by-source"], "sound"));
    let lines = Vec::from_iter(run.stderr.lines().skip(1));
    assert!(lines[0].starts_with("this takes 7 trials, and 5 more for each source"), "{run:#?}");
    assert_eq!((lines[1], scene.renders()), ("1 source of randomness, so 12 trials in all", 12));
    assert!(lines[2..].iter().all(|line| line.contains("of 12 trials done")), "{run:#?}");
}
