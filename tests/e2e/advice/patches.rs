//! `--patch` offers a diff only once the renderer has passed with it, and changes no file of the user's.

use std::process::Command;

use super::{FOUR_LEAKS, OVERWRITTEN, SOUND, check_function, check_script, project};
use crate::programs::{oldest_python, python};
use crate::run::Run;
use crate::scene::Scene;

const PATCH: &[&str] = &["--json", "--patch", "fix.patch"];

/// Asserts that `check` fails and proves a patch, which once applied gives a clean pass. Gives the diff.
#[track_caller]
fn assert_mends(scene: &Scene, check: impl Fn(&Scene, &[&str]) -> Run) -> String {
    let before = scene.read("render.py");
    let run = check(scene, &PATCH[1..]);
    let patch = &run.json()["patch"];
    assert_eq!((run.code, patch["is_proved"].as_bool()), (1, Some(true)), "{:#}", run.json());
    assert_eq!(scene.read("render.py"), before);

    let mut apply = Command::new("sh");
    let applied = Run::of(
        apply.args(["-c", patch["command"].as_str().unwrap()]).current_dir(scene.path(".")),
    );
    assert_eq!(applied.code, 0, "{applied:#?}");
    check(scene, &[]).assert_answer("seed-sensitive", &[]);
    scene.read("fix.patch")
}

fn script(scene: &Scene, options: &[&str]) -> Run {
    check_script(scene, &[&["--json"], options].concat())
}

#[test]
fn the_usual_faults_of_a_script_get_a_proved_patch() {
    for (code, edit) in [
        (OVERWRITTEN, "-    np.random.seed(7)\n"),
        (
            "def render(seed):\n    rng = np.random.default_rng(seed)\n    start = rng.random((24, 24))\n    return start + sum([np.random.default_rng().random((24, 24)) for _ in range(3)])",
            "sum([rng.random((24, 24)) for",
        ),
        (FOUR_LEAKS, "+    np.random.seed(seed + 1)\n"),
        (
            "def render(seed):\n    return np.random.default_rng().random((24, 24))",
            "default_rng(seed)",
        ),
        (
            "def render(seed):\n    return np.random.RandomState(3).rand(24, 24)",
            "RandomState(seed)",
        ),
        (
            "def render(seed):\n    noise = np.random.rand(24, 24)\n    np.random.seed(seed)\n    return noise",
            "np.random.seed(seed)\n",
        ),
    ] {
        let diff = assert_mends(&project(code), script);
        assert!(diff.contains(edit), "{diff}");
    }
}

#[test]
fn a_fault_that_the_first_one_hid_is_mended_too() {
    let scene = project(
        &OVERWRITTEN
            .replace("    np.random.seed(seed)", "    if seed:\n        np.random.seed(seed)"),
    );
    let diff = assert_mends(&scene, |scene, options| {
        script(scene, &[options, &["--seeds=1,2", "--thorough"]].concat())
    });
    assert!(
        diff.contains("-    np.random.seed(7)") && diff.contains("+    if seed is not None:"),
        "{diff}"
    );
}

#[test]
fn the_usual_faults_with_torch_get_one_patch() {
    let scene = project(
        "
import torch
class Latents:
    def sample(self, generator=None):
        return torch.randn(24, 24, generator=generator)
class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.dropout(x, 0.5, self.training)
def add_noise(x):
    return x + torch.randn_like(x)
def render(seed):
    generator = torch.Generator().manual_seed(seed)
    net = Net()
    x = torch.randn(24, 24, generator=generator) + Latents().sample()
    return net(add_noise(x))",
    );
    let diff = assert_mends(&scene, check_function);
    for edit in [".sample(generator=generator)", "net.eval()", "add_noise(x, generator=None)"] {
        assert!(diff.contains(edit), "{edit}: {diff}");
    }
}

#[test]
fn a_torch_generator_that_nothing_seeds_is_shown_and_seeded_where_it_is_made() {
    let scene = project(
        "import torch\ndef render(seed):\n    own = torch.Generator()\n    return torch.rand(24, 24, generator=own)",
    );
    let run = check_function(&scene, &PATCH[1..]);
    assert_eq!(run.json()["findings"][0]["site"]["text"], "    own = torch.Generator()");
    assert!(scene.read("fix.patch").contains("torch.Generator().manual_seed(seed)"));
}

#[test]
fn a_module_is_patched_in_spawned_workers_and_leaves_no_bytecode() {
    let scene = project(
        "
import multiprocessing
import noise
def render(seed):
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        return pool.apply(noise.grain, [seed])",
    );
    scene.write(
        "noise.py",
        "import numpy\ndef grain(seed):\n    return numpy.random.default_rng(4).random((24, 24))\n",
    );
    let check = |options: &[&str]| {
        let mut command = scene.checking(options, &[&*python(), "render.py", "{seed}", "{out}"]);
        Run::of(command.env_remove("PYTHONDONTWRITEBYTECODE")).json()
    };
    assert_eq!(check(&PATCH[1..])["patch"]["is_proved"], true);
    assert_eq!(check(&[])["verdict"], "seed-ignored");
}

#[test]
fn the_oldest_python_which_knows_no_columns_gets_a_patch() {
    let check = |scene: &Scene, options: &[&str]| {
        scene.check(options, &[&*oldest_python(), "render.py", "{seed}", "{out}"])
    };
    assert_mends(
        &project("def render(seed):\n    return np.random.default_rng().random((24, 24))"),
        check,
    );
}

#[test]
fn a_patch_that_gives_no_pass_is_not_offered_and_the_report_says_why() {
    let from_system = "import os\ndef render(seed):\n    return np.frombuffer(os.urandom(576), 'u1').reshape(24, 24)";
    let needs_its_constant = "
def render(seed):
    rng = np.random.default_rng(1)
    assert rng.bit_generator.state == np.random.PCG64(1).state
    return rng.random((24, 24))";
    for (code, reason) in [
        (SOUND, "no error or warning to mend"),
        (from_system, "no edit is known"),
        (needs_its_constant, "the likely edit was tried"),
    ] {
        let scene = project(code);
        let report = check_script(&scene, &PATCH[1..]).stdout;
        assert!(report.contains("patch: none: ") && report.contains(reason), "{report}");
        assert!(!scene.path("fix.patch").exists());
    }
}

#[test]
fn only_an_earlier_patch_of_seedprobes_is_replaced() {
    let scene = project(OVERWRITTEN);
    scene.write("mine.patch", "--- a/x\n+++ b/x\n");
    for file in ["render.py", "mine.patch"] {
        let before = scene.read(file);
        check_script(&scene, &["--patch", file])
            .assert_error(2, &[file, "is no patch of seedprobe's"]);
        assert_eq!(scene.read(file), before);
    }
    check_script(&scene, &["--patch", "a", "--html", "a"]).assert_error(2, &["named twice"]);
    scene.write("fix.patch", "Proved by seedprobe: long ago");
    check_script(&scene, PATCH);
    assert!(scene.read("fix.patch").contains("--- a/render.py"));
}

#[test]
fn a_secret_beside_the_edit_is_in_the_patch_and_nowhere_else() {
    let secret = "hf_QmFzZTY0IHRva2VuIGZvciBhIHRlc3Qxyz";
    let scene = project(
        &OVERWRITTEN.replace("np.random.seed(7)", &format!("np.random.seed(7)  # {secret}")),
    );
    let run = check_script(&scene, &["--patch", "fix.patch", "--run-dir", "run"]);
    assert!(scene.read("fix.patch").contains(secret) && !run.stdout.contains(secret));
    let files = walkdir::WalkDir::new(scene.path("run")).into_iter().flatten();
    for file in files.filter(|entry| entry.file_type().is_file()) {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        assert!(!text.contains(secret), "{}", file.path().display());
    }
}
