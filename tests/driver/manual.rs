//! Runs the commands that the README and the manual show, as they are written.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::programs::script;
use crate::run::{ROOT, Run, SEEDPROBE, built, fixture};
use crate::scene::{Scene, written};

/// Each call of `seedprobe` adds a line to `answers.tsv`: its arguments, its exit code and the first
/// line that it printed. `make` only shows what it would do.
const PRELUDE: &str = r#"
    set -e
    seedprobe() {
        local code=0
        [ "$1" != init ] || rm --force probe.toml
        command seedprobe "$@" > printed.txt || code=$?
        printf '%s\t%s\t%s\n' "$*" $code "$(head -1 printed.txt)" >> answers.tsv
        cat printed.txt
    }
    make() { command make --dry-run -C "$ROOT" "$@" > /dev/null; }
    pip() { grep --quiet --fixed-strings "pip $*" "$ROOT/docs/install.md"; }
"#;

/// How a command begins, its exit code, and how its output begins. The first row that fits applies.
const ANSWERS: &[(&str, i32, &str)] = &[
    // The command has no seed, and so cannot pass.
    ("check --locate", 4, "INCONCLUSIVE"),
    ("check probes/", 0, "PASS  probes/render.toml"),
    ("check", 0, "PASS seed-sensitive"),
    ("report", 0, "PASS seed-sensitive"),
    ("trace", 0, "1 draw"),
    ("explain overwritten", 0, "overwritten"),
    ("hash", 0, "# seedprobe hash 1"),
    // The video does not hold the pictures in the folder.
    ("diff a.mp4", 1, "FAIL different"),
    ("diff a/*.png", 1, "FAIL different"),
    ("diff", 0, "PASS same"),
    ("record", 0, "PASS recorded"),
    ("compare", 0, "PASS same"),
    ("verify probe.toml --baseline render.toml --update", 0, "PASS updated"),
    ("verify", 0, "PASS same"),
    ("flags", 0, "PASS repeats"),
    ("sweep", 0, "PASS steady"),
    ("doctor", 0, "ok"),
    ("init", 0, "The seed is `--seed`"),
    ("clean", 0, "would remove"),
    ("completions", 0, "_seedprobe"),
];

/// Words that mark a command which imports torch in every render.
const SLOW: [&str; 3] = ["--diffusers", "$ddpm", "model.pt2"];

pub fn is_slow(line: &str) -> bool {
    SLOW.iter().any(|word| line.contains(word))
}

pub fn needs_comfyui(line: &str) -> bool {
    line.contains("--comfyui")
}

/// Runs the lines of a page's shell blocks that `is_chosen` picks, and asserts each command's answer.
pub fn assert_answers(page: &str, is_chosen: impl Fn(&str) -> bool) {
    assert_answers_in(&workshop(), page, is_chosen);
}

pub fn assert_answers_in(scene: &Scene, page: &str, is_chosen: impl Fn(&str) -> bool) {
    let all = blocks(page, "sh").concat();
    let lines: String = all.split_inclusive('\n').filter(|line| is_chosen(line)).collect();
    assert_lines_answer(scene, &lines);
}

pub fn assert_lines_answer(scene: &Scene, lines: &str) {
    let run = bash(scene, &lines.replace("~/", "./"));
    assert_eq!(run.code, 0, "{run:#?}");
    let answers = scene.read("answers.tsv");
    assert_eq!(answers.lines().count(), lines.matches("seedprobe ").count(), "{answers}");
    for line in answers.lines() {
        let [command, code, printed] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let expected = ANSWERS.iter().find(|row| command.starts_with(row.0));
        let is_right =
            expected.is_some_and(|it| code == it.1.to_string() && printed.starts_with(it.2));
        assert!(is_right, "{line}\nis not {expected:?}\n{answers}{}", run.stderr);
    }
}

/// Runs the `$` lines of a page's console blocks in one shell, in a copy of the sample models, and
/// asserts that each prints what is shown under it. There `...` stands for any text.
pub fn assert_transcript(page: &str) {
    let scene = Scene::new();
    let samples = fs::read_dir(format!("{ROOT}/sample_models")).unwrap().map(|it| it.unwrap());
    for file in samples.filter(|it| it.path().is_file()) {
        let name = format!("sample_models/{}", file.file_name().display());
        scene.write(name, fs::read(file.path()).unwrap());
    }
    let text = format!("\n{}", blocks(page, "console").concat());
    let steps = text.split("\n$ ").skip(1).map(|it| it.split_once('\n').unwrap_or((it, "")));
    let (commands, shown): (Vec<_>, Vec<_>) = steps.unzip();
    let run = bash(&scene, &commands.join("\necho '<next>'\n"));
    assert_eq!((run.code, run.stdout.split("<next>").count()), (0, shown.len()), "{run:#?}");
    for (printed, shown) in run.stdout.split("<next>").zip(shown) {
        let mut rest = printed;
        for part in shown.split("...").map(str::trim) {
            rest =
                rest.split_once(part).unwrap_or_else(|| panic!("{part}\nis not in\n{printed}")).1;
        }
    }
}

/// The fenced blocks of a page that are in one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(&format!("{language}\n"))?.into())).collect()
}

/// A scene with a sound stand-in for each file that the manual names.
pub fn workshop() -> Scene {
    let scene = Scene::new();
    let link =
        |target: &str, name: &str| symlink(Path::new(ROOT).join(target), scene.path(name)).unwrap();
    for name in ["infer.py", "render.py", "train.py", "sample_models/fine_tune.py"] {
        fs::copy(script("stand_in"), scene.path(name)).unwrap();
    }
    link("sample_models/servers/sound.py", "app.py");
    link("sample_models/servers/picture.py", "picture.py");
    link(&fixture("many-draws"), "model.pt");
    link("target/fixtures/exported.pt2", "model.pt2");
    link(".venv", "torch-2.11");
    link(".venv", "torch-2.15");
    let probe = "version = 1\ncall = 'render.py:render'";
    scene.write("probe.toml", probe);
    scene.write("probes/render.toml", probe.replace("render.py", "../render.py"));
    scene.executable("ask-the-api.sh", "#!/bin/sh\necho $1 | sha256sum");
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

/// Runs lines of shell in a scene, with the built seedprobe on `PATH`.
pub fn bash(scene: &Scene, lines: &str) -> Run {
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
