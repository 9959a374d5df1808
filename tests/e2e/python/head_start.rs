//! Pythons that import together, and still render one at a time, as fresh ones would.

use std::process::Stdio;

use super::python;
use crate::run::{Run, is_running, wait_until};
use crate::scene::Scene;

const SOUND: &str = "random.Random(int(sys.argv[1])).randbytes(999)";

/// Its renderer is `start`, and then a line that prints `more` beside some seeded noise.
fn scene_with(start: &str, more: &str) -> Scene {
    let scene = Scene::new();
    scene.write("render.py", format!("import os, random, sys\n{start}\nprint({SOUND}, {more})"));
    scene
}

fn check(scene: &Scene, options: &[&str], before: &[&str]) -> Run {
    let words = [before, &["render.py", "{seed}"]].concat();
    scene.check(&[&["--stdout", "--run-dir=run"], options].concat(), &words)
}

/// Checks the script with `folder` on its path from the start, as an installed library's is.
fn check_with_path(scene: &Scene, folder: &str) -> Run {
    let mut command = scene.checking(&["--stdout"], &[&python(), "render.py", "{seed}"]);
    Run::of(command.env("PYTHONPATH", folder))
}

#[test]
fn all_have_imported_before_the_first_renders_and_no_two_render_at_once() {
    let start = "import numpy.random\nimport time\n\
        os.mkdir('busy')\n\
        third = 'run/trials/03/events.jsonl'\n\
        open('seen', 'a').write('y' if os.path.exists(third) and 'numpy' in open(third).read() else 'n')\n\
        time.sleep(0.2)\n\
        os.rmdir('busy')";
    let python = python();
    let wrapper = ["sh", "-c", r#"exec "$@""#, "sh", &python];
    for (options, before, seen) in [
        (&[][..], &[&*python][..], "yyy"),
        (&[], &["env", "A=1", &python], "yyy"),
        (&["--no-head-start"], &[&python], "nny"),
        (&[], &wrapper, "nny"),
        (&[], &[&python, "-I"], "nnnn"),
    ] {
        let scene = scene_with(start, "");
        let run = check(&scene, options, before);
        assert_eq!((run.code, &*scene.read("seen")), (0, seen), "{before:?}: {run:#?}");
    }
}

#[test]
fn a_clock_that_is_read_during_imports_is_still_a_leak() {
    let clock = "import random, time\nrng = random.Random(int(time.time()))";
    for (start, module) in [
        ("from noise import rng", "noise.py"),
        ("from noise import rng", "site-packages/noise/__init__.py"),
        ("from yaml import rng", "yaml.py"),
        ("from timm import rng", "site-packages/timm.py"),
        (&format!("import numpy; {}", clock.replace('\n', "; ")), "unused.py"),
    ] {
        let scene = scene_with(start, "rng.randbytes(999)");
        scene.write(module, clock);
        let run = check_with_path(&scene, "site-packages");
        assert_eq!(run.json()["verdict"], "seed-leaky", "{module}: {run:#?}");
    }
}

#[test]
fn a_module_of_the_users_is_imported_only_after_the_render_before() {
    let start = "from state import COUNT\nopen('state.py', 'w').write(f'COUNT = {COUNT + 1}')";
    let scene = scene_with(start, "COUNT");
    scene.write("state.py", "COUNT = 0");
    let run = check(&scene, &[], &[&python()]);
    assert_eq!(run.json()["verdict"], "nondeterministic");
    assert_eq!(scene.read("state.py"), format!("COUNT = {}", run.renders()));
}

#[test]
fn a_folder_of_modules_that_an_earlier_render_made_is_found() {
    let start = "import colorsys\n\
        if not os.path.exists('build'):\n    \
        os.mkdir('build'); open('build/table.py', 'w').close(); sys.path_importer_cache.clear()\n\
        import table";
    let run = check_with_path(&scene_with(start, ""), "build");
    assert_eq!((run.code, &*run.stderr), (0, ""), "{run:#?}");
}

#[test]
fn output_that_is_written_only_as_python_shuts_down_is_whole() {
    let noise = format!("NOISE = {SOUND}\ndef keeps_the_globals_in_a_cycle(): pass");
    for ending in [
        "out = open(1, 'wb', closefd=False); out.write(NOISE)",
        "class Writer:\n    def __del__(self, write=os.write, data=NOISE): write(1, data)\n\
         writer = Writer()",
    ] {
        let scene = Scene::new();
        scene.write("render.py", format!("import os, random, sys\n{noise}\n{ending}"));
        let run = check(&scene, &[], &[&python()]);
        run.assert_answer("seed-sensitive", &[]);
        assert_eq!(std::fs::read(scene.path("run/trials/03/stdout")).unwrap().len(), 999);
    }
}

#[test]
fn a_renderer_that_must_run_alone_can_turn_it_off() {
    let start = "import subprocess\n\
        assert len(subprocess.check_output(['pgrep', '-P', str(os.getppid())]).split()) == 1";
    check(&scene_with(start, ""), &[], &[&python()]).assert_error(3, &["AssertionError"]);
    let run = check(&scene_with(start, ""), &["--no-head-start"], &[&python()]);
    run.assert_answer("seed-sensitive", &[]);
}

#[test]
fn a_script_that_fails_runs_once_and_those_that_wait_leave_nothing() {
    let scene = scene_with("open('runs', 'a').write('x')", "1 / 0");
    check(&scene, &[], &[&python()]).assert_error(3, &["ZeroDivisionError"]);
    assert_eq!(scene.read("runs"), "x");
    assert_eq!(scene.path("run/trials").read_dir().unwrap().count(), 1);
}

#[test]
fn those_that_wait_give_up_when_seedprobe_is_killed() {
    let start = "import time\nopen('runs', 'a').write(f'{os.getpid()}\\n')\n\
        while os.getppid() == int(open('parent').read() or os.getppid()): time.sleep(0.05)";
    let scene = scene_with(start, "");
    scene.write("parent", "");
    scene.write("runs", "");
    let mut command = scene.checking(&["--stdout"], &[&python(), "render.py", "{seed}"]);
    let mut probe = command.stdout(Stdio::null()).spawn().unwrap();
    wait_until("the first renders", || !scene.read("runs").is_empty());
    let children = Run::of(std::process::Command::new("pgrep").arg(format!("-P{}", probe.id())));
    assert_eq!(children.stdout.lines().count(), 3);
    scene.write("parent", probe.id().to_string());
    probe.kill().and_then(|()| probe.wait()).unwrap();
    wait_until("all have ended", || !children.stdout.lines().any(is_running));
    assert_eq!(scene.read("runs").lines().count(), 1);
}
