//! A renderer that conda or micromamba starts.

use crate::run::ROOT;
use crate::scene::Scene;

#[test]
fn a_renderer_with_no_noise_is_deterministic() {
    let (scene, prefix) = (Scene::new(), format!("{ROOT}/target/conda"));
    scene.write("calm.py", "print('no noise here')");
    for launcher in [
        [&format!("{prefix}/bin/conda"), "run", "-n", "base"],
        ["micromamba", "run", "-p", &prefix],
    ] {
        let run =
            scene.check(&["--stdout"], &[&launcher[..], &["python", "calm.py", "{seed}"]].concat());
        assert_eq!(run.json()["verdict"], "deterministic", "{}", run.json()["summary"]);
    }
}
