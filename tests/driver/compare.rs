//! Asserts what `compare` answers.

use crate::run::{Run, source_line};

/// The outcome or the drift, why the guilty draw differs, and each finding with a part of its line.
#[track_caller]
pub fn assert_compared(run: &Run, word: &str, why: &str, findings: &[(&str, &str)]) {
    let report = run.json();
    let is_drift = ["noise", "arithmetic", "unknown"].contains(&word);
    assert_eq!(report["outcome"], if is_drift { "differs" } else { word }, "{report:#}");
    assert!(!is_drift || report["drift"] == word, "{report:#}");
    let code = match word {
        "same" | "tolerated" => 0,
        "inconclusive" => 4,
        _ => 1,
    };
    assert_eq!(run.code, code);
    let pairs = report["comparisons"].as_array().unwrap().iter();
    assert_eq!(String::from_iter(pairs.filter_map(|it| it["why"].as_str())), why, "{report:#}");

    // Whether a batch also rounds in another way depends on the processor.
    let found = report["findings"].as_array().unwrap().iter().filter(|it| it["level"] != "note");
    let found = Vec::from_iter(
        found.map(|it| (it["code"].as_str().unwrap(), &it["site"], &it["user_site"])),
    );
    assert_eq!(found.len(), findings.len(), "{report:#}");
    for ((code, site, own), (wanted, guilty)) in found.into_iter().zip(findings) {
        let line = source_line(if own.is_null() { site } else { own });
        let is_right =
            code == *wanted && line.contains(guilty) && line.is_empty() == guilty.is_empty();
        assert!(is_right, "{code} at `{line}`\n{report:#}");
    }
}

pub fn compare_sample(name: &str, more: &[&str]) -> Run {
    let probe = format!("sample_models/comparisons/{name}.toml");
    Run::on_cpu(&[&["compare", "--json", &probe], more].concat())
}
