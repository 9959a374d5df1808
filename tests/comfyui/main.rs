//! Workflows on a real ComfyUI, which is no package and so is not in CI. `make test-comfyui` runs them.

#![allow(unused_imports, unused_macros, reason = "this suite uses a part of the driver")]

#[path = "../driver/mod.rs"]
mod driver;
mod nodes;
mod seeds;

use std::fs;
use std::os::unix::fs::symlink;

use driver::{answers, manual, programs, run, scene};
use itertools::Itertools;
use run::{ROOT, Run};
use scene::Scene;
use serde_json::{Value, json};
use walkdir::WalkDir;

fn workflow(grain: &str) -> Value {
    let node = |class: &str, inputs: Value| json!({"class_type": class, "inputs": inputs});
    let mut nodes = json!({
        "1": node("CheckpointLoaderSimple", json!({"ckpt_name": "small.safetensors"})),
        "2": node("NoPrompt", json!({})),
        "3": node("EmptyLatentImage", json!({"width": 64, "height": 64, "batch_size": 1})),
        "4": node("KSampler", json!({"model": ["1", 0], "positive": ["2", 0], "negative": ["2", 0],
            "latent_image": ["3", 0], "seed": 1, "steps": 2, "cfg": 1, "denoise": 1,
            "sampler_name": "euler", "scheduler": "normal"})),
        "5": node("VAEDecode", json!({"samples": ["4", 0], "vae": ["1", 2]})),
        "6": node(grain, json!({"image": ["5", 0], "seed": 1})),
        "7": node("SaveImage", json!({"images": ["6", 0], "filename_prefix": "grain"})),
    });
    nodes["6"]["_meta"] = json!({"title": "Film grain"});
    nodes
}

/// A workflow with no model, in which node 2 is of `class` and works on a picture of the user's.
fn on_a_picture(class: &str, mut inputs: Value) -> Value {
    inputs["image"] = json!(["1", 0]);
    json!({
        "1": {"class_type": "LoadImage", "inputs": {"image": "photos/0.png"}},
        "2": {"class_type": class, "inputs": inputs},
        "3": {"class_type": "SaveImage", "inputs": {"images": ["2", 0], "filename_prefix": "grain"}},
    })
}

/// A scene with a user's folders for ComfyUI in `base`.
fn user() -> Scene {
    let scene = Scene::new();
    fs::copy(
        format!("{ROOT}/tests/fixtures/comfyui/nodes.py"),
        scene.path("base/custom_nodes/grain.py"),
    )
    .unwrap();
    let checkpoint = scene.path("base/models/checkpoints/small.safetensors");
    symlink(format!("{ROOT}/target/comfyui/small.safetensors"), checkpoint).unwrap();
    scene.frames("base/input/photos", [0, 1]);
    scene.write("base/output/earlier.txt", "");
    scene.write("base/user/default/comfy.settings.json", "{}");
    scene
}

/// Also asserts that the user's folders are left as they were.
fn probe(scene: &Scene, options: &[&str], for_comfyui: &[&str]) -> Run {
    let comfyui = std::env::var("COMFYUI").expect("COMFYUI names no folder");
    let python = format!("--python={ROOT}/target/comfyui/python/bin/python");
    let base = scene.path("base").display().to_string();
    let files = || {
        let entries = WalkDir::new(&base).sort_by_file_name().into_iter().map(Result::unwrap);
        Vec::from_iter(
            entries.map(|it| (it.metadata().unwrap().modified().unwrap(), it.into_path())),
        )
    };
    let (before, options) = (files(), [options, &["--comfyui", &comfyui, &python]].concat());
    let run = Run::of(
        &mut scene.probing(&options, &[&["--base-directory", &base], for_comfyui].concat()),
    );
    assert_eq!(files(), before);
    run
}

fn check(scene: &Scene, workflow: &Value) -> Run {
    check_with(scene, workflow, &[])
}

fn check_with(scene: &Scene, workflow: &Value, for_comfyui: &[&str]) -> Run {
    scene.write("workflow.json", workflow.to_string());
    let run = probe(scene, &["check", "--json", "--run-dir=run", "workflow.json"], for_comfyui);
    println!("{}", scene.run(&["report", "run"]).stdout);
    run
}

fn assert_one_finding(run: &Run, verdict: &str, code: &str, line: &str) {
    let report = run.json();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(
        (run.code, &report["verdict"], &finding["code"]),
        (1, &json!(verdict), &json!(code))
    );
    assert!(finding["site"]["text"].as_str().unwrap().contains(line), "{finding:#}");
}

/// Asserts the answer, that each finding is at the grain node, and whether that node's seed counts.
fn assert_grain(class: &str, verdict: &str, findings: &[(&str, &str)]) -> Scene {
    let scene = user();
    let run = check(&scene, &workflow(class));
    let (report, node) = (run.json(), json!({"id": "6", "title": "Film grain", "class": class}));
    assert_eq!(
        (&report["verdict"], run.code),
        (&json!(verdict), i32::from(!findings.is_empty())),
        "{run:#?}"
    );
    let found = report["findings"].as_array().unwrap();
    assert_eq!(found.len(), findings.len());
    for (finding, (code, line)) in found.iter().zip(findings) {
        assert_eq!((&finding["code"], &finding["node"]), (&json!(code), &node));
        assert!(finding["site"]["text"].as_str().unwrap().contains(line), "{finding:#}");
    }
    let rows = report["nodes"].as_array().unwrap().iter();
    let rows = Value::from_iter(rows.map(|it| json!([it["id"], it["reaches"], it["ignored"]])));
    let grain = if findings.is_empty() { json!(["6", [0], false]) } else { json!(["6", [], true]) };
    assert_eq!(rows, json!([["4", [0], false], grain]));
    scene
}

#[test]
fn sound_grain_passes_also_from_the_cache() {
    let scene = assert_grain("SoundGrain", "seed-sensitive", &[]);
    let report: Value = serde_json::from_str(&scene.read("run/report.json")).unwrap();
    assert!(report["trials"].to_string().contains("node 6 run again"));
    assert!(!report["not_tested"].to_string().contains("cache"));

    // The manual's commands get a copy of ComfyUI with this user's folders, and a Python, inside it.
    let left_out = "models custom_nodes input output user temp .git .venv venv";
    let excludes = left_out.split(' ').map(|it| format!("--exclude=./{it}")).join(" ");
    let python = format!("{ROOT}/target/comfyui/python");
    let copy =
        format!("tar -C \"$COMFYUI\" {excludes} -c . | tar -C base -x; ln -s {python} base/venv");
    let more = "mv base ComfyUI; cp run/trials/01/out/node-7-0.png picture.png";
    assert_eq!(manual::bash(&scene, &format!("{copy}; {more}")).code, 0);
    manual::assert_answers_in(&scene, "docs/comfyui.md", manual::needs_comfyui);
}

#[test]
fn one_sampler_takes_five_renders_and_two_starts() {
    let (scene, mut nodes) = (user(), workflow("Invert"));
    nodes["6"]["inputs"].as_object_mut().unwrap().remove("seed");
    let run = check(&scene, &nodes);
    run.assert_answer("seed-sensitive", &[]);
    assert!(run.stderr.starts_with("seed inputs: 4.seed (KSampler)\n"), "{run:#?}");
    assert!(run.json()["trials"].to_string().contains("node 4 run again"));
    let starts = fs::read_dir(scene.path("run/servers")).unwrap().map(|it| it.unwrap().path());
    let logs = Vec::from_iter(starts.map(|it| fs::read_to_string(it.join("log.txt")).unwrap()));
    // Each render but the one from the cache begins with a prompt that empties it.
    let prompts =
        logs.iter().flat_map(|log| log.lines()).filter(|line| line.ends_with("got prompt"));
    assert_eq!((run.renders(), logs.len(), prompts.count()), (5, 2, 9));
}

#[test]
fn a_write_into_a_cached_input_is_found_at_its_line() {
    for (class, line) in [("InPlaceGrain", "image[:, 8:] +="), ("DarkenInPlace", "values *=")] {
        let run = check(&user(), &workflow(class));
        assert_one_finding(&run, "seed-sensitive", "call-order", line);
        let finding = &run.json()["findings"][0];
        assert_eq!((&finding["node"]["id"], &finding["called_from"]), (&json!("6"), &json!([])));
    }
}

#[test]
fn a_node_with_no_seed_input_has_one_finding_and_is_told_to_add_one() {
    let run = check(&user(), &workflow("SeedlessGrain"));
    assert_one_finding(&run, "seed-leaky", "unseeded-draw", "red =");
    let report = run.json();
    assert_eq!(report["findings"][0]["related"].to_string().matches("same fix").count(), 2);
    assert!(
        report["findings"][0]["help"].to_string().contains("add a seed input to SeedlessGrain")
    );
    assert!(!report.to_string().contains("execution.py"), "{report:#}");
}

#[test]
fn a_sound_video_passes_whether_or_not_x264_repeats_on_this_processor() {
    let node = |class: &str, inputs: Value| json!({"class_type": class, "inputs": inputs});
    let saving =
        json!({"video": ["3", 0], "filename_prefix": "v", "format": "mp4", "codec": "h264"});
    let nodes = json!({
        "1": node("EmptyImage", json!({"width": 64, "height": 64, "batch_size": 24, "color": 0x808080})),
        "2": node("SoundGrain", json!({"image": ["1", 0], "seed": 1})),
        "3": node("CreateVideo", json!({"images": ["2", 0], "fps": 12})),
        "4": node("SaveVideo", saving),
    });
    let scene = user();
    let run = check(&scene, &nodes);
    assert_eq!((run.code, &run.json()["verdict"], run.renders()), (0, &json!("seed-sensitive"), 5));
    assert!(scene.read("run/trials/01/events.jsonl").contains(r#""codec": "libx264""#));
}

#[test]
fn each_side_of_a_comparison_finds_its_own_picture() {
    let (scene, nodes) = (user(), on_a_picture("SoundGrain", json!({"seed": 1})));
    scene.write("workflow.json", nodes.to_string());
    let options =
        ["compare", "--json", "--vary=1.image=photos/0.png,photos/1.png", "workflow.json"];
    assert_eq!(probe(&scene, &options, &[]).code, 1);
}

#[test]
fn a_saved_lora_on_fp8_weights_is_no_noise_whatever_the_options_for_cache_and_memory() {
    let (scene, mut nodes) = (user(), workflow("SoundGrain"));
    symlink(
        format!("{ROOT}/target/comfyui/lora.safetensors"),
        scene.path("base/output/loras/mine.safetensors"),
    )
    .unwrap();
    let lora = json!({"model": ["1", 0], "lora_name": "mine.safetensors", "strength_model": 1});
    nodes["8"] = json!({"class_type": "LoraLoaderModelOnly", "inputs": lora});
    // A second sampler adds no noise, and is the first to use the LoRA.
    nodes["9"] = json!({"class_type": "KSamplerAdvanced", "inputs": {"model": ["8", 0],
        "positive": ["2", 0], "negative": ["2", 0], "latent_image": ["4", 0], "add_noise": "disable",
        "noise_seed": 0, "steps": 2, "cfg": 1, "sampler_name": "euler", "scheduler": "normal",
        "start_at_step": 1, "end_at_step": 2, "return_with_leftover_noise": "disable"}});
    nodes["5"]["inputs"]["samples"] = json!(["9", 0]);
    let run = check_with(&scene, &nodes, &["--fp8_e4m3fn-unet", "--cache-lru", "9", "--lowvram"]);
    run.assert_answer("seed-sensitive", &[]);
}

#[test]
fn unseeded_grain_leaks() {
    assert_grain("UnseededGrain", "seed-leaky", &[("unseeded-draw", "standard_normal")]);
}

#[test]
fn grain_that_rides_on_the_sampler_ignores_its_seed_and_changes_with_the_cache() {
    let line = "torch.randn(shape)";
    assert_grain("RidingGrain", "seed-ignored", &[("never-applied", line), ("call-order", line)]);
}

#[test]
fn state_on_a_nodes_object_shows_after_another_seed_or_after_the_same() {
    for (class, line) in
        [("SmearingGrain", "self.last ="), ("KeptGrain", "generator=self.generator")]
    {
        let run = check(&user(), &on_a_picture(class, json!({"seed": 1})));
        assert_one_finding(&run, "seed-sensitive", "call-order", line);
        assert_eq!(run.json()["findings"][0]["node"]["id"], "2");
    }
}

#[test]
fn a_picture_from_the_users_input_and_a_primitive_for_a_seed_work() {
    let run = check(
        &user(),
        &json!({
            "1": {"class_type": "LoadImage", "inputs": {"image": "photos/0.png"}},
            "2": {"class_type": "PrimitiveInt", "inputs": {"value": 1}},
            "3": {"class_type": "SoundGrain", "inputs": {"image": ["1", 0], "seed": ["2", 0]}},
            "4": {"class_type": "PreviewImage", "inputs": {"images": ["3", 0]}},
        }),
    );
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(run.json()["nodes"][0]["reaches"], json!([0]));
}

#[test]
fn a_missing_node_model_or_output_and_a_node_that_raises_are_named() {
    let (mut no_model, mut no_output) = (workflow("SoundGrain"), workflow("SoundGrain"));
    no_model["1"]["inputs"]["ckpt_name"] = json!("absent.safetensors");
    no_output.as_object_mut().unwrap().remove("7");
    for (workflow, code, causes) in [
        (workflow("AbsentGrain"), 2, &["AbsentGrain", "the end of"][..]),
        (no_model, 2, &["node 1 (CheckpointLoaderSimple)", "absent.safetensors"]),
        (no_output, 2, &["no outputs"]),
        (
            workflow("BrokenGrain"),
            3,
            &["node 6 (BrokenGrain) raised ValueError", "no film is loaded"],
        ),
    ] {
        check(&user(), &workflow).assert_error(code, causes);
    }
}
