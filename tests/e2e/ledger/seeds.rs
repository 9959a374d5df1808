//! Seeds that a renderer treats unlike others.

use crate::answers::{answers, check};
use crate::run::Run;

answers! {
    zero, "nearly_sound", python:
    if_seed: "seed-sensitive", "zero-seed" at "np.random.seed(seed)";
    seed_or_default: "seed-sensitive", "zero-seed" at "seed or 42";
    refuses_zero: "seed-sensitive";
}

fn check_with(name: &str, option: &str) -> Run {
    check("nearly_sound", name, &[option])
}

#[test]
fn a_value_that_means_random_is_no_seed_and_must_vary_all_the_noise() {
    for (name, option) in
        [("if_seed", "--random-seed=0"), ("minus_one_is_random", "--random-seed=-1")]
    {
        let run = check_with(name, option);
        run.assert_answer("seed-sensitive", &[]);
    }
    for (name, option, line) in [
        ("one_stage_misses_minus_one", "--random-seed=-1", "grain = "),
        ("filled_buffer", "--random-seed=0", "default_rng(seed)"),
    ] {
        let run = check_with(name, option);
        run.assert_answer("seed-sensitive", &[("fixed-noise", line)]);
        assert_eq!(run.code, 1);
    }
    let both = check("nearly_sound", "if_seed", &["--random-seed=0", "--seeds=0,1"]);
    both.assert_error(2, &["is the value of `--random-seed`"]);
}

#[test]
fn thorough_finds_a_seed_of_few_bits_and_a_branch_that_few_seeds_take() {
    check_with("eight_bits", "--thorough")
        .assert_answer("seed-sensitive", &[("truncated-seed", "seed & 255")]);
    check_with("leaks_for_one_seed_in_ten", "--thorough")
        .assert_answer("seed-leaky", &[("unseeded-draw", "picture += ")]);
}

#[test]
fn a_line_that_also_draws_before_any_seeding_has_not_lost_seed_zero() {
    let run = check_with("warms_up_before_seeding", "--thorough");
    assert!(run.code == 0 && !run.stdout.contains("zero-seed"), "{run:#?}");
}
