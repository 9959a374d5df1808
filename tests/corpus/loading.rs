//! The ways in which `--diffusers` loads a pipeline and its arguments.

use std::process::Command;

use itertools::Itertools;

use crate::programs::{python, script};
use crate::run::{ROOT, Run};
use crate::scene::Scene;

/// Libraries that change how diffusers loads, and so are kept from the other tests.
fn extras() -> String {
    format!("{ROOT}/target/extras:{ROOT}/src/python")
}

fn in_python(scene: &Scene, words: &[&str]) {
    let mut python = Command::new(python());
    let run = Run::of(
        python.arg("-B").args(words).env("PYTHONPATH", extras()).current_dir(scene.path(".")),
    );
    assert_eq!(run.code, 0, "{}", run.stderr);
}

fn trace(scene: &Scene, source: &str, arguments: &str) -> Run {
    let arguments = format!("prompt=a num_inference_steps=2 {arguments}");
    let mut command =
        scene.command(&["trace", "--json", "--diffusers", source, "--python", &python()]);
    command.args(arguments.split_whitespace().flat_map(|it| ["--arg", it]));
    Run::of(command.env("PYTHONPATH", format!("{ROOT}/target/extras")))
}

#[test]
fn each_option_reaches_the_pipeline() {
    let scene = Scene::new();
    in_python(&scene, &[&script("small_stable_diffusion")]);
    let frames = |arguments| {
        let run = trace(&scene, "sd", arguments);
        assert_eq!(run.code, 0, "{arguments}: {}", run.stderr);
        run.json()["frames"].as_array().unwrap().clone()
    };
    let plain = frames("");
    assert_eq!(frames("variant=other offload=model device_map=cpu"), plain);
    assert_eq!(frames("num_images_per_prompt=2").len(), 2);
    let others = [
        "dtype=bfloat16",
        "scheduler=EulerAncestralDiscreteScheduler",
        "lora=lora.safetensors",
        "pipeline=AutoPipelineForInpainting image=photo.png mask_image=mask.png",
    ];
    assert!(others.into_iter().map(frames).chain([plain]).map(|it| it[0].to_string()).all_unique());

    trace(&scene, "sd", "scheduler=Euler").assert_error(2, &["no scheduler `Euler`"]);
    trace(&scene, "sd", "lora=empty.safetensors").assert_error(2, &["sd"]);
    trace(&scene, "lora.safetensors", "").assert_error(2, &["--arg pipeline="]);

    in_python(
        &scene,
        &[
            "-c",
            "import soundfile; from seedprobe_agent.render.media import load_media\n\
             soundfile.write('voice.flac', [[0.5, 0.25]] * 80, 8000)\n\
             texts = dict(video='clip.gif', audio='voice.flac', image='[\"photo.png\", \"mask.png\"]', prompt='photo.png')\n\
             found = load_media(texts, ['audio_sampling_rate'], 'cpu')\n\
             assert texts == dict(prompt='photo.png') and found['audio_sampling_rate'] == 8000\n\
             assert [len(found['video']), len(found['image']), found['audio'][0, :, 79].tolist()] == [2, 2, [0.5, 0.25]]",
        ],
    );
}

#[test]
fn accelerates_search_for_a_free_port_is_no_server() {
    let scene = Scene::new();
    scene.write(
        "calm.py",
        "from accelerate.utils import is_port_in_use\nis_port_in_use(29517)\nprint('calm')",
    );
    let mut check = scene.checking(&["--stdout"], &[&python(), "calm.py", "{seed}"]);
    Run::of(check.env("PYTHONPATH", format!("{ROOT}/target/extras")))
        .assert_answer("deterministic", &[]);
}
