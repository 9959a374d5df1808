//! What two runs could agree on by luck is steered, and what is harmless costs little.

use super::answers::{answers, check};

answers! {
    table, "by_luck":
    rare_word_of_entropy: "seed-leaky" within 8, "unseeded-draw" at "generate_state(2)";
    rare_entropy_of_a_sequence: "seed-leaky" within 8, "unseeded-draw" at ".entropy <";
    rare_uuid: "seed-leaky" within 8, "unseeded-draw" at "uuid4().hex";
    rare_system_random: "seed-leaky" within 8, "unseeded-draw" at "SystemRandom()";
    rare_remainder: "seed-leaky" within 8, "unseeded-draw" at "% 50";
    seeds_from_a_sequence: "seed-sensitive" within 3;

    middle_option: "seed-leaky", "unseeded-draw" at "random.choices";
    middle_band: "seed-leaky", "unseeded-draw" at "0.5 < random";
    used_only_by_odd_seeds: "seed-leaky", "unseeded-draw" at "shift = ";

    names_a_file: "seed-sensitive" within 5, "unseeded-draw" at "scratch-";
    names_a_folder: "seed-sensitive" within 5;
    names_two_files: "seed-sensitive" within 5;
    waits_a_moment: "deterministic" within 5, "unseeded-draw" at "delay = ", "noise-discarded" at "delay = ";
    discards_noise: "seed-sensitive" within 5;
    keeps_its_first_frame: "seed-sensitive" within 5, "frames-unmoved" at "";

    seeded_by_the_hour: "seed-leaky", "unseeded-draw" at "default_rng(seed)";
    seeded_by_the_date: "seed-leaky", "unseeded-draw" at "default_rng(seed)";
    stamped_with_the_year: "nondeterministic", "kernel-nondeterminism" at "";
    set_of_two: "seed-leaky", "unseeded-draw" at "";
    set_beside_a_harmless_draw: "seed-leaky", "unseeded-draw" at "";
    sorted_set: "seed-sensitive" within 3;
    interrupted_among_sets: "seed-sensitive" within 3;
    threads_share_a_generator: "nondeterministic", "kernel-nondeterminism" at "generator.random(";

    one_level: "seed-sensitive", "weak-seed" at "integers(0, 2";
    one_outlier: "seed-sensitive" within 3;
}

#[test]
fn a_renderer_that_fails_at_another_date_gets_the_true_one_and_the_report_says_so() {
    let run = check("by_luck", "needs_the_true_date", &[]);
    run.assert_answer("seed-sensitive", &[]);
    assert!(run.json()["not_tested"].to_string().contains("another date"), "{run:#?}");
}
