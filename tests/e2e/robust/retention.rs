//! Which run directories stay.

use std::fs;
use std::process::Command;
use std::time::Duration;

use itertools::Itertools;
use walkdir::WalkDir;

use crate::programs::python;
use crate::run::{ROOT, Run, SEEDPROBE, sample, wait_until};
use crate::scene::Scene;

impl Scene {
    /// Runs a line of shell once, and returns its run directory.
    fn leave_run(&self, options: &[&str], line: &str) -> String {
        let options = [&["trace", "--json", "--stdout"], options].concat();
        let run = Run::of(&mut self.probing(&options, &["sh", "-c", &format!("{line}; echo")]));
        run.json()["run_dir"].as_str().unwrap().to_owned()
    }

    fn has(&self, name: &str) -> bool {
        self.path(".").join(name).exists()
    }
}

#[test]
fn the_newest_twenty_stay_and_so_does_all_that_a_user_has_touched_or_named() {
    let scene = Scene::new();
    scene.write("data/mine.txt", "mine");
    let linked = scene.leave_run(&[], r#"echo 1; ln -s "$PWD/data" {out}/link"#);
    let watched = scene
        .leave_run(&[], "echo 1; echo mine | tee inbox.txt > {out}/../../../notes.txt; sleep 0.1");
    let moved = scene.leave_run(&[], "echo 1; mv inbox.txt {out}");
    let [noted, edited, renamed] = [(); 3].map(|()| scene.leave_run(&[], "echo 1"));
    scene.write(format!("{noted}/trials/01/notes.txt"), "mine");
    scene.write(format!("{edited}/trials/01/log.txt"), "mine");
    fs::rename(scene.path(renamed), scene.path(".seedprobe/before")).unwrap();
    scene.write(".seedprobe/2020-01-01T00-00-00/mine.txt", "mine");
    let named = scene.leave_run(&["--run-dir=.seedprobe/2020-01-01T00-00-01"], "echo 1");
    let options = ["sweep", "--json", "--seeds=1,2", "--repeats=1", "--metrics={out}/m"];
    let sweep =
        Run::of(&mut scene.probing(&options, &["sh", "-c", "echo {seed} > {out}/m"])).json();

    let later = [(); 22].map(|()| scene.leave_run(&[], "echo 1"));
    assert_eq!(later.iter().collect::<std::collections::HashSet<_>>().len(), 22);
    assert!(!scene.has(&linked) && !scene.has(&later[0]) && !scene.has(&later[1]));
    assert!(later[2..].iter().all(|run| scene.has(run)));
    let others = [".seedprobe/before", ".seedprobe/2020-01-01T00-00-00", "data/mine.txt"];
    let sweep = sweep["run_dir"].as_str().unwrap();
    for kept in [&*noted, &edited, &moved, &watched, &named, sweep].iter().chain(&others) {
        assert!(scene.has(kept), "{kept}");
    }
}

#[test]
fn copies_of_a_run_take_no_place_from_the_newest() {
    let scene = Scene::new();
    let first = scene.leave_run(&[], "echo 1");
    scene.leave_run(
        &[],
        &format!("for n in $(seq 20); do cp -r {first} .seedprobe/$n; done; echo 1"),
    );
    assert!(scene.has(&first) && scene.has(".seedprobe/1"));
}

#[test]
fn every_kind_of_run_can_make_room_later() {
    let scene = Scene::new();
    scene.frames("all", [0, 1]);
    scene.write("seed.txt", "{seed}");
    let line = "cp all/$(($(cat {template}) % 2)).png frame.png";
    let keys = "template = '../seed.txt'\noutput = '../frame.png'";
    scene.write(
        "probes/a.toml",
        format!("version = 1\n{keys}\ncommand = ['sh', '-c', 'cd ..; {line}']"),
    );
    let is_sealed = |words: &[&str]| {
        let _ = fs::remove_dir_all(scene.path(".seedprobe"));
        let run = scene.run(words);
        let dir = scene.path(".seedprobe").read_dir().unwrap().next().unwrap().unwrap().path();
        assert!(run.code < 2 && dir.join("seal.json").exists(), "{words:?}: {run:#?}");
    };
    is_sealed(&["check", "probes"]);
    is_sealed(&["sweep", "probes/a.toml", "--seeds=1,2", "--score=echo 1"]);
    is_sealed(&["flags", "probes/a.toml", "--repeats=2"]);
    is_sealed(&["record", "probes/a.toml", "--baseline=b.toml"]);
    scene.frames("all", [2, 3]);
    is_sealed(&["verify", "probes/a.toml", "--baseline=b.toml"]);
    is_sealed(&["trace", &format!("{ROOT}/{}", sample("overwritten")), "--device=cpu"]);
    is_sealed(&["trace", "--stdout", "--", &python(), "-c", "print(1)"]);
}

#[test]
fn large_runs_leave_room_for_fewer_but_never_for_less_than_two() {
    let scene = Scene::new();
    let runs = [(); 3].map(|()| scene.leave_run(&[], "echo 1; truncate -s 11G {out}/checkpoint"));
    assert_eq!(runs.map(|run| scene.has(&run)), [false, true, true]);
}

#[test]
fn git_sees_no_run_directory() {
    let scene = Scene::new();
    let git =
        |words: &[&str]| Run::of(Command::new("git").args(words).current_dir(scene.path(".")));
    assert_eq!(git(&["init", "--quiet"]).code, 0);
    scene.leave_run(&[], "echo 1");
    scene.leave_run(&["--run-dir=named"], "echo 1");
    scene.write("mine.txt", "");
    assert_eq!(git(&["status", "--porcelain"]).stdout, "?? mine.txt\n");
}

#[test]
fn the_newest_twenty_sweeps_stay_and_push_out_no_other_run() {
    let scene = Scene::new();
    let other = scene.leave_run(&[], "echo 1");
    let options = ["sweep", "--json", "--seeds=1,2", "--repeats=1", "--metrics={out}/m"];
    let sweeps = [(); 21].map(|()| {
        let run = Run::of(&mut scene.probing(&options, &["sh", "-c", "echo {seed} > {out}/m"]));
        run.json()["run_dir"].as_str().unwrap().to_owned()
    });
    assert!(
        scene.has(&other) && !scene.has(&sweeps[0]) && sweeps[1..].iter().all(|it| scene.has(it))
    );
}

#[test]
fn clean_removes_ended_and_killed_runs_and_spares_the_running_and_the_touched() {
    let scene = Scene::new();
    let [ended, killed, noted] = [(); 3].map(|()| scene.leave_run(&[], "echo 1"));
    fs::remove_file(scene.path(format!("{killed}/seal.json"))).unwrap();
    scene.write(format!("{noted}/notes.txt"), "mine");
    scene.write(".seedprobe/mine/mine.txt", "mine");
    assert!(scene.run(&["clean", "--dry-run"]).stdout.contains("would remove 2 runs"));
    assert!(scene.has(&ended));

    let running = scene.leave_run(&[], &format!("{SEEDPROBE} clean | tee said.txt"));
    let said = scene.read("said.txt");
    assert!(said.contains(&format!("kept {running}: it is still running")), "{said}");
    assert_eq!(
        [&ended, &killed, &noted, &running].map(|it| scene.has(it)),
        [false, false, true, true]
    );
    assert!(scene.run(&["clean", "--force"]).stdout.contains("removed 2 runs"));
    assert!(!scene.has(&running) && !scene.has(&format!("{noted}/trials")));
    assert!(scene.has(&format!("{noted}/notes.txt")) && scene.has(".seedprobe/mine/mine.txt"));
}

#[test]
fn clean_never_removes_a_file_of_the_users_whatever_it_is_called() {
    let places = ["trials/01/out/best.png", "trials/01/frames/best.png", "notes/log.txt"];
    for (place, is_killed) in places.into_iter().cartesian_product([false, true]) {
        let scene = Scene::new();
        let run = scene.leave_run(&[], "echo 1 | tee {out}/own.txt");
        if is_killed {
            fs::remove_file(scene.path(format!("{run}/seal.json"))).unwrap();
        }
        // A file's time of change has steps of some milliseconds.
        std::thread::sleep(Duration::from_millis(30));
        scene.write(format!("{run}/{place}"), "mine");
        assert!(scene.run(&["clean"]).stdout.contains("removed 0 runs"), "{place}");
        assert!(scene.run(&["clean", "--force"]).stdout.contains(place));
        let left = WalkDir::new(scene.path(&run)).into_iter().flatten();
        assert_eq!(left.filter(|entry| entry.file_type().is_file()).count(), 1);
        assert_eq!(scene.read(format!("{run}/{place}")), "mine");
    }
}

#[test]
fn clean_removes_what_a_render_had_written_when_its_run_was_killed() {
    let scene = Scene::new();
    let line = "sleep 0.2; echo {seed} > {out}/0.txt; sleep 0.3; touch begun; sleep 600";
    let mut check = scene.checking(&[], &["sh", "-c", line]).spawn().unwrap();
    wait_until("it renders", || scene.has("begun"));
    check.kill().and_then(|()| check.wait()).unwrap();
    assert!(scene.run(&["clean"]).stdout.starts_with("removed 1 run"));
    assert_eq!(scene.path(".seedprobe").read_dir().unwrap().count(), 0);
}
