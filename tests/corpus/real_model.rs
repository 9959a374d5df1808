//! `google/ddpm-cifar10-32`, as `sample_models/export_ddpm.py` exports it.

use crate::run::{Run, in_python, sample};

#[test]
fn ddpm_is_seed_sensitive_with_one_draw_a_step_and_renders_what_diffusers_does() {
    let run = Run::check(&["probes/ddpm.toml"]);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!((run.code, run.loads(), run.renders()), (0, 2, 3));
    let streams = run.json()["streams"].clone();
    assert_eq!(streams.as_array().unwrap().len(), 1);
    assert_eq!(streams[0]["origin"], "seeded");
    assert_eq!(
        (&streams[0]["draws"], &streams[0]["values"]),
        (&5.into(), &(5 * 3 * 32 * 32).into())
    );
    in_python(&[
        "same_as_diffusers",
        "sample_models/exported/ddpm-pipeline",
        run.evidence("trials/01/output.safetensors").to_str().unwrap(),
    ]);

    let longer = Run::on_cpu(&["trace", "--json", &sample("ddpm"), "--arg", "steps=8"]);
    assert_eq!(longer.json()["streams"][0]["draws"], 8);
}

#[test]
fn ddpm_with_an_overwritten_seed_is_seed_ignored_at_that_line() {
    let run = Run::check(&["probes/ddpm-overwritten.toml"]);
    run.assert_answer("seed-ignored", &[("overwritten", "torch.manual_seed(42)")]);
    assert_eq!(run.code, 0);
}
