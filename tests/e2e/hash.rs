//! `seedprobe hash`: what a hash means, and which files are read in which order.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::run::{Run, sample};
use crate::scene::{Scene, picture, written};

fn expected() -> Map<String, Value> {
    serde_json::from_slice(&fs::read(written("expected.json")).unwrap()).unwrap()
}

fn files(listing: &Value) -> Vec<&str> {
    listing["details"].as_array().unwrap().iter().map(|it| it["file"].as_str().unwrap()).collect()
}

#[test]
fn every_format_gives_the_documented_hash_of_the_values_that_were_saved() {
    let (scene, expected) = (Scene::new(), expected());
    assert!(expected.len() > 70);
    for (name, frames) in &expected {
        // Its lossy sound comes last, and has no values to expect.
        let sounds = usize::from(name.ends_with("with-sound.mp4"));
        let pictures =
            |all: &Value| json!(all.as_array().unwrap().iter().dropping_back(sounds).collect_vec());
        assert_eq!(&pictures(&scene.hash(&[&written(name)])["frames"]), frames, "{name}");
        // `diff` loads each frame, where `hash` may not need to.
        assert_eq!(
            &pictures(&scene.diff(&[&written(name), &written(name)])["frames"]["b"]),
            frames,
            "{name}"
        );
    }
}

#[test]
fn the_same_pixels_have_one_hash_in_any_file_and_one_bit_gives_another() {
    let scene = Scene::new();
    let first = |name: &str| scene.hash(&[name])["frames"][0].clone();
    let hash = first(&written("pictures/rgb.png"));
    for name in [
        "pictures/opaque.png",
        "pictures/palette.png",
        "pictures/rgb.bmp",
        "videos/ffv1.mkv",
        "tensors/view.pt",
    ] {
        assert_eq!(first(&written(name)), hash, "{name}");
    }
    scene.copy("pictures/rgb.png", "changed.png");
    scene.edit("changed.png", |picture| picture.get_pixel_mut(33, 23)[2] ^= 1);
    assert_ne!(first("changed.png"), hash);
}

#[test]
fn jpeg_decodes_to_within_rounding_of_what_libjpeg_gives() {
    for name in ["plain", "progressive", "grey"] {
        let jpeg = written(&format!("pictures/{name}.jpeg"));
        let report = Scene::new().diff(&[&jpeg, &format!("{jpeg}.png"), "--tolerance", "2"]);
        assert_eq!(report["same"], true, "{report:#}");
    }
}

#[test]
fn a_trial_and_its_saved_output_have_the_same_hashes() {
    let trace = Run::on_cpu(&["trace", "--json", &sample("global-seed")]);
    let output = trace.evidence("trials/01/output.safetensors");
    assert_eq!(Scene::new().hash(&[output.to_str().unwrap()])["frames"], trace.json()["frames"]);
}

#[test]
fn tensors_have_their_names_in_every_kind_of_checkpoint() {
    let names = |file: &str| {
        let listing = Scene::new().hash(&[&written(&format!("tensors/{file}"))]);
        Value::from_iter(listing["details"].as_array().unwrap().iter().map(|it| it["name"].clone()))
    };
    assert_eq!(names("model.pt").as_array().unwrap()[..2], ["0.bias", "0.weight"]);
    for file in ["model.safetensors", "model.npz", "old.ckpt", "module.pth"] {
        assert_eq!(names(file), names("model.pt"), "{file}");
    }
    let nested = Scene::new().hash(&[&written("tensors/nested.pt")]);
    assert_eq!(
        (&nested["details"][0]["name"], &nested["skipped"]["values"]),
        (&json!("args.scale"), &json!(2))
    );
}

#[test]
fn code_in_a_checkpoint_is_not_run_and_no_other_program_is_needed() {
    let scene = Scene::new();
    let run = Run::of(scene.command(&["hash", &written("tensors/trap.pt")]).env_clear());
    assert!(run.stdout.contains("trap.pt weight"), "{run:#?}");
    assert!(!scene.path("sprung").exists());
}

#[test]
fn files_sort_as_people_number_them_and_side_files_are_counted() {
    let scene = Scene::new();
    let order = ["f1.png", "F2.PNG", "f10.png", "more/f9.bmp", "more/F11.png"];
    for (name, number) in order.iter().zip(0..) {
        picture(number).save(scene.path(format!("out/{name}"))).unwrap();
    }
    for name in [".DS_Store", "._f1.png", "Thumbs.db", "events.out.tfevents.1", "run.wandb"] {
        scene.write(format!("out/{name}"), b"\0\x05\x16\x07");
    }
    scene.write("out/nohup", "BMI: 22, and other words\n");
    scene.write("out/config.yaml", "");
    scene.copy("pictures/rgb.png", "out/.ipynb_checkpoints/f1.png");
    scene.copy("tensors/settings.bin", "out/training_args.bin");

    let listing = scene.hash(&["out"]);
    assert_eq!(files(&listing), order);
    assert_eq!(listing["skipped"], json!({"files": 9, "values": 0}));
    assert_eq!(
        files(&scene.hash(&["out/**/f*.{png,bmp}"])),
        ["out/f1.png", "out/f10.png", "out/more/f9.bmp"]
    );
    assert_eq!(scene.hash(&["out/*"])["frames"], listing["frames"]);
    // As a shell would expand `out/*`.
    let expanded = ["out/F2.PNG", "out/config.yaml", "out/f1.png", "out/f10.png", "out/more"];
    assert_eq!(scene.hash(&expanded)["frames"], listing["frames"]);
    scene.run(&["hash", "out"]).assert_snapshot("hash");
}

#[test]
fn any_file_name_just_works() {
    let (scene, expected) = (Scene::new(), expected());
    let names = [
        "-i",
        "--json.x",
        "two words",
        "été",
        "100%d",
        "http:a",
        "pipe:0",
        "a:b/c",
        "[1]*",
        "new\n[error] line",
    ];
    for (fixture, ending) in [("videos/x264.mp4", "mp4"), ("pictures/rgb.png", "png")] {
        for name in names.map(|name| format!("{name}.{ending}")) {
            scene.copy(fixture, &name);
            assert_eq!(scene.hash(&[&name])["frames"], expected[fixture], "{name}");
            scene.write("saved", scene.run(&["hash", &name]).stdout);
            assert_eq!(scene.diff(&[&name, "saved"])["same"], true, "{name}");
        }
    }
    scene.copy("videos/x264.mp4", OsStr::from_bytes(b"latin/\xe9.mp4"));
    assert_eq!(scene.hash(&["latin"])["frames"], expected["videos/x264.mp4"]);
}
