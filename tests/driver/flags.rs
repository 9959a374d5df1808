//! Assertions on what `flags` and `check --locate` say of a renderer that does not repeat.

use serde_json::{Value, json};

use crate::run::Run;
use crate::scene::Scene;

/// The settings of which either stops atomic adds from racing on the CPU.
pub const BOTH: [&str; 2] = ["deterministic-algorithms", "single-thread"];

pub const CODE: &str = "kernel-nondeterminism";

impl Scene {
    pub fn flags(&self, options: &[&str], words: &[impl AsRef<str>]) -> Run {
        let options = [&["flags", "--json", "--repeats", "3"], options].concat();
        Run::of(self.probing(&options, words).env_remove("OPENBLAS_NUM_THREADS"))
    }
}

pub fn setting<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["settings"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

#[track_caller]
pub fn assert_outcome(run: &Run, code: i32, outcome: &str) -> Value {
    assert_eq!((run.code, run.json()["outcome"].as_str()), (code, Some(outcome)), "{run:#?}");
    run.json()
}

#[track_caller]
pub fn assert_either_suffices(report: &Value) {
    let alternatives = report["alternatives"].as_array().unwrap().iter().map(|it| &it["settings"]);
    let mut sets: Vec<_> = alternatives.chain([&report["needed"]]).collect();
    sets.sort_by_key(|set| set.to_string());
    assert_eq!(json!(sets), json!(BOTH.map(|name| [name])), "{report:#}");
    for name in BOTH {
        let slowdown =
            ["low", "value", "high"].map(|it| setting(report, name)["slowdown"][it].as_f64());
        assert!(slowdown.is_sorted() && slowdown[0] > Some(0.0), "{slowdown:?}");
    }
}

/// Returns the op, whose outputs must have been measured.
#[track_caller]
pub fn assert_located(run: &Run, name: &str, line: &str) -> Value {
    run.assert_answer("nondeterministic", &[(CODE, line)]);
    let op = run.json()["findings"][0]["op"].clone();
    assert!(op["name"].as_str().unwrap().contains(name), "{op:#}");
    assert!(op["cause"].as_str().unwrap().contains("atomic adds"));
    let largest = op["difference"]["largest"].as_f64().unwrap();
    assert!(0.0 < largest && largest < 0.01, "{op:#}");
    op
}
