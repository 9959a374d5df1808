//! `check --locate`, on a model that really adds with atomics.

use crate::answers::check;
use crate::driver::flags::assert_located;
use crate::run::{Run, sample};
use crate::scene::Scene;

#[test]
fn an_op_of_a_torchscript_renderer_is_named_with_its_line() {
    let run = Run::check(&["--locate", &sample("atomic-adds")]);
    assert_eq!(assert_located(&run, "index_put_", "accumulate=True")["module"], "AtomicAdds");
    assert!(run.stdout.contains("turns compilation off"));
    let trials = run.json()["trials"].as_array().unwrap().clone();
    let recorded = trials.iter().position(|it| it["description"].to_string().contains("every op"));
    let ops = run
        .evidence(&format!("trials/{:02}/ops/harness", recorded.unwrap() + 1))
        .metadata()
        .unwrap()
        .len()
        / 24;
    assert!(ops > 500, "the twelve steps of the sampler are not among {ops} ops");
}

#[test]
fn a_renderer_that_repeats_costs_no_further_render() {
    let run = check("with_numpy", "global_seed", &["--locate"]);
    assert_eq!((run.code, run.renders()), (0, 3));
}

#[test]
fn a_command_with_no_seed_never_passes() {
    let run = Scene::new().check(&["--locate", "--stdout"], &["echo", "steady"]);
    run.assert_answer("inconclusive", &[]);
    assert_eq!(run.code, 4, "{run:#?}");
}
