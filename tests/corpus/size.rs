//! Very many draws, generators, frames and lines of log. `make bench-scale` has their times.

use serde_json::json;

use crate::programs::{python, script};
use crate::run::{Run, fixture};
use crate::scene::Scene;

fn large(name: &str, count: &str) -> [String; 6] {
    [&python(), &script("large"), name, count, "{seed}", "{out}"].map(String::from)
}

#[test]
fn ten_thousand_generators_are_one_row() {
    let run = Scene::new().check(&[], &large("generators", "10000"));
    run.assert_answer("seed-sensitive", &[]);
    let streams = run.json()["streams"].as_array().unwrap().clone();
    assert!(streams.len() < 5 && streams.iter().any(|it| it["count"] == 10_000), "{streams:#?}");
}

#[test]
fn each_of_ten_thousand_frames_gets_its_own_verdict_and_the_page_stays_small() {
    let scene = Scene::new();
    let run = scene.check(&["--html", "page.html"], &large("frames", "10000"));
    run.assert_answer("seed-ignored", &[("wrong-generator", "default_rng(0)")]);
    assert_eq!(
        run.json()["frame_verdicts"],
        json!(["seed-sensitive", "seed-ignored"].repeat(5000))
    );
    assert!(scene.read("page.html").len() < 10 << 20);
}

#[test]
fn of_a_gigabyte_of_log_both_ends_are_kept() {
    let scene = Scene::new();
    let run = scene.check(&["--run-dir", "run"], &large("megabytes_of_log", "1000"));
    run.assert_answer("seed-sensitive", &[]);
    let log = scene.read("run/trials/03/log.txt");
    assert!(log.starts_with("the first line\n") && log.ends_with("the last line\n"));
    assert!(log.len() < 9 << 20 && log.contains("[seedprobe left out 991611421 bytes here]"));
}

#[test]
fn a_million_draws_are_all_counted() {
    let run = Run::on_cpu(&["trace", "--json", &fixture("many-draws"), "--arg", "steps=1000000"]);
    assert_eq!(run.json()["complete"], true);
    assert_eq!(run.json()["streams"][0]["draws"], 1_000_000);
}
