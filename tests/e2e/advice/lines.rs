//! One cause is one finding, at the line to change, with every line that plays a part.

use super::{FOUR_LEAKS, check_function, check_script, project};
use crate::run::Run;

/// The code of the only finding, and its lines with the guilty one first.
#[track_caller]
fn only_finding(run: &Run) -> (String, Vec<String>) {
    let report = run.json();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    let related = finding["related"].as_array().unwrap().iter().map(|mark| &mark["site"]);
    let lines = [&finding["site"]].into_iter().chain(related);
    let texts = lines.map(|site| site["text"].as_str().unwrap().trim().to_owned());
    (finding["code"].as_str().unwrap().to_owned(), texts.collect())
}

#[test]
fn leaks_from_one_generator_are_one_finding_and_a_waiver_takes_only_its_own_line() {
    let scene = project(FOUR_LEAKS);
    let (code, lines) = only_finding(&check_script(&scene, &["--json"]));
    assert_eq!((&*code, lines.len()), ("unseeded-draw", 4));
    let waived = check_script(&scene, &["--json", "--allow", "unseeded-draw@render.py:8"]);
    assert_eq!(only_finding(&waived).1, lines[1..]);

    scene.replace(
        "render.py",
        "np.random.default_rng(seed).random((24, 24, 3))",
        "np.ones((24, 24, 3))",
    );
    let (code, lines) = only_finding(&check_script(&scene, &["--json"]));
    assert_eq!((&*code, lines.len()), ("never-applied", 4));
}

#[test]
fn generators_from_one_constant_are_one_finding_at_the_constant() {
    let seeded = "np.random.RandomState(seed).rand(24, 24)";
    for (setup, constant) in [
        (
            "def seed_all(value):\n    random.seed(value)\n    np.random.seed(value)\nseed_all(77)",
            "seed_all(77)",
        ),
        (
            "base = random.Random(77).getrandbits(31)\nrandom.seed(base)\nnp.random.seed(base + 1)",
            "Random(77)",
        ),
    ] {
        let noise = "0.1 * np.random.rand(24, 24) + 0.1 * random.random()";
        let scene = project(&format!("{setup}\ndef render(seed):\n    return {seeded} + {noise}"));
        let (code, lines) = only_finding(&check_script(&scene, &["--json"]));
        assert!(code == "fixed-noise" && lines[0].contains(constant), "{code} {lines:?}");
    }
}

#[test]
fn an_unseeded_generator_is_shown_at_the_users_line_that_makes_it() {
    let scene = project(
        "
sys.path.append('site-packages')
import augment
def render(seed):
    np.random.seed(seed)
    transform = augment.Compose()
    return transform(np.random.rand(24, 24))",
    );
    let library = "
import numpy as np, random
class Compose:
    def __init__(self, seed=None):
        self.array, self.single = np.random.default_rng(seed), random.Random(seed)
    def __call__(self, picture):
        return picture * self.single.random() + self.array.random(picture.shape)";
    scene.write("site-packages/augment.py", library);
    let run = check_script(&scene, &["--json", "--patch", "fix.patch"]);
    assert_eq!(only_finding(&run).1[0], "transform = augment.Compose()");
    assert!(scene.read("fix.patch").contains("+    transform = augment.Compose(seed=seed"));

    let at_the_draw = check_script(&scene, &["--json", "--allow", "unseeded-draw@augment.py:7"]);
    assert_eq!(at_the_draw.json()["findings"], serde_json::json!([]));
}

#[test]
fn noise_that_is_keyed_by_a_random_id_is_shown_with_that_id() {
    let scene = project(
        "
import uuid
def render(seed):
    request = uuid.uuid4()
    return np.random.default_rng(request.int).random((24, 24))",
    );
    let (_, lines) = only_finding(&check_script(&scene, &["--json"]));
    assert!(lines[0].contains("uuid4") && lines[1].contains("default_rng"), "{lines:?}");
}

#[test]
fn a_seeding_that_comes_too_late_is_told_so() {
    let scene = project(
        "
def render(seed):
    grain = np.random.rand(24, 24)
    np.random.seed(seed)
    return grain + np.random.rand(24, 24)",
    );
    let report = check_script(&scene, &[]).stdout;
    assert!(report.contains("this draw is made before its generator gets the seed"), "{report}");
    assert!(report.contains("its generator gets the seed only here"), "{report}");
}

#[test]
fn a_part_that_is_built_in_the_first_call_is_blamed_for_using_up_the_stream() {
    let scene = project(
        "
parts = {}
def render(seed):
    np.random.seed(seed)
    if not parts:
        parts['table'] = np.random.rand(500) * 0
    return np.random.rand(24, 24)",
    );
    let (code, lines) = only_finding(&check_function(&scene, &[]));
    assert!(code == "call-order" && lines[0].starts_with("parts['table']"), "{code} {lines:?}");
}

#[test]
fn a_function_that_ignores_its_generator_gets_a_warning_though_a_global_seeding_hides_it() {
    let scene = project(
        "
def sample(rng):
    return rng.random((24, 24)) + np.random.rand(24, 24)
def render(seed):
    np.random.seed(seed)
    return sample(np.random.default_rng(seed))",
    );
    let run = check_script(&scene, &["--json", "--patch", "fix.patch"]);
    assert_eq!((run.code, &*only_finding(&run).0), (0, "ignored-generator"));
    assert!(scene.read("fix.patch").contains("+ rng.random((24, 24))\n"));

    scene.replace("render.py", "def sample(rng):", "def sample(_):\n    rng = np.random");
    scene.replace("render.py", "np.random.default_rng(seed))", "None)");
    check_script(&scene, &["--json"]).assert_answer("seed-sensitive", &[]);
}
