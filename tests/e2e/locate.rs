//! `check --locate`, on programs that really add with atomics.

use serde_json::Value;

use crate::python::{oldest_python, python, renderer, script};
use crate::run::{Run, sample, source_line};
use crate::scene::Scene;

const CODE: &str = "kernel-nondeterminism";

/// Returns the op, whose outputs must have been measured.
#[track_caller]
fn assert_located(run: &Run, name: &str, line: &str) -> Value {
    run.assert_answer("nondeterministic", &[(CODE, line)]);
    let op = run.json()["findings"][0]["op"].clone();
    assert!(op["name"].as_str().unwrap().contains(name), "{op:#}");
    assert!(op["cause"].as_str().unwrap().contains("atomic adds"));
    let largest = op["difference"]["largest"].as_f64().unwrap();
    assert!(0.0 < largest && largest < 0.01, "{op:#}");
    op
}

fn racing(python: &str, name: &str) -> Run {
    Scene::new().check(&["--locate"], &renderer(python, "racing", name))
}

#[test]
fn an_op_of_a_torchscript_renderer_is_named_with_its_line() {
    let run = Run::check(&["--locate", &sample("atomic-adds")]);
    assert_eq!(assert_located(&run, "index_put_", "accumulate=True")["module"], "AtomicAdds");
    assert!(run.stdout.contains("turns compilation off"));
    let ops = run.evidence("trials/04/ops/harness").metadata().unwrap().len() / 24;
    assert!(ops > 500, "the twelve steps of the sampler are not among {ops} ops");
}

#[test]
fn a_backward_op_of_a_fine_tune_is_given_its_forward_line_and_module() {
    let run =
        Scene::new().check(&["--locate", "--output", "ckpt"], &[python(), script("fine_tune")]);
    let op = assert_located(&run, "index_put", "self.table[tokens]");
    assert_eq!([&op["module"], &op["backward"]], ["Net.layers.0 (Lookup)", "IndexBackward0"]);
    assert!(source_line(&run.json()["findings"][0]["related"][0]["site"]).contains(".backward()"));
}

#[test]
fn a_backward_op_of_a_rust_renderer_is_given_its_forward_line() {
    let run = Run::check_rust("backward-race", &["--locate"]);
    assert_eq!(assert_located(&run, "index_put", "table.index(")["backward"], "IndexBackward0");
}

#[test]
fn a_forward_pass_in_a_thread_is_not_taken_for_the_main_threads_and_a_cond_runs() {
    assert_located(&racing(&python(), "trains_in_a_thread"), "index_put", "flatten()[places]");
}

#[test]
fn stale_memory_and_runs_of_unequal_length_do_not_hide_the_op() {
    let run = racing(&oldest_python(), "races_after_a_varying_prelude");
    assert_located(&run, "index_put_", "accumulate=True");
}

#[test]
fn values_from_outside_torch_are_not_blamed_on_a_kernel() {
    let run = racing(&oldest_python(), "reads_the_clock");
    run.assert_answer("nondeterministic", &[(CODE, "time.time_ns()")]);
    assert!(run.stdout.contains("no torch op is the cause"), "{}", run.stdout);
}

#[test]
fn a_renderer_that_repeats_costs_no_further_render() {
    let run = Run::check(&["--locate", &sample("global-seed")]);
    assert_eq!((run.code, run.renders()), (0, 3));
}

#[test]
fn a_command_with_no_seed_never_passes() {
    let run = Scene::new().check(&["--locate", "--stdout"], &["echo", "steady"]);
    assert_eq!(run.code, 4, "{run:#?}");
}
