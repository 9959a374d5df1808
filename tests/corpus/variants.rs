//! No answer depends on a head start, or on what a variable, a function or a file is called.

use std::fs;
use std::process::Command;

use crate::answers::Answer;
use crate::programs::{python, script};
use crate::run::Run;
use crate::scene::Scene;
use crate::{numpy, torch, weights};

const FILES: [&str; 5] = ["command_line", "with_numpy", "with_torch", "with_weights", "by_luck"];

fn assert_same_when_renamed(answers: &[Answer]) {
    let file = answers[0].file;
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

/// A renderer that passes must also give the same frames for both seeds.
fn assert_same_without_a_head_start(answers: &[Answer]) {
    for answer in answers {
        let without = answer.check(&python(), &["--no-head-start"]);
        if without.code == 0 {
            assert_eq!(answer.check(&python(), &[]).frames_of("")[..2], without.frames_of("")[..2]);
        }
    }
}

#[test]
fn numpy_renamed() {
    assert_same_when_renamed(numpy::faults::ANSWERS);
    assert_same_when_renamed(numpy::luck::ANSWERS);
}

#[test]
fn torch_renamed() {
    assert_same_when_renamed(torch::newest::ANSWERS);
}

#[test]
fn weights_renamed() {
    assert_same_when_renamed(weights::eager::ANSWERS);
}

#[test]
fn numpy_without_a_head_start() {
    assert_same_without_a_head_start(numpy::faults::ANSWERS);
}

#[test]
fn torch_without_a_head_start() {
    assert_same_without_a_head_start(torch::newest::ANSWERS);
}
