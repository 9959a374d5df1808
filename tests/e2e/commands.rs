//! What the commands print and keep. Wording is in snapshots, so that a change shows in review.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::run::{ROOT, Run, SEEDPROBE, export_models, fixture, sample, seedprobe, source_line};

#[test]
fn check_answers_first_and_shows_the_guilty_line() {
    for name in ["given-latents", "overwritten", "dropout-on", "first-chunk-only", "faint-noise"] {
        Run::on_cpu(&["check", &sample(name)]).assert_snapshot(name);
    }
    Run::on_cpu(&["check", &fixture("always-nan")]).assert_snapshot("always-nan");
}

#[test]
fn trace_shows_which_generator_each_draw_came_from() {
    Run::on_cpu(&["trace", &sample("step-noise-leak"), "--seed", "7"]).assert_snapshot("trace");
}

#[test]
fn explain_covers_all_that_it_lists() {
    let list = Run::of(&mut seedprobe(&["explain"]));
    list.assert_snapshot("explain");
    let names = list.stdout.lines().filter_map(|line| line.split_whitespace().next());
    for name in names.filter(|name| !["verdict", "finding"].contains(name)) {
        let page = Run::of(&mut seedprobe(&["explain", name]));
        assert!(page.code == 0 && page.stdout.starts_with(name) && page.stdout.lines().count() > 3);
        let manual = fs::read_to_string(format!("{ROOT}/docs/answers.md")).unwrap();
        assert!(manual.contains(&format!("| `{name}` |")), "{name} is not in the manual");
    }
    Run::of(&mut seedprobe(&["explain", "overwriten"])).assert_error(2, &["`overwritten`?"]);
}

#[test]
fn doctor_watches_a_real_draw() {
    let run = Run::of(seedprobe(&["doctor"]).env("CUDA_VISIBLE_DEVICES", ""));
    assert_eq!(run.code, 0);
    assert_eq!(run.stdout.matches("was watched and changed").count(), 3, "{}", run.stdout);
    for part in ["ok      ffmpeg", "no CUDA device found", "$ unset CUDA_VISIBLE_DEVICES"] {
        assert!(run.stdout.contains(part), "{part}: {}", run.stdout);
    }
}

#[test]
fn bash_completes_commands_options_and_verdicts() {
    let complete = |line: &str| {
        let script = format!(
            r#"source <({SEEDPROBE} completions bash); COMP_WORDS=({line})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _seedprobe seedprobe "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo -n "${{COMPREPLY[*]}}""#
        );
        Run::of(Command::new("bash").args(["-c", &script])).stdout
    };
    assert_eq!(complete("seedprobe ver"), "verify");
    assert_eq!(complete("seedprobe check --tho"), "--thorough");
    assert_eq!(complete("seedprobe check --expect seed-i"), "seed-ignored");
    assert_eq!(complete("seedprobe explain overw"), "overwritten");
    Run::of(&mut seedprobe(&["completions", "cmd"])).assert_error(2, &["zsh", "fish"]);
}

#[test]
fn json_has_the_fields_that_release_checks_read_and_the_run_directory_has_the_evidence() {
    let run = Run::check(&[&sample("overwritten"), "--seeds", "18446744073709551615,2"]);
    let report = run.json();
    assert_eq!(run.stdout.lines().count(), 1);
    assert_eq!((&report["schema"], &report["device"]), (&json!(1), &json!("cpu")));
    assert_eq!(report["findings"][0]["level"], "error");
    assert_eq!(report["findings"][0]["site"]["file"], "sample_models/renderers/ignored.py");
    let stream = &report["streams"][1];
    assert_eq!(
        json!([stream["generator"], stream["origin"], stream["draws"], stream["values"]]),
        json!(["torch default (cpu)", "fixed", 1, 2048])
    );
    let trial = &report["trials"][1];
    assert_eq!(trial["seed"], u64::MAX);
    assert_eq!(trial["frames"][7].as_str().unwrap().len(), 64);
    assert!(trial["seconds"].as_f64().unwrap() > 0.0);

    let kept: Value =
        serde_json::from_slice(&fs::read(run.evidence("report.json")).unwrap()).unwrap();
    assert_eq!(kept, report);
    let hashes = |trial: &str| {
        let file = run.evidence(&format!("trials/{trial}/output.safetensors"));
        Run::of(seedprobe(&["hash", "--json"]).arg(file)).json()["frames"].take()
    };
    assert_eq!(
        [hashes("01"), hashes("04")],
        [0, 3].map(|it| report["trials"][it]["frames"].clone())
    );
}

#[test]
fn deny_makes_a_warning_fail_and_allow_waives_it_at_its_line() {
    let model = sample("fixed-step-noise");
    let denied = Run::check(&[&model, "--deny", "fixed-noise"]);
    let finding = &denied.json()["findings"][0];
    assert_eq!((denied.code, &finding["level"]), (1, &json!("error")));

    let waiver = format!("fixed-noise@flawed.py:{}", finding["site"]["line"]);
    let waived = Run::check(&[&model, "--deny", "fixed-noise", "--allow", &waiver]);
    waived.assert_answer("seed-sensitive", &[]);
    assert_eq!(waived.code, 0);
    assert!(source_line(&waived.json()["allowed"][0]["site"]).contains("randn_like"));
}

#[test]
fn a_waiver_for_one_caller_does_not_cover_another() {
    let source = fs::read_to_string(format!("{ROOT}/tests/fixtures/models.py")).unwrap();
    let line = source.lines().position(|line| line.contains("grain = noise(fixed)")).unwrap() + 1;
    let waiver = format!("fixed-noise@models.py:{line}");
    let run = Run::check(&[&fixture("two-callers"), "--deny", "fixed-noise", "--allow", &waiver]);
    assert_eq!(run.code, 1);
    assert!(source_line(&run.json()["findings"][0]["called_from"][0]).contains("dither"));
    assert!(source_line(&run.json()["allowed"][0]["called_from"][0]).contains("grain"));
}

#[test]
fn arguments_of_every_type_reach_forward_with_paths_relative_to_the_probe_file() {
    export_models();
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("my probés");
    fs::create_dir(&folder).unwrap();
    fs::copy(Path::new(ROOT).join(fixture("takes-everything")), folder.join("a model.pt")).unwrap();
    fs::copy(Path::new(ROOT).join("target/fixtures/image.npy"), folder.join("in.npy")).unwrap();
    let probe = "version = 1\nmodel = 'a model.pt'\n[args]\nimage = 'in.npy'\ncount = 1\n\
        scale = 0.5\nflip = true\nprompt = 'a \"b\"=$c'\nsizes = [4, 5]\nsize = [3, 0.5]\n";
    fs::write(folder.join("p.toml"), probe).unwrap();

    let run = Run::on_cpu(&["trace", folder.join("p.toml").to_str().unwrap(), "--arg", "count=-2"]);
    assert_eq!(run.code, 0, "{run:#?}");
    let bytes = fs::read(run.evidence("trials/01/output.safetensors")).unwrap();
    let output = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(output.tensor("0").unwrap().shape(), [16, 16, 3]);
    let given = output.tensor("1").unwrap();
    let given = given.data().as_chunks().0.iter().map(|&value| f32::from_le_bytes(value));
    assert_eq!(Vec::from_iter(given), [-2.0, 0.5, 1.0, 8.0, 9.0, 1.0, 1.0, 3.0, 1.5]);
}

#[test]
fn a_folder_runs_every_probe_and_exits_with_the_worst_outcome() {
    let folder = tempfile::tempdir().unwrap();
    let probes = [
        ("nested/20.toml", "seed-without-draws", "", 0),
        ("10.toml", "always-nan", "", 4),
        ("9.TOML", "seed-without-draws", "expect = 'deterministic'", 1),
        ("2.toml", "raises", "", 3),
        ("1.toml", "no-such-model", "", 2),
    ];
    fs::create_dir(folder.path().join("nested")).unwrap();
    fs::write(folder.path().join("._1.toml"), [0, 5, 22, 7]).unwrap();
    for (count, (name, model, more, code)) in probes.iter().enumerate() {
        let probe = format!("version = 1\nmodel = '{ROOT}/{}'\n{more}", fixture(model));
        fs::write(folder.path().join(name), probe).unwrap();
        let run = Run::check(&[folder.path().to_str().unwrap(), &format!("--jobs={}", count + 1)]);
        assert_eq!(run.code, *code, "{run:#?}");
        let reports = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let codes: Vec<_> = reports.map(|report| report["exit_code"].clone()).collect();
        assert_eq!(codes, Vec::from_iter(probes[..=count].iter().rev().map(|probe| probe.3)));
    }
}
