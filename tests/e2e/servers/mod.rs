//! Renderers in real servers: uvicorn, gunicorn, Gradio and the standard library's.

mod at_once;
mod failures;
mod workflows;

use serde_json::Value;

use crate::programs::{python, script};
use crate::run::{ROOT, Run};
use crate::scene::Scene;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/python/serving");

/// `seedprobe ACTION --serve SERVER`, with a client that prints the reply to `path` and a seed.
fn probe(scene: &Scene, action: &[&str], server: &str, path: &str) -> std::process::Command {
    let url = format!("http://127.0.0.1:{{port}}/{path}{{seed}}");
    let options = [action, &["--json", "--stdout", "--serve", server]].concat();
    let mut command = scene.probing(&options, &["curl", "-sSf", "--noproxy", "*", &url]);
    command.env("PYTHONPATH", FIXTURES);
    command
}

/// The server for a module with a `render`, from `loading`, `serving` or the scene.
fn plain_server(module: &str) -> String {
    format!("{} {FIXTURES}/plain.py {{port}} {module}", python())
}

fn check_plain(module: &str, options: &[&str]) -> Run {
    Run::of(&mut probe(&Scene::new(), &[&["check"], options].concat(), &plain_server(module), ""))
}

fn uvicorn(options: &str) -> String {
    format!("{ROOT}/.venv/bin/uvicorn routes:app --port {{port}} {options}")
}

fn gunicorn(options: &str) -> String {
    let worker = "--worker-class uvicorn.workers.UvicornWorker --workers 2";
    format!(
        "HOME=. {ROOT}/.venv/bin/gunicorn routes:app --bind 127.0.0.1:{{port}} {worker} {options}"
    )
}

fn check_route(server: &str, route: &str, options: &[&str]) -> Run {
    let action = [&["check"], options].concat();
    Run::of(&mut probe(&Scene::new(), &action, server, &format!("{route}/")))
}

fn finding(run: &Run, code: &str) -> Value {
    let report = run.json();
    let found = report["findings"].as_array().unwrap().iter().find(|it| it["code"] == code);
    found.unwrap_or_else(|| panic!("no {code} in {report:#}")).clone()
}

/// A module with a test for each row: a verdict, the most starts where that is promised, the findings.
macro_rules! table {
    ($module:ident by $check:expr; $($name:ident: $verdict:literal $(in $starts:literal)? $(, $code:literal at $line:literal)*;)*) => {
        mod $module {
            use super::*;
            $(
                #[test]
                fn $name() {
                    let run: Run = $check(stringify!($name));
                    run.assert_answer($verdict, &[$(($code, $line)),*]);
                    $(assert!(run.loads() <= $starts, "{:#}", run.json());)?
                }
            )*
        }
    };
}
use table;

fn check_sample(name: &str) -> Run {
    let run = Run::check(&[&format!("probes/server-{}.toml", name.replace('_', "-"))]);
    assert_eq!(run.code, 0, "{run:#?}");
    run
}

table! { samples by check_sample;
    sound: "seed-sensitive" in 2;
    leaking: "seed-leaky" in 2, "unseeded-draw" at "grain =";
    constant_seed: "seed-ignored" in 2, "never-applied" at "latents =";
    seeded_at_start: "seed-ignored", "never-applied" at "latents =", "call-order" at "latents =";
    cache_without_seed: "seed-ignored" in 2, "cached-output" at "CACHE[prompt] =";
    cache_hides_leak: "seed-leaky", "unseeded-draw" at "grain =", "cached-output" at "grain =";
    race: "seed-sensitive" in 2, "request-race" at "latents =";
}

table! { as_loaded by |name| check_plain(name, &[]);
    reseeds_last: "seed-leaky", "unseeded-draw" at "early =";
    clock_in_call: "seed-leaky" in 2, "unseeded-draw" at "steps =";
    holds_a_method: "seed-leaky", "unseeded-draw" at "random.Random().random";
    hashed_prompt: "seed-leaky" in 3, "unseeded-draw" at "";
    unseeded_at_load: "seed-leaky" in 3, "unseeded-draw" at "GRAIN =";
    fixed_at_load: "seed-ignored" in 3, "never-applied" at "GRAIN =";
    steps_ride_on_load: "seed-sensitive", "call-order" at "steps =", "fixed-noise" at "steps =";
    kept_generator: "seed-sensitive", "call-order" at "KEPT[0].randbytes";
    step_cache: "seed-sensitive", "call-order" at "STATE[\"count\"] += 1";
    kept_result: "seed-sensitive", "call-order" at "RESULTS.setdefault";
    reseeds_on_a_change: "seed-sensitive", "call-order" at "KEPT.randbytes";
    forked_workers_count: "seed-sensitive", "call-order" at "randbytes";
    named_and_kept_grain: "seed-leaky", "unseeded-draw" at "KEPT.append";
}

table! { with_two_workers by |name| check_route(&uvicorn("--workers 2"), name, &[]);
    sound: "seed-sensitive" in 2;
    leak: "seed-leaky" in 2, "unseeded-draw" at "grain =";
    constant: "deterministic" in 2;
    says_error: "inconclusive" in 2;
}

#[test]
fn state_that_one_of_two_workers_keeps_is_an_error() {
    let run = check_route(&uvicorn("--workers 2"), "counted", &[]);
    assert_eq!((run.code, &finding(&run, "call-order")["level"]), (1, &"error".into()));
}

#[test]
fn forked_workers_and_a_pool_are_watched() {
    let run = check_route(&gunicorn("--preload"), "leak", &[]);
    run.assert_answer("seed-leaky", &[("unseeded-draw", "grain =")]);
    assert_eq!(run.loads(), 2);
    let run = check_route(&uvicorn(""), "leaks_in_a_pool", &[]);
    run.assert_answer("seed-leaky", &[("unseeded-draw", "grain =")]);
    assert_eq!(run.loads(), 2);
}

#[test]
fn a_worker_that_replaces_another_is_watched_as_that_was() {
    let run = check_route(&gunicorn("--max-requests 1"), "sound", &[]);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(run.loads(), 2);
}

#[test]
fn what_a_request_keeps_is_named_and_is_an_error_with_fresh_servers_too() {
    for options in [&[][..], &["--fresh"]] {
        let run = check_plain("step_cache", options);
        let proof = finding(&run, "call-order")["proof"].to_string();
        assert!(run.code == 1 && proof.contains("`step_cache.STATE['count']`"), "{run:#?}");
    }
}

#[test]
fn a_leak_in_gradio_takes_two_starts() {
    let (python, app) = (python(), script("serving/in_gradio"));
    let server = format!("GRADIO_SERVER_PORT={{port}} GRADIO_TEMP_DIR=files {python} {app}");
    let client = [&*python, &app, "{port}", "leak", "{seed}", "{out}/0.png"];
    let run = Scene::new().check(&["--serve", &server], &client);
    run.assert_answer("seed-leaky", &[("unseeded-draw", "grain =")]);
    assert_eq!(run.loads(), 2);
}

#[test]
fn a_sound_server_behind_a_cache_passes_on_other_evidence() {
    let scene = Scene::new();
    let render = "@functools.cache\ndef render(seed): return random.Random(seed).randbytes(999)";
    scene.write("cached.py", format!("import functools, random\n{render}"));
    let run = Run::of(&mut probe(&scene, &["check"], &plain_server("cached"), ""));
    assert_eq!((run.code, &run.json()["verdict"]), (0, &"seed-sensitive".into()));
    assert_eq!(finding(&run, "cached-output")["level"], "note");
}

#[test]
fn a_leak_behind_a_cache_that_outlives_the_server_does_not_pass() {
    let scene = Scene::new();
    let fill = "if not file.exists(): file.write_bytes(random.randbytes(999))";
    let body = format!(
        "print(random.getrandbits(32))\n file = pathlib.Path(f'{{seed}}.bin')\n {fill}\n return file.read_bytes()"
    );
    scene.write("cached.py", format!("import pathlib, random\ndef render(seed):\n {body}"));
    for _ in 0..2 {
        let run = Run::of(&mut probe(&scene, &["check"], &plain_server("cached"), ""));
        assert_ne!(run.code, 0, "{run:#?}");
    }
}

#[test]
fn a_client_that_never_reaches_the_server_is_not_deterministic() {
    let options = ["--stdout", "--serve", &plain_server("sound")];
    let run = Scene::new().check(&options, &["sh", "-c", "echo same", "{seed}", "{port}"]);
    run.assert_answer("inconclusive", &[]);
    assert!(run.json()["summary"].to_string().contains("no connection"));
}

#[test]
fn trace_record_verify_and_thorough_take_a_server() {
    let scene = Scene::new();
    scene
        .write("r.py", "import random\ndef render(seed): return random.Random(seed).randbytes(99)");
    let run = |action: &[&str]| Run::of(&mut probe(&scene, action, &plain_server("r"), ""));
    let traced = run(&["trace", "--seed", "7"]);
    let streams = traced.json()["streams"].as_array().unwrap().clone();
    assert!(streams.iter().any(|it| it["seed"] == 7 && it["draws"] == 1), "{traced:#?}");
    assert_eq!(traced.loads(), 1);
    for action in
        [&["check", "--thorough"][..], &["record", "--baseline=b"], &["verify", "--baseline=b"]]
    {
        let run = run(action);
        assert_eq!((run.code, run.loads()), (0, 2), "{run:#?}");
    }
    scene.replace("r.py", "Random(seed)", "Random(seed + 1)");
    assert_eq!(run(&["verify", "--baseline=b"]).json()["drift"], "noise");
}

#[test]
fn a_template_an_output_and_a_ready_url_work_as_for_a_command() {
    let scene = Scene::new();
    scene.write("request.txt", "url = http://127.0.0.1:{port}/{seed}\noutput = reply.npy\n");
    let save = "numpy.save(file := io.BytesIO(), numpy.random.default_rng(seed).random((4, 4)))";
    let serve = format!("import io, numpy\ndef render(seed): {save}; return file.getvalue()");
    scene.write("r.py", serve);
    let options =
        ["--template", "request.txt", "--output", "frame.npy", "--serve", &plain_server("r")];
    let unpack = "open('frame.npy', 'wb').write(bytes.fromhex(open('reply.npy').read()))";
    let client = format!("curl -sf --noproxy '*' -K $0 && {} -c \"{unpack}\"", python());
    let options = [&options[..], &["--ready", "http://127.0.0.1:{port}/0"]].concat();
    let run = scene.check(&options, &["sh", "-c", &client, "{template}"]);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(run.json()["frame_shape"], serde_json::json!([4, 4, 1]));
}
