//! Runs seedprobe from the repository's root, and reads what it said.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Once;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const SEEDPROBE: &str = env!("CARGO_BIN_EXE_seedprobe");

/// A program of another package in the workspace.
pub fn built(name: &str) -> String {
    let path = Path::new(SEEDPROBE).with_file_name(name);
    assert!(path.exists(), "{name} is not built; run `cargo test` with no package or target named");
    path.to_str().unwrap().to_owned()
}

/// Exports any model that is missing or stale, so that a plain `cargo test` works.
pub fn export_models() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        let lock =
            File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("export.lock")).unwrap();
        lock.lock().unwrap();
        let made = Command::new("make").arg("fixtures").current_dir(ROOT).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    });
}

pub fn sample(name: &str) -> String {
    format!("sample_models/exported/{name}.pt")
}

pub fn fixture(name: &str) -> String {
    format!("target/fixtures/{name}.pt")
}

pub fn seedprobe(arguments: &[&str]) -> Command {
    export_models();
    let mut command = Command::new(SEEDPROBE);
    // Two threads are the fewest that can race. Cargo's library path must not be what finds torch.
    command.args(arguments).current_dir(ROOT).env("OMP_NUM_THREADS", "2");
    command.env("PATH", format!("{}:{ROOT}/.tools/bin", std::env::var("PATH").unwrap()));
    command.env_remove("LD_LIBRARY_PATH").env("NO_COLOR", "1").env("RUST_BACKTRACE", "1");
    // numpy's idle threads spin for a tenth of a second in every process.
    command.env_remove("GITHUB_ACTIONS").env("OPENBLAS_NUM_THREADS", "1");
    // ONNX Runtime would report to its makers.
    command.env("ORT_DISABLE_TELEMETRY", "1");
    command
}

/// Runs a function of `in_python.py`.
pub fn in_python(arguments: &[&str]) {
    export_models();
    let mut python = Command::new(Path::new(ROOT).join(".venv/bin/python"));
    python.arg("tests/fixtures/in_python.py").args(arguments).current_dir(ROOT);
    let output = python.env("OMP_NUM_THREADS", "2").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub fn is_running(pid: &str) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|command| !command.is_empty())
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    scratch: Option<TempDir>,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr, scratch: None }
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// With a run directory that lasts as long as the result.
    pub fn with_evidence(command: &mut Command) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let run = Self::of(command.arg("--run-dir").arg(scratch.path()));
        Self { scratch: Some(scratch), ..run }
    }

    pub fn on_cpu(arguments: &[&str]) -> Self {
        Self::with_evidence(seedprobe(arguments).args(["--device", "cpu"]))
    }

    pub fn check(arguments: &[&str]) -> Self {
        Self::on_cpu(&[&["check", "--json"], arguments].concat())
    }

    pub fn check_rust(case: &str, more: &[&str]) -> Self {
        let (harness, case) = (built("examples/fixture"), format!("case={case}"));
        Self::check(&[&["--harness", &harness, "--arg", &case], more].concat())
    }

    pub fn evidence(&self, path: &str) -> PathBuf {
        self.scratch.as_ref().unwrap().path().join(path)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    pub fn renders(&self) -> usize {
        self.json()["trials"].as_array().unwrap().len()
    }

    pub fn loads(&self) -> usize {
        self.json()["loads"].as_u64().unwrap() as usize
    }

    /// The verdict, and each finding's code and line, without the one that only a warm check has.
    pub fn answer_but_for_call_order(&self) -> (Value, BTreeSet<String>) {
        let report = self.json();
        let findings = report["findings"].as_array().unwrap().iter();
        let others = findings.filter(|it| it["code"] != "call-order");
        let lines = others.map(|it| format!("{} at {}", it["code"], it["site"]));
        (report["verdict"].clone(), lines.collect())
    }

    /// The frame hashes of the trials whose description has `words`. There must be two or more.
    #[track_caller]
    pub fn frames_of(&self, words: &str) -> Vec<Value> {
        let report = self.json();
        let trials = report["trials"].as_array().unwrap().iter();
        let chosen = trials.filter(|it| it["description"].as_str().unwrap().contains(words));
        let frames: Vec<_> = chosen.map(|trial| trial["frames"].clone()).collect();
        assert!(frames.len() >= 2 && frames.iter().all(|it| it[0].is_string()), "{report:#}");
        frames
    }

    /// Each finding is a code, and a part of the line that it must point at, or "" for no line.
    #[track_caller]
    pub fn assert_answer(&self, verdict: &str, findings: &[(&str, &str)]) {
        let report = self.json();
        assert_eq!(report["verdict"], verdict, "{report:#}");
        let found = report["findings"].as_array().unwrap();
        let codes: Vec<_> = found.iter().map(|finding| finding["code"].as_str().unwrap()).collect();
        assert_eq!(codes, Vec::from_iter(findings.iter().map(|it| it.0)), "{report:#}");
        for (finding, (code, guilty)) in found.iter().zip(findings) {
            let line = source_line(&finding["site"]);
            assert!(
                line.contains(guilty) && line.is_empty() == guilty.is_empty(),
                "{code}: {line}"
            );
        }
    }

    #[track_caller]
    pub fn assert_error(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, code, "{self:#?}");
        for part in parts {
            assert!(self.stderr.contains(part), "no `{part}` in: {}", self.stderr);
        }
    }

    /// Compares stdout with a snapshot, less what differs between machines and runs.
    pub fn assert_snapshot(&self, name: &str) {
        let filters = vec![
            (r"\b[0-9a-f]{6}\b", "[hash]"),
            (r"in [0-9.]+ s;", "in [time];"),
            (r"evidence in \S+", "evidence in [folder]"),
            (r"up to [0-9.e%-]+ of", "up to [share] of"),
        ];
        insta::with_settings!({
            filters => filters,
            omit_expression => true,
            snapshot_path => "../e2e/snapshots",
            prepend_module_to_snapshot => false,
        }, {
            insta::assert_snapshot!(name, self.stdout);
        });
    }
}

/// The text at a site, read from the file and not taken from the report.
pub fn source_line(site: &Value) -> String {
    let Some(file) = site["file"].as_str() else { return String::new() };
    let source = fs::read_to_string(Path::new(ROOT).join(file)).unwrap();
    source.lines().nth(site["line"].as_u64().unwrap() as usize - 1).unwrap().to_owned()
}
