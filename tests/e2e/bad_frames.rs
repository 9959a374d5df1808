//! Input that `hash` and `diff` must refuse, by name and with the cause.

use std::fs;

use rayon::prelude::*;

use crate::run::Run;
use crate::scene::{Scene, written};

const ONE_OF_EACH: &str = "pictures/rgb.png pictures/moving.png pictures/plain.jpeg \
    pictures/progressive.jpeg pictures/lossy.webp pictures/moving.webp pictures/moving.gif \
    pictures/rgb.bmp pictures/lzw.tiff pictures/planar.tiff pictures/depth.exr videos/x264.mp4 \
    videos/fast-start.mp4 videos/ffv1.mkv videos/vp9.webm videos/raw.avi tensors/thwc.npy \
    tensors/packed.npz tensors/model.safetensors tensors/nested.pt tensors/old.ckpt";

fn each_format(test: impl Fn(&Scene, &str, Vec<u8>) + Sync) {
    let files: Vec<_> = ONE_OF_EACH.split_whitespace().map(written).collect();
    files.par_iter().for_each(|path| {
        test(&Scene::new(), path.rsplit('/').next().unwrap(), fs::read(path).unwrap());
    });
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_refused() {
    each_format(|scene, name, bytes| {
        let (whole, spread) = (bytes.len(), (0..24).map(|part| part * bytes.len() / 24));
        for length in spread.chain([1, 9, 20, 40]).chain(whole - 4..whole) {
            scene.write(name, &bytes[..length]);
            let run = scene.run(&["hash", name]);
            assert_eq!((run.code, &*run.stdout), (2, ""), "{name} cut to {length} of {whole}");
            let names_cause = ["cut off", "is empty"].iter().any(|it| run.stderr.contains(it));
            assert!(names_cause && run.stderr.contains(name), "at {length}: {}", run.stderr);
        }
    });
}

#[test]
fn files_that_were_joined_are_read_whole_or_refused() {
    each_format(|scene, name, bytes| {
        scene.write(name, &bytes);
        let once = scene.hash(&[name])["frames"].as_array().unwrap().len();
        scene.write(name, bytes.repeat(2));
        let run = scene.run(&["hash", "--json", name]);
        assert!(
            run.code == 2 || run.json()["frames"].as_array().unwrap().len() == 2 * once,
            "{run:#?}"
        );
    });
}

#[test]
fn a_glob_does_not_pass_over_a_folder_that_it_cannot_enter() {
    let scene = Scene::new();
    scene.frames("out/take-1", [0]);
    std::os::unix::fs::symlink("unmounted", scene.path("out/take-2")).unwrap();
    scene.run(&["hash", "out/take-*/*.png"]).assert_error(2, &["out/take-2"]);
    assert_eq!(scene.run(&["hash", "out/*-1/*.png"]).code, 0);
}

#[test]
fn a_damaged_file_never_causes_a_panic() {
    each_format(|scene, name, bytes| {
        let mut random = blake3::Hasher::new().update(name.as_bytes()).finalize_xof();
        for round in 0..24 {
            let mut numbers = [0; 5];
            random.fill(&mut numbers);
            let [value, place @ ..] = numbers;
            // Headers are where damage misleads a reader.
            let reach = if round % 2 == 0 { bytes.len().min(400) } else { bytes.len() };
            let mut damaged = bytes.clone();
            damaged[u32::from_le_bytes(place) as usize % reach] = value;
            scene.write(name, damaged);
            let run = scene.run(&["hash", name]);
            assert!(run.code == 0 || run.code == 2 && run.stderr.lines().count() == 1, "{run:#?}");
        }
    });
}

#[test]
fn damage_inside_a_video_is_refused_and_not_concealed() {
    let (scene, mut bytes) = (Scene::new(), fs::read(written("videos/lossy.mp4")).unwrap());
    let middle = bytes.len() / 2;
    bytes[middle..middle + 300].fill(0xff);
    scene.write("a.mp4", bytes);
    scene.run(&["hash", "a.mp4"]).assert_error(2, &["a.mp4", "ffmpeg says"]);
}

#[test]
fn nothing_is_never_the_same_as_nothing() {
    let scene = Scene::new();
    fs::create_dir(scene.path("empty")).unwrap();
    scene.write("logs/run.log", "done");
    scene.write("listing", "# seedprobe hash 1\n# 0 frames\n");
    scene.copy("tensors/empty.npy", "empty.npy");
    scene.copy("tensors/settings.bin", "settings.bin");
    for (name, cause) in [
        ("empty", "it is empty"),
        ("logs", "only 1 side file"),
        ("listing", "lists no frames"),
        ("empty.npy", "only empty tensors"),
        ("settings.bin", "no picture or tensor"),
        ("absent", "No such file"),
        ("logs/*.png", "no file matches"),
    ] {
        let run = scene.run(&["diff", "--json", name, name]);
        run.assert_error(2, &[name, cause]);
        assert!(run.json()["error"].is_string() && run.json().get("same").is_none());
    }
}

#[test]
fn a_file_that_may_hold_frames_is_never_skipped() {
    let fixture = |name| fs::read(written(name)).unwrap();
    for (name, bytes, cause) in [
        ("1.png", b"<html>404: there is no such frame</html>".to_vec(), "format is unknown"),
        ("1.png", b"version https://git-lfs".to_vec(), "git lfs pull"),
        ("1.svg", b"<svg/>".to_vec(), "format is unknown"),
        ("1.tiff", fixture("pictures/unlisted.tiff"), "more pictures than pages"),
        ("1.tiff", fixture("pictures/volume.tiff"), "volumes"),
        ("1.pt", fixture("tensors/numbers.pt"), "none in a tensor"),
        ("1.npz", fixture("tensors/twice.npz"), "several files"),
        ("1.hdr", b"#?RADIANCE".to_vec(), "format is unknown"),
        ("1.dat", vec![0, 1, 2, 3], "format is unknown"),
        ("1.tiff", fixture("pictures/extra.tiff"), "extra channels"),
        ("1.pt", fixture("tensors/script.pt"), "TorchScript"),
        ("1.pt", fixture("tensors/tensor-as-key.pt"), "no name"),
    ] {
        let scene = Scene::new();
        scene.frames("out", [0]);
        scene.write(format!("out/{name}"), bytes);
        scene.run(&["hash", "out"]).assert_error(2, &[&format!("out/{name}"), cause]);
    }
}

#[test]
fn an_absurd_size_is_refused_against_a_stated_limit() {
    let scene = Scene::new();
    let patch = |name: &str, marker: &[u8], offset: usize, claim: &[u8]| {
        let mut bytes = fs::read(written(&format!("pictures/{name}"))).unwrap();
        let at = bytes.windows(marker.len()).position(|it| it == marker).unwrap() + offset;
        bytes[at..at + claim.len()].copy_from_slice(claim);
        scene.write(name, bytes);
    };
    patch("plain.jpeg", b"\xff\xc0", 5, &[0xff; 4]);
    patch("moving.gif", b"GIF", 6, &[0xff; 4]);
    patch("rgb.bmp", b"BM", 18, &[0, 0, 1, 0, 0, 0, 1, 0]);
    patch("float.exr", b"dataWindow", 29, &[0, 0, 1, 0, 0, 0, 1, 0]);
    patch("rgb.tiff", b"\0\x01\x04\0\x01\0\0\0", 8, &[0, 0, 0, 0x7f]);
    let mut header = Vec::new();
    png::Encoder::new(&mut header, 1 << 20, 1 << 20).write_header().unwrap();
    scene.write("a.png", header);
    scene.npy("a.npy", "<f4", "100000, 100000, 100000", &[]);
    scene.write("a.safetensors", b"\0\0\0\0\0\x01\0\0{}");
    scene.copy("tensors/vast.pt", "a.pt");
    for name in
        "plain.jpeg moving.gif rgb.bmp float.exr rgb.tiff a.png a.npy a.safetensors a.pt".split(' ')
    {
        scene.run(&["hash", name]).assert_error(2, &[name, "over the limit of", "GiB"]);
    }
}

#[test]
fn a_missing_ffmpeg_is_named() {
    let video = written("videos/x264.mp4");
    let run = Run::of(Scene::new().command(&["hash", &video]).env("PATH", "/nonexistent"));
    run.assert_error(2, &["x264.mp4", "need ffmpeg", "install"]);
}

#[test]
fn a_damaged_or_newer_listing_is_refused() {
    let scene = Scene::new();
    scene.frames("a", 0..3);
    let (text, json) = (scene.run(&["hash", "a"]).stdout, scene.hash(&["a"]).to_string());
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    for (listing, cause) in [
        (lines[..3].concat(), "cut off"),
        (text.replace(lines[2], ""), "has 2 frames, but its last line says 3"),
        (text.replace(lines[2], "<<<<<<< HEAD\n"), "line 3"),
        (text.repeat(2), "second listing"),
        (text.replace("hash 1", "hash 2"), "version 2"),
        (json.replace("\"hash_version\":1", "\"hash_version\":2"), "version 2"),
        (json[..99].to_owned(), "cut off"),
        ("{\"frames\": []}".to_owned(), "not what `seedprobe hash` prints"),
    ] {
        scene.write("saved.txt", listing);
        scene.run(&["diff", "saved.txt", "a"]).assert_error(2, &["saved.txt", cause]);
    }
}
