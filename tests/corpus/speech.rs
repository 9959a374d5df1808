//! A real speech model from the hub.

use crate::programs::{python, script};
use crate::scene::Scene;

#[test]
fn a_piper_voice_repeats_only_if_onnx_runtime_gets_the_seed() {
    let scene = Scene::new();
    scene.prepare(
        "import os; from huggingface_hub import hf_hub_download\n\
         for it in ('onnx', 'onnx.json'): os.symlink(hf_hub_download('rhasspy/piper-voices', \
         f'en/en_US/ljspeech/medium/en_US-ljspeech-medium.{it}'), f'voice.{it}')",
    );
    let check = |more: &[&str]| {
        let words =
            [&*python(), &script("speech"), "{seed}", "{out}", "voice.onnx"].map(String::from);
        let words = Vec::from_iter(words.into_iter().chain(more.iter().map(|it| it.to_string())));
        scene.check(&[], &words).json()
    };
    let (seeded, unseeded) = (check(&[]), check(&["--unseeded"]));
    assert!(seeded["verdict"] == "seed-sensitive" && seeded["is_sound"] == true, "{seeded:#}");
    assert_eq!(unseeded["verdict"], "nondeterministic", "{unseeded:#}");
}
