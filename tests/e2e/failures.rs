//! Renderers that raise, crash or hang, and probes that are stopped.

use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::run::{Run, built, fixture, is_running, seedprobe, wait_until};

#[test]
fn a_renderer_that_fails_exits_3_with_the_end_of_its_log() {
    Run::check(&[&fixture("raises")])
        .assert_error(3, &["with seed 5681", "the latents are on fire"]);
    Run::check_rust("error", &[]).assert_error(3, &["log.txt", "the sampler gave up"]);
    Run::check_rust("panic", &[]).assert_error(3, &["panicked: the sampler panicked"]);
    Run::check_rust("bad-shapes", &[]).assert_error(3, &["panicked: ", "must match the size"]);
    Run::check_rust("abort", &[]).assert_error(3, &["killed by SIGABRT", "about to abort"]);
    Run::check_rust("exit", &[]).assert_error(3, &["without returning any frames"]);
}

#[test]
fn a_failure_is_json_too_and_has_no_verdict() {
    let failure = Run::check_rust("error", &["--expect", "seed-ignored"]).json();
    assert_eq!(failure["exit_code"], 3);
    assert!(failure["verdict"].is_null() && failure["error"].is_string());
}

/// The hanging renderer and its two children: one ignores SIGTERM, and one also leaves the group.
fn pids(run_dir: &Path) -> Vec<String> {
    let log = fs::read_to_string(run_dir.join("trials/01/log.txt")).unwrap_or_default();
    log.lines().filter_map(|line| Some(line.strip_prefix("pid ")?.to_owned())).collect()
}

fn assert_stopped_with_evidence(run_dir: &Path) {
    let pids = pids(run_dir);
    assert_eq!(pids.len(), 3);
    assert!(!pids.iter().any(|pid| is_running(pid)));
    let events = fs::read_to_string(run_dir.join("trials/01/events.jsonl")).unwrap();
    assert!(events.contains(r#""event":"draw""#));
}

fn start_hanging(run_dir: &Path) -> Child {
    let harness = built("examples/fixture");
    let mut command =
        seedprobe(&["check", "--harness", &harness, "--arg", "case=hang", "--run-dir"]);
    let child = command.arg(run_dir).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("all three run", || pids(run_dir).len() == 3);
    child
}

#[test]
fn a_time_limit_leaves_no_child_and_keeps_the_evidence() {
    let run = Run::check_rust("hang", &["--timeout", "8"]);
    run.assert_error(3, &["ran past its limit of 8 s", "| pid "]);
    assert_stopped_with_evidence(&run.evidence(""));
}

#[test]
fn ctrl_c_and_sigterm_leave_no_child_and_keep_the_evidence() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let run_dir = tempfile::tempdir().unwrap();
        let child = start_hanging(run_dir.path());
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        Run::from(child.wait_with_output().unwrap())
            .assert_error(130, &["the evidence so far is in"]);
        assert_stopped_with_evidence(run_dir.path());
    }
}
