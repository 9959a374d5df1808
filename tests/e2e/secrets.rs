//! Tokens stay out of everything that a run keeps.

use std::fs;
use std::os::unix::fs::MetadataExt;

use walkdir::WalkDir;

use crate::programs::python;
use crate::run::{Run, wait_until};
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

/// A renderer that prints all that it is given, and leaks on a line that holds a token.
const TALKER: &str = "import random, sys\n\
    print(sys.argv, *(open(word).read() for word in sys.argv if word.endswith('.yaml')), file=sys.stderr)\n\
    def grain(token): return random.randbytes(99)\n\
    print(random.Random(sys.argv[1]).randbytes(99), LAST)";

/// Asserts that no file of the scene but its `inputs` has the word that each secret here holds.
#[track_caller]
fn assert_clean(scene: &Scene, run: &Run, inputs: &[&str]) {
    assert!(!format!("{run:?}").contains("esame"), "{run:#?}");
    for entry in WalkDir::new(scene.path(".")).into_iter().map(Result::unwrap) {
        let text =
            String::from_utf8_lossy(&fs::read(entry.path()).unwrap_or_default()).into_owned();
        let is_input = inputs.iter().any(|name| entry.depth() == 1 && entry.file_name() == *name);
        assert!(is_input || !text.contains("esame"), "{}: {text}", entry.path().display());
    }
}

fn talk(scene: &Scene, options: &str, last: &str, arguments: &[&str]) -> Run {
    scene.write("r.py", TALKER.replace("LAST", last));
    let documents = ["--stdout", "--html=r.html", "--junit=r.xml", "--run-dir=run"];
    let options = Vec::from_iter(options.split(';').chain(documents));
    let python = python();
    let mut command = scene.probing(&options, &[&[&*python, "r.py", "{seed}"], arguments].concat());
    Run::of(command.env("GITHUB_ACTIONS", "true"))
}

#[test]
fn no_signed_url_and_no_login_is_in_anything_that_is_written() {
    let urls = [
        "https://store.example/m.bin?sv=2024&sig=Sesame%2B1",
        "https://store.example/m.bin?X-Amz-Credential=sesame/two&X-Amz-Signature=sesame3",
        "--repo=https://sesame4@git.example/m",
    ];
    for last in ["''", "int(sys.argv[2])"] {
        let scene = Scene::new();
        let run = talk(&scene, "record;--baseline=b.toml", last, &urls);
        assert_eq!(run.code, if last == "''" { 0 } else { 3 });
        assert!(
            scene.read("run/trials/01/log.txt").contains("https://store.example/m.bin?sv=2024")
        );
        assert_clean(&scene, &run, &[]);
    }
}

#[test]
fn no_token_on_a_line_of_source_is_quoted() {
    let lines = [
        ("grain(token='sesame-1')", 1),
        ("grain('hf_aSesameOfThirtyFourLettersInAllOk')", 1),
        ("grain('7fSesame29c1b04d88e6a35f')", 1),
        ("dict(password='opensesame')['other']", 3),
    ];
    for (last, code) in lines {
        let scene = Scene::new();
        let run = talk(&scene, "check", last, &[]);
        assert!(run.code == code && format!("{run:?}").contains("r.py"), "{run:#?}");
        assert_clean(&scene, &run, &["r.py"]);
    }
}

#[test]
fn no_token_from_a_template_a_scorer_or_a_variant_is_written() {
    let scene = Scene::new();
    scene.write("settings.yaml", "seed: {seed}\nhub:\n  api_key: sesame\n");
    let run = talk(&scene, "check;--template=settings.yaml", "1 / 0", &["{template}"]);
    assert!(run.code == 3 && run.stderr.contains("api_key: [hidden]"), "{run:#?}");
    assert_clean(&scene, &run, &["settings.yaml"]);

    let scene = Scene::new();
    let score = r#"--score=sh -c 'echo "$@"; echo "$@" >&2; exit 1' - --token sesame-one"#;
    let variant = "--variant=hub=--password sesame-two";
    let command = [
        "sweep",
        "--json",
        "--seeds=1,2",
        "--stdout",
        "--csv=r.csv",
        "--html=r.html",
        score,
        variant,
    ];
    scene.write("r.py", TALKER.replace("LAST", "''"));
    let run = Run::of(&mut scene.probing(&command, &[&python(), "r.py", "{seed}"]));
    assert!(run.stdout.contains("--token [hidden]"), "{run:#?}");
    assert_clean(&scene, &run, &[]);
}

#[test]
fn the_logs_of_a_killed_run_are_clean_and_closed_to_others() {
    // The second call is in the first one's process, and prints the token in two pieces.
    let scene = Scene::new();
    scene.write(
        "r.py",
        "import array, os, time\ndef render(seed, token):\n \
         os.write(1, token[:3].encode()); time.sleep(0.2); os.write(1, token[3:].encode() + b' sent\\n')\n \
         seed == 5681 or time.sleep(600)\n return array.array('B', range(99))",
    );
    let options = ["--call=r.py:render", "--arg=token=open-sesame", "--run-dir=run"];
    let mut check = scene.checking(&options, &[""; 0]).spawn().unwrap();
    let log =
        || fs::read_to_string(scene.path(".").join("run/trials/02/log.txt")).unwrap_or_default();
    wait_until("it has printed", || log().contains("sent"));
    check.kill().and_then(|()| check.wait()).unwrap();
    assert_eq!(log(), "[hidden] sent\n");

    let default = scene.check(&["--stdout"], &["echo", "{seed}"]).json();
    for run in ["run", default["run_dir"].as_str().unwrap()] {
        assert_eq!(scene.path(run).metadata().unwrap().mode() & 0o777, 0o700);
    }
}

#[test]
fn a_baseline_that_holds_a_secret_still_verifies_and_an_update_takes_that_out() {
    let scene = Scene::new();
    let source = "import array, random\ndef render(seed, url):\n \
        return array.array('B', dict(token='sesame-1') and random.Random(seed).randbytes(999))";
    scene.write("r.py", source);
    let run = |command: &[&str]| {
        let target =
            ["--baseline=b.toml", "--call=r.py:render", "--arg=url=http://h/m?sig=sesame2"];
        Run::of(&mut scene.probing(&[command, &target, &["--json"]].concat(), &[""; 0]))
    };
    assert_eq!(run(&["record"]).code, 0);
    scene.replace("b.toml", "sig=[hidden]", "sig=sesame2");
    scene.write("b.toml", scene.read("b.toml").replace("********", "sesame-1"));
    let verified = run(&["verify"]);
    assert_eq!(verified.json()["outcome"], "same");
    assert_eq!(verified.json()["changes"]["environment"], serde_json::json!([]));
    assert_clean(&scene, &verified, &["r.py", "b.toml"]);
    assert_clean(&scene, &run(&["verify", "--update"]), &["r.py"]);
}
