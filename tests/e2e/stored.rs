//! What earlier releases stored still opens. `tests/fixtures/stored/write.sh` says what is there.

use std::process::Command;

use serde_json::{Value, json};

use crate::gate::assert_outcome;
use crate::run::{ROOT, Run, SEEDPROBE};
use crate::scene::Scene;

/// The run directories that `write.sh` makes, with their exit codes.
const RELEASED_RUNS: [(&str, i32); 8] = [
    ("runs/failing", 1),
    ("runs/warning", 0),
    ("runs/expected", 0),
    ("runs/record", 0),
    ("runs/verify", 1),
    ("runs/flags", 0),
    ("runs/sweep", 0),
    ("runs/trace", 0),
];

impl Scene {
    /// With the files of an archive in `tests/fixtures/stored`.
    pub fn unpacked(archive: &str) -> Self {
        let scene = Self::new();
        let mut unpack = Command::new("tar");
        unpack.arg("-xzf").arg(format!("{ROOT}/tests/fixtures/stored/{archive}.tar.gz"));
        assert_eq!(Run::of(unpack.current_dir(scene.path("."))).code, 0);
        scene
    }
}

/// Renderers, their probe files, a baseline and listings, and run directories under `runs`.
fn released() -> Scene {
    Scene::unpacked("written-at-d27b183")
}

/// Runs seedprobe where `python3` is the fixtures' Python.
fn with_python(scene: &Scene, line: &str) -> Run {
    let mut command = scene.probing(&Vec::from_iter(line.split(' ')), &[""; 0]);
    Run::of(command.env("PATH", format!("{ROOT}/.venv/bin:/usr/bin:/bin")))
}

/// Later releases may add fields, and must keep these.
fn assert_holds(now: &Value, stored: &Value, place: &str) {
    match stored {
        Value::Object(fields) => {
            for (key, field) in fields {
                let place = format!("{place}/{key}");
                assert_holds(now.get(key).expect(&place), field, &place);
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            (0..).zip(items).for_each(|(at, item)| assert_holds(&now[at], item, place));
        }
        _ => assert_eq!(now, stored, "{place}"),
    }
}

/// Each run directory must give its stored report and its exit code, and a page unless it is a trace.
fn assert_runs_open(scene: &Scene, runs: &[(&str, i32)]) {
    for &(name, code) in runs {
        let stored = serde_json::from_str(&scene.read(format!("{name}/report.json"))).unwrap();
        let run = scene.run(&["report", name, "--json"]);
        assert_eq!(run.code, code, "{run:#?}");
        assert_holds(&run.json(), &stored, name);
        if !name.ends_with("trace") {
            assert_eq!(scene.run(&["report", name, "--html=page.html"]).code, code, "{name}");
        }
    }
}

#[test]
fn run_directories_from_before_the_release_open_whole() {
    let scene = Scene::unpacked("runs-1");
    assert_runs_open(
        &scene,
        &[("check", 1), ("verify", 1), ("flags", 0), ("sweep", 0), ("trace", 0)],
    );
    assert_eq!(scene.run(&["report", "folder"]).code, 0);
    assert_eq!(scene.diff(&["check", "verify"])["drift"], "noise");
}

#[test]
fn run_directories_open_whole() {
    let scene = released();
    assert_runs_open(&scene, &RELEASED_RUNS);
    let folder = scene.run(&["report", "runs/folder"]);
    assert!(folder.code == 0 && folder.stdout.contains("2 of 2 passed"), "{folder:#?}");
    assert_eq!(scene.diff(&["runs/record", "runs/verify"])["drift"], "noise");
}

#[test]
fn runs_with_the_evidence_of_an_earlier_experiment_open_whole_and_are_judged_again() {
    let scene = Scene::unpacked("written-at-481c840");
    assert_runs_open(&scene, &RELEASED_RUNS);
    for (line, code) in
        [("runs/warning --deny fixed-noise", 1), ("runs/failing --expect seed-ignored", 0)]
    {
        let run = with_python(&scene, &format!("report {line}"));
        assert_eq!((run.code, &*run.stderr), (code, ""), "{line}");
    }
    let verify = "verify --baseline baseline.toml -- python3 sound.py --seed {seed} --out {out}";
    assert_eq!(with_python(&scene, verify).code, 0);
}

#[test]
fn probe_files_get_the_answers_that_they_expect() {
    let run = with_python(&released(), "check probes");
    assert!(run.code == 0 && run.stdout.contains("2 of 2 passed"), "{run:#?}");
}

#[test]
fn a_baseline_passes_its_renderer_and_names_an_added_draw() {
    let scene = released();
    let verify = |script| {
        let command = format!("python3 {script} --seed {{seed}} --out {{out}}");
        with_python(&scene, &format!("verify --json --baseline baseline.toml -- {command}")).json()
    };
    assert_outcome(&verify("sound.py"), 0, "same", None);
    let report = verify("added_draw.py");
    assert_outcome(&report, 1, "drifted", Some("noise"));
    assert_eq!(report["changes"]["draw"]["after"]["sites"][0]["text"], "random.random()");
}

#[test]
fn listings_stand_for_their_frames_and_for_no_others() {
    let scene = released();
    for listing in ["listing.txt", "listing.json"] {
        assert_eq!(scene.diff(&[listing, "frames"])["same"], true);
        assert_eq!(scene.diff(&[listing, "runs/failing/trials/01/out"])["same"], false);
    }
    let listed_now = scene.run(&["hash", "frames"]).stdout;
    assert_eq!(listed_now.replace("; no sound", ""), scene.read("listing.txt"));
}

#[test]
fn an_interrupted_sweep_resumes_without_repeating_a_trial() {
    let scene = released();
    // The journal names its folder, so the scene is mounted there. That may hide the checkout.
    let line = r#"exec 3< "$0" && mount --bind . /srv && cd /srv && exec /proc/self/fd/3 "$@""#;
    let sweep = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", line, SEEDPROBE]);
        command.args("sweep --json --run-dir runs/interrupted --seeds 1..5 --repeats 1".split(' '));
        command.args("--metrics {out}/score -- /bin/sh train.sh {seed} {out}".split(' '));
        Run::of(command.current_dir(scene.path(".")))
    };
    let run = sweep();
    assert_eq!((run.code, &*scene.read("started")), (0, "345"), "{run:#?}");
    let score = &run.json()["metrics"][0];
    assert_eq!([&score["count"], &score["mean"]], [&json!(5), &json!(11.0)]);

    scene.replace("train.sh", "$1 * $1", "$1");
    sweep().assert_error(2, &["train.sh has changed"]);
}
