//! Servers and clients that fail, what is left of them afterwards, and bad options.

use std::net::TcpListener;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{plain_server, probe};
use crate::programs::python;
use crate::run::{Run, is_running, wait_until};
use crate::scene::Scene;

const TOKEN: &str = "hf_0123456789abcdef";

/// A scene with a sound `r.py`, which runs `at_load` once and `in_request` in each request.
fn renderer(at_load: &str, in_request: &str) -> Scene {
    let (scene, reply) = (Scene::new(), "return random.Random(seed).randbytes(99)");
    let head = "import os, random, subprocess, sys, time";
    scene.write("r.py", format!("{head}\n{at_load}\ndef render(seed):\n {in_request}\n {reply}"));
    scene
}

fn check(scene: &Scene, options: &[&str]) -> Run {
    Run::of(&mut probe(scene, &[&["check"], options].concat(), &plain_server("r"), ""))
}

#[test]
fn a_server_that_exits_or_never_gets_ready_is_shown_with_its_log() {
    let run = check(&renderer("sys.exit('no such checkpoint')", "pass"), &[]);
    run.assert_error(3, &["the server exited before it was ready", "no such checkpoint"]);
    let run =
        check(&renderer("print('loading', flush=True); time.sleep(600)", "pass"), &["--timeout=3"]);
    run.assert_error(3, &["the server is not ready", "did not answer in 3 s", "| loading"]);
}

#[test]
fn a_client_that_fails_is_shown_with_both_logs() {
    let run = check(&renderer("", "1 / 0"), &[]);
    run.assert_error(
        3,
        &["with seed 5681, the client failed", "| curl: (52)", "ZeroDivisionError"],
    );
    let run = check(&renderer("", "print('out of memory', flush=True); os._exit(7)"), &[]);
    run.assert_error(3, &["lost its server", "exit status: 7", "| out of memory"]);
    let run = check(&renderer("", "time.sleep(600)"), &["--timeout=4"]);
    run.assert_error(3, &["the client ran past its limit"]);
}

#[test]
fn the_server_and_its_children_end_with_a_check_a_failure_an_interrupt_or_a_kill() {
    let start = "child = subprocess.Popen(['sleep', '600'], start_new_session=True)";
    let tell = "print(os.getpid(), child.pid, file=open('pids', 'a'), flush=True)";
    let hang = "os.mkdir('asked'); time.sleep(600)";
    let cases = [
        ("pass", None),
        ("1 / 0", None),
        (hang, Some(Signal::SIGINT)),
        (hang, Some(Signal::SIGKILL)),
    ];
    for (in_request, signal) in cases {
        let scene = renderer(&format!("{start}; {tell}"), in_request);
        let mut command = probe(&scene, &["check"], &plain_server("r"), "");
        command.env("TMPDIR", scene.path("")).stdout(Stdio::null()).stderr(Stdio::null());
        let mut seedprobe = command.spawn().unwrap();
        if let Some(signal) = signal {
            wait_until("it is asked", || scene.path("asked").exists());
            kill(Pid::from_raw(seedprobe.id().cast_signed()), signal).unwrap();
        }
        let code = seedprobe.wait().unwrap().code();
        assert_eq!(code == Some(130), signal == Some(Signal::SIGINT));
        wait_until("they have ended", || !scene.read("pids").split_whitespace().any(is_running));
    }
}

#[test]
fn only_its_user_can_reach_the_agents_socket() {
    let socket = "__import__('json').load(open(os.environ['SEEDPROBE_PLAN']))['server']";
    let tell =
        format!("print(oct(os.stat(os.path.dirname({socket})).st_mode), file=open('mode', 'w'))");
    let scene = renderer(&tell, "pass");
    assert_eq!(Run::of(&mut probe(&scene, &["trace"], &plain_server("r"), "")).code, 0);
    assert_eq!(scene.read("mode"), "0o40700\n");
}

#[test]
fn a_token_in_either_command_reaches_no_report() {
    for in_request in ["pass", "raise ValueError(sys.argv)"] {
        let scene = renderer("", in_request);
        let server = format!("API_KEY=first-{TOKEN} {} --token second-secret", plain_server("r"));
        let options =
            ["--stdout", "--html=r.html", "--junit=r.xml", "--run-dir=run", "--serve", &server];
        let header = format!("Authorization: Bearer {TOKEN}");
        let client =
            ["curl", "-vf", "--noproxy", "*", "-H", &header, "http://127.0.0.1:{port}/{seed}"];
        let run = scene.check(&options, &client);
        assert_eq!(run.code, if in_request == "pass" { 0 } else { 3 });
        let files = ["r.html", "r.xml", "run/report.json", "run/trials/01/plan.json"]
            .map(|it| scene.read(it));
        for text in files.iter().chain([&run.stdout, &run.stderr]) {
            assert!(!text.contains(TOKEN) && !text.contains("second-secret"), "{text}");
        }
    }
}

#[test]
fn a_server_on_a_port_of_its_own_is_probed_unless_that_is_taken() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let (scene, server) = (renderer("", "pass"), plain_server("r").replace("{port}", &port));
    let ready = format!("--ready=http://127.0.0.1:{port}/0");
    let check = || Run::of(&mut probe(&scene, &["check", &ready], &server, ""));
    check().assert_error(2, &["is in use already"]);
    drop(taken);
    check().assert_answer("seed-sensitive", &[]);
}

#[test]
fn options_that_make_no_sense_are_refused_with_the_cause() {
    let server = &*format!("--serve={} app.py {{port}}", python());
    let client = ["curl", "{port}", "{seed}", "{out}"];
    let cases: [(&[&str], &[&str], &str); 13] = [
        (&[server], &[], "`--serve` needs a client"),
        (&[server, "--call=a.py:f"], &client, "`--serve` needs a client"),
        (&["--serve=python app.py"], &client, "cannot tell when the server is ready"),
        (&["--serve=app {port} {seed}"], &client, "belong in the client's command"),
        (&["--serve=cd app && run {port}"], &client, "no shell runs `--serve`"),
        (&["--serve=app '{port}"], &client, "a quote is left open"),
        (&["--serve=no-such-server {port}"], &client, "cannot start the server no-such-server"),
        (&[server, "--ready=localhost/up"], &client, "`--ready` takes a URL"),
        (&[], &client, "start one with `--serve`"),
        (&["--concurrent=2"], &["true", "{seed}", "{out}"], "`--concurrent` is for `--serve`"),
        (&[server, "--concurrent=1"], &client, "from 2 to 64"),
        (&[server, "--concurrent=2", "--output=a.png"], &client, "files of their own"),
        (&[server, "--inject-seed"], &client, "drop `--inject-seed`"),
    ];
    for (options, client, cause) in cases {
        Scene::new().check(options, client).assert_error(2, &[cause]);
    }
}
