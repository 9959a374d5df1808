//! `record` and `verify` on torch: weights, a real race and a real upgrade.

use serde_json::json;

use crate::driver::gate::{BASELINE, assert_outcome};
use crate::programs::oldest_python;
use crate::run::{ROOT, Run, sample};
use crate::scene::Scene;

#[test]
fn a_real_race_is_refused_and_an_ignored_seed_is_recorded_only_if_it_is_expected() {
    let scene = Scene::new();
    let record = |name, more: &[&str]| {
        let model = format!("{ROOT}/{}", sample(name));
        scene.run(&[&["record", &model, "--json", "--baseline", BASELINE], more].concat()).json()
    };
    assert_outcome(&record("atomic-adds", &[]), 1, "refused", None);
    assert_outcome(&record("overwritten", &[]), 1, "refused", None);
    assert!(!scene.path(BASELINE).exists() && !scene.path("render.toml.frames").exists());
    assert_outcome(&record("overwritten", &["--expect", "seed-ignored"]), 0, "recorded", None);
    assert!(scene.read(BASELINE).contains("verdict = \"seed-ignored\""));
}

const NETWORK: &str = "import torch
def render(seed):
    torch.manual_seed(seed)
    first, last = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
    return last(first(torch.linspace(0, 1, 192).view(8, 8, 3)))
";

#[test]
fn initial_weights_are_noise_unless_a_checkpoint_replaces_them() {
    let scene = Scene::new();
    let run = |subcommand| {
        let options = [subcommand, "--json", "--baseline", BASELINE, "--call", "net.py:render"];
        Run::of(
            &mut scene.probing(&[&options[..], &["--python", &oldest_python()]].concat(), &[""; 0]),
        )
        .json()
    };
    let reseeded = |text: &str| text.replace("manual_seed(seed)", "manual_seed(seed + 1)");
    scene.write("net.py", NETWORK);
    assert_outcome(&run("record"), 0, "recorded", None);
    scene.write("net.py", reseeded(NETWORK));
    assert_outcome(&run("verify"), 1, "drifted", Some("noise"));

    let load =
        "    [it.data.fill_(0.5) for it in (*first.parameters(), *last.parameters())]\n    return";
    let loaded = NETWORK.replace("    return", load);
    scene.write("net.py", &loaded);
    assert_outcome(&run("record"), 0, "recorded", None);
    scene.write("net.py", reseeded(&loaded).replace("0.5", "0.501"));
    assert_outcome(&run("verify"), 1, "drifted", Some("arithmetic"));
}

#[test]
fn the_environment_of_a_real_upgrade_is_listed_and_both_recorders_hash_noise_alike() {
    let scene = Scene::new();
    let source = "import torch
def render(seed, generator):
    return torch.rand(8, 8, 3, generator=generator) * (1 + torch.backends.cudnn.benchmark * 1e-3)
";
    let run = |options: &[&str]| {
        let options = [options, &["--json", "--baseline", BASELINE]].concat();
        Run::of(&mut scene.probing(&options, &[""; 0])).json()
    };
    scene.write("r.py", source);
    let recorded = run(&["record", "--call", "r.py:render", "--python", &oldest_python()]);
    assert_outcome(&recorded, 0, "recorded", None);
    scene.write("r.py", source.replace("\ndef", "\ntorch.backends.cudnn.benchmark = True\ndef"));
    let report = run(&["verify", "--call", "r.py:render"]);
    assert_outcome(&report, 1, "drifted", Some("arithmetic"));
    let settings = report["changes"]["environment"].as_array().unwrap();
    let change = |name: &str| {
        settings
            .iter()
            .find(|it| it["name"] == name)
            .map(|it| format!("{} {}", it["before"], it["after"]))
    };
    assert!(change("torch").unwrap().starts_with("\"2.1."));
    assert_eq!(change("cudnn_benchmark").unwrap(), r#""false" "true""#);
    assert!(change("numpy").is_some() && change("device").is_none());

    let model = format!("{ROOT}/{}", sample("explicit-generator"));
    scene.write("m.py", format!("import torch\nmodel = torch.jit.load({model:?})\ndef render(generator):\n    return model(generator=generator, device=torch.device('cpu'))"));
    assert_outcome(&run(&["record", &model]), 0, "recorded", None);
    let changes = &run(&["verify", "--call", "m.py:render"])["changes"];
    let names =
        changes["environment"].as_array().unwrap().iter().filter(|it| it["kind"] == "environment");
    assert_eq!(Vec::from_iter(names.map(|it| &it["name"])), ["target", "python", "torch"]);
    assert_eq!(changes["draw"], json!(null));
}
