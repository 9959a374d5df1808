//! Workflows that are refused before ComfyUI starts. `tests/comfyui` has those that need it.

use crate::scene::Scene;

#[test]
fn what_is_no_workflow_or_no_comfyui_is_refused_with_the_next_step() {
    let scene = Scene::new();
    scene.write("api.json", r#"{"1": {"class_type": "SaveImage", "inputs": {}}}"#);
    scene.write("editor.json", r#"{"last_node_id": 1, "nodes": [], "links": []}"#);
    scene.frames(".", [0]);
    for (words, cause) in [
        (&["--comfyui=.", "editor.json"][..], "Export (API)"),
        (&["--comfyui=.", "0.png"], "the PNG holds no workflow"),
        (&["--comfyui=.", "missing.json"], "cannot read missing.json"),
        (&["--comfyui=.", "api.json"], "there is no ComfyUI in"),
        (&["--comfyui=."], "`--comfyui` needs a workflow"),
        (&["--comfyui=.", "--node=Grain"], "there is no ComfyUI in"),
        (&["--seed-input=1.seed", "--call=a.py:b"], "`--seed-input` is for `--comfyui`"),
        (&["api.json"], "pass `--comfyui DIR`"),
    ] {
        scene.check_target(words).assert_error(2, &[cause]);
    }
}
