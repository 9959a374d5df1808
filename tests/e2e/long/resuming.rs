//! Runs that are killed, and go on in the same run directory.

use std::process::{Command, Stdio};

use super::steady_part;
use crate::programs::python;
use crate::run::{Run, wait_until};
use crate::scene::Scene;

/// Kills the run in each of its renders in turn, and gives the whole run and each resumed one.
fn killed_in_each_render(command: impl Fn(&Scene) -> Command) -> (Run, Vec<(Run, usize)>) {
    let scene = Scene::slow();
    let whole = Run::of(&mut command(&scene));
    let resumed = (1..=whole.renders()).map(|render| {
        let scene = Scene::slow();
        scene.kill_in(render, &mut command(&scene));
        (Run::of(&mut command(&scene)), scene.renders())
    });
    let resumed = resumed.collect();
    (whole, resumed)
}

fn assert_resumes_alike(command: impl Fn(&Scene) -> Command) -> Run {
    let (whole, resumed) = killed_in_each_render(command);
    for (run, renders) in resumed {
        assert_eq!(steady_part(&run), steady_part(&whole));
        assert_eq!(renders, whole.renders() + 1, "only the killed render is made again");
    }
    whole
}

#[test]
fn a_check_that_is_killed_in_any_render_resumes_to_the_same_report() {
    let whole = assert_resumes_alike(|scene| scene.on_command(&["check"], "leaky"));
    assert_eq!(whole.json()["verdict"], "seed-leaky");
}

#[test]
fn so_does_one_of_fixed_noise_and_a_record() {
    assert_eq!(assert_resumes_alike(|scene| scene.on_command(&["check"], "overwritten")).code, 1);
    let record = |scene: &Scene| scene.on_command(&["record", "--baseline=b.toml"], "sound");
    assert_eq!(assert_resumes_alike(record).code, 0);
}

#[test]
fn so_does_a_comparison_that_lends_noise() {
    let compare = |scene: &Scene| {
        let options = ["compare", "--json", "--run-dir=run", "--vary=skip=0,5"];
        scene.probing(&options, &[&python(), "slow.py", "shifted", "{seed}", "{out}", "{skip}"])
    };
    let whole = assert_resumes_alike(compare);
    assert_eq!(whole.json()["drift"], "noise");

    let scene = Scene::slow();
    let run = scene.interrupt_in(5, &mut compare(&scene));
    assert!(run.stderr.contains("proved: skip=5 differs"), "{run:#?}");
    assert_eq!([&run.json()["outcome"], &run.json()["stopped"]], ["differs", "interrupt"]);
    let [ended, again] = [(); 2].map(|()| Run::of(&mut compare(&scene)));
    assert_eq!((steady_part(&ended), again.json()), (steady_part(&whole), ended.json()));
    assert!(!scene.path("run/loans").exists());
}

#[test]
fn a_loaded_renderer_gets_the_same_answer_and_its_second_call_is_still_tested() {
    for name in ["sound", "leaky", "second_call_differs"] {
        let (whole, resumed) = killed_in_each_render(|scene| scene.on_call(&["check"], name));
        for (run, renders) in resumed {
            let answer = |run: &Run| {
                let report = run.json();
                let findings = report["findings"].as_array().unwrap().iter();
                let findings =
                    Vec::from_iter(findings.map(|it| (it["code"].clone(), it["site"].clone())));
                (run.code, report["verdict"].clone(), findings)
            };
            assert_eq!(answer(&run), answer(&whole));
            // Besides the killed render, it takes up to two to show that the new process is like the old.
            assert!(renders <= whole.renders() + 4, "{name}: {renders} {run:#?}");
        }
    }
}

#[test]
fn it_refuses_and_loses_nothing_if_an_input_has_changed() {
    let scene = Scene::slow();
    scene.write("prompt.txt", "a cat");
    let check = |options: &[&str], name| scene.on_command(&[&["check"], options].concat(), name);
    scene.kill_in(3, &mut check(&[], "with_a_prompt"));

    let refuses = |command: &mut Command, cause: &str| Run::of(command).assert_error(2, &[cause]);
    refuses(&mut check(&[], "sound"), "the command or the model has changed");
    refuses(&mut check(&["--thorough"], "with_a_prompt"), "an option that chooses the renders");
    refuses(check(&[], "with_a_prompt").env("STYLE", "oil"), "the variable STYLE has changed");
    refuses(&mut scene.on_command(&["record", "--baseline=b"], "with_a_prompt"), "holds a check");
    refuses(&mut scene.on_command(&["sweep"], "with_a_prompt"), "is not empty");
    for (file, old, new) in [("prompt.txt", "cat", "dog"), ("slow.py", "600", "601")] {
        scene.replace(file, old, new);
        refuses(&mut check(&[], "with_a_prompt"), &format!("{file} has changed"));
        scene.replace(file, new, old);
    }

    let run = Run::of(
        check(&["--max-time=500", "--deny=fixed-noise"], "with_a_prompt").env("SLURM_JOB_ID", "9"),
    );
    assert_eq!((run.code, scene.renders()), (0, 4), "{run:#?}");
    let again = Run::of(&mut check(&[], "with_a_prompt"));
    assert_eq!((again.code, scene.renders()), (0, 4));
}

#[test]
fn it_refuses_after_an_upgrade_of_a_package_and_beside_a_run_that_goes_on() {
    let scene = Scene::slow();
    scene.write("packages/grain.py", "");
    scene.write("packages/grain-1.0.dist-info/METADATA", "Version: 1.0");
    scene.replace("slow.py", "CALLS = 0", "CALLS = 0\nimport grain");
    let check = || {
        let mut command = scene.on_command(&["check"], "sound");
        command.env("PYTHONPATH", scene.path("packages"));
        command
    };
    let mut running = scene.hanging_in(2, &mut check());
    Run::of(&mut check()).assert_error(2, &["another seedprobe is running there"]);
    running.kill().unwrap();
    running.wait().unwrap();
    std::fs::rename(
        scene.path("packages/grain-1.0.dist-info"),
        scene.path("packages/grain-1.1.dist-info"),
    )
    .unwrap();
    Run::of(&mut check()).assert_error(2, &["the package grain-1.0 has changed"]);
}

#[test]
fn a_folder_of_probes_resumes_each() {
    let scene = Scene::slow();
    for name in ["a", "b"] {
        let command = format!("command = {:?}", [&python(), "slow.py", "sound", "{seed}", "{out}"]);
        scene.write(format!("{name}.toml"), format!("version = 1\n{command}\n"));
    }
    let elsewhere = Scene::new();
    let run_dir = format!("--run-dir={}", elsewhere.path("run").display());
    let check = || scene.checking(&[".", &run_dir], &[""; 0]);
    scene.kill_in(5, &mut check());
    let run = Run::of(&mut check());
    assert_eq!((run.code, run.stdout.lines().count(), scene.renders()), (0, 2, 7), "{run:#?}");
}

#[test]
fn it_refuses_once_there_is_something_where_the_renders_found_nothing() {
    let scene = Scene::slow();
    scene.write("extras/first", "");
    let check = || scene.on_command(&["check"], "with_extras");
    assert_eq!(Run::of(&mut check()).code, 0);
    for (file, named) in
        [("extras/second", "extras"), ("local.cfg", "local.cfg"), ("over.txt", "over.txt")]
    {
        scene.write(file, "");
        Run::of(&mut check()).assert_error(2, &[&format!("{named} has changed")]);
        std::fs::remove_file(scene.path(file)).unwrap();
    }
    Run::of(check().env("EXTRA_GRAIN", "1")).assert_error(2, &["the variable EXTRA_GRAIN"]);
    assert_eq!((Run::of(&mut check()).code, scene.renders()), (0, 3));

    scene.write("run.sh", ". ./common.sh; echo $S | md5sum");
    scene.write("common.sh", "S=7");
    let check = || scene.check(&["--stdout", "--run-dir=shell"], &["sh", "run.sh", "{seed}"]);
    assert_eq!(check().code, 4);
    scene.write("common.sh", "S=8");
    check().assert_error(2, &["common.sh has changed"]);
}

#[test]
fn an_edit_while_the_renders_run_ends_the_check() {
    for (render, file, old, new) in [(1, "slow.py", "600", "601"), (2, "prompt.txt", "cat", "dog")]
    {
        let scene = Scene::slow();
        scene.write("prompt.txt", "a cat");
        let signal = format!("__pycache__/wait-{render}");
        scene.write(&signal, "");
        let mut check = scene.on_command(&["check"], "with_a_prompt");
        let child = check.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the render has begun", || scene.renders() == render);
        scene.replace(file, old, new);
        std::fs::remove_file(scene.path(signal)).unwrap();
        let run = Run::from(child.wait_with_output().unwrap());
        run.assert_error(2, &[&format!("{file} was changed while the renders ran")]);
    }
}

#[test]
fn a_resumed_pass_is_confirmed_by_a_render_where_an_input_may_have_changed_unseen() {
    let scene = Scene::new();
    scene.write("settings", "1");
    let script = "e=tings; read scale < set$e; echo >> renders.log; echo $(($0 * scale)) | md5sum";
    let command = ["sh", "-c", script, "{seed}"];
    let check = || scene.check(&["--stdout", "--run-dir=run"], &command);
    let first = check();
    assert_eq!((first.code, check().code, scene.renders()), (0, 0, first.renders() + 1));
    let options = ["compare", "--json", "--stdout", "--run-dir=sides", "--vary=unused=1,2"];
    let compare = || Run::of(&mut scene.probing(&options, &[&command[..], &["{unused}"]].concat()));
    assert_eq!(compare().code, 0);

    scene.write("settings", "0");
    let stale = check();
    stale.assert_error(2, &["an input has changed unseen"]);
    assert_eq!(stale.json()["verdict"], "inconclusive");
    compare().assert_error(2, &["has ended", "new folder"]);
}

#[test]
fn so_is_an_expected_verdict_that_is_no_pass() {
    let scene = Scene::new();
    scene.write("settings", "0");
    let script = "e=tings; read scale < set$e; echo $(($0 * scale)) | md5sum";
    let options = ["--stdout", "--run-dir=run", "--expect=inconclusive"];
    let check = || scene.check(&options, &["sh", "-c", script, "{seed}"]);
    assert_eq!(check().code, 0);
    scene.write("settings", "1");
    check().assert_error(2, &["an input has changed unseen"]);
}

#[test]
fn so_is_one_whose_listed_folder_changed_while_it_ran() {
    let scene = Scene::slow();
    scene.write("extras/first", "");
    scene.write("__pycache__/wait-2", "");
    let check = || scene.on_command(&["check"], "with_extras");
    let child = check().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the render has begun", || scene.renders() == 2);
    std::fs::rename(scene.path("extras/first"), scene.path("extras/renamed")).unwrap();
    std::fs::remove_file(scene.path("__pycache__/wait-2")).unwrap();
    assert_eq!(Run::from(child.wait_with_output().unwrap()).code, 0);
    scene.write("extras/second", "");
    Run::of(&mut check()).assert_error(2, &["an input has changed unseen"]);
}
