//! `init`, on ordinary commands, and `check` on the probes that it writes.

use crate::programs::python;
use crate::run::Run;
use crate::scene::Scene;

const PRELUDE: &str = "import json, os, sys, time, numpy as np
def save(path, seed):
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    np.save(path, np.random.default_rng(int(seed)).random((2, 16, 16)))
";

/// Runs `init` on a program, and returns the lines of the probe that are no comments.
fn init(scene: &Scene, program: &str, arguments: &[&str]) -> (Run, String) {
    scene.write("infer.py", format!("{PRELUDE}{program}"));
    let run = scene.run(&[&["init", "--", &python(), "infer.py"], arguments].concat());
    let text = std::fs::read_to_string(scene.path("probe.toml")).unwrap_or_default();
    let keys = text.lines().skip(1).filter(|it| !it.is_empty() && !it.starts_with('#'));
    (run, Vec::from_iter(keys).join("\n").replace(&format!("\"{}\", \"infer.py\", ", python()), ""))
}

#[track_caller]
fn assert_drafts(program: &str, arguments: &[&str], expected: &str) {
    let scene = Scene::new();
    scene.write("data/input.txt", "1");
    scene.frames("earlier", 0..2);
    let (run, keys) = init(&scene, program, arguments);
    assert_eq!((run.code, &*keys), (0, expected), "{run:#?}");
    assert_eq!(scene.run(&["check", "--json", "probe.toml"]).json()["verdict"], "seed-sensitive");
}

#[test]
fn an_argument_that_is_the_folder_the_file_or_the_start_of_its_name_becomes_out() {
    let folder = "save(sys.argv[4] + '/a/0.npy', sys.argv[2]); open('log.txt', 'w')";
    assert_drafts(
        folder,
        &["-r", "7", "-d", "res"],
        r#"command = ["-r", "{seed}", "-d", "{out}"]"#,
    );
    let file = "save(sys.argv[2][3:], sys.argv[1])";
    assert_drafts(
        file,
        &["7", "to=res/a.npy", "earlier"],
        r#"command = ["{seed}", "to={out}/a.npy", "earlier"]"#,
    );
    assert_drafts(
        "save(sys.argv[2] + '_0.npy', sys.argv[1])",
        &["7", "res/a"],
        r#"command = ["{seed}", "{out}/a"]"#,
    );
}

#[test]
fn a_place_that_the_program_chooses_or_also_reads_from_becomes_a_glob() {
    let dated = "save(f'runs/{time.time_ns()}/{sys.argv[2]}_{sys.argv[1]}.npy', sys.argv[1])";
    assert_drafts(
        dated,
        &["7", "cat"],
        "command = [\"{seed}\", \"cat\"]\noutput = [\"runs/*/*.npy\"]",
    );
    let beside = "open(sys.argv[2] + '/input.txt'); save(sys.argv[2] + '/result.npy', sys.argv[1])";
    assert_drafts(
        beside,
        &["7", "data"],
        "command = [\"{seed}\", \"data\"]\noutput = [\"data/result.npy\"]",
    );
}

#[test]
fn a_program_that_only_prints_and_takes_no_seed_gets_stdout_and_an_injected_one() {
    assert_drafts(
        "print(np.random.rand(9))",
        &["x"],
        "command = [\"x\"]\nstdout = true\ninject_seed = true",
    );
}

#[test]
fn the_user_chooses_between_a_text_file_and_what_is_printed() {
    let program = "story = np.random.default_rng(int(sys.argv[1])).random(9)
open('story.txt', 'w').write(str(story)); print('done')";
    let scene = Scene::new();
    let (run, keys) = init(&scene, program, &["7"]);
    assert_eq!((run.code, &*keys), (4, r#"command = ["{seed}"]"#), "{run:#?}");
    scene.run(&["check", "probe.toml"]).assert_error(2, &["cannot tell where the frames go"]);

    let draft = scene.read("probe.toml");
    let with = |key: &str| {
        scene.write("probe.toml", draft.replace(&format!("# {key} ="), &format!("{key} =")));
        scene.run(&["check", "--json", "probe.toml"]).json()
    };
    let (of_file, of_print) = (with("output"), with("stdout"));
    assert_eq!(of_file["verdict"], "seed-sensitive");
    assert_eq!(of_print["verdict"], "deterministic");
    assert!(of_print["not_tested"].to_string().contains("what else it wrote: story.txt"));
}

#[test]
fn text_is_judged_only_where_every_glob_names_it() {
    let check = |globs: &[&str]| {
        let options = Vec::from_iter(globs.iter().flat_map(|&glob| ["--output", glob]));
        let program = "import random, sys
open(sys.argv[2] + '/a.txt', 'w').write(str(random.Random(7).random()))";
        Scene::new().check(&options, &[&python(), "-c", program, "{seed}", "{out}"])
    };
    assert_eq!(check(&["{out}/*.txt"]).json()["verdict"], "seed-ignored");
    for globs in [&[][..], &["{out}/*"], &["{out}/*.txt", "{out}/*.png"]] {
        check(globs).assert_error(2, &["side file", "with their ending"]);
    }
}

#[test]
fn a_seed_in_a_file_is_pointed_out_and_the_command_runs_only_once() {
    let scene = Scene::new();
    scene.write("job.json", r#"{"rng": 314}"#);
    let program =
        "save('a.npy', json.load(open(sys.argv[1]))['rng']); open('runs', 'a').write('.')";
    let (run, _) = init(&scene, program, &["job.json"]);
    assert!(run.code == 4 && run.stdout.contains("which is in job.json"), "{run:#?}");
    init(&scene, program, &["job.json"]).0.assert_error(2, &["probe.toml exists already"]);
    assert_eq!(scene.read("runs"), ".");
    scene.run(&["check", "probe.toml"]).assert_error(2, &["put {seed} in it", "seedprobe init"]);
}

#[test]
fn a_command_that_fails_leaves_no_probe() {
    let (run, keys) = init(&Scene::new(), "sys.exit('no weights')", &[]);
    run.assert_error(3, &["no weights"]);
    assert_eq!(keys, "");
}

#[test]
fn a_number_that_may_be_a_batch_size_gets_no_seed_and_the_user_is_told_how_to_settle_it() {
    let draws = "open('runs', 'a').write(' '.join(sys.argv[1:])); save('a.npy', seed)";
    for (seeding, arguments) in [
        ("seed = sys.argv[4]", &["-b", "3", "-s", "3"][..]),
        ("BASE_SEED = 3\nseed = BASE_SEED", &["-k", "3"]),
        ("save('b.npy', int(sys.argv[2]) + 1)\nseed = sys.argv[2]", &["5", "4"]),
    ] {
        let scene = Scene::new();
        let (run, keys) = init(&scene, &format!("{seeding}\n{draws}"), arguments);
        assert!(run.code == 4 && run.stdout.contains("run `init` again"), "{run:#?}");
        assert!(!keys.contains("{seed}"), "{keys}");
        scene.run(&["check", "probe.toml"]).assert_error(2, &["put {seed} in it"]);
        assert_eq!(scene.read("runs"), arguments.join(" "));
    }
}

#[test]
fn files_that_the_run_wrote_and_read_back_are_no_inputs() {
    let through_a_folder = "import shutil
work = f'{root}/{time.time_ns()}'
save(work + '/crop.npy', sys.argv[1])
os.system(f'echo 1 > {work}/marks.txt')
np.save(work + '/clip.npy', np.load(work + '/crop.npy') * np.loadtxt(work + '/marks.txt'))
shutil.move(work + '/clip.npy', work + '.npy')
";
    let named = format!("root = sys.argv[3]\n{through_a_folder}");
    for ending in ["shutil.rmtree(work)", ""] {
        let expected = r#"command = ["{seed}", "--result_dir", "{out}"]"#;
        assert_drafts(&format!("{named}{ending}"), &["7", "--result_dir", "./results"], expected);
    }
    assert_drafts(
        &format!("root = 'results'\n{through_a_folder}"),
        &["7"],
        "command = [\"{seed}\"]\noutput = [\"results/*/crop.npy\", \"results/*.npy\"]",
    );
}

#[test]
fn a_text_file_of_a_native_program_is_offered_as_its_output() {
    let scene = Scene::new();
    let run = scene.run(&["init", "--", "sh", "-c", "echo $1 > story.txt", "--seed", "7"]);
    assert_eq!(run.code, 4, "{run:#?}");
    assert!(scene.read("probe.toml").contains("# output = [\"story.txt\"]"));
}
