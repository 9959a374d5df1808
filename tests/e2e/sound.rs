//! Sound files and sound tracks, in `hash`, `diff`, `check` and baselines.

use serde_json::json;

use crate::driver::gate::assert_outcome;
use crate::programs::python;
use crate::scene::Scene;

/// Writes two seconds of stereo noise to `OUT`. `louder_from` is a sample.
const SPEAK: &str = "import numpy, sys, wave
def speak(path, seed, louder_from=16000, length=16000):
    samples = numpy.random.default_rng(seed).integers(-8000, 8000, (16000, 2))
    samples[louder_from:] += 328
    with wave.open(path, 'wb') as file:
        file.setparams((2, 2, 8000, 0, 'NONE', ''))
        file.writeframes(samples[:length].astype('<i2').tobytes())
    return samples
";
const VIDEO: &str = "-f lavfi -i testsrc=size=32x32:rate=2:duration=2";

fn with_sounds() -> Scene {
    let scene = Scene::new();
    scene.prepare(&format!(
        "{SPEAK}open('a.f32', 'wb').write((speak('a.wav', 1) / 32768).astype('<f4').tobytes())\n\
         speak('b.wav', 1, louder_from=10000); speak('short.wav', 1, length=12000)"
    ));
    scene
}

#[test]
fn the_same_samples_have_one_hash_in_any_lossless_file() {
    let scene = with_sounds();
    let hashed =
        [&b"frame 1 f32@8000Hz 16000x2\n"[..], &std::fs::read(scene.path("a.f32")).unwrap()]
            .concat();
    let expected = json!(blake3::hash(&hashed).to_string());
    for output in [
        "a.flac",
        "-c:a pcm_s24le 24.wav",
        "-c:a pcm_f32le 32.wav",
        "-c:a alac a.m4a",
        "-c:a flac a.ogg",
    ] {
        scene.ffmpeg(&format!("-i a.wav {output}"));
        assert_eq!(
            scene.hash(&[output.rsplit(' ').next().unwrap()])["frames"],
            json!([expected]),
            "{output}"
        );
    }
    scene.ffmpeg(&format!("{VIDEO} -i a.wav -c:v ffv1 -c:a flac talk.mkv"));
    let frames = scene.hash(&["a.wav", "talk.mkv"])["frames"].clone();
    assert_eq!([&frames[4], &frames[5]], [&expected; 2]);
}

#[test]
fn lossy_sound_is_read_and_a_file_that_is_cut_off_is_refused() {
    let scene = with_sounds();
    for name in ["a.mp3", "a.ogg", "a.opus", "a.aac", "a.flac"] {
        scene.ffmpeg(&format!("-i a.wav {name}"));
        assert!(scene.hash(&[name])["details"][0]["type"].as_str().unwrap().starts_with("f32@"));
    }
    for name in ["a.wav", "a.ogg", "a.opus", "a.flac"] {
        let bytes = std::fs::read(scene.path(name)).unwrap();
        scene.write(format!("cut-{name}"), &bytes[..bytes.len() * 3 / 4]);
        scene.run(&["hash", &format!("cut-{name}")]).assert_error(2, &[name]);
    }
}

#[test]
fn diff_says_from_which_second_and_by_how_much_and_its_page_plays_both() {
    let scene = with_sounds();
    let report = scene.diff(&["a.wav", "b.wav", "--html", "page.html"]);
    let found = &report["differences"][0];
    assert_eq!((&found["from_second"], &found["largest"]), (&json!(1.25), &json!(328.0 / 32768.0)));
    assert_eq!(report["summary"], "the sound differs from 1.250 s on, by up to 0.01");
    assert_eq!(scene.diff(&["a.wav", "b.wav", "--tolerance", "0.02"])["same"], true);
    let short = scene.diff(&["a.wav", "short.wav", "--tolerance", "1"]);
    assert_eq!(
        (&short["same"], &short["differences"][0]["from_second"]),
        (&json!(false), &json!(1.5))
    );

    let page = scene.reader(&["page", "page.html"]);
    assert_eq!((&page["trouble"], &page["light"]["broken_images"]), (&json!([]), &json!(0)));
    assert_eq!(page["light"]["seconds_of_sound"], json!([1.75, 1.75]));
}

#[test]
fn a_sound_track_counts_unless_the_other_side_cannot_have_one() {
    let scene = with_sounds();
    for (sound, name) in [("-i a.wav ", "a.mkv"), ("-i b.wav ", "b.mkv"), ("", "silent.mkv")] {
        scene.ffmpeg(&format!("{VIDEO} {sound}-c:v ffv1 -pix_fmt bgr0 -c:a flac {name}"));
    }
    assert_eq!(scene.diff(&["a.mkv", "b.mkv"])["ranges"], json!({"values": [[4, 4]]}));
    assert_eq!(scene.diff(&["a.mkv", "silent.mkv"])["same"], false);
    let silent = scene.run(&["hash", "silent.mkv"]).stdout;
    scene.write("old.txt", silent.replace("; silent video", ""));
    scene.ffmpeg("-i a.mkv frame-%d.png");
    scene.write("pictures.txt", scene.run(&["hash", "frame-*.png"]).stdout);
    for other in ["old.txt", "frame-*.png", "pictures.txt"] {
        let report = scene.diff(&[other, "a.mkv"]);
        assert!(
            report["same"] == true && report["notes"][0].as_str().unwrap().contains("not compared")
        );
    }
    scene.write("new.txt", scene.run(&["hash", "a.mkv"]).stdout);
    assert_eq!(scene.diff(&["new.txt", "b.mkv"])["same"], false);
}

#[test]
fn a_listing_says_that_it_has_no_sound_so_a_gained_one_is_a_change() {
    let scene = with_sounds();
    scene.ffmpeg(&format!("{VIDEO} -c:v ffv1 silent.mkv"));
    scene.ffmpeg("-i silent.mkv -i a.wav -c:v copy -c:a flac talk.mkv");
    scene.frames("mute", 0..2);
    scene.frames("voiced", 0..2);
    std::fs::copy(scene.path("a.wav"), scene.path("voiced/a.wav")).unwrap();
    for (before, after) in [("silent.mkv", "talk.mkv"), ("mute", "voiced")] {
        scene.write("listing.txt", scene.run(&["hash", before]).stdout);
        scene.write("listing.json", scene.hash(&[before]).to_string());
        for listing in ["listing.txt", "listing.json"] {
            assert_eq!(scene.diff(&[listing, before])["same"], true);
            assert_eq!(scene.diff(&[listing, after])["same"], false, "{listing} of {before}");
        }
    }
}

#[test]
fn a_gained_sound_is_a_drift_unless_the_baseline_does_not_say_whether_it_had_one() {
    let scene = Scene::new();
    let picture =
        "numpy.save(sys.argv[2] + '/face.npy', numpy.random.default_rng(seed).random((20, 20)))";
    scene.write(
        "talk.py",
        format!("{SPEAK}seed = int(sys.argv[1])\n{picture}\n#speak(sys.argv[2] + '/0.wav', seed)"),
    );
    let run = |action: &[&str]| {
        scene.run(&[action, &["--json", "--", &python(), "talk.py", "{seed}", "{out}"]].concat())
    };
    assert_eq!(run(&["record", "--baseline", "b.toml"]).code, 0);
    scene.replace("talk.py", "#speak", "speak");
    let verify = |more: &[&str]| run(&[&["verify", "--baseline", "b.toml"], more].concat()).json();
    assert_eq!(verify(&[])["outcome"], "drifted");
    scene.write("b.toml", scene.read("b.toml").replace("sounds = 0\n", ""));
    assert_outcome(&verify(&[]), 0, "same", None);
    assert_eq!(verify(&["--update"])["exit_code"], 0);

    scene.replace("talk.py", "wav', seed)", "wav', seed, 99)");
    assert_outcome(&verify(&["--html", "page.html"]), 1, "drifted", Some("arithmetic"));
    assert_eq!(scene.read("page.html").matches("<audio").count(), 4);
    scene.replace("talk.py", "seed, 99)", "7)");
    let report = run(&["check"]).json();
    assert_eq!(
        [&report["verdict"], &report["findings"][0]["code"]],
        ["seed-ignored", "wrong-generator"]
    );
    assert!(report["findings"][0]["site"]["text"].as_str().unwrap().contains("samples ="));
}
