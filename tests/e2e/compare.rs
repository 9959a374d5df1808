//! `compare`, and the same precision in `verify` and `trace`.

use serde_json::json;

use crate::driver::compare::{assert_compared, compare_sample};
use crate::run::{ROOT, Run, built, fixture, source_line};
use crate::scene::Scene;

const SIDES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/python/sides.py");
const VARY: &[&str] = &["--vary", "way=0,1"];
const BATCH: &[&str] = &["--batch", "n"];

fn python() -> String {
    format!("{ROOT}/.venv/bin/python")
}

fn call_in(scene: &Scene, function: &str, options: &[&str]) -> Run {
    let (target, python) = (format!("{SIDES}:{function}"), python());
    scene.run(&[&["compare", "--call", &target, "--python", &python], options].concat())
}

fn call(function: &str, options: &[&str]) -> Run {
    call_in(&Scene::new(), function, &[&["--json"], options].concat())
}

/// Runs the function as a command that saves PNGs, with `{n}` for its second argument.
fn command(options: &[&str], function: &str, more: &[&str]) -> Run {
    let words = ["--", &python(), SIDES, function, "{seed}", "{n}", "{out}"];
    Scene::new().run(&[&["compare", "--json"], options, &words, more].concat())
}

/// A test for each function: its answer, why its draw differs, the most renders, and the findings.
macro_rules! table {
    ($options:expr; $($name:ident: $word:literal $why:literal in $most:literal $(, $code:literal at $line:literal)*;)*) => {
        $(
            #[test]
            fn $name() {
                let run = call(stringify!($name), $options);
                assert_compared(&run, $word, $why, &[$(($code, $line)),*]);
                assert!(run.renders() <= $most, "{:#}", run.json()["trials"]);
            }
        )*
    };
}

table! { VARY;
    equal: "same" "" in 4;
    other_seed: "noise" "seed" in 5, "other-noise" at "seed + way";
    shifted: "noise" "position" in 5, "other-noise" at "generator.random";
    in_pieces_from_one_seed: "noise" "position" in 5, "other-noise" at "vstack";
    transposed: "noise" "shape" in 5, "other-noise" at "noise =";
    other_type: "noise" "type" in 6, "other-noise" at "float32";
    second_of_three: "noise" "seed" in 7, "other-noise" at "grain =";
    rounds: "arithmetic" "" in 5, "other-arithmetic" at "";
    both: "noise" "seed" in 6, "other-noise" at "seed + way", "other-arithmetic" at "";
    adds_grain: "noise" "added" in 5, "other-noise" at "frame +=";
    drops_grain: "noise" "removed" in 5, "other-noise" at "frame +=";
    resumes_from_a_file: "noise" "position" in 5, "other-noise" at "generator.random";
    python_choice: "noise" "seed" in 6, "other-noise" at "choice";
    python_number: "noise" "seed" in 5, "other-noise" at "random()";
    leaks: "unrepeatable" "" in 5;
    rare_leak: "unrepeatable" "" in 8;
    rare_leak_from_the_clock: "unrepeatable" "" in 12;
    built_at_first_call: "arithmetic" "" in 6, "other-arithmetic" at "";
    cached_by_seed: "noise" "seed" in 7, "other-noise" at "KEPT[seed] =";
    cached_on_disk: "inconclusive" "" in 7;
    blank: "inconclusive" "" in 4;
    out_of_sight: "unknown" "" in 4;
}

table! { BATCH;
    sound_batch: "same" "" in 4;
    with_masks: "same" "" in 4;
    scrambled: "inconclusive" "" in 4;
    one_draw: "noise" "batch" in 6, "batch-dependent" at "(n, *SHAPE)";
    steps_first: "noise" "batch" in 6, "batch-dependent" at "(3, n, *SHAPE)";
    one_stream: "noise" "seed" in 7, "batch-dependent" at "generator.random";
}

#[test]
fn equal_numbers_that_reach_other_pixels_are_never_the_same() {
    assert_eq!(call("in_pieces", VARY).json()["outcome"], "differs");
}

#[test]
fn a_middle_side_is_not_hidden_by_a_model_that_the_first_call_builds() {
    let run = call("built_at_first_call", &["--vary", "way=0,1,2"]);
    let drifts = run.json()["comparisons"].as_array().unwrap().clone();
    assert_eq!(
        Vec::from_iter(drifts.iter().map(|it| &it["drift"])),
        [&json!("arithmetic"), &json!(null)]
    );
}

#[test]
fn a_tolerance_accepts_rounding_and_never_noise_or_items_that_mix() {
    let within = |function, options: &[&str], most| {
        call(function, &[options, &["--tolerance", most]].concat())
    };
    assert_compared(&within("rounds", VARY, "1e-8"), "tolerated", "", &[]);
    assert_compared(
        &within("rounds", VARY, "1e-10"),
        "arithmetic",
        "",
        &[("other-arithmetic", "")],
    );
    assert_compared(&within("other_seed", VARY, "9"), "noise", "seed", &[("other-noise", "seed")]);
    assert_compared(&within("out_of_sight", VARY, "9"), "unknown", "", &[]);
    let rounding = within("rounds_by_size", BATCH, "1e-6");
    assert_compared(&rounding, "tolerated", "", &[]);
    assert_eq!(rounding.loads(), 2);
    let mixing = within("mixes_faintly", BATCH, "1e-6");
    assert_compared(&mixing, "arithmetic", "", &[("batch-dependent", "")]);
    assert_eq!(mixing.json()["findings"][0]["message"], "the items of a batch mix");
}

#[test]
fn the_report_says_which_items_can_be_made_alone_and_a_rule_gives_other_seeds() {
    let run = call("one_draw", &["--batch", "n", "--items", "4"]);
    assert_eq!(run.json()["summary"], "of a batch of 4, only item 0 can be made again alone");
    let strided = ["--batch", "n", "--items", "3", "--arg", "stride=1000"];
    assert_eq!(call("sound_batch", &strided).json()["drift"], "noise");
    for rule in ["seed + 1000*i", "1234,2234,3234"] {
        assert_compared(
            &call("sound_batch", &[&strided[..], &["--item-seed", rule]].concat()),
            "same",
            "",
            &[],
        );
    }
}

#[test]
fn a_seed_that_a_file_claims_must_make_it() {
    let (claim, draw) = (("mislabelled-seed", ""), ("batch-dependent", "(n, *SHAPE)"));
    let own = ["--name", "INDEX-OWN", "--text", "Steps: 4, Seed: OWN"];
    assert_compared(&command(BATCH, "sound_batch", &own), "same", "", &[]);
    assert_compared(&command(BATCH, "one_draw", &own), "noise", "batch", &[draw, claim, claim]);
    assert_compared(
        &command(BATCH, "sound_batch", &["--text", "seed=BASE"]),
        "mislabelled",
        "",
        &[claim],
    );
    // One seed in every name may be the batch's, so that is only a warning.
    assert_compared(
        &command(BATCH, "sound_batch", &["--name", "BASE-INDEX"]),
        "same",
        "",
        &[claim],
    );
}

#[test]
fn a_file_that_differs_and_cannot_be_decoded_is_no_pass() {
    assert_compared(
        &command(&["--vary", "n=0,1"], "equal", &["--vector"]),
        "inconclusive",
        "",
        &[],
    );
}

#[test]
fn bad_input_is_said_as_what_it_is() {
    for (function, options, words) in [
        ("equal", &["--vary", "way=1"][..], "only one value"),
        ("equal", &["--vary", "way=1,1"], "equal values"),
        ("equal", &["--vary", "way=true,True"], "equal values"),
        ("equal", &["--vary", "way"], "NAME=V1,V2"),
        ("equal", &[], "nothing to compare"),
        ("equal", &["--vary", "wya=0,1"], "no argument `wya`"),
        ("never_reads", VARY, "never reads it"),
        ("more_frames", VARY, "different numbers of frames"),
        ("equal", &["--batch", "way"], "is that the batch size?"),
        ("sound_batch", &["--batch"], "needs the name"),
        ("sound_batch", &["--batch", "n=4"], "`--items N`"),
        ("sound_batch", &["--batch", "n", "--item-seed", "seed^i"], "`--item-seed`"),
    ] {
        call(function, options).assert_error(2, &[words]);
    }
    let shell = |script| {
        Scene::new().run(&["compare", "--vary", "n=0,1", "--", "sh", "-c", script, "{out}"])
    };
    shell("true").assert_error(2, &["never uses `n`"]);
    let empty = shell("true {n}");
    assert!(empty.code > 1 && !empty.stdout.contains("same"), "{empty:#?}");
}

#[test]
fn a_stored_comparison_gives_each_format_again_and_keeps_no_noise() {
    let scene = Scene::new();
    let run = call_in(&scene, "shifted", &[VARY, &["--run-dir", "run"]].concat());
    let again = scene.run(&["report", "run", "--html", "page.html", "--junit", "results.xml"]);
    assert_eq!((again.code, &again.stdout), (1, &run.stdout));
    assert!(run.stdout.contains("standard_normal(5)"), "{}", run.stdout);
    assert!(scene.read("results.xml").contains("<failure"));
    // Both sides, the second with the first's noise, and one heat map.
    assert_eq!(scene.read("page.html").matches("<img").count(), 4);
    assert!(!scene.path("run/loans").exists() && !scene.path("run/trials/01/noise").exists());
}

#[test]
fn a_server_is_started_again_only_if_its_own_command_varies() {
    let scene = Scene::new();
    scene.write(
        "app.py",
        "import http.server, random, sys\n\
         class Handler(http.server.BaseHTTPRequestHandler):\n \
         def do_GET(self):\n  \
         grain = random.Random(self.path + sys.argv[2]).randrange(2**60)\n  \
         self.send_response(200); self.end_headers(); self.wfile.write(str(grain).encode())\n\
         http.server.HTTPServer(('127.0.0.1', int(sys.argv[1])), Handler).serve_forever()",
    );
    for (in_server, in_client, loads) in [("x", "{n}", 2), ("{n}", "x", 4)] {
        let serve = format!("{} app.py {{port}} {in_server}", python());
        let url = format!("http://127.0.0.1:{{port}}/{{seed}}/{in_client}");
        let options =
            ["--vary", "n=0,1", "--serve", &serve, "--stdout", "--", "curl", "-sSf", &url];
        let run = scene.run(&[&["compare", "--json"][..], &options].concat());
        assert_eq!(
            (&run.json()["drift"], &run.json()["comparisons"][0]["rest"]),
            (&json!("noise"), &json!(null))
        );
        assert_eq!(run.loads(), loads);
    }
}

#[test]
fn the_harness_lends_noise_to_torchscript_and_to_rust() {
    let harness = built("examples/fixture");
    for target in [&[&*fixture("many-draws")][..], &["--harness", &harness]] {
        let run = Run::on_cpu(&[&["compare", "--json", "--vary", "seed=1,2"], target].concat());
        let pair = &run.json()["comparisons"][0];
        assert_eq!((&pair["why"], &pair["rest"]), (&json!("seed"), &json!(null)), "{pair:#}");
        assert_eq!(pair["with_loan"]["frames"], pair["reference"]["frames"]);
        assert_eq!(run.loads(), 2);
    }
}

#[test]
fn step_noise_that_a_batch_shares_is_found_in_torch() {
    let run = compare_sample("shared-step-noise", &[]);
    assert_compared(&run, "noise", "batch", &[("batch-dependent", "generators[0]")]);
    assert!(run.renders() <= 8 && run.loads() == 2);
}

const GATED: &str = "import argparse, numpy, pathlib
from numpy.random import default_rng
parser = argparse.ArgumentParser()
for name in ('--seed', '--items', '--out', '--prompt'): parser.add_argument(name)
given = parser.parse_args()
seed, items = int(given.seed), int(given.items)
default_rng(seed + 7).random(500)
starts = [default_rng(seed + item).random((24, 24)) for item in range(items)]
steps = default_rng(seed).normal(size=(2, items, 24, 24))
for item, frame in enumerate(starts + steps.sum(0) * float(pathlib.Path('scale.txt').read_text())):
    numpy.save(f'{given.out}/{item}.npy', frame)
";

#[test]
fn verify_blames_only_a_draw_that_matters_and_first_says_which_inputs_changed() {
    let scene = Scene::new();
    let gate = |action: &[&str], items, prompt| {
        let words = [
            "render.py",
            "--seed",
            "{seed}",
            "--out",
            "{out}",
            "--items",
            items,
            "--prompt",
            prompt,
        ];
        scene.run(&[action, &["--baseline", "b.toml", "--", &python()], &words].concat())
    };
    scene.write("render.py", GATED);
    scene.write("scale.txt", "1");
    assert_eq!(gate(&["record"], "1", "a private fox").code, 0);
    assert!(!scene.read("b.toml").contains("fox"));

    let batch = gate(&["verify", "--json"], "2", "a private fox").json();
    let site = &batch["changes"]["draw"]["after"]["sites"][0];
    assert_eq!(batch["drift"], "noise");
    assert!(site["text"].as_str().unwrap().starts_with("steps ="), "{site:#}");
    let change = json!([{"kind": "command", "name": "--items", "before": "1", "after": "2"}]);
    assert_eq!(batch["changes"]["environment"], change);

    scene.replace("render.py", "seed + 7", "seed + 8");
    scene.write("scale.txt", "2");
    let text = gate(&["verify"], "1", "a private hen").stdout;
    let lines = Vec::from_iter(text.lines().map(str::trim));
    assert!(lines[0].starts_with("FAIL arithmetic"), "{text}");
    assert!(
        lines[3].starts_with("--prompt") && lines[4].starts_with("the file scale.txt"),
        "{text}"
    );
    assert!(text.contains("with no effect on the frames"), "{text}");
}

#[test]
fn trace_shows_outputs_that_take_turns_at_one_stream() {
    let scene = Scene::new();
    let trace = |target: &[&str]| scene.run(&[&["trace", "--json"], target].concat()).json();
    let outputs = |report: &serde_json::Value| {
        let turns = report["shared_streams"][0]["turns"].as_array().cloned().unwrap_or_default();
        Vec::from_iter(turns.iter().map(|it| format!("{} {}", it["output"], it["after_values"])))
    };
    scene.write(
        "twice.py",
        "import numpy, sys\ngenerator = numpy.random.default_rng(1)\n\
         for name in 'ab': numpy.save(f'{sys.argv[1]}/{name}.npy', generator.random((20, 20)))",
    );
    let written = trace(&["--", &python(), "twice.py", "{out}"]);
    assert_eq!(outputs(&written), [r#""a.npy" 0"#, r#""b.npy" 400"#]);
    assert_eq!(written["loads"], 1);

    let returned = |name| {
        trace(&["--call", &format!("{SIDES}:{name}"), "--arg", "n=2", "--python", &python()])
    };
    let shared = returned("one_stream");
    assert_eq!(outputs(&shared), [r#""frame 0" 0"#, r#""frame 1" 1152"#]);
    assert!(
        source_line(&shared["shared_streams"][0]["turns"][1]["site"]).contains("for _ in range(n)")
    );
    let sound = returned("sound_batch");
    assert!(outputs(&sound).is_empty() && sound["loads"] == 1);
}
