//! Tokens stay out of everything that a run keeps.

use crate::programs::python;
use crate::run::Run;
use crate::scene::Scene;

#[test]
fn no_token_is_in_a_baseline_or_a_log() {
    let scene = Scene::new();
    scene.write(
        "render.py",
        "import array, os, random\n\
         def render(seed, config, prompt):\n \
         print(config, os.environ['HUB_TOKEN'], prompt)\n \
         return array.array('B', random.Random(seed).randbytes(999))",
    );
    let config = r#"config={"hub": {"auth": {"value": "open sesame 1"}}, "steps": 20}"#;
    let options = ["--arg", config, "--arg", "prompt=a monkey wearing boots", "--run-dir", "run"];
    let target = ["--call", "render.py:render", "--python", &python()];
    let mut record =
        scene.command(&[&["record", "--baseline", "b.toml"][..], &target, &options].concat());
    assert_eq!(Run::of(record.env("HUB_TOKEN", "second-sesame")).code, 0);
    for file in ["b.toml", "run/snapshot.toml", "run/trials/01/log.txt", "run/trials/02/log.txt"] {
        let text = scene.read(file);
        assert!(
            !text.contains("sesame") && text.contains("20") && text.contains("wearing"),
            "{text}"
        );
    }
}
