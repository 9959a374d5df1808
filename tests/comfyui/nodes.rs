//! `--node`, with a class and with a pack.

use std::fs;

use serde_json::{Value, json};

use crate::{probe, user};

#[test]
fn a_class_is_checked_with_no_workflow_and_arguments_set_its_inputs() {
    let scene = user();
    let check = |options: &[&str]| probe(&scene, &[&["check", "--json"], options].concat(), &[]);
    check(&["--node=SoundGrain"]).assert_answer("seed-sensitive", &[]);
    check(&["--node=ImageBlur", "--arg=blur_radius=3"]).assert_answer("deterministic", &[]);
    check(&["--node=ModelGrain"]).assert_error(2, &["its input `model` takes a MODEL"]);
    check(&["--node=soundgrain"]).assert_error(2, &["did you mean SoundGrain?"]);
    check(&["--node=SoundGrain", "--arg=sead=1"]).assert_error(2, &["has no input `sead`"]);
}

/// Checks a pack that is not installed, and that has these classes of the user's own under other names.
fn check_pack(classes: &str) -> (i32, Value, usize) {
    let scene = user();
    let source = scene.read("base/custom_nodes/grain.py");
    let names =
        format!("{{'My' + name: NODE_CLASS_MAPPINGS[name] for name in '{classes}'.split()}}");
    scene.write("my-pack/__init__.py", format!("{source}\nNODE_CLASS_MAPPINGS = {names}\n"));
    let run = probe(&scene, &["check", "--json", "--run-dir=run", "--node=my-pack"], &[]);
    let row = |line: &str| {
        let report: Value = serde_json::from_str(line).unwrap();
        let findings = report["findings"].as_array().into_iter().flatten();
        let codes = Vec::from_iter(findings.map(|finding| &finding["code"]));
        match report["target"].as_str() {
            Some(class) => (class.to_owned(), json!([report["verdict"], codes])),
            None => (report["probe"].as_str().unwrap().to_owned(), report["exit_code"].clone()),
        }
    };
    assert_eq!(fs::read_dir(scene.path("my-pack")).unwrap().count(), 1);
    let starts = run.stderr.split_once(" checked, in ").unwrap().1.split(' ').next().unwrap();
    (run.code, run.stdout.lines().map(row).collect(), starts.parse().unwrap())
}

#[test]
fn the_nodes_of_a_pack_share_two_starts_and_no_seeding_of_one_reaches_the_next() {
    let (code, rows, starts) =
        check_pack("Invert ModelGrain UnseededGrain RidingGrain SeedlessGrain SoundGrain Sum");
    let expected = json!({
        "MyInvert": ["deterministic", []],
        "MyRidingGrain": ["seed-ignored", ["never-applied"]],
        "MySeedlessGrain": ["seed-ignored", ["unseeded-draw"]],
        "MySoundGrain": ["seed-sensitive", []],
        "MySum": ["deterministic", []],
        "MyUnseededGrain": ["seed-ignored", ["wrong-generator"]],
    });
    assert_eq!((code, rows, starts), (1, expected, 2));
}

#[test]
fn a_node_of_a_pack_cannot_delete_a_file_of_the_users() {
    let (code, rows, _) = check_pack("Tidy");
    assert_eq!((code, rows), (4, json!({"MyTidy": 4})));
}

#[test]
fn a_pack_that_is_installed_by_a_link_is_found_and_one_that_cannot_be_imported_says_why() {
    let scene = user();
    let source = scene.read("base/custom_nodes/grain.py");
    scene.write("mine/__init__.py", source + "NODE_CLASS_MAPPINGS = {'Mine': Invert}");
    std::os::unix::fs::symlink(scene.path("mine"), scene.path("base/custom_nodes/Linked")).unwrap();
    let run = probe(&scene, &["check", "--node=mine"], &[]);
    assert!(
        run.code == 0 && run.stdout.starts_with("PASS          Mine  deterministic\n"),
        "{run:#?}"
    );
    scene.write("broken.py", "import absent_library");
    probe(&scene, &["check", "--node=broken.py"], &[]).assert_error(2, &["absent_library"]);
}
