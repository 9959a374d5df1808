//! Each fault gets its verdict at its line, and each sound renderer gets no finding.

use serde_json::{Value, json};

use super::answers::Answer;
use super::{oldest_python, python, renderer, script};
use crate::run::{ROOT, Run};
use crate::scene::Scene;

/// `make test-head-start` sets this. Without it, the slow renderers are not probed a second time.
const ALL_FRESH: &str = "SEEDPROBE_TEST_ALL_FRESH";

/// The frames of both seeds, if the renderer passes. They must be the same in every probe.
fn steady_frames(run: &Run) -> Vec<Value> {
    let report = run.json();
    let trials =
        report["trials"].as_array().unwrap().iter().take(if run.code == 0 { 2 } else { 0 });
    trials.map(|trial| trial["frames"].clone()).collect()
}

macro_rules! renderers {
    ($module:ident, $file:literal, $python:ident: $($name:ident: $verdict:literal $(in $renders:literal)? $(, $code:literal at $line:literal)*;)*) => {
        pub mod $module {
            use super::*;

            #[allow(dead_code, reason = "not every table is also checked under other names")]
            pub const ANSWERS: &[Answer] = &[$(
                Answer { renderer: stringify!($name), verdict: $verdict, findings: &[$(($code, $line)),*] }
            ),*];
            $(
                #[test]
                fn $name() {
                    let words = renderer(&$python(), $file, stringify!($name));
                    let check = |options| {
                        let run = Scene::new().check(options, &words);
                        run.assert_answer($verdict, &[$(($code, $line)),*]);
                        $(assert_eq!(run.renders(), $renders);)?
                        steady_frames(&run)
                    };
                    let with_head_start = check(&[]);
                    if $file != "with_torch" || std::env::var_os(ALL_FRESH).is_some() {
                        assert_eq!(check(&["--no-head-start"]), with_head_start);
                    }
                }
            )*
        }
    };
}

renderers! {
    numpy, "with_numpy", python:
    global_seed: "seed-sensitive" in 3;
    every_kind_of_generator: "seed-sensitive" in 3;
    seed_per_frame: "seed-sensitive" in 3;
    state_restored: "seed-sensitive" in 3;
    in_threads: "seed-sensitive" in 3;
    scratch_names: "seed-sensitive" in 5;
    seeded_pose: "seed-sensitive";
    feed_forward: "deterministic" in 3;
    zero_eta: "deterministic", "noise-discarded" at "SCENE + 0 *";
    conditioning_frame: "seed-sensitive", "frames-unmoved" at "";

    never_seeded: "seed-ignored", "never-applied" at "return np.random.randn";
    constant_seed: "seed-ignored" in 4, "never-applied" at "RandomState(0)";
    overwritten: "seed-ignored" in 4, "overwritten" at "np.random.seed(42)";
    wrong_generator: "seed-ignored", "wrong-generator" at "default_rng().normal";
    first_chunk_only: "seed-ignored", "wrong-generator" at "default_rng(0)";
    from_the_clock: "seed-ignored", "never-applied" at "time.time()";
    from_urandom: "seed-ignored", "never-applied" at "os.urandom(4)";

    step_noise: "seed-leaky" in 7, "unseeded-draw" at "+ np.random.normal";
    drawn_before_seeding: "seed-leaky", "unseeded-draw" at "sample = np.random.normal";
    unseeded_pose: "seed-leaky", "unseeded-draw" at "random.choice";
    unseeded_blink: "seed-leaky", "unseeded-draw" at "np.random.rand() < 0.05";
    unseeded_order: "seed-leaky", "unseeded-draw" at "np.random.shuffle";
    secret_pose: "seed-leaky", "unseeded-draw" at "secrets.choice";
    set_order: "seed-leaky", "unseeded-draw" at "";

    fixed_step_noise: "seed-sensitive", "fixed-noise" at "default_rng(7)";
    reseeded_each_frame: "seed-sensitive", "repeated-noise" at "RandomState(seed)";
    faint_noise: "seed-sensitive", "weak-seed" at "1e-6";
    raw_bits: "seed-ignored", "never-applied" at "random_raw";
    odd_arguments: "seed-ignored", "never-applied" at "shuffle(order)", "never-applied" at "choices(";
    c_interface: "inconclusive";
    own_algorithm: "inconclusive";
}

renderers! {
    torch, "with_torch", python:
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

renderers! {
    oldest_torch, "with_torch", oldest_python:
    dropout_on: "seed-leaky", "train-mode" at "self.dropout(";
    unseeded_blink: "seed-leaky", "unseeded-draw" at "< 0.002";
}

renderers! {
    outside, "out_of_sight", python:
    cache_without_seed: "seed-ignored", "cached-output" at "np.load(path)";
    latents_cached_without_seed: "seed-ignored", "cached-output" at "np.load(path)";
    cache_by_seed: "inconclusive", "cached-output" at "np.load(path)";
    draws_and_then_finds_its_cache: "inconclusive", "cached-output" at "np.load(path)";
    leak_in_a_child: "seed-leaky", "unseeded-draw" at "+ np.random.normal";
    feed_forward_child: "deterministic";
    forked_pool: "seed-sensitive";
    spawned_pool: "seed-sensitive";
    closes_every_descriptor: "seed-sensitive";
    child_without_the_agent: "inconclusive";
    c_library: "inconclusive";
    native_child: "inconclusive";
    onnx_noise: "inconclusive";
    onnx_face_finder: "deterministic";
}

#[test]
fn frames_from_a_cache_that_was_filled_before_prove_nothing() {
    let scene = Scene::new();
    scene.prepare("import numpy, with_numpy; numpy.save('cache.npy', with_numpy.latents(1))");
    let run = scene.check(&[], &renderer(&python(), "out_of_sight", "cache_without_seed"));
    run.assert_answer("inconclusive", &[("cached-output", "np.load(path)")]);

    let run = scene.check(&[], &renderer(&python(), "out_of_sight", "stored_noise"));
    run.assert_answer("deterministic", &[]);
    assert_eq!(run.json()["files_read"], json!(["cache.npy"]));
}

#[test]
fn thorough_finds_what_ordinary_seeds_do_not() {
    for (name, finding) in [
        ("if_seed", ("zero-seed", "seed % 2**32")),
        ("float_seed", ("truncated-seed", "float(seed)")),
    ] {
        let run = Scene::new()
            .check(&["--thorough", "--repeats", "2"], &renderer(&python(), "with_numpy", name));
        run.assert_answer("seed-sensitive", &[finding]);
    }
    let call = format!("{}:kept_generator", script("with_numpy"));
    let run = Scene::new().check_target(&["--thorough", "--repeats", "2", "--call", &call]);
    run.assert_answer("seed-sensitive", &[("call-order", "KEPT[0].normal")]);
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
fn ranks_same_and_distinct_each_pass_only_their_own_wiring() {
    // Two plain processes with a RANK each, which start far sooner than torchrun's.
    let ranks = |second_seed: &str, wanted| {
        let one = |rank, seed, out| {
            format!(
                "RANK={rank} {} {} global_seed --seed {seed} --out {out}",
                python(),
                script("with_numpy")
            )
        };
        let line = format!("{} && {}", one(1, second_seed, "."), one(0, "{seed}", "{out}"));
        Scene::new().check(&["--ranks", wanted], &["sh", "-c", &line])
    };
    ranks("{seed}", "same").assert_answer("seed-sensitive", &[]);
    ranks("1{seed}", "distinct").assert_answer("seed-sensitive", &[]);
    assert_eq!(ranks("{seed}", "distinct").code, 1);
    let alone =
        Scene::new().check(&["--ranks", "same"], &renderer(&python(), "with_numpy", "global_seed"));
    assert_eq!(alone.code, 4);
}

fn check_printing(options: &[&str], code: &str) -> Run {
    let code = format!("import random, sys\nseed = int(sys.argv[1])\n{code}");
    Scene::new().check(&[&["--stdout"], options].concat(), &[&python(), "-c", &code, "{seed}"])
}

#[test]
fn fixed_noise_fails_where_the_seed_is_only_echoed() {
    let noise = "random.Random(1).randbytes(999)";
    for (beside, code) in [
        ("seed", 1),
        ("seed, random.Random(seed).randbytes(999)[:0]", 1),
        ("seed, random.Random(seed).randbytes(999)", 0),
    ] {
        let run = check_printing(&[], &format!("print({beside}, {noise})"));
        assert_eq!(run.json()["findings"][0]["code"], "fixed-noise");
        assert_eq!(run.code, code, "{beside}: {run:#?}");
    }
}

#[test]
fn the_order_of_a_set_of_two_is_traced_to_the_hash_seed() {
    let code = "print(random.Random(seed).randbytes(999), {'flip', 'crop'})";
    check_printing(&["--repeats=20"], code).assert_answer("seed-leaky", &[("unseeded-draw", "")]);
}

#[test]
fn a_draw_that_the_renderers_own_variation_drowns_is_not_called_idle() {
    let code = "import hashlib, time\n\
        print(hashlib.sha512(f'{seed} {time.time()} {random.random()}'.encode()).hexdigest())";
    let run = check_printing(&[], code);
    run.assert_answer("nondeterministic", &[("kernel-nondeterminism", "")]);
    let report = run.json();
    assert!(report["findings"][0]["help"].as_str().unwrap().contains("the clock"));
    assert!(
        report["streams"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["draws"] == 0 || it["reaches"].is_null())
    );
}
