//! The processes of a warm check: how many there are, what they hold, and how they end.

use super::check;
use crate::programs::script;
use crate::run::{Run, is_running, wait_until};
use crate::scene::Scene;

/// A scene with a sound `r.py:render`, which runs `at_load` once and `in_call` in each call.
fn renderer(at_load: &str, in_call: &str) -> Scene {
    let scene = Scene::new();
    std::fs::copy(script("loading/frames"), scene.path("frames.py")).unwrap();
    let render = "return frames.of(frames.noise(random.Random(seed)))";
    let head = "import fcntl, os, random, sys, time, frames\ncalls = 0";
    let count = "def render(seed):\n    global calls\n    calls += 1";
    scene.write("r.py", format!("{head}\n{at_load}\n{count}\n    {in_call}\n    {render}\n"));
    scene
}

fn probe(scene: &Scene, options: &[&str]) -> Run {
    scene.check_target(&[&["--call", "r.py:render"], options].concat())
}

#[test]
fn the_loads_are_as_many_as_the_report_says_and_never_two_at_once() {
    let take_the_gpu = "gpu = open('loads', 'a'); fcntl.flock(gpu, fcntl.LOCK_EX | fcntl.LOCK_NB)";
    let scene = renderer(&format!("{take_the_gpu}; print(1, file=gpu, flush=True)"), "pass");
    let run = Run::of(&mut scene.probing(&["check", "--call", "r.py:render"], &[""; 0]));
    assert_eq!((run.code, scene.read("loads").lines().count()), (0, 2), "{run:#?}");
    assert!(run.stdout.contains("; 2 loads;"));
}

#[test]
fn each_trial_has_its_own_log_and_the_renderer_an_empty_input() {
    let scene = renderer("print('loading')", "print('call', calls, repr(sys.stdin.read()))");
    assert_eq!(probe(&scene, &["--run-dir", "run"]).code, 0);
    let logs = ["01", "02", "03"].map(|it| scene.read(format!("run/trials/{it}/log.txt")));
    assert_eq!(logs, ["loading\ncall 1 ''\n", "call 2 ''\n", "loading\ncall 1 ''\n"]);
}

#[test]
fn a_later_call_that_fails_even_once_is_made_again_and_is_an_error() {
    let is_due = "calls == 2 and not os.path.exists('happened')";
    let run = probe(&renderer("", &format!("if {is_due}: os.mkdir('happened'); os.abort()")), &[]);
    run.assert_answer("seed-sensitive", &[("call-order", "")]);
    assert!(run.code == 1 && run.stderr.contains("not its first call"), "{run:#?}");
    check("fails_later", &[]).assert_answer("seed-sensitive", &[("call-order", "")]);
}

#[test]
fn what_a_renderer_has_yet_to_write_is_written_as_its_process_ends() {
    let cycle = "class Log: pass\nlog = Log(); log.own = log; log.file = open('calls', 'a')";
    let scene = renderer(cycle, "log.file.write('x')");
    let run = probe(&scene, &[]);
    assert_eq!(scene.read("calls").len(), run.renders());
}

#[test]
fn a_render_that_fails_as_a_first_call_too_is_the_renderers_failure() {
    let run = probe(&renderer("", "assert seed == 0, 'no such seed'"), &[]);
    run.assert_error(3, &["with seed 5681, the renderer failed", "no such seed"]);
    let run = probe(&renderer("", "if seed != 0: os.kill(os.getpid(), 9)"), &[]);
    run.assert_error(3, &["with seed 5681, the renderer was killed by SIGKILL"]);
}

#[test]
fn a_large_seed_that_the_renderer_refuses_costs_no_load() {
    let run = probe(&renderer("", "assert seed < 2**32"), &["--thorough"]);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(run.loads(), 2);
}

#[test]
fn no_renderer_outlives_a_seedprobe_that_is_killed() {
    // Under a launcher the renderer is not traced, so Linux does not end it.
    for options in [&[][..], &["--fresh"], &["--launcher", "env"]] {
        let start_child = "child = __import__('subprocess').Popen(['sleep', '600'])";
        let tell = "open('new', 'w').write(f'{os.getpid()} {child.pid}'); os.rename('new', 'pids')";
        let scene = renderer("", &format!("{start_child}; {tell}; time.sleep(600)"));
        let words = [&["--call", "r.py:render"], options].concat();
        let mut probe = scene.checking(&words, &[""; 0]).spawn().unwrap();
        wait_until("it renders", || scene.path("pids").exists());
        probe.kill().and_then(|()| probe.wait()).unwrap();
        wait_until("they have ended", || !scene.read("pids").split(' ').any(is_running));
    }
}

#[test]
fn memory_is_flat_over_200_trials() {
    // With a fixed threshold, glibc gives large blocks back and does not leave them as holes in its heap.
    let at_load = "import ctypes, numpy, torch\nctypes.CDLL(None).mallopt(-3, 65536)\nLAYER = torch.nn.Linear(64, 64)";
    let draw = "torch.manual_seed(seed); LAYER(torch.randn(4096, 64)); numpy.random.default_rng(seed).normal()";
    let resident = "int(open('/proc/self/statm').read().split()[1]) * 4";
    let scene = renderer(at_load, &format!("{draw}; print({resident}, file=open('kib', 'a'))"));
    probe(&scene, &["--repeats", "200"]).assert_answer("seed-sensitive", &[]);
    let kib = Vec::from_iter(scene.read("kib").lines().map(|it| it.parse::<i64>().unwrap()));
    println!("resident after 20 trials: {} KiB, and after 200: {} KiB", kib[20], kib[200]);
    // Each call makes 2 MiB of tensors.
    assert!(kib[200] - kib[20] < 8 << 10, "{kib:?}");
}
