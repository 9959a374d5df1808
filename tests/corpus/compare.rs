//! The sample comparisons, and the real DDPM pipeline in a batch.

use crate::driver::compare::{assert_compared, compare_sample};
use crate::run::{Run, source_line};

#[track_caller]
fn assert_passes(run: &Run, loads: usize) {
    assert_eq!(run.code, 0, "{:#}", run.json());
    // A batch that rounds in another way takes one render more, to show that its items do not mix.
    assert!(run.renders() <= 4 + usize::from(run.json()["outcome"] == "tolerated"));
    assert_eq!(run.loads(), loads);
}

#[test]
fn a_sound_batch_passes() {
    assert_passes(&compare_sample("sound-batch", &[]), 2);
}

#[test]
fn each_fault_has_its_line_within_eight_renders_and_two_loads() {
    for (name, word, why, finding) in [
        ("one-tree", "noise", "batch", ("batch-dependent", "BrownianTree")),
        ("normalised-batch", "arithmetic", "", ("batch-dependent", "")),
        ("resumed", "noise", "position", ("other-noise", "torch.randn(x.shape")),
        ("compiled", "noise", "added", ("other-noise", "randn_like")),
        ("bfloat16", "arithmetic", "", ("other-arithmetic", "")),
    ] {
        let run = compare_sample(name, &[]);
        assert_compared(&run, word, why, &[finding]);
        assert!(run.renders() <= 8 && run.loads() == 2, "{:#}", run.json());
        let finding = &run.json()["findings"][0];
        let is_explained = match name {
            "resumed" => source_line(&finding["related"][0]["site"]).contains("manual_seed"),
            "compiled" => finding["help"].as_str().unwrap().contains("fallback_random"),
            "normalised-batch" => finding["message"] == "the items of a batch mix",
            _ => true,
        };
        assert!(is_explained, "{finding:#}");
    }
}

#[test]
fn locate_finds_where_bfloat16_parts_from_float32() {
    let run = compare_sample("bfloat16", &["--locate"]);
    assert_compared(&run, "arithmetic", "", &[("other-arithmetic", "getattr(torch, dtype)")]);
}

#[test]
fn two_releases_of_torch_are_each_loaded_twice() {
    let run = compare_sample("two-torches", &[]);
    assert_passes(&run, 4);
    let changes = run.json()["comparisons"][0]["environment"].clone();
    assert!(changes.as_array().unwrap().iter().any(|it| it["name"] == "torch"), "{changes:#}");
}

#[test]
fn the_ddpm_pipeline_needs_a_generator_for_each_item() {
    let batch = |more: &[&str]| {
        let pipeline =
            ["--diffusers", "sample_models/exported/ddpm-pipeline", "--python", ".venv/bin/python"];
        let options = ["--arg", "num_inference_steps=2", "--tolerance", "1", "--batch"];
        Run::on_cpu(&[&["compare", "--json"][..], &pipeline, &options, more].concat())
    };
    assert_passes(&batch(&[]), 2);
    let shared = batch(&["--one-generator"]);
    assert_compared(&shared, "noise", "batch", &[("batch-dependent", "torch.randn(shape")]);
    assert!(shared.renders() <= 8 && shared.loads() == 2);
}
