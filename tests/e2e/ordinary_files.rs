//! Less common files, each against a common one with the same values.

use serde_json::{Value, json};

use crate::scene::Scene;

const PICTURES: &str = "import numpy, pickle
from PIL import Image
noise = numpy.random.default_rng(0)
rgb, other = (Image.fromarray(noise.integers(0, 256, (16, 24, 3), 'uint8')) for _ in 'ab')
";

fn frames(scene: &Scene, arguments: &[&str]) -> Value {
    scene.hash(arguments)["frames"].clone()
}

#[track_caller]
fn assert_alike(scene: &Scene, groups: &[&[&str]]) {
    for (reference, name) in groups.iter().flat_map(|it| it[1..].iter().map(|name| (it[0], name))) {
        assert_eq!(frames(scene, &[name]), frames(scene, &[reference]), "{name}");
    }
}

#[test]
fn pictures_hash_as_their_pixels() {
    let scene = Scene::new();
    scene.prepare(&format!(
        "{PICTURES}for name in ['rgb.png', 'rgb.ppm', 'rgb.tga', 'first.jpg']: rgb.save(name)\n\
         rgb.save('packed.tga', compression='tga_rle'); rgb.convert('CMYK').save('inks.tiff')\n\
         for name in ['grey.png', 'grey.pgm']: rgb.convert('L').save(name)\n\
         for name in ['deep.png', 'deep.pgm']: Image.fromarray(numpy.arange(0, 60000, 100, 'uint16').reshape(20, 30)).save(name)\n\
         for name in ['palette.png', 'palette.tiff']: rgb.quantize(16).save(name)\n\
         other.save('second.jpg'); rgb.save('pair.mpo', save_all=True, append_images=[other])"
    ));
    let rgb = ["rgb.png", "rgb.ppm", "rgb.tga", "packed.tga", "inks.tiff"];
    assert_alike(
        &scene,
        &[
            &rgb,
            &["grey.png", "grey.pgm"],
            &["deep.png", "deep.pgm"],
            &["palette.png", "palette.tiff"],
            &["*.jpg", "pair.mpo"],
        ],
    );
}

#[test]
fn video_hashes_as_its_frames() {
    let scene = Scene::new();
    scene.ffmpeg("-f lavfi -i testsrc=size=64x48:rate=3:duration=1 -pix_fmt yuv420p raw.y4m");
    scene.ffmpeg("-i raw.y4m -c:v ffv1 raw.mkv");
    scene.ffmpeg("-i raw.y4m -c:v libx264 -qp 0 stream.ts");
    scene.ffmpeg("-i raw.y4m -frames:v 1 one.y4m");
    scene.ffmpeg("-i one.y4m -c:v libaom-av1 -aom-params lossless=1 one.avif");
    scene.ffmpeg("-i one.y4m -pix_fmt gbrpf32le floats.exr");
    scene.ffmpeg("-i floats.exr -c:v exr floats.mov");
    assert_alike(
        &scene,
        &[
            &["raw.mkv", "raw.y4m", "stream.ts"],
            &["one.y4m", "one.avif"],
            &["floats.exr", "floats.mov"],
        ],
    );
    for name in ["raw.y4m", "stream.ts", "one.avif"] {
        let bytes = std::fs::read(scene.path(name)).unwrap();
        scene.write(format!("cut-{name}"), &bytes[..bytes.len() - 100]);
        scene.run(&["hash", &format!("cut-{name}")]).assert_error(2, &["cut off"]);
    }
}

#[test]
fn arrays_in_pickles_are_read_and_no_code_is_run() {
    let scene = Scene::new();
    scene.prepare(&format!(
        "{PICTURES}import torch\n\
         class Trap:\n def __reduce__(self): return open, ('ran', 'w')\n\
         turned = noise.random((9, 3, 10, 11)).transpose(0, 1, 3, 2)\n\
         both = dict(depth=noise.random((8, 8)), video=turned)\n\
         numpy.savez('plain.npz', **both); numpy.savez('rate.npz', fps=24, **both); numpy.save('dict.npy', both)\n\
         for it in (2, 4, 5): pickle.dump(both | dict(trap=Trap()), open(f'{{it}}.pkl', 'wb'), it)\n\
         pickle.dump({{name: torch.tensor(it) for name, it in both.items()}}, open('torch.pkl', 'wb'))\n\
         values = torch.tensor([0.5, 4.0])\n\
         torch.save(values, 'f32.pt')\n\
         for it in ('e8m0fnu', 'e4m3fnuz', 'e5m2fnuz'): torch.save(values.to(getattr(torch, f'float8_{{it}}')), f'{{it}}.pt')\n\
         pair = torch.tensor(0x61, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)\n\
         torch.save(pair, 'f4.pt')"
    ));
    assert_alike(
        &scene,
        &[&["plain.npz", "rate.npz", "dict.npy", "2.pkl", "4.pkl", "5.pkl", "torch.pkl"]],
    );
    assert!(!scene.path("ran").exists());
    assert_eq!(scene.hash(&["rate.npz"])["skipped"]["values"], 1);
    for name in ["e8m0fnu.pt", "e4m3fnuz.pt", "e5m2fnuz.pt", "f4.pt"] {
        assert_eq!(scene.diff(&["f32.pt", name])["looks_like"], "equal-values", "{name}");
    }
}

#[test]
fn a_listing_that_counted_a_scalar_as_a_frame_still_matches() {
    let scene = Scene::new();
    scene.prepare("import numpy; numpy.savez('a.npz', fps=24, video=numpy.eye(9))");
    let scalar = format!("{}  i64  scalar  a.npz fps\n# 2 frames", "0".repeat(64));
    scene.write("old.txt", scene.run(&["hash", "a.npz"]).stdout.replace("# 1 frame", &scalar));
    assert_eq!(scene.diff(&["old.txt", "a.npz"])["same"], true);
}

#[test]
fn a_layout_names_the_colour_axis() {
    let scene = Scene::new();
    scene.prepare(
        "import numpy; video = numpy.random.default_rng(0).random((4, 8, 9, 3))\n\
         numpy.save('last.npy', video); numpy.save('first.npy', video.transpose(3, 0, 1, 2))",
    );
    assert_ne!(frames(&scene, &["first.npy"]), frames(&scene, &["last.npy"]));
    assert_eq!(frames(&scene, &["first.npy", "--layout", "CTHW"]), frames(&scene, &["last.npy"]));
    scene.run(&["hash", "first.npy", "--layout", "CHW"]).assert_error(2, &["as many axes"]);
    scene.run(&["hash", "first.npy", "--layout", "NCCW"]).assert_error(2, &["one H"]);
}

#[test]
fn diff_reports_a_rotation_a_range_or_a_matrix() {
    let scene = Scene::new();
    scene.ffmpeg(
        "-f lavfi -i testsrc=size=64x48:duration=0.1 -pix_fmt yuv420p -c:v libx264 raw.h264",
    );
    let tagged = |tags, name| {
        scene.ffmpeg(&format!("-i raw.h264 -c copy -bsf:v h264_metadata={tags} {name}"))
    };
    tagged("matrix_coefficients=1", "a.mp4");
    tagged("matrix_coefficients=6", "matrix.mp4");
    tagged("matrix_coefficients=1:video_full_range_flag=1", "range.mp4");
    scene.prepare(
        "import struct; file = bytearray(open('a.mp4', 'rb').read()); at = file.index(b'tkhd') + 44\n\
         file[at:at + 20] = struct.pack('>5i', 0, 65536, 0, -65536, 0); open('rotation.mp4', 'wb').write(file)",
    );
    for what in ["matrix", "range", "rotation"] {
        let report = scene.diff(&["a.mp4", &format!("{what}.mp4")]);
        assert_eq!(
            (&report["same"], &report["differences"]),
            (&json!(false), &json!([])),
            "{report:#}"
        );
        assert_eq!(report["viewing"][0]["what"], what);
    }
}

#[test]
fn diff_stays_aligned_after_many_dropped_frames() {
    let scene = Scene::new();
    scene.prepare(
        "import numpy; video = numpy.random.default_rng(0).integers(0, 250, (400, 8, 8, 3), 'uint8')\n\
         numpy.save('a.npy', video); numpy.save('b.npy', numpy.delete(video, numpy.s_[::4], 0) + 1)",
    );
    let dropped = Vec::from_iter((0..400).step_by(4).map(|it| [it, it]));
    assert_eq!(scene.diff(&["a.npy", "b.npy"])["ranges"]["dropped"], json!(dropped));
}
