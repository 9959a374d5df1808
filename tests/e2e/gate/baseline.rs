//! What is in a baseline, and when one is written.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{BASELINE, REVERSED_SUM, SUM, assert_outcome};
use crate::run::{ROOT, Run};
use crate::scene::Scene;

fn kept_frames(scene: &Scene) -> usize {
    let files = fs::read_dir(scene.path("render.toml.frames")).into_iter().flatten();
    files.filter(|it| it.as_ref().unwrap().path().extension().is_some_and(|it| it == "gz")).count()
}

#[test]
fn two_checkouts_record_the_same_file_with_no_unseeded_draw_and_no_path_in_it() {
    let (one, other) = (Scene::recorded(), Scene::with_renderer());
    other.change("import numpy", "\n\n\nimport numpy");
    assert_eq!(other.gate("record", &["--no-frames"]).code, 0);
    let text = one.read(BASELINE);
    assert_eq!(text, other.read(BASELINE));
    assert_eq!((kept_frames(&one), kept_frames(&other)), (8, 0));
    assert!(text.contains("origin = \"seeded\"") && text.contains("origin = \"fixed\""));
    assert!(text.contains("\nnumpy = \"2.") && text.contains("\npython = \"3."));
    for absent in ["unseeded", "rand(1000)", ROOT, one.path("").to_str().unwrap(), "mypy"] {
        assert!(!text.contains(absent), "{absent} in {text}");
    }
}

#[test]
fn a_renderer_that_fails_or_does_not_repeat_leaves_the_baseline_alone() {
    let scene = Scene::recorded();
    let (baseline, source) = (scene.read(BASELINE), scene.read("render.py"));
    for (old, new, code) in [
        ("default_rng(7)", "default_rng()", 1),
        ("np.random.rand(1000)", "grain += (seed > 5000) * __import__('time').time() % 1", 1),
        ("np.random.rand(1000)", "assert seed < 5000", 3),
        ("grain / 9", "np.nan", 4),
    ] {
        scene.write("render.py", source.replace(old, new));
        assert_eq!(scene.gate("record", &[]).code, code, "{new}");
        // Frames that are known to have changed fail, even where they prove nothing else.
        assert_eq!(
            scene.gate("verify", &["--update"]).code,
            if code == 4 { 1 } else { code },
            "{new}"
        );
        assert_eq!((scene.read(BASELINE), kept_frames(&scene)), (baseline.clone(), 8));
    }
}

#[test]
fn a_sound_baseline_gives_way_to_a_fault_only_if_that_is_expected() {
    let scene = Scene::recorded();
    let before = scene.read(BASELINE);
    scene.change("default_rng(seed)", "default_rng(3)");
    assert_outcome(&scene.gate("record", &["--json"]).json(), 1, "refused", None);
    assert_eq!(scene.read(BASELINE), before);
    let run = scene.gate("record", &["--expect=seed-ignored"]);
    assert!(run.code == 0 && run.stdout.contains("was replaced"), "{run:#?}");

    scene.write("pyproject.toml", "[project]");
    scene.run(&["check", "."]).assert_error(2, &["holds no probe file"]);
    scene.run(&["check", BASELINE]).assert_error(2, &["this is a baseline"]);
}

#[test]
fn an_ignored_seed_is_recorded_and_verified_only_if_it_is_expected() {
    let scene = Scene::with_renderer();
    scene.change("default_rng(seed)", "default_rng(3)");
    let run = scene.gate("record", &["--json"]);
    assert_outcome(&run.json(), 1, "refused", None);
    assert!(!scene.path(BASELINE).exists() && !scene.path("render.toml.frames").exists());
    assert_eq!(scene.gate("record", &["--expect=seed-ignored"]).code, 0);
    assert!(scene.read(BASELINE).contains("verdict = \"seed-ignored\""));
    assert_outcome(&scene.verify(&[]), 1, "refused", None);
    assert_outcome(&scene.verify(&["--expect=seed-ignored"]), 0, "same", None);
}

#[test]
fn an_update_replaces_the_baseline_and_only_its_own_frames() {
    let scene = Scene::recorded();
    fs::rename(scene.path(BASELINE), scene.path("shared/real.toml")).unwrap();
    symlink("shared/real.toml", scene.path(BASELINE)).unwrap();
    fs::set_permissions(scene.path(BASELINE), fs::Permissions::from_mode(0o640)).unwrap();
    scene.write("render.toml.frames/mine.txt", "");
    scene.change(SUM, REVERSED_SUM);
    assert_outcome(
        &scene.gate("verify", &["--update", "--json"]).json(),
        0,
        "updated",
        Some("arithmetic"),
    );
    assert_outcome(&scene.verify(&[]), 0, "same", None);
    assert!(
        scene.path(BASELINE).is_symlink() && scene.path("render.toml.frames/mine.txt").exists()
    );
    assert_eq!(scene.path(BASELINE).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!((kept_frames(&scene), fs::read_dir(scene.path("shared")).unwrap().count()), (8, 1));

    scene.change("default_rng(seed)", "default_rng(0)");
    assert_eq!(scene.verify(&["--update"])["exit_code"], 1);
}

#[test]
fn a_file_that_is_no_sound_baseline_is_refused_by_name_and_kept() {
    let scene = Scene::with_renderer();
    scene.gate("verify", &[]).assert_error(2, &["no baseline render.toml", "seedprobe record"]);
    let sound = include_str!("../../fixtures/stored/baseline-1.toml");
    for (text, cause) in [
        (sound.replace("version = 1", "version = 2"), "version 2 needs a newer seedprobe"),
        (
            sound.replace("[packages]", "<<<<<<< HEAD\n=======\n>>>>>>> b\n[packages]"),
            "merge conflict markers, from line 34",
        ),
        (sound[..sound.rfind("[[render]]").unwrap()].to_owned(), "cut off"),
        (sound.replace("frames = [\"", "frames = [\"0"), "64 hexadecimal digits"),
        ("version = 1\nmodel = 'm.pt'".to_owned(), "not a file that `seedprobe record` wrote"),
        ("print('hello')".to_owned(), "not a file that `seedprobe record` wrote"),
    ] {
        scene.write(BASELINE, &text);
        for run in [scene.gate("record", &[]), scene.gate("verify", &["--update"])] {
            run.assert_error(2, &[BASELINE, cause]);
        }
        assert_eq!(scene.read(BASELINE), text);
    }
    scene.write(BASELINE, sound);
    scene.gate("verify", &["--seeds", "1,2"]).assert_error(2, &["has seeds 1234,5681"]);
    scene.gate("verify", &["--html", "./render.toml"]).assert_error(2, &["named twice"]);
    Run::of(&mut scene.on_renderer(&["record", "--baseline", "."]))
        .assert_error(2, &["is a folder"]);
    assert!(scene.read(BASELINE) == sound && !scene.path(".seedprobe").exists());
}

#[test]
fn an_argument_stays_one_line_of_text_and_a_secret_stays_out() {
    let scene = Scene::new();
    scene.write("r.py", "import numpy\ndef render(seed, prompt, token):\n    return numpy.random.default_rng(seed).random((8, 8)) * len(prompt)");
    let run = |subcommand, prompt: &str| {
        let options = [subcommand, "--json", "--baseline", BASELINE, "--call", "r.py:render"];
        let args = ["--arg", "token=hf_abcdefgh", "--arg", prompt];
        Run::of(&mut scene.probing(&[&options[..], &args].concat(), &[""; 0])).json()
    };
    let prompt = "prompt=a \"\"\" disc\n=======\n[[render]] é";
    assert_outcome(&run("record", prompt), 0, "recorded", None);
    assert!(!scene.read(BASELINE).contains("hf_abcdefgh"));
    assert_outcome(&run("verify", prompt), 0, "same", None);
    assert_eq!(run("verify", "prompt=x")["changes"]["environment"][0]["name"], "prompt");
}
