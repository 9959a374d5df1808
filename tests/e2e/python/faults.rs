//! Faults that lie outside a renderer's own draws, or that need more than a plain `check`.

use serde_json::{Value, json};

use super::{python, renderer, script};
use crate::answers::{answers, check};
use crate::run::Run;
use crate::scene::Scene;

answers! {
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
    for (second_seed, wanted, code) in
        [("{seed}", "distinct", "duplicate-streams"), ("1{seed}", "same", "diverging-ranks")]
    {
        let run = ranks(second_seed, wanted);
        run.assert_answer("seed-sensitive", &[(code, "np.random.")]);
        assert_eq!(run.code, 1);
    }
    let alone =
        Scene::new().check(&["--ranks", "same"], &renderer(&python(), "with_numpy", "global_seed"));
    assert_eq!(alone.code, 4);
}

#[test]
fn a_head_start_changes_no_frame() {
    // A leaky renderer repeats only in the trials that hold its unseeded draws.
    for (name, trials) in [("global_seed", ""), ("overwritten", ""), ("step_noise", "high")] {
        let [with, without] = [&[][..], &["--no-head-start"]]
            .map(|options| check("with_numpy", name, options).frames_of(trials));
        assert_eq!(with, without, "{name}");
    }
}

fn check_printing(options: &[&str], code: &str) -> Run {
    let code = format!("import random, sys\nseed = int(sys.argv[1])\n{code}");
    Scene::new().check(&[&["--stdout"], options].concat(), &[&python(), "-c", &code, "{seed}"])
}

#[test]
fn fixed_noise_fails_where_the_seed_is_only_echoed() {
    let noise = "random.Random(1).randbytes(999)";
    for (beside, finding, code) in [
        ("seed", "never-applied", 1),
        ("seed, random.Random(seed).randbytes(999)[:0]", "wrong-generator", 1),
        ("seed, random.Random(seed).randbytes(999)", "fixed-noise", 0),
    ] {
        let run = check_printing(&[], &format!("print({beside}, {noise})"));
        assert_eq!(run.json()["findings"][0]["code"], finding);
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
    let drawn = report["streams"].as_array().unwrap().iter().filter(|it| it["draws"] != 0);
    assert_eq!(Value::from_iter(drawn.map(|it| it["reaches"].clone())), json!([null]));
}

#[test]
fn noise_that_an_installed_library_draws_as_it_loads_is_found_wherever_it_is_installed() {
    for folder in ["site-packages", "vendor"] {
        let scene = Scene::new();
        let source = "import numpy\nPATTERN = numpy.random.default_rng(0).random((12, 10, 3))\n";
        scene.write(format!("{folder}/dither.py"), source);
        scene.write(format!("{folder}/dither-1.0.dist-info/top_level.txt"), "dither\n");
        let words = renderer(&python(), "unwatched_code", "library_draws_as_it_loads");
        let run = Run::of(scene.checking(&[], &words).env("PYTHONPATH", folder));
        let report = run.json();
        assert_eq!(report["verdict"], "seed-ignored", "{report:#}");
        assert_eq!(report["findings"][0]["site"]["library"], true);
        assert_eq!(report["trials"][3]["description"], "seed 0, fixed draws perturbed");
    }
}
