//! `check --locate`, on backward passes, threads and values from outside torch.

use crate::driver::flags::{CODE, assert_located};
use crate::programs::{oldest_python, python, renderer, script};
use crate::run::{Run, source_line};
use crate::scene::Scene;

fn racing(python: &str, name: &str) -> Run {
    Scene::new().check(&["--locate"], &renderer(python, "racing", name))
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
