//! What the user had where the renders write is there afterwards, however the run ends.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use walkdir::WalkDir;

use crate::programs::python;
use crate::run::{Run, wait_until};
use crate::scene::Scene;

const DRAW: &str = "cp all/$(({seed} % 2)).png";

/// A scene with earlier results, which `DRAW` would not make.
fn with_results() -> Scene {
    let scene = Scene::new();
    scene.frames("all", [0, 1]);
    scene.frames("results", [7, 8]);
    scene.write("results/notes/mine.txt", "mine");
    fs::set_permissions(scene.path("results/0.png"), PermissionsExt::from_mode(0o640)).unwrap();
    scene
}

/// Each file below `results`, with its bytes, its mode and the time of its last change.
fn contents(scene: &Scene) -> BTreeMap<PathBuf, (Vec<u8>, u32, i64)> {
    let entries = WalkDir::new(scene.path("results")).into_iter().map(Result::unwrap);
    let describe = |path: PathBuf| {
        let found = path.symlink_metadata().unwrap();
        let time = if found.is_file() { found.mtime_nsec() } else { 0 };
        (path.clone(), (fs::read(path).unwrap_or_default(), found.mode(), time))
    };
    entries.map(|entry| describe(entry.into_path())).collect()
}

/// Runs a command on a line of shell, and asserts that `results` is as it was.
#[track_caller]
fn run_harmlessly(scene: &Scene, options: &[&str], line: &str) -> Run {
    let before = contents(scene);
    let run = Run::of(&mut scene.probing(options, &["sh", "-c", line]));
    assert!(before == contents(scene), "{:#?}\n{run:#?}", contents(scene).keys());
    assert!(!run.stderr.contains("WARN"), "{run:#?}");
    run
}

#[test]
fn each_command_puts_back_what_its_renders_overwrite() {
    let commands =
        ["check", "trace", "record --baseline=b.toml", "sweep --seeds=1,2", "flags --repeats=2"];
    for command in commands {
        let options = Vec::from_iter(command.split(' ').chain(["--output=results/*.png"]));
        let run = run_harmlessly(&with_results(), &options, &format!("{DRAW} results/0.png"));
        assert_eq!(run.code, 0, "{run:#?}");
    }
}

#[test]
fn a_folder_that_the_renderer_clears_is_put_back_whole() {
    let line = format!("rm -r results; mkdir results; {DRAW} results/{{seed}}.png");
    let run = run_harmlessly(&with_results(), &["check", "--output=results/{seed}.png"], &line);
    assert_eq!(run.code, 0, "{run:#?}");
}

#[test]
fn an_output_that_is_a_link_stays_one_and_what_it_names_is_put_back() {
    for replace in ["", "rm results/latest.png;"] {
        let scene = with_results();
        symlink("1.png", scene.path("results/latest.png")).unwrap();
        let line = format!("{replace} {DRAW} results/latest.png");
        assert_eq!(
            run_harmlessly(&scene, &["check", "--output=results/latest.png"], &line).code,
            0
        );
    }
}

#[test]
fn a_file_of_metrics_is_put_back() {
    let scene = with_results();
    scene.write("results/score.json", r#"{"loss": 0.5}"#);
    let options = ["sweep", "--seeds=1,2", "--metrics=results/score.json"];
    let run = run_harmlessly(&scene, &options, r#"echo '{"loss": {seed}}' > results/score.json"#);
    assert_eq!(run.code, 0, "{run:#?}");
}

#[test]
fn what_python_writes_beside_its_output_is_put_back_or_taken_away() {
    let scene = with_results();
    scene.write("results/settings.json", "mine");
    scene.write(
        "r.py",
        "import numpy, os, sys, time\n\
         folder = f'results/{time.time_ns()}'; os.mkdir(folder)\n\
         numpy.save(folder + '/part', numpy.random.default_rng(int(sys.argv[1])).random((9, 9)))\n\
         os.rename(folder + '/part.npy', folder + '/0.npy')\n\
         open(folder + '/log.txt', 'w').close(); open('results/settings.json', 'w').write('new')",
    );
    let line = format!("exec {} r.py {{seed}}", python());
    assert_eq!(run_harmlessly(&scene, &["check", "--output=results/*/0.npy"], &line).code, 0);
}

#[test]
fn a_link_to_the_latest_outputs_and_what_it_comes_to_name_are_put_back() {
    let scene = with_results();
    scene.write("results/1234/0.npy", "mine");
    scene.write("results/grid.txt", "mine");
    symlink("notes", scene.path("results/latest")).unwrap();
    scene.write(
        "r.py",
        "import numpy, os, sys\nseed = sys.argv[1]; os.makedirs(f'results/{seed}', exist_ok=True)\n\
         numpy.save(f'results/{seed}/0.npy', numpy.random.default_rng(int(seed)).random((9, 9)))\n\
         os.remove('results/latest'); os.symlink(seed, 'results/latest')\n\
         open('results/grid.txt', 'w').write(seed)",
    );
    let line = format!("exec {} r.py {{seed}}", python());
    assert_eq!(run_harmlessly(&scene, &["check", "--output=results/latest/*.npy"], &line).code, 0);
    assert_eq!(scene.path("results/latest").read_link().unwrap(), PathBuf::from("notes"));
}

#[test]
fn a_render_that_fails_halfway_loses_nothing() {
    let line = "echo {seed} > results/0.png; rm results/1.png; exit 7";
    assert_eq!(run_harmlessly(&with_results(), &["check", "--output=results/*.png"], line).code, 3);
}

/// Starts a check whose first render overwrites a result, and then waits for a file `go`.
fn held_check(scene: &Scene, options: &[&str]) -> Child {
    let line = format!("{DRAW} results/0.png; touch begun; until [ -e go ]; do sleep 0.05; done");
    let options = [&["--output=results/*.png"], options].concat();
    let mut command = scene.checking(&options, &["sh", "-c", &line]);
    let check = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("it renders", || scene.path("begun").exists());
    check
}

#[test]
fn ctrl_c_and_sigterm_put_the_files_back() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let scene = with_results();
        let before = contents(&scene);
        let mut check = held_check(&scene, &[]);
        kill(Pid::from_raw(check.id().cast_signed()), signal).unwrap();
        assert_eq!(check.wait().unwrap().code(), Some(130));
        assert!(before == contents(&scene));
    }
}

#[test]
fn after_a_kill_the_copies_outlast_clean_and_the_next_run_says_where_they_are() {
    let scene = with_results();
    let mine = fs::read(scene.path("results/0.png")).unwrap();
    let mut check = held_check(&scene, &["--run-dir=run"]);
    check.kill().and_then(|()| check.wait()).unwrap();
    fs::remove_dir_all(scene.path("run")).unwrap();
    assert!(scene.run(&["clean", "--force"]).stdout.contains("it holds copies of your files"));

    for _ in 0..2 {
        let next = scene.check(&["--stdout"], &["echo", "{seed}"]);
        let place =
            next.stderr.split(' ').find(|word| word.ends_with("/files")).expect(&next.stderr);
        assert_eq!(fs::read(scene.path(format!("{place}/0.png"))).unwrap(), mine);
    }
}

#[test]
fn what_another_program_writes_meanwhile_is_not_undone() {
    let scene = with_results();
    scene.write("results/job.log", "one\n");
    let check = held_check(&scene, &[]);
    scene.write("results/job.log", "one\ntwo\n");
    scene.write("results/notes/mine.txt", "edited");
    scene.write("results/new.txt", "new");
    scene.write("go", "");
    let run = Run::from(check.wait_with_output().unwrap());
    let now =
        ["job.log", "notes/mine.txt", "new.txt"].map(|name| scene.read(format!("results/{name}")));
    assert_eq!(now, ["one\ntwo\n", "edited", "new"]);
    let place = run.stderr.trim().rsplit(' ').next().unwrap();
    assert_eq!(scene.read(format!("{place}/notes/mine.txt")), "mine", "{run:#?}");
}

#[test]
fn a_key_that_replaces_entropy_is_no_other_runs() {
    let scene = Scene::new();
    let code = "import os, random, secrets, sys\nkeys = os.urandom(16).hex(), secrets.token_hex(16)\n\
        print(*keys, sep='\\n', file=open('keys', 'a'))\n\
        print(random.Random(sys.argv[1]).randbytes(999), keys)";
    let keys_of_a_check = || {
        scene.write("keys", "");
        assert_eq!(scene.check(&["--stdout"], &[&python(), "-c", code, "{seed}"]).code, 1);
        scene.read("keys")
    };
    let (first, second) = (keys_of_a_check(), keys_of_a_check());
    assert!(first.lines().count() > 6 && first.lines().all(|key| !second.contains(key)), "{first}");
}
