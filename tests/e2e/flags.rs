//! `flags`, on a model that really adds with atomics and on programs that vary for other reasons.

use serde_json::json;

use crate::driver::flags::{BOTH, assert_either_suffices, assert_outcome, setting};
use crate::programs::python;
use crate::run::{Run, sample};
use crate::scene::Scene;

fn shell(script: &str) -> Run {
    Scene::new().flags(&["--stdout"], &["sh", "-c", script])
}

#[test]
fn a_renderer_with_atomic_adds_needs_either_of_two_settings_and_cuda_ones_cost_no_run() {
    let run = Run::on_cpu(&["flags", "--json", &sample("atomic-adds")]);
    let report = assert_outcome(&run, 0, "found");
    assert_either_suffices(&report);
    assert!(report["confirmation"]["equal_runs"].as_u64() >= Some(7));
    assert!(run.stderr.contains("about 12 runs"), "{run:#?}");
    // Two runs of a race may agree by chance, and the search then asks for more.
    let plain = &report["plain"];
    assert!(report["runs"] == 12 || plain["distinct_outputs"] != plain["runs"], "{report:#}");
    assert_eq!(setting(&report, "cudnn-deterministic")["status"], "not-applicable");
    for trial in run.evidence("trials").read_dir().unwrap() {
        let plan = std::fs::read_to_string(trial.unwrap().path().join("plan.json")).unwrap();
        assert!(!plan.contains("cudnn-") && !plan.contains("tf32"), "{plan}");
    }

    let (scene, folder) = (Scene::new(), run.evidence(""));
    let again =
        scene.run(&["report", folder.to_str().unwrap(), "--html", "p.html", "--junit", "j.xml"]);
    assert!(again.stdout.contains("# in Python, after `import torch`"), "{again:#?}");
    assert_eq!(scene.reader(&["page", "p.html"])["light"]["headings"][0], "PASS found");
    assert_eq!(scene.reader(&["junit", "j.xml"])["failures"], "0");
    scene.write("flags.json", &run.stdout);
    assert_eq!(scene.reader(&["violations", "flags", "flags.json"]), json!([]));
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
