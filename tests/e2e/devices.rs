//! What happens without CUDA, which is the default. `tests/gpu` has what happens with it.

use std::fs;

use crate::run::{Run, SEEDPROBE, built, sample, seedprobe};

fn without_gpu(arguments: &[&str]) -> Run {
    Run::with_evidence(seedprobe(arguments).env("CUDA_VISIBLE_DEVICES", ""))
}

#[test]
fn without_a_gpu_it_runs_on_the_cpu_and_says_so() {
    let run = without_gpu(&["check", &sample("global-seed")]);
    assert_eq!(run.code, 0);
    assert!(run.stdout.contains("3 renders on cpu (no CUDA device found"), "{}", run.stdout);
}

#[test]
fn asking_for_cuda_without_a_gpu_fails_and_says_why() {
    without_gpu(&["check", &sample("global-seed"), "--device", "cuda"])
        .assert_error(2, &["cannot run on cuda: no CUDA device found", "--device cpu"]);
}

#[test]
fn a_rust_renderer_has_libtorch_cuda_loaded_by_default() {
    let run =
        without_gpu(&["trace", "--harness", &built("examples/fixture"), "--arg", "case=maps"]);
    let log = fs::read_to_string(run.evidence("trials/01/log.txt")).unwrap();
    assert!(log.contains("libtorch_cuda mapped: true"), "{log}");
}

#[test]
fn help_does_not_load_libtorch() {
    let loaded = |program: &str| {
        let mut help = std::process::Command::new(program);
        Run::of(help.arg("--help").env("LD_DEBUG", "files")).stderr
    };
    assert!(loaded(&built("seedprobe-tch")).contains("libtorch"));
    assert!(!loaded(SEEDPROBE).contains("libtorch"));
}
