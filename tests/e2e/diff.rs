//! `seedprobe diff`: which frames differ, by how much, and what that looks like.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::run::Run;
use crate::scene::{Scene, picture, written};

fn two_folders(b: impl IntoIterator<Item = u32>) -> Scene {
    let scene = Scene::new();
    scene.frames("a", 0..12);
    scene.frames("b", b);
    scene
}

fn ramp() -> Vec<f32> {
    (0..2 * 8 * 8).map(|i| 0.5 + i as f32 / 256.0).collect()
}

#[test]
fn changed_frames_are_given_as_ranges_and_measured() {
    let scene = two_folders([0, 1, 2, 53, 54, 55, 6, 7, 8, 9, 10, 11]);
    scene.edit("b/10.png", |picture| picture.get_pixel_mut(5, 6)[1] += 2);
    let report = scene.diff(&["a", "b"]);
    assert_eq!(report["ranges"], json!({"values": [[3, 5], [10, 10]]}));
    assert_eq!((&report["first"], &report["looks_like"]), (&json!(3), &json!("content")));
    assert_eq!(report["frames"]["b"], scene.hash(&["b"])["frames"]);

    let (faint, values) = (&report["differences"][3], 32.0 * 24.0 * 3.0_f64);
    let psnr = 10.0 * (255.0 * 255.0 / (4.0 / values)).log10();
    for (field, right) in
        [("largest", 2.0), ("mean", 2.0 / values), ("share", 3.0 / values), ("psnr", psnr)]
    {
        assert!((faint[field].as_f64().unwrap() / right - 1.0).abs() < 1e-9, "{field}: {faint}");
    }
    assert_eq!((&faint["looks_like"], &faint["a"]["file"]), (&json!("rounding"), &json!("10.png")));
    scene.run(&["diff", "a", "b"]).assert_snapshot("diff-changed");
}

#[test]
fn a_dropped_inserted_or_reordered_frame_leaves_the_later_ones_equal() {
    for (frames, ranges) in [
        (vec![0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11], json!({"dropped": [[3, 3]]})),
        (vec![0, 1, 2, 3, 4, 5, 6, 7, 8], json!({"dropped": [[9, 11]]})),
        (vec![0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], json!({"inserted": [[2, 2]]})),
        (vec![1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0], json!({"moved": [[0, 0]]})),
    ] {
        let report = two_folders(frames).diff(&["a", "b", "--tolerance", "9"]);
        assert_eq!((&report["same"], &report["ranges"]), (&json!(false), &ranges));
    }
    let scene = two_folders([0, 2, 3, 4, 50, 5, 6, 10, 7, 8, 9, 11]);
    let ranges = json!({"dropped": [[1, 1]], "inserted": [[4, 4]], "moved": [[10, 10]]});
    assert_eq!(scene.diff(&["a", "b"])["ranges"], ranges);
    scene.run(&["diff", "a", "b"]).assert_snapshot("diff-order");
}

#[test]
fn frames_are_followed_through_lossy_compression_and_rounding() {
    let scene = two_folders([0, 1, 2, 3, 9, 4, 5, 6, 7, 8, 10, 11]);
    for index in 0..12 {
        scene.edit(&format!("b/{index}.png"), |picture| picture.get_pixel_mut(0, 0)[0] += 1);
    }
    let report = scene.diff(&["a", "b", "--tolerance", "1"]);
    assert_eq!(report["ranges"], json!({"moved": [[9, 9]], "tolerated": [[0, 8], [10, 11]]}));

    let video = |name: &str| written(&format!("videos/{name}.mp4"));
    let report = scene.diff(&[&video("lossy"), &video("lossy-less-one")]);
    assert_eq!(report["ranges"]["dropped"], json!([[11, 11]]));
    let report = scene.diff(&[&video("lossy"), &video("lossier")]);
    assert_eq!(
        (&report["ranges"], &report["looks_like"]),
        (&json!({"values": [[0, 23]]}), &json!("noise"))
    );
}

#[test]
fn a_yuv_video_equals_the_pictures_that_ffmpeg_extracts_from_it() {
    let report = Scene::new().diff(&[&written("videos/extracted"), &written("videos/lossy.mp4")]);
    assert_eq!(report["same"], true);
    assert!(report["notes"][0].as_str().unwrap().starts_with("B is YUV video"));
}

#[test]
fn one_ulp_is_a_difference_until_a_tolerance_is_given() {
    let (scene, mut values) = (Scene::new(), ramp());
    scene.floats("a.npy", "2, 8, 8", &values);
    values[70] = values[70].next_up();
    scene.floats("b.npy", "2, 8, 8", &values);
    let report = scene.diff(&["a.npy", "b.npy"]);
    assert_eq!((&report["first"], &report["differences"][0]["ulps"]), (&json!(1), &json!(1)));
    scene.run(&["diff", "a.npy", "b.npy"]).assert_snapshot("diff-rounding");
    assert_eq!(scene.diff(&["a.npy", "b.npy", "--tolerance", "5e-8"])["same"], false);
    assert_eq!(scene.diff(&["a.npy", "b.npy", "--tolerance", "6e-8"])["same"], true);
    for amount in ["-1", "nan", "inf", "1%"] {
        scene
            .run(&["diff", "a.npy", "b.npy", "--tolerance", amount])
            .assert_error(2, &["not negative"]);
    }
}

#[test]
fn no_tolerance_covers_nan_a_shape_a_type_or_an_integer_beyond_it() {
    let (scene, mut values) = (Scene::new(), ramp());
    scene.floats("a.npy", "2, 8, 8", &values);
    scene.floats("shape.npy", "2, 4, 16", &values);
    scene.npy(
        "type.npy",
        "<f8",
        "2, 8, 8",
        &Vec::from_iter(values.iter().flat_map(|&it| f64::from(it).to_le_bytes())),
    );
    values[3] = f32::NAN;
    scene.floats("nan.npy", "2, 8, 8", &values);
    for (name, ranges, words) in [
        ("shape.npy", json!({"shape": [[0, 1]]}), "the shapes differ"),
        ("type.npy", json!({"type": [[0, 1]]}), "the types differ"),
        ("nan.npy", json!({"values": [[0, 0]]}), "NaN"),
    ] {
        let report = scene.diff(&["a.npy", name, "--tolerance", "1e30"]);
        assert_eq!((&report["same"], &report["ranges"]), (&json!(false), &ranges));
        assert!(report["summary"].as_str().unwrap().contains(words), "{report:#}");
    }
    let both = scene.diff(&["nan.npy", "nan.npy"]);
    assert_eq!(
        (&both["same"], &both["notes"][0]),
        (&json!(true), &json!("A has NaN in frame 0 of 2"))
    );

    scene.npy("one.npy", "<i8", "", &i64::MAX.to_le_bytes());
    scene.npy("other.npy", "<i8", "", &(i64::MAX - 1).to_le_bytes());
    assert_eq!(scene.diff(&["one.npy", "other.npy", "--tolerance", "0.5"])["same"], false);
}

#[test]
fn tensors_are_paired_by_name() {
    let scene = Scene::new();
    let tensors = |name: &str| written(&format!("tensors/{name}"));
    assert_eq!(scene.diff(&[&tensors("old.ckpt"), &tensors("model.safetensors")])["same"], true);
    for (name, key) in [("a.safetensors", "up.weight"), ("b.safetensors", "down.weight")] {
        let header =
            json!({key: {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}}).to_string();
        scene.write(
            name,
            [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[1, 2]].concat(),
        );
    }
    let report = scene.diff(&["a.safetensors", "b.safetensors"]);
    assert_eq!(report["ranges"], json!({"dropped": [[0, 0]], "inserted": [[0, 0]]}));
    assert_eq!(report["differences"][0]["a"]["name"], "up.weight");
    let report = scene.diff(&[&tensors("pillow.pt"), &tensors("pillow-less-one.pt")]);
    assert_eq!(report["ranges"], json!({"dropped": [[2, 2]]}));
}

#[test]
fn a_saved_listing_stands_for_its_frames_however_it_was_saved() {
    let scene = two_folders([0, 1, 3, 4, 5, 6, 7, 58, 9, 10, 11]);
    let text = scene.run(&["hash", "a"]).stdout;
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    scene.write("plain", &text);
    scene.write("windows", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    scene.write("powershell", Vec::from_iter(utf16));
    scene.write("json", scene.run(&["hash", "--json", "a"]).stdout);
    scene.write("pretty", format!("{:#}", scene.hash(&["a"])));
    for name in ["plain", "windows", "powershell", "json", "pretty"] {
        assert_eq!(scene.diff(&["a", name])["same"], true, "{name}");
        assert_eq!(scene.diff(&[name, "json"])["same"], true, "{name}");
        let report = scene.diff(&[name, "b", "--tolerance", "255"]);
        assert_eq!(report["ranges"], json!({"dropped": [[2, 2]], "values": [[8, 8]]}), "{name}");
        assert!(report["notes"][0].as_str().unwrap().contains("tolerance was not applied"));
    }

    let mut command = scene.command(&["diff", "/dev/stdin", "a"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    assert_eq!(Run::from(child.wait_with_output().unwrap()).code, 0);
}

#[test]
fn heat_maps_show_where_frames_differ_and_replace_only_their_own_kind() {
    let scene = two_folders(0..12);
    scene.edit("b/4.png", |picture| picture.get_pixel_mut(20, 6)[0] += 1);
    let report = scene.diff(&["a", "b", "--heatmap", "maps"]);
    assert_eq!(report["differences"][0]["heat_map"], "maps/heatmap-0004.png");
    let map = image::open(scene.path("maps/heatmap-0004.png")).unwrap().into_rgb8();
    let coloured = map.enumerate_pixels().filter(|(.., pixel)| pixel[0] != pixel[2]);
    let places: Vec<_> = coloured.map(|(x, y, _)| (x / 8, y / 8)).collect();
    assert_eq!((map.dimensions(), places), ((256, 192), vec![(20, 6); 64]));

    picture(0).save(scene.path("maps/heatmap-0007.png")).unwrap();
    let theirs = fs::read(scene.path("maps/heatmap-0007.png")).unwrap();
    assert_eq!(scene.diff(&["a", "a", "--heatmap", "maps"])["same"], true);
    assert!(!scene.path("maps/heatmap-0004.png").exists());
    scene.edit("b/7.png", |picture| picture.fill(0));
    scene.run(&["diff", "a", "b", "--heatmap", "maps"]).assert_error(2, &["heatmap-0007.png"]);
    assert_eq!(fs::read(scene.path("maps/heatmap-0007.png")).unwrap(), theirs);
    scene.run(&["diff", "a", "b", "--heatmap", "b/maps"]).assert_error(2, &["outside"]);
    scene.run(&["diff", "a/*.png", "b", "--heatmap", "a"]).assert_error(2, &["outside"]);
    let map = "maps/heatmap-0004.png";
    scene.run(&["diff", map, "a/0.png", "--heatmap", "maps"]).assert_error(2, &["outside"]);
    assert!(scene.path(map).exists());

    for (folder, code) in [("c", "<f4"), ("d", "<f2")] {
        scene.frames(folder, [0]);
        scene.npy(&format!("{folder}/empty.npy"), code, "0, 3", &[]);
    }
    assert_eq!(scene.diff(&["c", "d", "--heatmap", "."])["ranges"], json!({"type": [[1, 1]]}));
}
