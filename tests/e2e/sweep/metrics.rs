//! Metrics that are missing, broken or oddly named.

use serde_json::json;

use super::{each, metric};
use crate::run::Run;
use crate::scene::Scene;

#[test]
fn a_bad_value_is_reported_for_its_seed_and_never_lets_a_limit_pass() {
    let scene = Scene::training(
        r#"case $1 in 2) v=', "a": NaN';; 3) v=', "a": "n/a"';; 4) v=;; *) v=', "a": 1';; esac
        echo "{\"b\": $1 $v}" > "$2/m""#,
    );
    let run = scene.sweep(&["--seeds", "1..9", "--max-spread", "a=1"]);
    let report = run.json();
    assert_eq!((run.code, each(&report["problems"], "seed")), (4, json!([2, 3, 4])));
    assert_eq!(report["limits"][0]["exit_code"], 4);
    assert_eq!([&metric(&report, "a")["count"], &metric(&report, "b")["count"]], [6, 9]);
    assert_eq!(metric(&report, "a")["mean"], 1.0);
}

#[test]
fn a_metric_that_no_seed_has_a_value_for_is_no_label() {
    let run = Scene::training(r#"printf 'a,b,c\n1,,n/a\n' > "$2/m""#).sweep(&["--seeds=1,2"]);
    assert_eq!(
        (run.code, each(&run.json()["problems"], "metric")),
        (4, json!(["b", "c", "b", "c"]))
    );
}

#[test]
fn a_file_that_an_earlier_seed_wrote_is_not_taken_for_this_ones() {
    let options = ["sweep", "--json", "--seeds=1..3", "--repeats=1", "--metrics=m"];
    let run = Run::of(
        &mut Scene::new().probing(&options, &["sh", "-c", "[ {seed} = 2 ] || echo {seed} > m"]),
    );
    assert_eq!((run.code, each(&run.json()["problems"], "seed")), (3, json!([2])));
    assert!(run.stderr.contains("seed 2: m is stale"), "{}", run.stderr);
}

#[test]
fn an_output_that_an_earlier_seed_wrote_is_not_scored_again() {
    let options = ["sweep", "--json", "--seeds=1..3", "--repeats=1", "--output=m", "--score=cat m"];
    let words = ["sh", "-c", "[ {seed} = 2 ] || echo {seed} > m"];
    let run = Run::of(&mut Scene::new().probing(&options, &words));
    assert_eq!((run.code, each(&run.json()["problems"], "seed")), (3, json!([2])));
    assert_eq!(metric(&run.json(), "score")["mean"], 2.0);
}

#[test]
fn names_stay_text_in_the_page_and_the_table() {
    let name = "=1+1,\"<i>\"{{7}}";
    let scene = Scene::training(r#"cp clean "$2/m""#);
    scene.write("clean", json!({name: -1.5}).to_string());
    let run =
        scene.sweep(&["--seeds=1,2", "--variant=@<b>=$(x) ';'", "--csv=t.csv", "--html=p.html"]);
    assert_eq!(run.code, 0, "{run:#?}");
    let rows = scene.reader(&["table", "t.csv"]);
    assert_eq!(
        (&rows[1][format!("'{name}")], &rows[1]["variant"]),
        (&json!("-1.5"), &json!("'@<b>"))
    );
    let page = &scene.reader(&["page", "p.html"])["light"];
    assert!(
        page["text"].as_str().unwrap().contains(name)
            && !page["tags"].to_string().contains("\"i\"")
    );
}

#[test]
fn what_would_spoil_every_trial_is_refused_before_any() {
    let scene = Scene::new();
    for (options, word, cause) in [
        (&["--metrics=m"][..], "x", "no way to receive the seed"),
        (&[], "{seed}", "or give `--metrics`"),
        (&["--metrics=m", "--jobs=2"], "{seed}", "each other's files"),
        (&["--score=cat m", "--jobs=2"], "{seed}", "each other's files"),
        (&["--metrics=m", "--variant=a=1", "--variant=a=2"], "{seed}", "two variants"),
        (&["--score=a 'b"], "{seed}", "quote"),
        (&["--metrics={out}/m", "--gpus=0", "--device=cpu"], "{seed}", "drop `--device cpu`"),
    ] {
        Run::of(&mut scene.probing(&[&["sweep"], options].concat(), &["echo", word]))
            .assert_error(2, &[cause]);
    }
    assert!(!scene.path(".seedprobe").exists());
}
