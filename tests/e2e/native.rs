//! The generators of native programs are found, watched and varied, with no edit and no rebuild.

use std::process::Command;

use serde_json::json;

use crate::programs::python;
use crate::run::{ROOT, Run, built, source_line};
use crate::scene::Scene;

/// A scene with the program `./renderer`, compiled from a fixture.
fn compiled(source: &str, options: &str) -> Scene {
    let scene = Scene::new();
    let mut compile = Command::new(if source.ends_with(".c") { "cc" } else { "c++" });
    compile.args(options.split(' ')).arg(format!("{ROOT}/tests/fixtures/native/{source}"));
    let run = Run::of(compile.arg("-o").arg(scene.path("renderer")));
    assert_eq!(run.code, 0, "{run:#?}");
    scene
}

fn check(scene: &Scene, name: &str, options: &[&str]) -> Run {
    scene.check(options, &["./renderer", name, "{seed}", "{out}"])
}

#[test]
fn a_generator_that_never_gets_the_seed_is_proved_at_its_line() {
    let scene = compiled("renderers.cpp", "-g -O2");
    let before = std::fs::read(scene.path("renderer")).unwrap();
    for (name, line) in [
        ("constant_twister", "forgotten(42)"),
        ("constant_wide_twister", "std::mt19937_64 wide"),
        ("constant_pcg", "6364136223846793005"),
        ("constant_splitmix", "0xBF58476D1CE4E5B9"),
        ("constant_philox", "Philox("),
        ("never_calls_srand", "pixel = rand()"),
        ("calls_srand_twice", "drand48()"),
    ] {
        let run = check(&scene, name, &["--trust", "renderer"]);
        run.assert_answer("seed-ignored", &[("never-applied", line)]);
        assert!(run.renders() <= 5, "{name}: {:#}", run.json()["trials"]);
    }
    let run = check(&scene, "new_engine_at_each_step", &[]);
    run.assert_answer("seed-sensitive", &[("fixed-noise", "afresh"), ("repeated-noise", "afresh")]);
    assert_eq!(run.code, 1);
    assert!(std::fs::read(scene.path("renderer")).unwrap() == before);
}

#[test]
fn entropy_and_the_clock_leak_at_their_lines() {
    let scene = compiled("renderers.cpp", "-g -O2");
    for (name, line) in [
        ("random_device_beside_the_seed", "entropy"),
        ("reads_urandom", "fgetc(device)"),
        ("entropy_in_a_child", "getrandom(picture"),
        ("rand_from_the_clock", "rand() % 64"),
    ] {
        check(&scene, name, &[]).assert_answer("seed-leaky", &[("unseeded-draw", line)]);
    }
}

#[test]
fn a_sound_program_passes_in_three_renders_with_the_frames_that_it_gives_unwatched() {
    let scene = compiled("renderers.cpp", "-g -O2");
    for name in [
        "seeded",
        "seeded_philox",
        "calls_srand",
        "seeded_in_threads",
        "seeded_for_each_pixel",
        "own_trap",
    ] {
        let run = check(&scene, name, &[]);
        run.assert_answer("seed-sensitive", &[]);
        // No draw of Philox is known to be seeded, so the other seed is repeated too.
        assert_eq!(run.renders(), 3 + usize::from(name == "seeded_philox"), "{name}");

        let trace =
            scene.run(&["trace", "--json", "--", "./renderer", name, "{seed}", "{out}"]).json();
        Run::of(Command::new(scene.path("renderer")).args([name, "1234"]).arg(scene.path(".")));
        assert_eq!(trace["frames"], scene.hash(&["0.pgm"])["frames"], "{name}");
    }
    check(&scene, "seeded_after_it_is_made", &[]).assert_answer("seed-sensitive", &[]);
}

#[test]
fn only_trust_makes_a_native_program_deterministic_and_the_first_line_says_so() {
    let scene = compiled("renderers.cpp", "-g -O2");
    let summary = |run: &Run| run.json()["summary"].as_str().unwrap().to_owned();

    let hashes = check(&scene, "hashes_and_a_key", &[]);
    hashes.assert_answer("inconclusive", &[]);
    assert_eq!(hashes.json()["streams"], json!([]));
    assert!(
        summary(&hashes).ends_with("`--trust renderer`") && !hashes.stdout.contains("PYTHONPATH")
    );

    let idle = check(&scene, "idle_generator", &[]);
    idle.assert_answer("inconclusive", &[]);
    assert!(!idle.stdout.contains("--trust") && idle.json()["untrusted"] == json!([]), "{idle:#?}");

    for name in ["hashes_and_a_key", "idle_generator"] {
        let trusted = check(&scene, name, &["--trust", "renderer"]);
        assert_eq!((trusted.code, &trusted.json()["verdict"]), (0, &json!("deterministic")));
        assert!(summary(&trusted).ends_with("rests on your trust in renderer"), "{trusted:#?}");
        assert!(!trusted.stdout.contains("no noise is drawn"));
    }
}

#[test]
fn without_debug_information_a_finding_has_the_function_or_the_address() {
    for (options, function) in
        [("-O3 -static", "constant_twister"), ("-O2 -s", "0x"), ("-O0", "constant_twister")]
    {
        let run = check(&compiled("renderers.cpp", options), "constant_twister", &[]).json();
        let site = &run["findings"][0]["site"];
        assert_eq!(
            (&run["verdict"], &site["line"]),
            (&json!("seed-ignored"), &json!(0)),
            "{run:#}"
        );
        assert!(site["function"].as_str().unwrap().starts_with(function), "{site:#}");
    }
}

#[test]
fn entropy_that_may_become_a_key_is_left_alone() {
    let scene = compiled("keys.c", "-g -O2");
    let run = scene.check(&["--stdout"], &["./renderer", "{seed}"]);
    run.assert_answer("nondeterministic", &[]);
    assert_eq!(run.json()["streams"], json!([]));
}

#[test]
fn the_rand_crate_is_watched_and_a_hash_map_is_not() {
    let check =
        |name| Scene::new().check(&[], &[&*built("examples/with_rand"), name, "{seed}", "{out}"]);
    let sound = check("seeded");
    sound.assert_answer("seed-sensitive", &[]);
    assert_eq!(sound.renders(), 3);
    for (name, line) in [
        ("standard_from_a_default", "StdRng::seed_from_u64(default_seed)"),
        ("small_from_a_default", "SmallRng::seed_from_u64(default_seed)"),
        ("standard_from_bytes", "StdRng::from_seed"),
    ] {
        check(name).assert_answer("seed-ignored", &[("never-applied", line)]);
    }
    check("of_the_thread").assert_answer("seed-leaky", &[("unseeded-draw", "rand::rng()")]);
    assert_eq!(check("no_noise").json()["streams"], json!([]));
}

#[test]
fn an_extension_of_pythons_is_watched_if_it_is_used() {
    let code = "import sysconfig; print(sysconfig.get_path('include'), end='')";
    let headers = Run::of(Command::new(python()).args(["-c", code])).stdout;
    let scene = compiled("speckle.cpp", &format!("-g -O2 -shared -fPIC -I{headers}"));
    std::fs::rename(scene.path("renderer"), scene.path("speckle.so")).unwrap();
    scene.write("render.py", include_str!("../fixtures/native/with_extension.py"));
    let check = |name: &str| {
        scene.check_target(&[
            "--trust=speckle",
            "--python",
            &python(),
            "--call",
            &format!("render.py:{name}"),
        ])
    };
    check("seeded").assert_answer("seed-sensitive", &[]);
    let ignored = check("own_engine").json();
    assert_eq!(ignored["verdict"], "seed-ignored", "{ignored:#}");
    assert!(source_line(&ignored["findings"][0]["site"]).contains("from_the_start(11)"));
    check("leaky").assert_answer("seed-leaky", &[("unseeded-draw", "device() % 200")]);
    let unused = check("only_imports_it");
    unused.assert_answer("deterministic", &[]);
    assert_eq!((&unused.json()["trusted"], unused.loads()), (&json!([]), 2));
}
