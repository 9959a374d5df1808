//! Full disks, closed pipes, other probes, and renderers that end untidily.

use std::fs::File;
use std::process::{Command, Stdio};

use crate::programs::python;
use crate::run::{ROOT, Run, SEEDPROBE, is_running};
use crate::scene::Scene;

/// It ignores its seed.
fn faulty() -> [String; 6] {
    let script = format!("{ROOT}/sample_models/static.py");
    [&python(), &script, "--seed", "{seed}", "--out", "{out}"].map(String::from)
}

/// Runs seedprobe in a folder that is a new file system with these mount options.
fn on_disk(options: &str, arguments: &[&str], words: &[impl AsRef<str>]) -> Run {
    let scene = Scene::new();
    let mount = r#"mount -t tmpfs -o "$0" tmpfs "$PWD" && cd "$PWD" && exec "$@""#;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", mount, options, SEEDPROBE]);
    command.args(arguments).arg("--").args(words.iter().map(AsRef::as_ref));
    Run::of(command.current_dir(scene.path(".")).env("PYTHONDONTWRITEBYTECODE", "1"))
}

#[test]
fn wherever_the_disk_fills_up_that_is_the_error() {
    let sizes = ["4k", "120k", "200k", "260k", "320k", "380k", "440k", "8m"];
    let codes = sizes.map(|size| {
        let run = on_disk(&format!("size={size}"), &["check", "--html", "p.html"], &faulty());
        let is_named = run.stderr.contains("No space left") || run.stderr.contains("is full");
        let has_verdict = run.stdout.starts_with("FAIL seed-ignored");
        assert!((run.code == 1 && has_verdict) || (run.code == 2 && is_named), "{size}: {run:#?}");
        assert!(has_verdict || run.stdout.is_empty(), "{size}: {run:#?}");
        run.code
    });
    assert_eq!((codes[0], codes[7]), (2, 1));
}

#[test]
fn output_that_a_full_disk_cut_short_is_not_judged() {
    let line = "echo {seed}; yes | head -c 9000000; date +%N";
    on_disk("size=1m", &["check", "--stdout"], &["sh", "-c", line]).assert_error(2, &["is full"]);
}

#[test]
fn a_read_only_folder_needs_a_run_directory_elsewhere() {
    on_disk("ro", &["check"], &faulty()).assert_error(2, &["Read-only", "`--run-dir`"]);
    let elsewhere = Scene::new();
    let run_dir = format!("--run-dir={}", elsewhere.path("run").display());
    assert_eq!(on_disk("ro", &["check", &run_dir, "--expect=seed-ignored"], &faulty()).code, 0);
    on_disk("ro", &["record", &run_dir, "--baseline=b.toml"], &faulty())
        .assert_error(2, &["b.toml", "Read-only"]);
}

#[test]
fn closed_pipes_leave_the_exit_code_as_it_was() {
    let scene = Scene::new();
    scene.frames("a", 0..3);
    scene.frames("b", 1..4);
    let commands = [
        (scene.probing(&["check", "-v"], &faulty()), 1),
        (scene.command(&["hash", "a"]), 0),
        (scene.command(&["diff", "a", "b"]), 1),
        (scene.command(&["hash", "absent"]), 2),
        (scene.command(&["completions", "bash"]), 0),
        (scene.command(&["--help"]), 0),
    ];
    for (mut command, code) in commands {
        let closed = || std::io::pipe().unwrap().1;
        let status = command.stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(status.code(), Some(code), "{command:?}");
    }
    let full = File::create("/dev/full").unwrap();
    Run::of(scene.command(&["hash", "a"]).stdout(full)).assert_error(2, &["No space left"]);
}

fn at_once(commands: [Command; 2]) -> [Run; 2] {
    let start = |mut it: Command| it.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    commands.map(start).map(|child| child.wait_with_output().unwrap().into())
}

#[test]
fn two_probes_in_one_folder_each_keep_their_own_evidence() {
    let scene = Scene::new();
    let [one, other] = at_once([(); 2].map(|()| scene.checking(&[], &faulty())));
    one.assert_answer("seed-ignored", &[("overwritten", "random.seed(42)")]);
    assert_eq!(one.json()["findings"], other.json()["findings"]);
    assert_ne!(one.json()["run_dir"], other.json()["run_dir"]);

    let mut runs = at_once([(); 2].map(|()| scene.checking(&["--run-dir=same"], &faulty())));
    runs.sort_by_key(|run| run.code);
    assert_eq!(runs.map(|run| run.code), [1, 2]);
}

#[test]
fn two_probes_that_write_to_one_place_do_not_take_each_others_frames() {
    let scene = Scene::new();
    scene.frames("all", [0, 1, 2]);
    let probe = |line| scene.checking(&["--output=frame.png"], &["sh", "-c", line]);
    let sound = probe("cp all/$(({seed} % 2)).png frame.png; sleep 0.5");
    let [sound, stuck] = at_once([sound, probe("cp all/2.png frame.png; sleep 0.3 # {seed}")]);
    sound.assert_answer("seed-sensitive", &[]);
    stuck.assert_answer("inconclusive", &[]);
    assert!([sound, stuck].iter().any(|run| run.stderr.contains("waiting for another probe")));
}

#[test]
fn probes_and_sweeps_take_turns_at_one_place_from_whatever_folder() {
    let scene = Scene::new();
    scene.frames("all", [0, 1, 2]);
    let write = |frame, then| {
        format!("mkdir -p ../../out; cp ../../all/{frame}.png ../../out/0.png; {then}")
    };
    for (name, line, expect) in [
        ("a", write("$(({seed} % 2))", "sleep 0.5"), "seed-sensitive"),
        ("b", write("2", "sleep 0.3 # {seed}"), "inconclusive"),
    ] {
        let command = format!("command = ['sh', '-c', '{line}']\noutput = '../../out/*.png'");
        let probe = format!("version = 1\n{command}\nexpect = '{expect}'");
        scene.write(format!("probes/{name}/probe.toml"), probe);
    }
    let line = "mkdir -p out; cp all/$(({seed} % 3)).png out/0.png; sleep 0.1";
    let sweep = scene.probing(&["sweep", "--output=out/*.png"], &["sh", "-c", line]);
    let runs = at_once([scene.command(&["check", "probes", "--jobs=2"]), sweep]);
    assert!(runs.iter().all(|run| run.code == 0), "{runs:#?}");
}

#[test]
fn grandchildren_that_a_renderer_leaves_behind_are_ended() {
    let scene = Scene::new();
    let stray = "sh -c 'echo $$ >> pids; exec sleep 600' &";
    let wait = r#"until [ "$(wc -l < pids)" = 3 ]; do sleep 0.1; done; cat pids >> all"#;
    let line = format!(
        ": > pids; {stray} setsid {stray} env -i {stray} {wait}; echo {{seed}} | sha256sum"
    );
    let run = scene.check(&["--stdout"], &["sh", "-c", &line]);
    run.assert_answer("seed-sensitive", &[]);
    assert_eq!(scene.read("all").lines().count(), 3 * run.renders());
    assert!(!scene.read("all").lines().any(is_running));
}

#[test]
fn a_record_that_is_torn_or_has_lost_a_line_never_passes() {
    let start = "import os, random, sys\n\
        events = os.path.dirname(os.environ['SEEDPROBE_PLAN']) + '/events.jsonl'\n\
        print(random.Random(sys.argv[1]).randbytes(999), flush=True)\n";
    let die = "open(events, 'a').write('{\"event\": \"dr'); os.kill(os.getpid(), 9)";
    let check = |rest: &str| {
        Scene::new().check(&["--stdout"], &[&python(), "-c", &format!("{start}{rest}"), "{seed}"])
    };
    check(die).assert_error(3, &["killed by SIGKILL"]);
    for rest in [
        &format!("if not os.fork(): {die}\nos.wait()"),
        "lines = open(events).readlines(); open(events, 'w').writelines(lines[:-1])",
    ] {
        let run = check(rest);
        run.assert_answer("inconclusive", &[]);
        assert!(run.stdout.contains("is damaged"), "{run:#?}");
    }
}

#[test]
fn a_probe_file_is_read_however_it_was_saved_and_wherever_it_lies() {
    let scene = Scene::new();
    let folder = "mes sondes d'été";
    let source = std::fs::read(format!("{ROOT}/sample_models/static.py")).unwrap();
    scene.write(format!("{folder}/rendu é.py"), source);
    let text = format!(
        "\u{feff}version = 1\r\n# café\r\nexpect = 'seed-ignored'\r\nfindings = ['overwritten']\r\n\
         command = ['{}', 'rendu é.py', '--seed', '{{seed}}', '--out', '{{out}}']\r\n",
        python()
    );
    scene.write(format!("{folder}/à.toml"), &text);
    let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    scene.write(format!("{folder}/from PowerShell.toml"), wide);
    let run = scene.run(&["check", folder, "--jobs=2"]);
    assert!(run.code == 0 && run.stdout.contains("2 of 2 passed"), "{run:#?}");

    scene.write("latin.toml", b"version = 1\nmodel = 'caf\xe9.pt'");
    scene.run(&["check", "latin.toml"]).assert_error(2, &["save it again as UTF-8"]);
}
