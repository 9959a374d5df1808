//! Renderers that are built to earn a false pass or a false alarm.

use crate::run::{Run, fixture, source_line};

fn check(name: &str) -> Run {
    Run::check(&[&fixture(name)])
}

#[test]
fn two_seeds_that_agree_on_a_choice_are_still_seed_sensitive() {
    let run = check("seeded-pose");
    let trials = &run.json()["trials"];
    assert_eq!(trials[0]["frames"], trials[1]["frames"]);
    run.assert_answer("seed-sensitive", &[]);
}

#[test]
fn a_rare_unseeded_choice_is_caught_at_its_line() {
    check("unseeded-blink").assert_answer("seed-leaky", &[("unseeded-draw", "> 0.99")]);
    check("unseeded-pose").assert_answer("seed-leaky", &[("unseeded-draw", "multinomial")]);
}

#[test]
fn a_choice_is_tried_in_the_middle_of_its_range_and_in_every_row() {
    let middle = |argument| Run::check(&[&fixture("middle-option"), "--arg", argument]);
    middle("seeded=true").assert_answer("seed-sensitive", &[]);
    middle("seeded=false").assert_answer("seed-ignored", &[("wrong-generator", "roll = ")]);
    check("unseeded-second-row").assert_answer("seed-leaky", &[("unseeded-draw", "multinomial")]);
}

#[test]
fn a_leak_in_a_branch_that_only_a_perturbation_opened_is_caught() {
    let findings = [("unseeded-draw", "rand_like(frames[1])"), ("frames-unmoved", "")];
    check("leak-in-seeded-branch").assert_answer("seed-leaky", &findings);
    check("leak-in-branch-of-odd-seeds").assert_answer("seed-leaky", &findings);
}

#[test]
fn a_sound_renderer_is_not_blamed_for_values_that_no_seed_would_give() {
    for name in ["balks-at-extremes", "saturates-at-extremes"] {
        check(name).assert_answer("seed-sensitive", &[("frames-unmoved", "")]);
    }
}

#[test]
fn a_seeding_in_a_free_function_names_its_caller() {
    let run = check("seeds-through-helper");
    run.assert_answer("seed-ignored", &[("overwritten", "torch.manual_seed(seed)")]);
    let caller = source_line(&run.json()["findings"][0]["called_from"][0]);
    assert_eq!(caller.trim(), "seed_everything(42)");
}

#[test]
fn a_side_output_does_not_vouch_for_the_pictures() {
    check("echoes-seed").assert_answer("deterministic", &[]);
    check("nan-after-first-frame").assert_answer("inconclusive", &[]);
}

#[test]
fn a_seed_parameter_with_another_name_is_never_bypassed() {
    let model = fixture("own-name");
    Run::check(&[&model]).assert_error(2, &["--arg 'noise_seed={seed}'"]);
    let check = |uses_it| Run::check(&[&model, "--arg", "noise_seed={seed}", "--arg", uses_it]);
    check("uses_it=true").assert_answer("seed-sensitive", &[]);
    check("uses_it=false").assert_answer("seed-ignored", &[("never-applied", "rand_like")]);
}

#[test]
fn a_model_with_two_ways_in_is_told_how_to_test_the_other() {
    let both = check("dead-seed");
    both.assert_answer("seed-sensitive", &[]);
    assert!(both.json()["not_tested"].to_string().contains("--arg rng=None"));
    Run::check(&[&fixture("dead-seed"), "--arg", "rng=None"])
        .assert_answer("seed-ignored", &[("never-applied", "generator=rng")]);
}

#[test]
fn a_seed_cut_to_one_bit_is_truncated() {
    Run::check(&[&fixture("one-bit-seed"), "--thorough"])
        .assert_answer("seed-sensitive", &[("truncated-seed", "seed % 2")]);
}

#[test]
fn a_loop_that_rejects_extremes_ends_and_its_idle_draw_is_only_a_warning() {
    let run = check("idle-rejection-loop");
    run.assert_answer("seed-sensitive", &[("unseeded-draw", "while bool")]);
    assert_eq!(run.code, 0);
}

#[test]
fn a_generator_seeded_from_a_leak_is_blamed_on_the_leak() {
    check("leak-seeds-generator").assert_answer("seed-leaky", &[("unseeded-draw", "salt = ")]);
}

#[test]
fn a_leak_that_only_the_second_seed_reaches_is_caught() {
    check("leak-on-odd-seeds").assert_answer("seed-leaky", &[("unseeded-draw", "rand_like")]);
}

#[test]
fn seeded_noise_that_cancels_does_not_count_as_the_seed_reaching_the_frames() {
    check("cancelling-noise").assert_answer("deterministic", &[("noise-discarded", "torch.rand")]);
}

#[test]
fn a_seed_that_changes_only_the_sign_of_zero_is_ignored() {
    let run = check("seed-in-sign-of-zero");
    let trials = &run.json()["trials"];
    assert_ne!(trials[0]["frames"], trials[1]["frames"]);
    run.assert_answer("seed-ignored", &[("wrong-generator", "torch.rand")]);
}

#[test]
fn a_seed_in_bits_that_the_generator_drops_is_ignored() {
    check("seed-in-high-bits").assert_answer("seed-ignored", &[("never-applied", "rand_like")]);
}

#[test]
fn a_seed_used_without_any_draw_passes_once_the_second_seed_repeats() {
    let run = check("seed-without-draws");
    run.assert_answer("seed-sensitive", &[]);
    assert!(run.json()["trials"].to_string().contains("seed 5681 again"));
}

#[test]
fn noise_from_a_stateless_op_is_watched() {
    let check = |argument| Run::check(&[&fixture("stateless"), "--arg", argument]);
    check("use_seed=true").assert_answer("seed-sensitive", &[]);
    check("use_seed=false").assert_answer("seed-ignored", &[("never-applied", "_philox_normal_")]);
}

#[test]
fn a_blanked_seed_is_replaced_and_is_not_taken_for_an_effect() {
    let run = check("blank-for-one-seed");
    run.assert_answer("seed-ignored", &[("never-applied", "torch.rand")]);
    assert_ne!(run.json()["seeds"][1], 5681);
}

#[test]
fn an_output_of_nan_is_inconclusive() {
    let run = check("always-nan");
    run.assert_answer("inconclusive", &[]);
    assert_eq!(run.code, 4);
}

#[test]
fn a_refused_large_seed_is_listed_as_not_tested() {
    let run = Run::check(&[&fixture("refuses-large-seeds"), "--thorough"]);
    run.assert_answer("seed-sensitive", &[]);
    assert!(run.json()["not_tested"].to_string().contains("which the renderer refused"));
}

#[test]
fn a_draw_in_a_traced_module_has_its_line() {
    check("traced-dropout").assert_answer("seed-leaky", &[("train-mode", "training=True")]);
}

#[test]
fn random_weights_cost_nothing_once_loaded_over_and_leak_if_not() {
    let loaded = Run::check_rust("loaded-layer", &[]);
    loaded.assert_answer("seed-sensitive", &[]);
    assert_eq!((loaded.loads(), loaded.renders()), (2, 3));
    Run::check_rust("missing-layer", &[])
        .assert_answer("seed-leaky", &[("unseeded-draw", "nn::linear(")]);
}

#[test]
fn noise_drawn_while_loading_is_still_noise() {
    Run::check_rust("noise-at-load", &[])
        .assert_answer("seed-ignored", &[("wrong-generator", "Tensor::rand(")]);
}

#[test]
fn faults_in_rust_are_reported_at_their_lines() {
    Run::check_rust("overwritten", &[])
        .assert_answer("seed-ignored", &[("overwritten", "tch::manual_seed(7)")]);
    Run::check_rust("dropout", &[]).assert_answer("seed-leaky", &[("train-mode", ".dropout(")]);
}

#[test]
fn entropy_from_outside_torch_is_nondeterministic() {
    let run = Run::check_rust("unwatched-entropy", &[]);
    run.assert_answer("nondeterministic", &[("kernel-nondeterminism", "")]);
    assert!(run.json()["summary"].as_str().unwrap().ends_with("the seed does no more than that"));
}
