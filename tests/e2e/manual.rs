//! The commands that the README and the manual show, run as they are written.
//!
//! They run among stand-ins for the files that they name. The pages on installing are run by
//! `tests/install.sh`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::python::script;
use crate::run::{ROOT, Run, SEEDPROBE, built, fixture};
use crate::scene::{Scene, written};

/// Any answer will do, and no refusal or crash. `make` only shows what it would do.
const PRELUDE: &str = r#"
    set -e
    seedprobe() { command seedprobe "$@" || case $? in 1 | 4) ;; *) exit 1 ;; esac; }
    make() { command make --dry-run -C "$ROOT" "$@" > /dev/null; }
    pip() { grep --quiet --fixed-strings "pip $*" "$ROOT/docs/install.md"; }
"#;

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(&format!("{language}\n"))?.into())).collect()
}

/// Less those of the README that the page on Python has too, one of which is slow.
fn commands(page: &str) -> String {
    let elsewhere = if page == "README.md" { commands("docs/python.md") } else { String::new() };
    let all = blocks(page, "sh").concat();
    all.split_inclusive('\n').filter(|line| !elsewhere.contains(line)).collect()
}

fn workshop() -> Scene {
    let scene = Scene::new();
    let link =
        |target: &str, name: &str| symlink(Path::new(ROOT).join(target), scene.path(name)).unwrap();
    for name in ["infer.py", "render.py", "train.py", "sample_models/fine_tune.py"] {
        fs::copy(script("stand_in"), scene.path(name)).unwrap();
    }
    link("sample_models/static.py", "sample_models/static.py");
    link(&fixture("many-draws"), "model.pt");
    link("target/fixtures/exported.pt2", "model.pt2");
    link(".venv", "torch-2.11");
    link(".venv", "torch-2.15");
    let probe = "version = 1\ncall = 'render.py:render'";
    scene.write("probe.toml", probe);
    scene.write("probes/render.toml", probe.replace("render.py", "../render.py"));
    scene.executable("ask-the-api.sh", "#!/bin/sh\necho $1");
    scene.executable("bin/srun", "#!/bin/sh\nshift; exec \"$@\"");
    scene.executable("my-renderer", &format!("#!/bin/sh\nexec {}", built("examples/fixture")));
    for folder in ["out", "out-a", "out-b", "a", "b"] {
        scene.frames(folder, 0..3);
    }
    for name in ["a.mp4", "b.mp4"] {
        fs::copy(written("videos/x264.mp4"), scene.path(name)).unwrap();
    }
    scene.write("there.txt", scene.run(&["hash", "out"]).stdout);
    scene
}

fn bash(scene: &Scene, lines: &str) -> Run {
    let folders = [Path::new(SEEDPROBE).with_file_name(""), scene.path("bin")];
    let (folders, rest) = (std::env::join_paths(folders).unwrap(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{PRELUDE}{lines}")]).current_dir(scene.path("."));
    bash.env("PATH", format!("{}:{ROOT}/.venv/bin:{rest}:{ROOT}/.tools/bin", folders.display()));
    // Threads that spin would slow the tests that run beside these.
    bash.env("OMP_NUM_THREADS", "1");
    bash.env("ROOT", ROOT).env("CUDA_VISIBLE_DEVICES", "").env("PYTHONDONTWRITEBYTECODE", "1");
    Run::of(
        bash.env_remove("GITHUB_ACTIONS").env_remove("PYTHONHASHSEED").env_remove("VIRTUAL_ENV"),
    )
}

macro_rules! pages {
    ($($name:ident: $page:literal,)*) => {
        const PAGES: &[&str] = &[$($page),*];
        $(
            #[test]
            fn $name() {
                let lines = commands($page);
                let run = bash(&workshop(), &lines);
                assert!(run.code == 0 && !lines.is_empty(), "{run:#?}");
            }
        )*
    };
}

pages! {
    readme: "README.md",
    probing: "docs/probing.md",
    python: "docs/python.md",
    frames: "docs/frames.md",
    gate: "docs/gate.md",
    flags: "docs/flags.md",
    sweeps: "docs/sweeps.md",
    reports: "docs/reports.md",
}

#[test]
fn every_page_with_commands_is_run_and_every_link_leads_somewhere() {
    let installer = fs::read_to_string(format!("{ROOT}/tests/install.sh")).unwrap();
    let names = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|it| it.unwrap().file_name());
    let manual =
        names.map(|name| format!("docs/{}", name.display())).filter(|it| it.ends_with(".md"));
    for page in manual.chain(["README.md", "sample_models/README.md"].map(String::from)) {
        let is_run = PAGES.contains(&&*page) || installer.contains(&page);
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

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap().to_lowercase().replace('`', "");
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    headings.any(|it| it.trim_start_matches(['#', ' ']).replace(' ', "-") == anchor)
}

#[test]
fn the_output_in_the_readme_is_what_its_command_prints() {
    let [shown] = &blocks("README.md", "console")[..] else { panic!() };
    let (command, output) = shown.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
    let scene = Scene::new();
    let source = fs::read(format!("{ROOT}/sample_models/static.py")).unwrap();
    scene.write("sample_models/static.py", source);
    // The time taken, and the run directory, come last.
    let steady =
        |text: &str| text.rsplit_once(" in ").unwrap().0.rsplit_once(" in ").unwrap().0.to_owned();
    assert_eq!(steady(&bash(&scene, command).stdout), steady(output));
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
