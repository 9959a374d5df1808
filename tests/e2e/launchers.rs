//! Programs that only start the renderer, and what they hand down to it.

use crate::programs::python;
use crate::run::{ROOT, Run};
use crate::scene::Scene;

const CALM: &str = "print('no noise here')";

#[test]
fn a_renderer_with_no_noise_is_deterministic_under_uv() {
    let scene = Scene::new();
    scene.write("calm.py", CALM);
    let words = [&format!("{ROOT}/.venv/bin/uv"), "run", "--no-project", "calm.py", "{seed}"];
    scene.check(&["--stdout"], &words).assert_answer("deterministic", &[]);
}

#[test]
fn a_launcher_does_not_get_the_variables_of_the_job_around_seedprobe() {
    let scene = Scene::new();
    scene.write("calm.py", CALM);
    scene.executable("launch", "#!/bin/sh\nenv | grep ^SLURM > seen.txt; exec \"$@\"");
    let mut command =
        scene.checking(&["--stdout", "--launcher", "./launch"], &[&python(), "calm.py", "{seed}"]);
    Run::of(command.envs([("SLURM_JOB_ID", "7"), ("SLURM_NTASKS", "4"), ("SLURM_CONF", "/c")]));
    assert_eq!(scene.read("seen.txt"), "SLURM_CONF=/c\n");
}

#[test]
fn a_forked_child_is_not_said_to_have_its_parents_seed() {
    let scene = Scene::new();
    scene.write(
        "fork.py",
        "import os, random, sys\nrandom.seed(int(sys.argv[1]))\n\
         if not os.fork(): print(random.randbytes(999).hex(), flush=True); os._exit(0)\nos.wait()",
    );
    let report = scene.check(&["--stdout"], &[&python(), "fork.py", "{seed}"]).json();
    let finding = &report["findings"][0];
    assert_eq!(finding["site"]["line"], 3);
    assert!(finding["label"].as_str().unwrap().contains("nothing has seeded"), "{finding:#}");
}
