//! The warm executor: it gives a fresh check's answer in fewer loads, and names kept state.

mod processes;

use serde_json::Value;

use crate::programs::{python, script};
use crate::run::{Run, fixture};
use crate::scene::Scene;

fn target(name: &str) -> String {
    format!("{}:render", script(&format!("loading/{name}")))
}

fn check(name: &str, options: &[&str]) -> Run {
    Scene::new()
        .check_target(&[&["--call", &target(name), "--python", &python()], options].concat())
}

/// A test for each renderer in `tests/fixtures/python/loading`. A row has its verdict, the most loads
/// that it may take where that is promised, and its findings.
macro_rules! alike {
    ($($name:ident: $verdict:literal $(in $loads:literal)? $(, $code:literal at $line:literal)*;)*) => {
        $(
            #[test]
            fn $name() {
                let warm = check(stringify!($name), &[]);
                warm.assert_answer($verdict, &[$(($code, $line)),*]);
                $(assert!(warm.loads() <= $loads, "{:#}", warm.json());)?
                let fresh = check(stringify!($name), &["--fresh"]);
                assert_eq!(fresh.answer_but_for_call_order(), warm.answer_but_for_call_order());
                assert_eq!(fresh.loads(), fresh.renders());
            }
        )*
    };
}

alike! {
    sound: "seed-sensitive" in 2;
    with_torch_lazy: "seed-sensitive" in 2;
    leak: "seed-leaky" in 2, "unseeded-draw" at "grain =";
    reseeds_last: "seed-leaky" in 2, "unseeded-draw" at "early =";
    clock_in_call: "seed-leaky" in 2, "unseeded-draw" at "steps =";
    rides_on_load: "seed-ignored" in 2, "never-applied" at "random.randbytes";
    with_numpy_gauss: "seed-ignored" in 2, "never-applied" at "STEPS.randn";
    steps_ride_on_load: "seed-sensitive" in 2, "call-order" at "steps =", "fixed-noise" at "steps =";

    holds_a_method: "seed-leaky" in 2, "unseeded-draw" at "random.Random().random";

    hashed_prompt: "seed-leaky" in 3, "unseeded-draw" at "";
    unseeded_at_load: "seed-leaky" in 3, "unseeded-draw" at "GRAIN =";
    only_unseeded_at_load: "seed-ignored" in 3, "never-applied" at "GRAIN =";
    fixed_at_load: "seed-ignored" in 3, "never-applied" at "GRAIN =";
    rare_at_load: "seed-leaky" in 3, "unseeded-draw" at "IS_MIRRORED =";
    seed_drawn_at_load: "seed-leaky" in 3, "unseeded-draw" at "BASE =";
    clock_at_load: "seed-leaky", "unseeded-draw" at "steps =";
    with_numpy_unseeded: "seed-leaky" in 3, "unseeded-draw" at "STEPS =";
    leak_and_unseeded_at_load: "seed-leaky" in 5, "unseeded-draw" at "GRAIN =";
    only_even_seeds_leak: "seed-leaky" in 3, "unseeded-draw" at "GRAIN =";
    two_at_load: "seed-leaky", "unseeded-draw" at "GRAIN =";
    set_of_two: "seed-leaky" in 3, "unseeded-draw" at "";
    pool: "seed-leaky", "unseeded-draw" at "grain =";

    kept_generator: "seed-sensitive" in 4, "call-order" at "KEPT[0].randbytes";
    kept_noise: "seed-sensitive" in 4, "call-order" at "KEPT.append";
    counted_seed: "seed-sensitive" in 5, "call-order" at "next(CALLS)";
    step_cache: "seed-sensitive" in 5, "call-order" at "STATE[\"count\"] += 1";
    with_numpy_drift: "seed-sensitive", "call-order" at "WEIGHTS[:] +=";
    named_and_first_differs: "seed-sensitive", "call-order" at "was_warm, is_warm =";
    named_and_kept_grain: "seed-leaky", "unseeded-draw" at "KEPT.append";
    alternates: "seed-sensitive", "call-order" at "calls += 1";
    warms_up: "seed-sensitive";
    kept_result: "seed-sensitive", "call-order" at "RESULTS.setdefault";
    changes_late: "deterministic", "call-order" at "calls += 1", "noise-discarded" at "randbytes";
    kept_result_of_fixed_noise: "seed-ignored", "never-applied" at "frame =";
    cached_by_seed: "seed-leaky", "unseeded-draw" at "grain =";
    step_cache_and_leak: "seed-leaky", "unseeded-draw" at "grain =";
}

fn first_finding(run: &Run) -> Value {
    run.json()["findings"][0].clone()
}

#[test]
fn weights_that_no_checkpoint_replaces_take_four_loads() {
    let run = check("with_torch_random_weights", &[]);
    run.assert_answer("seed-leaky", &[("unseeded-draw", "FIRST =")]);
    assert_eq!(run.loads(), 4);
}

#[test]
fn kept_state_under_equal_draws_is_named_with_no_word_of_generators() {
    let run = check("step_cache", &[]);
    let finding = first_finding(&run);
    assert_eq!((run.code, &finding["level"]), (1, &"error".into()));
    assert!(finding["message"].as_str().unwrap().contains("the draws are equal"));
    assert!(finding["proof"].as_str().unwrap().contains("the global `STATE['count']`"));
    assert!(!finding["help"].as_str().unwrap().contains("generator"));
}

#[test]
fn a_fused_adapter_is_named_before_a_harmless_counter() {
    let run = check("with_torch_fused", &[]);
    run.assert_answer("seed-sensitive", &[("call-order", "weight.data +=")]);
    let names = "the parameter `MODEL.mix.weight`, the attribute `MODEL.renders`";
    assert!(first_finding(&run)["proof"].as_str().unwrap().ends_with(names), "{run:#?}");
}

#[test]
fn a_torchscript_model_has_the_buffer_named_that_it_changes() {
    let run = Run::check(&[&fixture("builds-up")]);
    run.assert_answer("seed-sensitive", &[("call-order", "")]);
    assert!(first_finding(&run)["proof"].as_str().unwrap().ends_with("the buffer `residual`"));
}

#[test]
fn the_harness_sets_back_what_the_loading_seeded_and_tests_what_it_drew() {
    for (case, verdict, most) in
        [("seeded-at-load", "seed-ignored", 2), ("unseeded-at-load", "seed-leaky", 3)]
    {
        let [warm, fresh] = [&[][..], &["--fresh"]].map(|more| Run::check_rust(case, more));
        assert_eq!(warm.json()["verdict"], verdict);
        assert_eq!(warm.answer_but_for_call_order(), fresh.answer_but_for_call_order());
        assert!(warm.loads() <= most, "{warm:#?}");
    }
}

#[test]
fn thorough_record_verify_and_trace_load_no_more_than_a_check() {
    let (scene, call) = (Scene::new(), target("sound"));
    let run = |words: &[&str]| {
        let words = [words, &["--json", "--call", &call]].concat();
        let run = Run::of(&mut scene.probing(&words, &[""; 0]));
        assert_eq!(run.code, 0, "{run:#?}");
        run.loads()
    };
    assert_eq!(run(&["check", "--thorough"]), 2);
    assert_eq!(run(&["trace"]), 1);
    assert_eq!(run(&["record", "--baseline", "warm.toml"]), 2);
    assert_eq!(run(&["verify", "--baseline", "warm.toml"]), 2);
    run(&["record", "--baseline", "fresh.toml", "--fresh"]);
    assert_eq!(scene.read("warm.toml"), scene.read("fresh.toml"));
}

#[test]
fn a_run_that_went_afresh_is_judged_again_alike() {
    let scene = Scene::new();
    let run = scene.check_target(&["--call", &target("kept_noise"), "--run-dir", "run"]);
    let again = scene.run(&["report", "run", "--json", "--allow", "call-order"]);
    assert_eq!((again.code, &again.stderr), (0, &String::new()));
    assert_eq!(again.json()["trials"], run.json()["trials"]);
}
