//! A call that fails for coming after others is the error `call-order`.

use crate::programs::{python, script};
use crate::run::Run;
use crate::scene::Scene;

/// A scene with a sound `r.py:render`, which runs `in_call` first. `calls` counts from 1.
fn renderer(in_call: &str) -> Scene {
    let scene = Scene::new();
    scene.write(
        "r.py",
        format!(
            "import array, os, random, time\ncalls = 0\nis_broken = False\n\
             def render(seed, way=0):\n global calls, is_broken\n calls += 1; str(way)\n {in_call}\n \
             return array.array('B', random.Random(seed).randbytes(999))"
        ),
    );
    scene
}

fn run(scene: &Scene, words: &[&str]) -> Run {
    Run::of(&mut scene.probing(&[words, &["--json", "--call=r.py:render"]].concat(), &[""; 0]))
}

/// Asserts the error, and returns its proof.
#[track_caller]
fn assert_call_order(run: &Run) -> String {
    let report = run.json();
    let errors = report["findings"].as_array().unwrap().iter().filter(|it| it["level"] == "error");
    let codes = Vec::from_iter(errors.map(|finding| finding["code"].as_str().unwrap()));
    assert_eq!((run.code, codes), (1, vec!["call-order"]), "{report:#}");
    report["findings"][0]["proof"].as_str().unwrap().to_owned()
}

#[test]
fn a_later_call_that_raises_crashes_or_hangs_is_an_error() {
    let mishaps = [
        ("raise MemoryError('no room')", "failed: MemoryError: no room"),
        ("os.abort()", "crashed"),
        ("os._exit(1)", "failed"),
        ("exit(0)", "ended that process"),
        ("time.sleep(600)", "ran past its time limit"),
    ];
    for (mishap, words) in mishaps {
        let found = run(&renderer(&format!("if calls > 1: {mishap}")), &["check", "--timeout=5"]);
        let proof = assert_call_order(&found);
        assert!(proof.contains(&format!("call 2 of one process {words}")), "{proof}");
        let line = found.json()["findings"][0]["site"]["line"].as_u64();
        assert_eq!(line, mishap.starts_with("raise").then_some(7));
    }
}

#[test]
fn a_failure_is_found_in_whichever_call_and_stays_when_the_run_is_judged_again() {
    let scene = renderer("assert calls != 3");
    assert_call_order(&run(&scene, &["check", "--run-dir=run"]));
    assert_call_order(&scene.run(&["report", "--json", "run"]));
    assert_eq!(scene.run(&["report", "run", "--allow=call-order"]).code, 0);
    assert_call_order(&run(&renderer("assert calls == 1"), &["check", "--fresh", "--thorough"]));
}

#[test]
fn a_failure_is_found_in_a_render_that_has_values_replaced() {
    // The unseeded draw adds renders with other values, and they count as calls too.
    assert_call_order(&run(&renderer("random.random(); assert calls < 4"), &["check"]));
}

#[test]
fn a_failure_that_only_replaced_values_cause_is_no_finding() {
    let at_once = "assert 0.0005 < random.random() < 0.9995 or calls < 4";
    let afterwards = "assert not is_broken; is_broken = calls > 3 and random.random() < 0.005";
    for in_call in [at_once, afterwards] {
        let found = run(&renderer(in_call), &["check"]);
        assert!(!found.json()["findings"].to_string().contains("call-order"), "{found:#?}");
    }
}

#[test]
fn compare_and_record_fail_too() {
    let scene = renderer("assert calls == 1");
    let compared = run(&scene, &["compare", "--vary=way=0,1"]);
    assert_call_order(&compared);
    assert_eq!(compared.json()["outcome"], "unrepeatable");
    assert_call_order(&run(&scene, &["record", "--baseline=b.toml"]));
    assert!(!scene.path("b.toml").exists());
}

#[test]
fn a_server_that_fails_on_its_third_request_is_an_error() {
    for mishap in ["1 / 0", "os._exit(1)"] {
        let scene = renderer(&format!("if calls == 3: {mishap}"));
        let server = format!("{} {} {{port}} r", python(), script("serving/plain"));
        let client = ["curl", "-sSf", "--noproxy", "*", "http://127.0.0.1:{port}/{seed}"];
        let proof = assert_call_order(&scene.check(&["--stdout", "--serve", &server], &client));
        assert!(proof.contains("call 3"), "{proof}");
    }
}
