//! Real diffusers pipelines, and the leaks that diffusers 0.43 has.

use crate::programs::script;
use crate::run::{Run, source_line};
use crate::scene::{Scene, picture};

/// The line of the pipeline that had a generator and did not pass it on.
fn lost_at(run: &Run) -> String {
    source_line(&run.json()["findings"][0]["related"][0]["site"])
}

#[test]
fn the_class_label_of_a_consistency_model_leaks() {
    let scene = Scene::new();
    scene.prepare("import pipelines; pipelines.save_consistency_model('model')");
    let run = scene.check_target(&["--diffusers", "model"]);
    run.assert_answer("seed-leaky", &[("unseeded-draw", "class_labels = torch.randint")]);
    assert!(lost_at(&run).contains("self.prepare_class_labels("));
}

#[test]
fn the_step_noise_of_ldm_super_resolution_leaks() {
    let scene = Scene::new();
    scene.prepare("import pipelines; pipelines.save_super_resolution('model')");
    image::imageops::resize(&picture(0), 32, 32, image::imageops::Nearest)
        .save(scene.path("in.png"))
        .unwrap();
    let arguments = ["--arg=image=in.png", "--arg=eta=1", "--arg=num_inference_steps=3"];
    let run = scene.check_target(&[&["--diffusers", "model"][..], &arguments].concat());
    run.assert_answer("seed-leaky", &[("unseeded-draw", "self.scheduler.step(")]);
}

#[test]
fn stochastic_sampling_in_stable_diffusion_3_leaks_and_the_users_line_is_shown_too() {
    let call = format!("{}:stable_diffusion_3", script("pipelines"));
    let run = Scene::new().check_target(&["--call", &call]);
    run.assert_answer("seed-leaky", &[("unseeded-draw", "self.scheduler.step(")]);
    assert!(source_line(&run.json()["findings"][0]["user_site"]).contains("pipeline.to(device)("));
}
