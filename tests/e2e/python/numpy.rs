//! Renderers that need only numpy and the standard library. The corpus probes variants of them.

use crate::answers::answers;

answers! {
    faults, "with_numpy", python:
    global_seed: "seed-sensitive" in 3;
    every_kind_of_generator: "seed-sensitive" in 3;
    seed_per_frame: "seed-sensitive" in 3;
    state_restored: "seed-sensitive" in 3;
    in_threads: "seed-sensitive" in 3;
    scratch_names: "seed-sensitive" in 3;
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

    step_noise: "seed-leaky" in 6, "unseeded-draw" at "+ np.random.normal";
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

// What two runs could agree on by luck is steered, and what is harmless costs little.
answers! {
    luck, "by_luck", python:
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

    set_of_two: "seed-leaky", "unseeded-draw" at "";
    set_beside_a_harmless_draw: "seed-leaky", "unseeded-draw" at "";
    sorted_set: "seed-sensitive" within 3;
    interrupted_among_sets: "seed-sensitive" within 3;
    threads_share_a_generator: "nondeterministic", "kernel-nondeterminism" at "generator.random(";

    one_level: "seed-sensitive", "weak-seed" at "integers(0, 2";
    one_outlier: "seed-sensitive" within 3;
}
