//! Python renderers that import torch: eager, compiled, on several ranks and with Triton.

use serde_json::{Value, json};

use crate::answers::{answers, check};
use crate::programs::{middle_python, python, renderer};
use crate::run::{ROOT, Run};
use crate::scene::Scene;
use crate::watching::{assert_needs_trust, assert_unchanged, calls};

answers! {
    newest, "with_torch", python:
    checkpoint_loaded: "deterministic" in 3;
    seeded_workers: "seed-sensitive" in 3;
    overwritten: "seed-ignored", "overwritten" at "torch.manual_seed(42)";
    noise_in_a_module: "seed-ignored", "never-applied" at "register_buffer";
    stateless_key: "seed-ignored", "never-applied" at "_philox_normal_";
    dropout_on: "seed-leaky", "train-mode" at "self.dropout(";
    attention_dropout: "seed-leaky", "train-mode" at "dropout_p=0.5";
    layer_missing: "seed-leaky", "unseeded-draw" at "self.last = nn.Linear";
    brownian_tree: "seed-leaky", "unseeded-draw" at "entropy = torch.randint";
    compiled_leak: "seed-leaky", "unseeded-draw" at "torch.compile(lambda";
    atomic_adds: "nondeterministic", "kernel-nondeterminism" at "";
    workers_share_a_generator: "seed-sensitive", "duplicate-streams" at "rng.normal";
}

answers! {
    oldest, "with_torch", oldest_python:
    unseeded_blink: "seed-leaky", "unseeded-draw" at "< 0.002";
}

answers! {
    triton, "with_triton", python:
    own_arithmetic: "inconclusive";
    key_from_the_seed: "seed-sensitive";
    never_launched: "deterministic";
}

#[test]
fn a_triton_kernel_needs_trust() {
    let triton = |options: &[&str]| check("with_triton", "constant_key", options);
    assert_needs_trust(triton, "triton", "the Triton kernel gaussian");
}

fn on_two_ranks(name: &str, options: &[&str]) -> Run {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut words = renderer(&format!("{ROOT}/.venv/bin/torchrun"), "with_torch", name);
    let ranks = format!("--nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}");
    words.splice(1..1, ranks.split(' ').map(String::from));
    Run::of(Scene::new().checking(options, &words).env("GLOO_SOCKET_IFNAME", "lo"))
}

#[test]
fn ranks_with_one_seed_are_duplicates_unless_they_are_meant_to_be_the_same() {
    let run = on_two_ranks("one_seed_for_all_ranks", &[]);
    run.assert_answer("seed-sensitive", &[("duplicate-streams", "frames = torch.randn")]);
    assert_eq!((run.code, &run.json()["findings"][0]["level"]), (0, &json!("warning")));
    let run = on_two_ranks("a_seed_for_each_rank", &["--ranks", "same"]);
    run.assert_answer("seed-sensitive", &[("diverging-ranks", "frames = torch.randn")]);
    assert_eq!(run.code, 1);
}

#[test]
fn ranks_that_an_injected_seed_made_equal_are_seeded_and_are_not_blamed() {
    let run = on_two_ranks("ranks_with_no_seed", &["--inject-seed"]);
    run.assert_answer("seed-sensitive", &[]);
    assert!(run.json()["not_tested"].to_string().contains("whether ranks draw alike"));
}

#[test]
fn compiled_code_gives_the_same_frames_and_its_draws_are_seen() {
    let trace = assert_unchanged(&python(), "with_torch", "compiled");
    let in_compiled =
        |call: &&Value| call["role"] == "noise" && call["site"]["function"] == "jitter";
    assert!(calls(&trace).any(|call| in_compiled(&call)), "{trace:#}");
}

#[test]
fn python_random_in_compiled_code_breaks_the_graph_only_where_it_would_unwatched() {
    for python in [middle_python(), python()] {
        assert_unchanged(&python, "with_torch", "compiled_around_python_random");
    }
}
