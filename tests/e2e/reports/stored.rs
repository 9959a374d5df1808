//! `seedprobe report`, and the schemas of what is stored.

use std::fs;

use serde_json::json;

use crate::gate::{ADDED_DRAW, BASELINE, FIRST_DRAW};
use crate::run::{ROOT, Run};
use crate::scene::Scene;

#[test]
fn every_format_is_made_again_to_the_byte_with_the_renderer_gone() {
    let scene = Scene::with_probes();
    let documents = |name| [format!("--html={name}.html"), format!("--junit={name}.xml")];
    let ([html, xml], [html_again, xml_again]) = (documents("first"), documents("again"));
    let first = Run::of(
        &mut scene.probing(&["check", "probes", "--run-dir", "run", &html, &xml], &[""; 0]),
    );
    let json = scene.check_target(&["probes", "--run-dir", "json"]);
    fs::remove_dir_all(scene.path("probes")).unwrap();

    let again = scene.run(&["report", "run", &html_again, &xml_again]);
    assert_eq!((again.code, &again.stdout), (3, &first.stdout));
    assert!(scene.read("again.html") == scene.read("first.html"));
    assert_eq!(scene.read("again.xml"), scene.read("first.xml"));
    assert_eq!(scene.run(&["report", "json", "--json"]).stdout, json.stdout);
}

#[test]
fn a_trace_and_a_failure_are_shown_again_and_a_bad_run_directory_is_refused() {
    let scene = Scene::with_renderer();
    let traced = Run::of(&mut scene.on_renderer(&["trace", "--run-dir", "traced"]));
    assert_eq!(scene.run(&["report", "traced"]).stdout, traced.stdout);
    scene.run(&["report", "traced", "--html", "p.html"]).assert_error(2, &["no verdict"]);
    scene.change("np.random.rand(1000)", "1 / 0");
    Run::of(&mut scene.on_renderer(&["check", "--run-dir", "run"]));
    scene.run(&["report", "run"]).assert_error(3, &["ZeroDivisionError"]);

    scene.run(&["report", "."]).assert_error(2, &["not a run directory"]);
    scene.replace("run/report.json", "\"schema\": 1", "\"schema\": 2");
    scene.run(&["report", "run"]).assert_error(2, &["report.json", "schema 2"]);
    scene.write("run/report.json", "{\"schema\": 1, \"verdict\"");
    scene.run(&["report", "run"]).assert_error(2, &["report.json", "damaged"]);
}

#[test]
fn real_results_and_files_satisfy_their_schemas_and_wrong_ones_do_not() {
    let scene = Scene::recorded();
    let save = |name: &str, run: Run| scene.write(format!("{name}.json"), run.stdout);
    save("check", Run::of(&mut scene.on_renderer(&["check", "--json", "--run-dir", "a"])));
    scene.change(FIRST_DRAW, ADDED_DRAW);
    save("verify", scene.gate("verify", &["--json", "--run-dir", "b"]));
    save("trace", Run::of(&mut scene.on_renderer(&["trace", "--json"])));
    save("diff-runs", scene.run(&["diff", "--json", "a", "b"]));
    save("diff", scene.run(&["diff", "--json", "a/trials/01/out", "b/trials/01/out"]));
    save("hash", scene.run(&["hash", "--json", "a/trials/01/out"]));
    save("error", scene.run(&["hash", "--json", "absent"]));
    let violations = |arguments: &[&str]| scene.reader(&[&["violations"], arguments].concat());
    for name in ["check", "trace", "diff-runs", "diff", "hash", "error"] {
        assert_eq!(violations(&[name, &format!("{name}.json")]), json!([]), "{name}");
    }
    assert_eq!(violations(&["check", "verify.json"]), json!([]));
    assert_eq!(violations(&["baseline", BASELINE, "b/snapshot.toml"]), json!([]));
    let probes = fs::read_dir(format!("{ROOT}/probes"))
        .unwrap()
        .map(|it| it.unwrap().path().display().to_string());
    let probes: Vec<_> = ["probe".to_owned()].into_iter().chain(probes).collect();
    assert_eq!(violations(&Vec::from_iter(probes.iter().map(String::as_str))), json!([]));

    scene.write("wrong.toml", "version = 1\nexpect = 'fine'\nseed = 1");
    assert_eq!(violations(&["probe", "wrong.toml"]).as_array().unwrap().len(), 2);
    assert_ne!(violations(&["check", "trace.json"]), json!([]));
}

#[test]
fn a_report_never_takes_the_place_of_the_renderer_or_the_baseline() {
    let scene = Scene::with_renderer();
    let source = scene.read("render.py");
    scene.gate("record", &["--html", "render.py"]).assert_error(2, &["render.py", "is no report"]);
    assert_eq!(scene.read("render.py"), source);
    scene.gate("record", &["--junit", "new/../render.toml"]).assert_error(2, &["named twice"]);
}
