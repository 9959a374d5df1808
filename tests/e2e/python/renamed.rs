//! No answer depends on what a variable, a function or a file is called.

use std::fs;
use std::process::Command;

use super::answers::Answer;
use super::{faults, luck, python, script, weights};
use crate::run::Run;
use crate::scene::Scene;

const FILES: [&str; 5] = ["command_line", "with_numpy", "with_torch", "with_weights", "by_luck"];

fn assert_answers_stay(file: &str, answers: &[Answer]) {
    let scene = Scene::new();
    let mut rename = Command::new(python());
    let run = Run::of(rename.arg(script("renamed")).arg(scene.path(".")).args(FILES.map(script)));
    let (names, original) = (run.json(), fs::read_to_string(script(file)).unwrap());
    let new = |name: &str| names[name].as_str().unwrap().to_owned();
    let renamed = new(file) + ".py";
    assert!(!scene.read(&renamed).contains("(seed)"));
    for answer in answers {
        let words = [&python(), &renamed, &new(answer.renderer), "--seed={seed}", "--out={out}"];
        let report = scene.check(&[], &words).json();
        let found = report["findings"].as_array().expect(answer.renderer);
        assert_eq!(report["verdict"], answer.verdict, "{}: {report:#}", answer.renderer);
        assert_eq!(found.len(), answer.findings.len(), "{}: {report:#}", answer.renderer);
        for (finding, (code, guilty)) in found.iter().zip(answer.findings) {
            assert_eq!(finding["code"], *code, "{}", answer.renderer);
            if finding["site"]["file"] == *renamed {
                let line =
                    original.lines().nth(finding["site"]["line"].as_u64().unwrap() as usize - 1);
                assert!(line.unwrap().contains(guilty), "{}: {line:?}", answer.renderer);
            }
        }
    }
}

#[test]
fn numpy() {
    assert_answers_stay("with_numpy", faults::numpy::ANSWERS);
    assert_answers_stay("by_luck", luck::table::ANSWERS);
}

#[test]
fn torch() {
    assert_answers_stay("with_torch", faults::torch::ANSWERS);
}

#[test]
fn weights() {
    assert_answers_stay("with_weights", weights::eager::ANSWERS);
}
