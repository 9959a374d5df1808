//! Holds the source to the layers of `docs/contributing/architecture.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

/// From the lowest up. Each may use only those before it, so there can be no cycle.
const LAYERS: [&str; 14] = [
    "base",
    "protocol",
    "stats",
    "trace",
    "frames",
    "target",
    "trial",
    "exec",
    "facts",
    "judge",
    "patch",
    "experiment",
    "report",
    "cli",
];

/// The folders of `src` that are programs of their own.
const RECORDERS: [&str; 2] = ["harness", "python"];

fn source(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The path and the code, less its comments, of each Rust file in a folder of `src`.
fn files_of(folder: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = WalkDir::new(root.join("src").join(folder)).into_iter().map(|it| it.unwrap());
    let rust = paths.filter(|it| it.path().extension().is_some_and(|it| it == "rs"));
    let files = Vec::from_iter(rust.map(|file| {
        let path = file.path().strip_prefix(root).unwrap().to_str().unwrap().to_owned();
        let text = source(&path);
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        (path, Vec::from_iter(code).join("\n"))
    }));
    assert!(!files.is_empty(), "src/{folder} has no Rust");
    files
}

/// The first names of the paths that follow `root` in `code`: `a` and `c` for `root{a::{b}, c}`.
fn names_after(root: &str, code: &str) -> BTreeSet<String> {
    let name = |path: &str| {
        let letters = path.trim_start().chars();
        String::from_iter(letters.take_while(|&it| it.is_alphanumeric() || "_*".contains(it)))
    };
    let mut names = BTreeSet::new();
    for (at, _) in code.match_indices(root) {
        let (rest, mut depth) = (&code[at + root.len()..], 0);
        names.insert(name(rest));
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (..=0, _) => break,
                (1, '{' | ',') => drop(names.insert(name(&rest[at + 1..]))),
                _ => {}
            }
        }
    }
    names.remove("");
    names
}

/// The layers that a file names, by way of `crate` or of enough `super`s to reach it.
fn layers_used(path: &str, code: &str) -> BTreeSet<String> {
    let depth = path.trim_end_matches("/mod.rs").matches('/').count();
    &names_after("crate::", code) | &names_after(&"super::".repeat(depth), code)
}

#[test]
fn each_layer_uses_only_those_below_it() {
    for (height, layer) in LAYERS.into_iter().enumerate() {
        for (path, code) in files_of(layer) {
            for used in layers_used(&path, &code) {
                assert!(LAYERS[..=height].contains(&&*used), "{path} uses {used}, which is above");
            }
        }
    }
}

#[test]
fn an_import_is_found_however_it_is_written() {
    let used = |path, code| Vec::from_iter(layers_used(path, code));
    assert_eq!(used("src/judge/gate.rs", "let x = crate::report::f();"), ["report"]);
    assert_eq!(used("src/judge/gate.rs", "use crate::{base::{A, B},\n cli};"), ["base", "cli"]);
    assert_eq!(used("src/judge/gate.rs", "use super::super::cli; use super::policy;"), ["cli"]);
    assert_eq!(used("src/judge/mod.rs", "use super::report; use crate::*;"), ["*", "report"]);
}

#[test]
fn every_folder_is_a_layer_that_the_architecture_lists() {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let known = LAYERS.iter().chain(&RECORDERS).chain(&["main.rs"]).map(|it| it.to_string());
    assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(known));

    let page = source("docs/contributing/architecture.md");
    let rows = page.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0));
    let listed: Vec<_> = rows.filter(|name| LAYERS.contains(name)).collect();
    assert!(listed.iter().rev().eq(&LAYERS), "{listed:?}");
}

#[test]
fn judging_touches_no_file_process_or_clock() {
    for (path, code) in ["facts", "judge"].into_iter().flat_map(files_of) {
        let used = &names_after("std::", &code) | &layers_used(&path, &code);
        for name in ["fs", "io", "env", "process", "time", "thread", "net", "exec"] {
            assert!(!used.contains(name), "{path} uses {name}");
        }
    }
}

#[test]
fn experiments_and_reports_know_nothing_of_processes() {
    for (path, code) in ["experiment", "report"].into_iter().flat_map(files_of) {
        assert!(!names_after("std::", &code).contains("process"), "{path} uses a process");
    }
}

#[test]
fn the_three_programs_agree_on_the_size_of_a_choice() {
    let limit = |code: &str| {
        let is_definition = |line: &&str| {
            line.split_once(" = ").is_some_and(|it| it.0.contains("MOST_VALUES_OF_A_CHOICE"))
        };
        let line = code.lines().find(is_definition)?;
        Some(line.split_once(" = ")?.1.trim_end_matches(';').parse::<u64>().unwrap())
    };
    let in_rust = |folder| files_of(folder).iter().find_map(|(_, code)| limit(code));
    assert_eq!(in_rust("harness"), None, "the harness compiles the protocol's own limit");
    assert_eq!(
        limit(&source("src/python/seedprobe_agent/protocol.py")),
        Some(in_rust("protocol").unwrap())
    );
}
