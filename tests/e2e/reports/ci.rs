//! JUnit XML, and annotations in GitHub Actions.

use super::HOSTILE;
use crate::gate::{ADDED_DRAW, BASELINE, FIRST_DRAW};
use crate::run::Run;
use crate::scene::Scene;

#[test]
fn junit_has_a_case_for_each_probe_and_keeps_text_as_text() {
    let scene = Scene::with_probes();
    assert_eq!(scene.check_target(&["probes", "--junit", "new/out.xml"]).code, 3);
    let xml = scene.reader(&["junit", "new/out.xml"]);
    assert_eq!(
        ["tests", "failures", "errors"].map(|it| xml[it].as_str().unwrap()),
        ["3", "1", "1"]
    );
    let expected = [("system-out", "seed-sensitive"), ("failure", HOSTILE), ("error", HOSTILE)];
    for ((number, case), (tag, text)) in (1..).zip(xml["cases"].as_array().unwrap()).zip(expected) {
        assert_eq!(case["name"], format!("probes/{number} {HOSTILE}.toml"));
        assert_eq!(case["parts"][0]["tag"], tag);
        assert!(case["parts"][0]["text"].as_str().unwrap().contains(text), "{case:#}");
    }
}

#[test]
fn junit_never_shows_an_inconclusive_or_unstarted_probe_as_passed() {
    let scene = Scene::with_renderer();
    scene.change("grain / 9", "np.nan");
    assert_eq!(Run::of(&mut scene.on_renderer(&["check", "--junit", "a.xml"])).code, 4);
    assert_eq!(scene.gate("verify", &["--junit", "b.xml"]).code, 2);
    for file in ["a.xml", "b.xml"] {
        assert_eq!(scene.reader(&["junit", file])["errors"], "1");
    }
}

/// The lines that GitHub's runner would obey.
fn commands(text: &str) -> Vec<&str> {
    text.lines()
        .filter(|line| line.trim_start().starts_with("::") || line.contains("##["))
        .collect()
}

#[test]
fn github_gets_the_guilty_line_and_no_command_from_anyones_text() {
    let scene = Scene::with_probes();
    let mut command = scene.probing(&["check", "."], &[""; 0]);
    command.current_dir(scene.path("probes")).env("GITHUB_WORKSPACE", scene.path(""));
    let run = Run::of(command.env("GITHUB_ACTIONS", "true"));
    let [guilty, crash] = commands(&run.stdout)[..] else { panic!("{run:#?}") };
    let file = "probes/2 <i>&amp;\"'{{7}}]]>%250A%2C%3A%3A##[x]é.py";
    assert!(
        guilty.starts_with(&format!("::error file={file},line=4,title=seedprobe%3A overwritten::")),
        "{guilty}"
    );
    assert!(crash.starts_with("::error title=seedprobe::"));
    assert_eq!(commands(&run.stderr), [""; 0]);
    assert!(!scene.check_target(&["probes"]).stderr.contains("::error"));
}

#[test]
fn an_added_draw_is_annotated_and_json_keeps_stdout_to_itself() {
    let scene = Scene::recorded();
    scene.change(FIRST_DRAW, ADDED_DRAW);
    let mut command = scene.on_renderer(&["verify", "--json", "--baseline", BASELINE]);
    let run =
        Run::of(command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", scene.path("")));
    assert_eq!(run.json()["drift"], "noise");
    assert!(
        run.stderr.contains("::error file=render.py,line=9,title=seedprobe%3A noise::"),
        "{run:#?}"
    );
}
