//! `flags`, on programs that really add with atomics.

use serde_json::{Value, json};

use crate::python::{oldest_python, python, renderer, script};
use crate::run::{Run, built, sample, source_line};
use crate::scene::Scene;

const BOTH: [&str; 2] = ["deterministic-algorithms", "single-thread"];

impl Scene {
    fn flags(&self, options: &[&str], words: &[impl AsRef<str>]) -> Run {
        let options = [&["flags", "--json", "--repeats", "3"], options].concat();
        Run::of(self.probing(&options, words).env_remove("OPENBLAS_NUM_THREADS"))
    }
}

/// With torch 2.1, which starts twice as fast.
fn racing(name: &str) -> Run {
    Scene::new().flags(&[], &renderer(&oldest_python(), "racing", name))
}

fn shell(script: &str) -> Run {
    Scene::new().flags(&["--stdout"], &["sh", "-c", script])
}

fn setting<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["settings"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

#[track_caller]
fn assert_outcome(run: &Run, code: i32, outcome: &str) -> Value {
    assert_eq!((run.code, run.json()["outcome"].as_str()), (code, Some(outcome)), "{run:#?}");
    run.json()
}

#[track_caller]
fn assert_either_suffices(report: &Value) {
    let alternatives = report["alternatives"].as_array().unwrap().iter().map(|it| &it["settings"]);
    let mut sets: Vec<_> = alternatives.chain([&report["needed"]]).collect();
    sets.sort_by_key(|set| set.to_string());
    assert_eq!(json!(sets), json!(BOTH.map(|name| [name])), "{report:#}");
    for name in BOTH {
        let slowdown =
            ["low", "value", "high"].map(|it| setting(report, name)["slowdown"][it].as_f64());
        assert!(slowdown.is_sorted() && slowdown[0] > Some(0.0), "{slowdown:?}");
    }
}

#[test]
fn a_renderer_with_atomic_adds_needs_either_of_two_settings_and_cuda_ones_cost_no_run() {
    let run = Run::on_cpu(&["flags", "--json", "--repeats", "6", &sample("atomic-adds")]);
    let report = assert_outcome(&run, 0, "found");
    assert_either_suffices(&report);
    assert!(report["confirmation"]["equal_runs"].as_u64() >= Some(6));
    assert_eq!(setting(&report, "cudnn-deterministic")["status"], "not-applicable");
    for trial in run.evidence("trials").read_dir().unwrap() {
        let plan = std::fs::read_to_string(trial.unwrap().path().join("plan.json")).unwrap();
        assert!(!plan.contains("cudnn") && !plan.contains("tf32"), "{plan}");
    }

    let (scene, folder) = (Scene::new(), run.evidence(""));
    let again =
        scene.run(&["report", folder.to_str().unwrap(), "--html", "p.html", "--junit", "j.xml"]);
    assert!(again.stdout.contains("# in Python, after `import torch`"), "{again:#?}");
    assert_eq!(scene.reader(&["page", "p.html"])["light"]["headings"][0], "found");
    assert_eq!(scene.reader(&["junit", "j.xml"])["failures"], "0");
    scene.write("flags.json", &run.stdout);
    assert_eq!(scene.reader(&["violations", "flags", "flags.json"]), json!([]));
}

#[test]
fn a_fine_tune_needs_no_seed_and_the_pasted_lines_mend_it() {
    let scene = Scene::new();
    let run = scene
        .flags(&["--output", "ckpt/*.pt", "--run-dir", "run"], &[python(), script("fine_tune")]);
    let report = assert_outcome(&run, 0, "found");
    assert_either_suffices(&report);
    let first = &report["first_difference"];
    assert_eq!([&first["file"], &first["tensor"]], ["ckpt/step-4.pt", "layers.0.table"]);
    assert_eq!([&first["differing"], &first["total"]], [2, 9]);
    let files = walkdir::WalkDir::new(scene.path("run")).into_iter().flatten();
    let copies = files.filter(|it| it.file_name().to_string_lossy().ends_with("step-4.pt"));
    assert_eq!(copies.count(), 4);

    let lines = report["paste"]["python"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let source = std::fs::read_to_string(script("fine_tune")).unwrap();
    scene.write(
        "mended.py",
        format!("import torch\n{}\n{source}", Vec::from_iter(lines).join("\n")),
    );
    let run = scene.flags(&["--output", "ckpt/*.pt"], &[&python(), "mended.py"]);
    assert_eq!(assert_outcome(&run, 0, "repeats")["needed"], json!([]));
}

#[test]
fn a_setting_that_the_program_sets_back_is_held_and_reported_at_its_line() {
    let report = assert_outcome(&racing("sets_both_back"), 0, "found");
    assert_either_suffices(&report);
    assert!(report["summary"].as_str().unwrap().ends_with("no longer sets it back"));
    for (name, line) in BOTH.into_iter().zip(["algorithms(False)", "set_num_threads(2)"]) {
        assert!(
            source_line(&setting(&report, name)["set_back"][0][0]).contains(line),
            "{report:#}"
        );
    }
}

#[test]
fn what_a_rust_renderer_sets_back_loses_to_a_setting_that_it_leaves_alone() {
    let harness = built("examples/fixture");
    let options =
        ["flags", "--json", "--repeats=3", "--arg=case=backward-race", "--harness", &harness];
    let report = assert_outcome(&Run::on_cpu(&options), 0, "found");
    assert_eq!(report["needed"], json!(["deterministic-algorithms"]));
    let site = &setting(&report, "single-thread")["set_back"][0][0];
    assert!(source_line(site).contains("set_num_threads(2)"), "{report:#}");
}

#[test]
fn a_rare_leak_beside_a_race_is_a_leak() {
    let report = assert_outcome(&racing("blinks"), 1, "seed-leak");
    assert!(source_line(&report["findings"][0]["site"]).contains("random.random()"));
    assert_eq!(report["needed"], json!([]));
}

#[test]
fn where_nothing_suffices_an_op_without_a_deterministic_kernel_is_named() {
    let report = assert_outcome(&racing("reads_the_clock"), 1, "nothing-suffices");
    assert_eq!(report["no_deterministic_kernel"], json!(["put_"]));
}

#[test]
fn a_setting_under_which_the_program_skips_its_work_only_warns() {
    let report = assert_outcome(&racing("skips_a_step_that_raises"), 0, "found");
    assert_eq!(report["no_deterministic_kernel"], json!(["put_"]));
    assert!(!report["notes"].to_string().contains("far from"), "{report:#}");
}

#[test]
fn a_program_that_cannot_be_watched_is_given_the_variables() {
    let run = shell("[ $OMP_NUM_THREADS = 1 ] && echo steady || date +%N");
    let report = assert_outcome(&run, 0, "found");
    assert_eq!((&report["needed"], &report["paste"]["python"]), (&json!([BOTH[1]]), &json!([])));
}

#[test]
fn a_first_run_that_leaves_something_for_the_others_proves_no_setting() {
    assert_outcome(
        &shell("[ -e done ] && echo resumed || echo fresh; touch done"),
        4,
        "inconclusive",
    );
}

#[test]
fn a_bias_that_varies_alone_is_noticed_by_flags_and_by_check() {
    let scene = Scene::new();
    let save = "import sys, time, numpy as np; weight = np.random.default_rng(int(sys.argv[1])).random((4, 4)); \
        np.savez('net.npz', weight=weight, bias=np.array([0, time.time()]))";
    let words = [&python(), "-c", save, "{seed}"];
    let report =
        assert_outcome(&scene.flags(&["--output", "net.npz"], &words), 1, "nothing-suffices");
    assert_eq!(report["first_difference"]["tensor"], "bias");
    assert_eq!(scene.check(&["--output", "net.npz"], &words).json()["verdict"], "nondeterministic");
}

#[test]
fn a_command_with_no_output_is_refused_and_a_failing_one_exits_3() {
    Scene::new().flags(&[], &["true"]).assert_error(2, &["--output GLOB"]);
    shell("echo out of memory >&2; exit 1").assert_error(3, &["out of memory"]);
}
