//! The commands that the README and the manual show, run among stand-ins for the files they name.
//!
//! The corpus runs those that import torch, `tests/comfyui` those that need it, and
//! `tests/install.sh` the pages on installing.

use std::fs;
use std::path::Path;

use crate::driver::manual::{
    assert_answers, assert_answers_in, assert_lines_answer, assert_transcript, bash, blocks,
    is_slow, needs_comfyui, workshop,
};
use crate::run::ROOT;

macro_rules! pages {
    ($($name:ident: $page:literal,)*) => {
        const PAGES: &[&str] = &[$($page),*];
        $(
            #[test]
            fn $name() {
                assert_answers($page, runs_here);
            }
        )*
    };
}

/// The stand-ins are sound, and so get no patch to apply. The tutorial applies a real one.
fn runs_here(line: &str) -> bool {
    !is_slow(line) && !needs_comfyui(line) && !line.starts_with("patch ")
}

pages! {
    readme: "README.md",
    check: "docs/check.md",
    patch: "docs/patch.md",
    servers: "docs/servers.md",
    frames: "docs/frames.md",
    gate: "docs/gate.md",
    compare: "docs/compare.md",
    flags: "docs/flags.md",
    sweeps: "docs/sweeps.md",
    reference: "docs/reference.md",
    benchmarks: "docs/benchmarks.md",
}

const LONG_RENDERS: &str = "docs/long.md";
const COMFYUI: &str = "docs/comfyui.md";
const MEASUREMENTS: [&str; 2] = ["docs/benchmarks.md", "docs/audit.md"];

#[test]
fn long_renders() {
    let scene = workshop();
    scene.executable("bin/nvidia-smi", "#!/bin/sh\nfor n in 0 1 2; do echo $n, GPU-$n, H100; done");
    assert_answers_in(&scene, LONG_RENDERS, |_| true);
}

#[test]
fn every_page_with_commands_is_run_and_every_link_leads_somewhere() {
    let installer = fs::read_to_string(format!("{ROOT}/tests/install.sh")).unwrap();
    let others = ["README.md", "CHANGELOG.md", "sample_models/README.md"].map(String::from);
    for page in pages_in("docs").chain(pages_in("docs/contributing")).chain(others) {
        let is_run = PAGES.contains(&&*page)
            || [LONG_RENDERS, COMFYUI].contains(&&*page)
            || installer.contains(&page);
        assert!(is_run || blocks(&page, "sh").is_empty(), "no test runs {page}");

        let path = Path::new(ROOT).join(&page);
        let text = fs::read_to_string(&path).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading(&target, anchor)),
                "{page}: {link}"
            );
        }
    }
}

#[test]
fn the_users_part_of_the_manual_has_at_most_12_000_words() {
    let guides = pages_in("docs").filter(|page| !MEASUREMENTS.contains(&page.as_str()));
    let words_in = |page: String| {
        fs::read_to_string(Path::new(ROOT).join(page)).unwrap().split_whitespace().count()
    };
    let words: usize = guides.chain(["README.md".to_owned()]).map(words_in).sum();
    assert!(words <= 12_000, "it has {words}; move exact rules to docs/contributing");
}

fn pages_in(folder: &'static str) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
    let paths = entries.map(move |it| format!("{folder}/{}", it.unwrap().file_name().display()));
    paths.filter(|path| path.ends_with(".md"))
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap().to_lowercase().replace('`', "");
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    headings.any(|it| it.trim_start_matches(['#', ' ']).replace(' ', "-") == anchor)
}

#[test]
fn the_output_in_the_readme_is_what_the_demo_prints() {
    assert_transcript("README.md");
    let command = blocks("README.md", "console")[0].lines().next().unwrap().replace("$ ", "");
    assert!(fs::read_to_string(format!("{ROOT}/Makefile")).unwrap().contains(&command));
}

#[test]
fn every_step_of_the_tutorial_prints_what_it_shows() {
    assert_transcript("docs/tutorial.md");
}

#[test]
fn the_help_of_each_command_has_an_example_that_works() {
    let scene = workshop();
    let help = scene.run(&["--help"]).stdout;
    let rows = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap().lines();
    let names =
        rows.filter(|it| !it.starts_with("   ")).flat_map(|it| it.split_whitespace().next());
    scene.run(&["check", "probe.toml", "--run-dir", "runs/first"]);
    let examples = names.filter(|&it| it != "help").map(|name| {
        let help = scene.run(&[name, "--help"]).stdout;
        let example = help.split_once("Example:\n").unwrap().1.lines().next().unwrap().trim();
        assert!(example.starts_with(&format!("seedprobe {name} ")), "{help}");
        format!("{example}\n")
    });
    assert_lines_answer(&scene, &String::from_iter(examples));
}

#[test]
fn the_recipes_for_ci_and_pytest_pass_until_the_renderer_changes() {
    let scene = workshop();
    let step =
        blocks("docs/gate.md", "yaml")[0].lines().next().unwrap().replace("- run:", "command");
    let test = "test_frames_match_the_baseline(tempfile.mkdtemp(dir='.'))";
    scene.write(
        "recipe.py",
        format!("{}import tempfile\n{test}", blocks("docs/gate.md", "python")[0]),
    );
    bash(&scene, "seedprobe record probes/render.toml --baseline baselines/render.toml");
    let codes = || [&*step, "python recipe.py"].map(|line| bash(&scene, line).code);
    assert_eq!(codes(), [0, 0]);
    scene.replace("render.py", "Random(seed)", "Random(seed + 1)");
    assert_eq!(codes(), [1, 1]);
}
