//! Every sample gets the answer in its probe file, with no other finding, at the right line,
//! whether its trials are warm or fresh.

use std::path::Path;

use serde_json::json;

use crate::run::{ROOT, Run, in_python, sample};

fn check_probe(name: &str) -> Run {
    check_with(name, &[])
}

fn check_with(name: &str, options: &[&str]) -> Run {
    let file = format!("probes/{}.toml", name.replace('_', "-"));
    let run = Run::check(&[&[&*file], options].concat());
    assert_eq!(run.code, 0, "{run:#?}");
    run
}

/// The samples that keep state, race, discard their noise or treat seed 0 in another way.
const NEED_MORE_LOADS: [&str; 6] =
    ["kept_generator", "kept_noise", "atomic_adds", "zero_eta", "if_seed", "seed_or_default"];

macro_rules! samples {
    ($($name:ident: $verdict:literal $(in $renders:literal)? $(, $code:literal at $line:literal)*;)*) => {
        const TESTED: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                let run = check_with(stringify!($name), &["--fresh"]);
                run.assert_answer($verdict, &[$(($code, $line)),*]);
                $(assert_eq!(run.renders(), $renders);)?
                let warm = check_probe(stringify!($name));
                assert_eq!(warm.answer_but_for_call_order(), run.answer_but_for_call_order());
                assert!(warm.loads() == 2 || NEED_MORE_LOADS.contains(&stringify!($name)), "{warm:#?}");
            }
        )*
    };
}

samples! {
    explicit_generator: "seed-sensitive" in 3;
    global_seed: "seed-sensitive" in 3;
    seeded_by_caller: "seed-sensitive" in 3;
    host_latents: "seed-sensitive" in 3;
    seed_per_frame: "seed-sensitive" in 3;
    masked_seed: "seed-sensitive" in 3;
    generator_per_item: "seed-sensitive" in 3;
    rust_sampler: "seed-sensitive" in 3;
    given_latents: "deterministic" in 3;
    feed_forward: "deterministic" in 3;
    zero_eta: "deterministic" in 4, "noise-discarded" at "noise = torch.randn";
    conditioning_frame: "seed-sensitive" in 3, "frames-unmoved" at "";

    never_seeded: "seed-ignored", "never-applied" at "torch.randn(self.shape, device=device)";
    new_generator: "seed-ignored" in 4, "never-applied" at "generator=unseeded";
    constant_seed: "seed-ignored" in 4, "never-applied" at "torch.randn(self.shape, device=device)";
    overwritten: "seed-ignored" in 4, "overwritten" at "torch.manual_seed(42)";
    overwritten_generator: "seed-ignored" in 4, "overwritten" at "generator.manual_seed(7)";
    wrong_generator: "seed-ignored" in 4, "wrong-generator" at "generator=samplers";
    first_chunk_only: "seed-ignored", "overwritten" at "torch.manual_seed(seed)";

    step_noise_leak: "seed-leaky", "unseeded-draw" at "torch.randn_like(latents)";
    vae_without_generator: "seed-leaky", "unseeded-draw" at "torch.randn_like(std)";
    vae_before_seeding: "seed-leaky", "unseeded-draw" at "torch.normal(mean, std)";
    rust_sampler_leak: "seed-leaky", "unseeded-draw" at "  latents.randn_like()";
    dropout_on: "seed-leaky", "train-mode" at "self.dropout(hidden)";
    atomic_adds: "nondeterministic", "kernel-nondeterminism" at "";

    fixed_step_noise: "seed-sensitive", "fixed-noise" at "torch.randn_like(latents)";
    twin_generators: "seed-sensitive" in 3, "repeated-noise" at "for_steps.manual_seed(seed)";
    reseeded_each_step: "seed-sensitive" in 3, "repeated-noise" at "torch.manual_seed(seed + 1)";
    faint_noise: "seed-sensitive", "weak-seed" at "1e-4 * torch.randn";
    if_seed: "seed-sensitive", "zero-seed" at "            torch.manual_seed(seed)";
    seed_or_default: "seed-sensitive", "zero-seed" at "seed if seed else 42";
    clamped_seed: "seed-sensitive", "truncated-seed" at "min(seed, 0x7FFFFFFF)";
    float_seed: "seed-sensitive", "truncated-seed" at "int(float(seed))";
    kept_generator: "seed-sensitive", "call-order" at "generator=self.kept";
    kept_noise: "seed-sensitive", "call-order" at "latents = torch.randn";
}

#[test]
fn every_sample_has_a_probe_file_and_every_probe_file_has_a_test() {
    crate::run::export_models();
    let names = |folder: &str| {
        let paths = Path::new(ROOT).join(folder).read_dir().unwrap().map(|it| it.unwrap().path());
        let stems = paths.map(|path| path.file_stem().unwrap().to_str().unwrap().replace('-', "_"));
        stems.filter(|stem| !stem.starts_with('.') && !stem.starts_with("ddpm")).collect::<Vec<_>>()
    };
    let probes = names("probes");
    assert!(names("sample_models/exported").iter().all(|model| probes.contains(model)));
    let servers = include_str!("../e2e/servers/mod.rs");
    let is_served = |it: &str| {
        it.strip_prefix("server_").is_some_and(|it| servers.contains(&format!(" {it}: ")))
    };
    assert!(probes.iter().all(|probe| TESTED.contains(&probe.as_str()) || is_served(probe)));
}

#[test]
fn frames_that_miss_the_seed_are_named_with_the_call_that_dropped_it() {
    let report = check_probe("first-chunk-only").json();
    let finding = &report["findings"][0];
    assert_eq!(finding["frames"], json!([8, 9, 10, 11, 12, 13, 14, 15]));
    assert!(crate::run::source_line(&finding["called_from"][0]).contains("self.chunk(device)"));
    assert_eq!(report["frame_verdicts"][7], "seed-sensitive");
    assert_eq!(report["frame_verdicts"][8], "seed-ignored");
}

#[test]
fn the_demo_pair_have_the_same_hashes_and_opposite_verdicts() {
    let [sound, broken] = ["given-latents", "overwritten"].map(|name| Run::check(&[&sample(name)]));
    assert_eq!((sound.code, broken.code), (0, 1));
    for trial in 0..3 {
        assert_eq!(sound.json()["trials"][0]["frames"], broken.json()["trials"][trial]["frames"]);
    }
}

#[test]
fn thorough_finds_nothing_in_sound_renderers() {
    for (name, verdict) in [
        ("explicit-generator", "seed-sensitive"),
        ("generator-per-item", "seed-sensitive"),
        ("given-latents", "deterministic"),
    ] {
        Run::check(&[&sample(name), "--thorough"]).assert_answer(verdict, &[]);
    }
}

#[test]
fn no_sample_has_the_cpu_baked_in() {
    in_python(&["run_off_the_cpu", "sample_models/exported"]);
}
