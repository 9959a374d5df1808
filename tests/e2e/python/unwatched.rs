//! Programs that cannot be seen into get only the verdicts that frames can prove.

use serde_json::json;

use crate::programs::{python, renderer, serve};
use crate::run::Run;
use crate::scene::Scene;

fn ask(answer: fn(u64, u64) -> u64, options: &[&str]) -> Run {
    let words = renderer(&python(), "out_of_sight", "client");
    Run::of(Scene::new().checking(options, &words).env("SERVER", serve(answer)))
}

#[test]
fn a_server_that_ignores_its_seed_does_not_pass() {
    let run = ask(|_, _| 7, &[]);
    run.assert_answer("inconclusive", &[]);
    assert!(run.code == 4 && run.json()["summary"].as_str().unwrap().contains("a server"));
    ask(|_, count| count, &[]).assert_answer("nondeterministic", &[]);
    ask(|seed, _| seed, &[]).assert_answer("seed-sensitive", &[]);
}

#[test]
fn repeats_count_the_distinct_outputs_and_say_what_equal_ones_leave_open() {
    let mostly = ask(|seed, count| seed + u64::from(count == 4), &["--repeats", "6"]).json();
    assert_eq!(mostly["repeats"], json!({"renders": 6, "distinct": 2}));
    assert_eq!(mostly["verdict"], "nondeterministic");
    let always = ask(|seed, _| seed, &["--repeats", "6"]).json();
    assert!(
        always["not_tested"].to_string().contains("after 6 equal ones, up to 46%"),
        "{always:#}"
    );
}

#[test]
fn a_program_with_no_known_generator_is_judged_by_its_frames_alone() {
    let check = |program| Scene::new().check(&["--stdout"], &["awk", program, "{seed}"]);
    let run = check("BEGIN { print (ARGV[1] * 7919 + 13) % 1009 }");
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!((&run.json()["watched"], &run.json()["device"]), (&json!(false), &json!("unknown")));
    check(r#"BEGIN { getline id < "/proc/sys/kernel/random/uuid"; print id }"#)
        .assert_answer("nondeterministic", &[]);
    Scene::new()
        .run(&["check", "--stdout", "--", "awk", "BEGIN { print 1 / 3 }", "{seed}"])
        .assert_snapshot("unwatched");
}

#[test]
fn frames_that_an_unwatched_seed_leaves_alone_get_a_warning() {
    let scene = Scene::new();
    for (name, number) in [("title", 0), ("1234", 1), ("5681", 2)] {
        scene.frames(name, [number]);
    }
    let run =
        scene.check(&[], &["sh", "-c", "cp title/0.png {out}/0.png; cp {seed}/0.png {out}/1.png"]);
    run.assert_answer("seed-sensitive", &[("frames-unmoved", "")]);
    let finding = &run.json()["findings"][0];
    assert_eq!((&finding["level"], &finding["frames"]), (&json!("warning"), &json!([0])));
}

#[test]
fn a_python_that_the_agent_never_reached_is_not_deterministic() {
    let mut words = renderer(&python(), "with_numpy", "constant_seed");
    words.splice(0..0, ["env".to_owned(), "PYTHONPATH=.".to_owned()]);
    let run = Scene::new().check(&[], &words);
    run.assert_answer("inconclusive", &[]);
    assert!(run.json()["not_tested"][0].as_str().unwrap().contains("PYTHONPATH"));
}
