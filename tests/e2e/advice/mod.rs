//! What a report tells its reader to do: its first screen, the line to change, and the patch.

mod first_screen;
mod lines;
mod patches;

use crate::programs::python;
use crate::run::Run;
use crate::scene::Scene;

const COMMAND_LINE: &str = "
if __name__ == \"__main__\":
    np.save(sys.argv[2] + \"/0.npy\", render(int(sys.argv[1])))
";

/// A scene whose `render.py` has `code`, and saves what its `render` gives for a seed.
fn project(code: &str) -> Scene {
    let scene = Scene::new();
    scene.write(
        "render.py",
        format!("import random\nimport sys\n\nimport numpy as np\n{code}\n{COMMAND_LINE}"),
    );
    scene
}

fn check_script(scene: &Scene, options: &[&str]) -> Run {
    let words = [&python(), "render.py", "{seed}", "{out}"];
    Run::of(&mut scene.probing(&[&["check"], options].concat(), &words))
}

fn check_function(scene: &Scene, options: &[&str]) -> Run {
    scene.check_target(&[&["--call", "render.py:render"], options].concat())
}

const OVERWRITTEN: &str = "
def warm_up():
    np.random.seed(7)
    np.zeros(3)

def render(seed):
    np.random.seed(seed)
    warm_up()
    return np.random.rand(24, 24)
";

const SOUND: &str = "
def render(seed):
    return np.random.default_rng(seed).random((24, 24))
";

const FOUR_LEAKS: &str = "
def render(seed):
    picture = np.random.default_rng(seed).random((24, 24, 3))
    picture[..., 0] += np.random.rand(24, 24)
    picture[..., 1] += np.random.rand(24, 24)
    picture[..., 2] += np.random.rand(24, 24)
    return picture * np.random.randn(24, 24, 1)
";
