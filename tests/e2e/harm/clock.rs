//! Every render gets the true time, and a seed that is made from it still gets no pass.

use crate::answers::{answers, check};
use crate::programs::python;
use crate::run::source_line;
use crate::scene::Scene;

answers! {
    seeds, "with_clock", python:
    by_the_hour: "inconclusive", "fixed-noise" at "default_rng(seed)", "clock-seed" at "default_rng(seed)";
    beside_the_date: "inconclusive" in 3, "clock-seed" at "default_rng(seed)";
    plus_the_year: "inconclusive" in 3, "clock-seed" at "default_rng(seed)";
    plus_the_weekday_on_its_own_line: "inconclusive" in 3, "clock-seed" at "weekday()";
    counted_from_the_date: "inconclusive" in 3, "clock-seed" at "default_rng(seed)";
    hashed_with_the_date: "inconclusive" in 3, "clock-seed" at "default_rng(seed)";
    text_with_the_name_of_the_day: "inconclusive",
        "clock-seed" at "random.Random(", "clock-seed" at "default_rng(seed)";
    dated_for_a_worker: "inconclusive", "clock-seed" at "default_rng(seed)";
    plus_nothing_or_one: "inconclusive" in 3, "clock-seed" at "default_rng(seed)";
    picked_by_the_day: "inconclusive", "clock-seed" at "default_rng(seed)";
    counter_of_a_philox: "inconclusive" in 3, "clock-seed" at "Generator(bits)";
    by_numpys_today: "inconclusive" in 3, "clock-seed" at "seed + int(day)";
    by_the_date_program: "inconclusive", "clock-seed" at "default_rng(seed)";
    through_a_file: "inconclusive", "clock-seed" at "default_rng(seed)";

    needs_the_true_date: "seed-sensitive";
    only_hashes: "seed-sensitive" in 3;
    logs_afterwards: "seed-sensitive" in 3;
    logs_and_hashes: "seed-sensitive" in 3;
    logs_and_draws_its_seeds: "seed-sensitive" in 3;
    logs_and_counts_in_workers: "seed-sensitive";
    logs_and_has_a_watermark: "seed-sensitive", "fixed-noise" at "default_rng(seed)";
    discards_what_the_date_seeds: "seed-sensitive";
}

#[test]
fn seeds_that_are_counted_or_scaled_are_explained() {
    let report = check("with_clock", "logs_and_counts", &[]).json();
    assert_eq!(report["verdict"], "seed-sensitive", "{report:#}");
    assert!(report["not_tested"].to_string().contains("another date or hour"), "{report:#}");
}

#[test]
fn an_offset_and_a_prompt_from_the_renderers_files_are_explained() {
    let scene = Scene::new();
    scene.write("settings.json", r#"{"offset": 4242}"#);
    scene.write("prompts.txt", "a 1950s diner\n");
    let code = "import json, random, sys, time\nbegan = time.time()\n\
        seed = int(sys.argv[1]) + json.load(open('settings.json'))['offset']\n\
        text = f\"{seed}: {open('prompts.txt').read().strip()}\"\n\
        print(random.Random(seed).randbytes(999), random.Random(text).randbytes(999))";
    scene.write("r.py", code);
    scene.check(&["--stdout"], &[&python(), "r.py", "{seed}"]).assert_answer("seed-sensitive", &[]);
}

#[test]
fn the_report_has_both_lines_and_trust_clears_it() {
    let report = check("with_clock", "beside_the_date", &[]).json();
    let reading = &report["findings"][0]["related"][0]["site"];
    assert!(source_line(reading).contains("date.today()"), "{report:#}");
    assert!(report["summary"].as_str().unwrap().contains("`--trust clock`"));
    assert_eq!(report["untrusted"][0], "clock");

    let trusted = check("with_clock", "beside_the_date", &["--trust=clock"]);
    trusted.assert_answer("seed-sensitive", &[]);
    assert_eq!((trusted.code, &trusted.json()["trusted"][0]), (0, &"clock".into()));
}

#[test]
fn a_date_that_was_read_while_loading_is_found_and_no_baseline_is_written() {
    let scene = Scene::new();
    scene.write(
        "r.py",
        "import array, random\nfrom datetime import datetime\nDAY = int(f'{datetime.now():%Y%j}')\n\
         def render(seed):\n return array.array('B', random.Random(seed ^ DAY).randbytes(999))",
    );
    let run = scene.check_target(&["--call", "r.py:render"]);
    assert_eq!((run.code, &run.json()["findings"][0]["code"]), (4, &"clock-seed".into()));
    let target = ["--call", "r.py:render", "--python", &python()];
    let record = scene.run(&[&["record", "--baseline=b.toml"], &target[..]].concat());
    assert!(record.code == 4 && !scene.path("b.toml").exists(), "{record:#?}");
}

#[test]
fn every_render_of_every_command_is_told_the_true_time() {
    let scene = Scene::new();
    scene.write(
        "r.py",
        "import array, datetime, os, random, time\n\
         def render(seed, way=0):\n str(way)\n \
         with open('told', 'a') as file:\n  \
         os.utime('told'); true = os.path.getmtime('told')\n  \
         times = time.time(), datetime.datetime.now().timestamp(), time.mktime(time.localtime())\n  \
         print(max(abs(told - true) for told in times) < 60, file=file)\n \
         return array.array('B', random.Random(seed).randbytes(999))",
    );
    let commands =
        ["check --thorough", "check --fresh", "compare --vary=way=0,1", "sweep --seeds=1,2"];
    for command in commands {
        let words = command.split(' ').chain(["--call", "r.py:render"]).collect::<Vec<_>>();
        let status = scene.probing(&words, &[""; 0]).output().unwrap().status;
        assert!(status.success(), "{command}");
    }
    let told = scene.read("told");
    assert!(told.lines().count() > 15 && told.lines().all(|line| line == "True"), "{told}");
}
