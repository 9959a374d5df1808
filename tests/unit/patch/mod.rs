//! Remedies as edits of source, with calls that are written down by hand.

use std::fs;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::Patch;
use crate::judge::{Action, Call, Code, Finding, Level, Remedy};

const TORCH: &str = "torch default (cpu)";

/// A file whose lines that ran are marked `#0`, `#1` and so on from the innermost. After its number, a
/// mark has the function that is called, and what is in scope: `seed=a.seed`, `cpu=generator`.
struct Marked {
    folder: TempDir,
    name: &'static str,
    calls: Vec<Call>,
}

impl Marked {
    fn new(name: &'static str, marked: &str) -> Self {
        let (mut text, mut calls) = (String::new(), Vec::new());
        for (number, line) in (1..).zip(marked.split_inclusive('\n')) {
            let Some((code, mark)) =
                line.split_once("  #").filter(|it| it.1.starts_with(char::is_numeric))
            else {
                text += line;
                continue;
            };
            text += &format!("{code}{}", &mark[mark.trim_end().len()..]);
            let words = Vec::from_iter(mark.split_whitespace());
            let all = |key: &str| {
                Vec::from_iter(
                    words.iter().filter_map(|word| Some(word.strip_prefix(key)?.to_owned())),
                )
            };
            let held = |key, kind: &str| all(key).pop().map(|name| (name, kind.to_owned()));
            let function = all("in=").pop().unwrap_or_default();
            let site = json!({"file": name, "line": number, "function": function, "text": code, "library": false});
            let call = Call {
                site: serde_json::from_value(site).unwrap(),
                end: None,
                callee: words[1].to_owned(),
                seeds: all("seed="),
                seeding: None,
                generator: held("cpu=", "torch generator (cpu)")
                    .or(held("rng=", "numpy Generator")),
                training: all("training="),
            };
            calls.push((words[0].to_owned(), call));
        }
        calls.sort_by(|one, other| one.0.cmp(&other.0));
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), text).unwrap();
        Self { folder, name, calls: calls.into_iter().map(|call| call.1).collect() }
    }

    fn patch(&self, action: Action, generator: &str) -> Result<Patch, String> {
        let (calls, generator) = (self.calls.clone(), generator.to_owned());
        let remedy = Remedy { action, calls, generator, needs_own_seed: false };
        let finding = Finding::new(Code::UnseededDraw, Level::Error, "").remedies(vec![remedy]);
        let mut patch = Patch::new(self.folder.path());
        patch.mend(&[&finding]).map(|()| patch)
    }
}

#[track_caller]
fn assert_mended(action: Action, generator: &str, marked: &str, expected: &str) {
    let patch = Marked::new("render.py", marked).patch(action, generator).unwrap();
    assert_eq!(patch.sources().next().unwrap().1, expected);
}

fn passing() -> Action {
    Action::PassGenerator { helpers: 0 }
}

#[test]
fn a_generator_is_passed_in_the_layout_of_the_call() {
    for (marked, expected) in [
        ("torch.randn(3).abs()  #0 randn cpu=g\n", "torch.randn(3, generator=g).abs()\n"),
        ("x.normal_()  #0 normal_ cpu=g", "x.normal_(generator=g)"),
        ("torch.rand(3, generator=None)  #0 rand cpu=g\n", "torch.rand(3, generator=g)\n"),
        ("torch.rand(3, **more)  #0 rand cpu=g\n", "torch.rand(3, generator=g, **more)\n"),
        (
            "é = torch.randn_like(é)  #0 randn_like cpu=g\n",
            "é = torch.empty_like(é).normal_(generator=g)\n",
        ),
        (
            "torch.rand(  #0 rand cpu=g\r\n\t3,  # rows\r\n)\r\n",
            "torch.rand(\r\n\t3,  # rows\r\n\tgenerator=g,\r\n)\r\n",
        ),
    ] {
        assert_mended(passing(), TORCH, marked, expected);
    }
}

#[test]
fn noise_is_drawn_on_its_generators_device_and_then_moved() {
    let marked = "torch.randn(3, device=gpu)  #0 randn cpu=g\n";
    let expected = "torch.randn(3, device=g.device, generator=g).to(gpu)\n";
    assert_mended(passing(), "torch default (cuda:0)", marked, expected);
}

#[test]
fn numpys_functions_become_methods_under_their_new_names() {
    for (draw, callee, expected) in [
        ("np.random.rand(2, 3)", "rand", "rng.random((2, 3))"),
        ("np.random.randn(*shape)", "randn", "rng.standard_normal(shape)"),
        ("numpy.random.randint(0, 9)", "randint", "rng.integers(0, 9)"),
        ("np.random.normal(size=4)", "normal", "rng.normal(size=4)"),
    ] {
        assert_mended(passing(), "numpy global", &format!("{draw}  #0 {callee} rng=rng"), expected);
    }
}

#[test]
fn a_generator_is_handed_down_through_functions_and_past_wrappers() {
    let marked = "\
def wrapper(*args, **kwargs):
    return step(*args, **kwargs)  #1 step
def step(x, **options):
    return x + torch.randn(3)  #0 randn
def render(generator):
    return step(1)  #2 wrapper cpu=generator
";
    let expected = "\
def wrapper(*args, **kwargs):
    return step(*args, **kwargs)
def step(x, generator=None, **options):
    return x + torch.randn(3, generator=generator)
def render(generator):
    return step(1, generator=generator)
";
    assert_mended(passing(), TORCH, marked, expected);
}

#[test]
fn a_global_generator_is_seeded_once_and_after_the_seed_is_known() {
    let marked = "\
import numpy as np
if __name__ == '__main__':
  options = parse()
  for frame in range(3):
    save(np.random.rand(3))  #0 rand seed=options.seed
";
    let expected = marked
        .replace("  #0 rand seed=options.seed", "")
        .replace("  for", "  np.random.seed(options.seed)\n  for");
    assert_mended(Action::SeedGlobal, "numpy global", marked, &expected);
}

#[test]
fn a_run_without_a_seed_still_works() {
    let marked = "def render(seed=None):\n\treturn randn(3)  #0 randn seed=seed\n";
    let expected = "def render(seed=None):\n\timport torch\n\tif seed is not None:\n\t\ttorch.manual_seed(seed)\n\treturn randn(3)\n";
    assert_mended(Action::SeedGlobal, TORCH, marked, expected);
}

#[test]
fn a_new_generator_gets_the_seed_where_its_value_is_decided() {
    for (is_fixed, marked, expected) in [
        (false, "default_rng()  #0 seed seed=s", "default_rng(s)"),
        (true, "torch.Generator('cpu')  #0 seed seed=s", "torch.Generator('cpu').manual_seed(s)"),
        (true, "g.manual_seed(SEED)  #0 seed seed=s", "g.manual_seed(s)"),
        (true, "g.manual_seed(index)  #0 seed seed=s", "g.manual_seed(s + index)"),
        (false, "g.manual_seed(int(time()))  #0 seed seed=s", "g.manual_seed(s)"),
        (
            false,
            "def make(seed=None):\n  return default_rng(seed)  #0 seed\nmake()  #1 make seed=n",
            "def make(seed=None):\n  return default_rng(seed)\nmake(seed=n)",
        ),
        (
            true,
            "def make():\n  return default_rng(7)  #0 seed\nmake()  #1 make seed=n",
            "def make(seed=None):\n  return default_rng(7 if seed is None else seed)\nmake(seed=n)",
        ),
    ] {
        assert_mended(Action::GiveSeed { is_fixed }, "numpy Generator", marked, expected);
    }
}

#[test]
fn a_second_seeding_goes_and_leaves_valid_python() {
    for (marked, expected) in [
        ("a()\ntorch.manual_seed(0)  #0 seed\nb()\n", "a()\nb()\n"),
        ("if warm:\n    torch.manual_seed(0)  #0 seed\n", "if warm:\n    pass\n"),
        ("g = torch.manual_seed(0)  #0 seed seed=s\n", "g = torch.manual_seed(s)\n"),
        (
            "def set_seed(seed):\n  torch.manual_seed(seed)  #0 seed\nset_seed(0)  #1 set_seed\n",
            "def set_seed(seed):\n  torch.manual_seed(seed)\n",
        ),
    ] {
        assert_mended(Action::KeepSeed, TORCH, marked, expected);
    }
}

#[test]
fn each_test_of_a_seeds_truth_becomes_one_for_none() {
    for (test, expected) in [
        ("if a.seed: f()", "if a.seed is not None: f()"),
        ("if not seed: f()", "if seed is None: f()"),
        ("if seed and fast: f()", "if seed is not None and fast: f()"),
        ("if seed > 0: f()", "if seed >= 0: f()"),
        ("n = seed or int(time())", "n = int(time()) if seed is None else seed"),
        ("n = seed if seed else 4", "n = seed if seed is not None else 4"),
    ] {
        let [marked, expected] = [(test, "  #0 seed"), (expected, "")]
            .map(|(test, mark)| format!("{test}\nmanual_seed(n){mark}"));
        assert_mended(Action::AcceptZero, "", &marked, &expected);
    }
}

#[test]
fn a_model_is_set_to_eval_outside_its_forward_and_its_loop() {
    let marked = "\
def forward(self, x):
    return self.drop(x)  #0 dropout in=forward training=self.drop
net = Net()
for step in range(3):
    net(x)  #1 forward training=net
";
    let patch = Marked::new("render.py", marked).patch(Action::Evaluate, TORCH).unwrap();
    assert!(patch.sources().next().unwrap().1.contains("net = Net()\nnet.eval()\nfor step"));
}

#[test]
fn a_line_that_has_changed_since_it_ran_is_left_alone() {
    let marked = Marked::new("render.py", "torch.rand(3)  #0 rand cpu=g\n");
    fs::write(marked.folder.path().join("render.py"), "torch.rand(4)\n").unwrap();
    assert_eq!(
        marked.patch(passing(), TORCH).err().unwrap(),
        "render.py:1 is not the line that ran"
    );
}

#[test]
fn both_tools_apply_the_diff_whatever_the_name_and_the_line_endings() {
    let far = "a = 1\n".repeat(9);
    let source = format!("def f():\n    return torch.rand(3)  #0 rand\n{far}f()  #1 f cpu=g");
    for name in ["render.py", "my render.py", "rénd\"er.py"] {
        for text in [source.clone(), format!("\u{feff}{source}\n").replace('\n', "\r\n")] {
            for tool in [&["patch", "-p1", "--binary", "-i"][..], &["git", "apply"]] {
                let marked = Marked::new(name, &text);
                let (patch, folder) =
                    (marked.patch(passing(), TORCH).unwrap(), marked.folder.path());
                fs::write(folder.join("fix.patch"), patch.unified_diff()).unwrap();
                let mut command = Command::new(tool[0]);
                let output = command.args(&tool[1..]).arg("fix.patch").current_dir(folder).output();
                assert!(output.as_ref().unwrap().status.success(), "{name} {tool:?}: {output:?}");
                let applied = fs::read_to_string(folder.join(marked.name)).unwrap();
                assert_eq!(applied, patch.sources().next().unwrap().1);
            }
        }
    }
}

#[test]
fn an_edit_keeps_what_the_program_does_without_a_seed() {
    let option = |default| format!("parser.add_argument('--seed', type=int{default})\n");
    for (default, is_fixed, marked, expected) in [
        (
            "",
            true,
            "default_rng(7)  #0 seed seed=a.seed",
            "default_rng(7 if a.seed is None else a.seed)",
        ),
        (
            ", default=-1",
            false,
            "default_rng()  #0 seed seed=a.seed",
            "default_rng(None if a.seed < 0 else a.seed)",
        ),
        (", default=3", true, "default_rng(7)  #0 seed seed=a.seed", "default_rng(a.seed)"),
        (
            "",
            true,
            "def set_seed(seed):\n  np.random.seed(seed % 2**32)  #0 seed seed=a.seed\nset_seed(7)  #1 set_seed seed=a.seed",
            "def set_seed(seed):\n  np.random.seed(seed % 2**32)\nset_seed(7 if a.seed is None else a.seed)",
        ),
    ] {
        let [marked, expected] = [marked, expected].map(|code| option(default) + code);
        assert_mended(Action::GiveSeed { is_fixed }, "numpy Generator", &marked, &expected);
    }
    let marked = option(", default=0") + "if a.seed:\n  manual_seed(a.seed)  #0 seed seed=a.seed";
    let refusal = Marked::new("render.py", &marked).patch(Action::AcceptZero, "").err().unwrap();
    assert!(refusal.contains("--random-seed=0"), "{refusal}");
}

#[test]
fn a_function_is_not_made_to_read_what_only_the_script_sets() {
    let main = "if __name__ == '__main__':\n  a = parse()\n";
    let marked = format!(
        "def f():\n  return default_rng(7)  #0 seed seed=a.seed\n{main}  f()  #1 f seed=a.seed"
    );
    let expected = format!(
        "def f(seed=None):\n  return default_rng(7 if seed is None else seed)\n{main}  f(seed=a.seed)"
    );
    assert_mended(Action::GiveSeed { is_fixed: true }, "numpy Generator", &marked, &expected);
}
