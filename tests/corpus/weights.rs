//! Weights are told from noise by where their values go, and whatever is set aside is tested.

use crate::answers::{answers, check};
use crate::run::source_line;

answers! {
    eager, "with_weights", python:
    noise_beside_a_weight: "seed-ignored", "wrong-generator" at "weight * torch.randn";
    buffer_from_an_initialiser: "seed-ignored", "never-applied" at "register_buffer";
    library_draws_in_a_constructor: "seed-ignored", "never-applied" at "randn_tensor(SHAPE)";
    scipy_draws_in_a_constructor: "seed-ignored", "never-applied" at "standard_normal";
    optimised_parameter: "seed-ignored", "never-applied" at "picture=nn.Parameter";
    starts_from_a_parameter: "seed-ignored", "never-applied" at "start=nn.Parameter";
    scales_a_parameter_to_start: "seed-ignored", "never-applied" at "torch.randn(1, 3, 6, 5";
    adds_a_parameter_to_the_picture: "seed-ignored", "never-applied" at "grain=nn.Parameter";

    random_layers: "deterministic" within 5, "random-weights" at "nn.Sequential(nn.Linear";
    random_bare_weights: "deterministic" within 6, "random-weights" at "default_rng(0)";
    weights_copied_in: "deterministic" within 5, "random-weights" at "copy_(torch.randn";
    scripted_and_optimised: "deterministic" within 6, "noise-discarded" at "jit.script";
    checkpoint_over_fixed_weights: "deterministic" within 4;

    unseeded_adapter: "seed-leaky" within 14, "unseeded-draw" at "model.down = ";
    never_seeded_in_three_places: "seed-ignored" within 8, "never-applied" at "frames = torch.randn(SHAPE)";
    seeded_dropout: "seed-sensitive" within 3, "train-mode" at "nn.Dropout()";
    band_of_a_tensor: "seed-leaky", "unseeded-draw" at "int(torch.rand(1) * 6)";
    harmless_tensor: "deterministic" within 5, "unseeded-draw" at "lucky", "noise-discarded" at "lucky";
}

answers! {
    compiled, "with_weights", python:
    frozen: "seed-ignored", "overwritten" at "torch.manual_seed(5)";
    frozen_with_eager_draws: "seed-ignored", "never-applied" at "def forward(";
    frozen_and_sound: "seed-sensitive" within 3;
}

#[test]
fn a_helper_that_is_given_no_generator_is_blamed_on_its_caller_and_can_be_waived_at_either() {
    let run = check("with_weights", "helper_without_a_generator", &[]);
    run.assert_answer("seed-leaky", &[("unseeded-draw", "return step(frames)")]);
    let helper = &run.json()["findings"][0]["related"][0]["site"];
    assert!(source_line(helper).contains("generator=generator"), "{helper}");
    let waiver = format!("--allow=unseeded-draw@with_weights.py:{}", helper["line"]);
    check("with_weights", "helper_without_a_generator", &[&waiver])
        .assert_answer("seed-leaky", &[]);
}

answers! {
    real_ddpm, "real_ddpm", python:
    sound: "seed-sensitive" within 3;
    constant_start: "seed-ignored" within 4, "wrong-generator" at "noise_weight * torch.randn";
}
