//! Bad input exits 2, with the cause and the next step.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use crate::run::{ROOT, Run, SEEDPROBE, export_models, fixture, sample, seedprobe};

fn file_with(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.join(name);
    fs::write(&path, content).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn a_file_that_is_no_model_is_named_for_what_it_is() {
    Run::check(&["missing.pt"]).assert_error(2, &["missing.pt does not exist"]);
    Run::check(&[&fixture("state-dict")]).assert_error(2, &["only weights", "torch.jit.script"]);
    Run::check(&["sample_models/train.py"]).assert_error(2, &["a Python program"]);
    let folder = tempfile::tempdir().unwrap();
    let whole = fs::read(Path::new(ROOT).join(sample("global-seed"))).unwrap();
    for content in [&whole[..whole.len() / 2], b"", b"not a model"] {
        let path = file_with(folder.path(), "cut.pt", content);
        Run::check(&[&path]).assert_error(2, &["cut.pt", "cut off", "Export it again"]);
    }
}

#[test]
fn a_forward_that_cannot_be_called_or_returns_no_frames_says_what_to_change() {
    let (needs, dictionary) = (fixture("stateless"), fixture("takes-dictionary"));
    Run::check(&[&needs]).assert_error(2, &["`use_seed: bool`", "--arg use_seed=VALUE"]);
    Run::check(&[&needs, "--arg", "use_seed=3"]).assert_error(2, &["use_seed=3", "bool"]);
    Run::check(&[&needs, "--arg", "used=1"])
        .assert_error(2, &["`used`", "it takes: seed, use_seed"]);
    Run::check(&[&needs, "--arg", "seed=1"]).assert_error(2, &["`--seeds`"]);
    Run::check(&[&dictionary, "--arg", "options=1"]).assert_error(2, &["wrap the model"]);
    Run::check(&[&fixture("returns-number")]).assert_error(2, &["returned no tensor"]);
}

#[test]
fn a_rust_renderer_refuses_arguments_that_it_cannot_use() {
    Run::check_rust("dropout", &["--arg", "cuont=1"]).assert_error(2, &["`cuont`", "case, count"]);
    Run::check_rust("dropout", &["--arg", "count=x"])
        .assert_error(2, &["count=x", "invalid digit"]);
}

#[test]
fn a_misspelt_key_is_shown_at_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let probe = file_with(folder.path(), "p.toml", "version = 1\nmodel = 'm.pt'\nexpcet = 'x'\n");
    Run::check(&[&probe]).assert_error(2, &["p.toml", "line 3", "`expcet`", "`expect`"]);
}

#[test]
fn bad_options_are_refused() {
    for (options, cause) in [
        (&["--seeds", "7,7"][..], "both seeds are 7"),
        (&["--seeds", "1,4294967297"], "low 32 bits"),
        (&["--seeds", "1"], "exactly two"),
        (&["--expect", "seed-ignord"], "did you mean `seed-ignored`?"),
        (&["--allow", "fixed-noise@file.py"], "FILE:LINE"),
        (&["--allow", "weak-seed", "--deny", "weak-seed"], "both allowed and denied"),
        (&["--timeout", "nan"], "seconds above 0"),
        (&["--arg", "steps"], "NAME=VALUE"),
        (&["--harness", "rust-sampler"], "not both"),
    ] {
        Run::check(&[&[&*sample("global-seed")], options].concat()).assert_error(2, &[cause]);
    }
}

#[test]
fn a_harness_that_cannot_be_built_says_what_is_missing() {
    export_models();
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let alone = folder.path().join("seedprobe");
    fs::hard_link(SEEDPROBE, &alone).unwrap();
    let run = |arguments: &[&str]| {
        Run::of(
            Command::new(&alone)
                .args(arguments)
                .current_dir(ROOT)
                .env("PATH", "")
                .env("HOME", folder.path())
                .env_remove("XDG_CACHE_HOME"),
        )
    };
    let model = sample("global-seed");
    run(&["check", &model]).assert_error(2, &["nor on PATH", "no cargo", "seedprobe doctor"]);
    run(&["check", &model, "--python", &crate::programs::oldest_python()])
        .assert_error(2, &["needs torch 2.11 or later", " is 2.1."]);
    run(&["check", &model, "--python", "/bin/false"]).assert_error(2, &["/bin/false has no torch"]);
    let doctor = run(&["doctor"]);
    assert_eq!(doctor.code, 0, "{doctor:#?}");
    for part in [
        "absent  harness",
        "$ seedprobe doctor --build-harness",
        "absent  ffmpeg",
        "conda-forge ffmpeg",
    ] {
        assert!(doctor.stdout.contains(part), "{part}: {}", doctor.stdout);
    }
    fs::hard_link(SEEDPROBE, folder.path().join("seedprobe-tch")).unwrap();
    let doctor = run(&["doctor", "--python", "/bin/true"]);
    assert_eq!(doctor.code, 1, "{doctor:#?}");
    assert!(["broken  python", "broken  harness"].iter().all(|it| doctor.stdout.contains(it)));
    Run::check(&["--harness", "target/nothing"])
        .assert_error(2, &["target/nothing does not exist"]);
}

#[test]
fn a_program_that_is_no_harness_never_passes() {
    Run::check(&["--harness", "true"]).assert_error(2, &["never reported", "seedprobe_tch::run"]);
    Run::check(&["--harness", "Makefile"]).assert_error(2, &["cannot run Makefile"]);
}

#[test]
fn the_wrong_libtorch_is_named() {
    let with_libraries = |folder: &Path| {
        let mut command = seedprobe(&["check", &sample("global-seed")]);
        Run::with_evidence(command.env("LD_LIBRARY_PATH", folder))
    };
    let torch = tempfile::tempdir().unwrap();
    let lib = torch.path().join("lib");
    fs::create_dir(&lib).unwrap();
    file_with(&lib, "libtorch_cpu.so", "not a library");
    with_libraries(&lib).assert_error(2, &["cannot load the libtorch", "LD_LIBRARY_PATH"]);

    // One that loads, and says that it is another release.
    fs::remove_file(lib.join("libtorch_cpu.so")).unwrap();
    let real = Path::new(env!("LIBTORCH")).canonicalize().unwrap();
    symlink(real.join("lib/libtorch_cpu.so"), lib.join("libtorch_cpu.so")).unwrap();
    file_with(torch.path(), "version.py", "__version__ = '2.9.1+cpu'\n");
    let mut folders = vec![lib, real.join("lib")];
    folders.extend(
        real.with_file_name("nvidia")
            .read_dir()
            .into_iter()
            .flatten()
            .map(|it| it.unwrap().path().join("lib")),
    );
    with_libraries(Path::new(&std::env::join_paths(folders).unwrap()))
        .assert_error(2, &["but loaded 2.9.1+cpu", "build the harness again"]);
}

#[test]
fn a_run_directory_that_holds_files_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let kept = file_with(folder.path(), "report.json", "mine");
    let mut command = seedprobe(&["check", &sample("global-seed"), "--run-dir"]);
    Run::of(command.arg(folder.path())).assert_error(2, &["is not empty"]);
    assert_eq!(fs::read_to_string(kept).unwrap(), "mine");
}

#[test]
fn a_folder_without_probes_is_not_a_pass() {
    let folder = tempfile::tempdir().unwrap();
    Run::check(&[folder.path().to_str().unwrap()]).assert_error(2, &["holds no probe file"]);
}
