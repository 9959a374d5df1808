//! What changed between two snapshots, and what `diff` makes of it.

use serde_json::{Value, json};

use super::invented::*;
use crate::base::Exit;
use crate::judge::{Changes, Drift, GateOutcome, Snapshot, Verdict, outcome_for_runs, run_varies};
use crate::protocol::Id;

/// A render with one draw, and a frame for each of `frames`.
fn render(seed: u64, frames: &[u8], noise: u64) -> Value {
    let draw = json!({"call": "randn", "at": ["r.py, f: x"], "generator": "g", "origin": "seeded",
        "draws": 1, "values": 1, "noise": Id(noise)});
    let frames = Vec::from_iter(frames.iter().copied().map(hash));
    json!({"seed": seed, "watched": "all", "frames": frames, "noise": Id(noise), "draw": [draw]})
}

fn snapshot(renders: &[Value], more: Value) -> Snapshot {
    let snapshot = json!({"version": 1, "target": "t", "verdict": "seed-sensitive", "seeds": [1, 2],
        "environment": {}, "render": renders});
    serde_json::from_value(with(snapshot, more)).unwrap()
}

fn from_baseline(renders: &[Value]) -> Changes {
    let baseline = snapshot(&[render(1, &[0, 1], 1), render(2, &[0, 1], 1)], json!({}));
    Changes::between(&baseline, &snapshot(renders, json!({})), None)
}

pub fn same() -> Changes {
    from_baseline(&[render(1, &[0, 1], 1)])
}

/// Frame 1 has moved by `size` under this noise, where 1 is the baseline's. The tolerance is 0.5.
pub fn drifted(noise: u64, size: f64) -> Changes {
    let mut changes = from_baseline(&[render(1, &[0, 9], noise), render(2, &[0, 1], 1)]);
    let worst = json!({"looks_like": "rounding", "largest": size, "mean": 0, "rms": 0, "share": 0,
        "not_finite": 0});
    changes.renders[0].worst = Some(serde_json::from_value(worst).unwrap());
    (changes.renders[0].measured, changes.tolerance) = (frames([1]), Some(0.5));
    changes
}

#[test]
fn arithmetic_is_blamed_only_if_all_the_noise_was_seen_and_is_equal() {
    use Drift::*;
    for (noise, more, drift, has_draw) in [
        (1, json!({}), Arithmetic, false),
        (2, json!({}), Noise, true),
        (1, json!({"weights": Id(1)}), Noise, false),
        (1, json!({"watched": "part"}), Unknown, false),
        (2, json!({"watched": "part"}), Noise, true),
        (2, json!({"watched": "nothing"}), Unknown, false),
    ] {
        let changes = from_baseline(&[with(render(1, &[0, 9, 2], noise), more)]);
        assert_eq!((changes.cause(), changes.draw.is_some()), (Some(drift), has_draw));
        assert_eq!(changes.renders[0].changed, frames([1, 2]));
    }
}

#[test]
fn a_changed_draw_that_moves_no_frame_is_no_drift_and_is_named_last() {
    assert_eq!(from_baseline(&[render(1, &[0, 1], 2)]).cause(), None);
    let changes = from_baseline(&[render(1, &[0, 1], 2), render(2, &[9, 1], 2)]);
    assert_eq!(changes.draw.unwrap().seed.0, 2);
}

#[test]
fn only_arithmetic_that_was_measured_within_the_tolerance_is_accepted() {
    let mut unmeasured = drifted(1, 0.1);
    unmeasured.renders[0].measured = frames([]);
    let strict = Changes { tolerance: None, ..drifted(1, 0.0) };
    for changes in [drifted(1, 0.6), drifted(2, 0.1), unmeasured, strict] {
        assert!(!changes.are_tolerated() && !changes.are_acceptable());
        assert_eq!(outcome_for_runs(&changes, [false; 2]), (GateOutcome::Drifted, Exit::Failed));
    }
    assert!(drifted(1, 0.5).are_tolerated() && !same().are_tolerated());
    for (changes, outcome) in
        [(drifted(1, 0.5), GateOutcome::Tolerated), (same(), GateOutcome::Same)]
    {
        assert_eq!(outcome_for_runs(&changes, [false; 2]), (outcome, Exit::Passed));
        assert_eq!(outcome_for_runs(&changes, [false, true]), (GateOutcome::Refused, Exit::Failed));
    }
}

#[test]
fn a_run_varies_if_its_outputs_or_any_frames_verdict_say_so() {
    assert!(!run_varies(1, &[Verdict::SeedSensitive, Verdict::SeedIgnored]));
    assert!(run_varies(2, &[]));
    assert!(run_varies(1, &[Verdict::SeedLeaky]) && run_varies(1, &[Verdict::Nondeterministic]));
}

#[test]
fn each_setting_that_differs_is_listed() {
    let before = json!({"arguments": {"steps": "4"}, "packages": {"a": "1", "b": "1", "c": "1"}});
    let after = json!({"target": "u", "packages": {"a": "1", "b": "2", "d": "1"}});
    let changes = Changes::between(&snapshot(&[], before), &snapshot(&[], after), None);
    let listed = changes.environment.iter().map(|it| (&*it.name, it.is_lone_package()));
    let expected = [("target", false), ("steps", false), ("b", false), ("c", true), ("d", true)];
    assert_eq!(Vec::from_iter(listed), expected);
}

#[test]
fn a_portable_snapshot_has_no_paths_or_line_numbers() {
    let mut placed = render(1, &[0], 1);
    placed["draw"][0]["sites"] = json!([site(3)]);
    let [placed, plain] = [placed, render(1, &[0], 1)].map(|it| snapshot(&[it], json!({})));
    assert_ne!(placed, plain);
    assert_eq!(placed.portable(), plain);
}
