//! The first line says whether it passed and why not, and the rest keeps to what bears on that.

use super::{OVERWRITTEN, SOUND, check_script, project};

#[test]
fn a_failure_begins_with_its_place_and_its_cause_and_then_its_finding() {
    let report = check_script(&project(OVERWRITTEN), &[]).stdout;
    let lines = Vec::from_iter(report.lines());
    assert_eq!(lines[0], "FAIL seed-ignored: render.py:7 replaces your seed with 7");
    assert!(lines[3].starts_with("error[overwritten]"), "{report}");
    assert!(report.contains("likely edit (untested): render.py:7\n"), "{report}");
    assert!(report.contains("- np.random.seed(7)\n"), "{report}");
}

#[test]
fn a_constant_seed_is_named_with_its_line_and_not_with_the_draws() {
    let scene = project(
        "RNG = np.random.default_rng(42)\ndef render(seed):\n    return RNG.random((24, 24))",
    );
    let report = check_script(&scene, &[]).stdout;
    assert!(
        report.starts_with("FAIL seed-ignored: render.py:5 seeds numpy Generator with 42"),
        "{report}"
    );
}

#[test]
fn a_clean_pass_is_short_and_verbose_has_the_rest() {
    let scene = project(SOUND);
    let brief = check_script(&scene, &[]).stdout;
    assert!(brief.starts_with("PASS seed-sensitive: ") && brief.lines().count() <= 6, "{brief}");
    assert!(!brief.contains("not tested") && !brief.contains("frame hashes"));
    let full = check_script(&scene, &["-v"]).stdout;
    assert!(full.contains("frame hashes") && full.contains("a rare race"), "{full}");
}

#[test]
fn the_first_word_follows_the_exit_code_and_not_the_verdict() {
    let expected = check_script(&project(OVERWRITTEN), &["--expect", "seed-ignored"]);
    assert!(
        expected.stdout.starts_with("PASS seed-ignored: as expected, render.py:7"),
        "{expected:#?}"
    );

    let zero = project(
        "def render(seed):\n    return np.random.default_rng(seed or None).random((24, 24))",
    );
    let failed = check_script(&zero, &[]).stdout;
    assert!(failed.starts_with("FAIL seed-sensitive: render.py:6 "), "{failed}");

    let blank = check_script(&project("def render(seed):\n    return np.zeros((24, 24))"), &[]);
    assert!(blank.stdout.starts_with("INCONCLUSIVE: the output is a flat colour"), "{blank:#?}");
}
