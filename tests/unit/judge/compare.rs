use std::rc::Rc;

use serde_json::json;

use super::CompareOutcome::*;
use super::*;
use crate::base::Seed;
use crate::facts::{Arithmetic, Contrast, GuiltyDraw, Item, Unproved, View, Why};
use crate::frames::FrameSet;

fn contrast(largest: f64) -> Contrast {
    let worst = json!({"looks_like": "noise", "largest": largest, "mean": 0, "rms": 0, "share": 1, "not_finite": 0});
    let (changed, measured) = (FrameSet::all(1), FrameSet::all(1));
    Contrast { changed, measured, worst: Some(serde_json::from_value(worst).unwrap()) }
}

fn pair(contrast: Contrast, cause: Option<Cause>) -> Pair {
    let view = || View { trial: Rc::default(), places: vec![0] };
    Pair {
        reference: view(),
        other: view(),
        item: Some(Item { number: 0, among: 2 }),
        contrast,
        cause,
    }
}

fn arithmetic(largest: f64, mixes: bool) -> Pair {
    let rest = Rest::Arithmetic(Box::new(Arithmetic {
        contrast: contrast(largest),
        mixes: Some(mixes),
        op: None,
    }));
    pair(contrast(largest), Some(Cause { culprit: None, with_loan: None, rest }))
}

fn noise() -> Pair {
    let (reference, other, forms, shifted_by, replaces, replays) = Default::default();
    let culprit = Some(GuiltyDraw {
        why: Why::Batch,
        start: 0,
        reference,
        other,
        forms,
        shifted_by,
        replaces,
        replays,
    });
    pair(contrast(0.5), Some(Cause { culprit, with_loan: None, rest: Rest::Nothing }))
}

/// With a tolerance of 1.
fn judged(facts: &Compared) -> (CompareOutcome, Option<Drift>) {
    let ruling = judge_comparison(facts, Some(1.0));
    (ruling.outcome, ruling.drift)
}

#[test]
fn only_small_arithmetic_in_every_pair_is_tolerated() {
    let equal = || pair(Contrast::default(), None);
    let rest = Rest::Unknown(Unproved::Unlendable);
    let unproved = pair(contrast(0.5), Some(Cause { culprit: None, with_loan: None, rest }));
    let mut unmeasured = arithmetic(0.5, false);
    unmeasured.contrast.measured = FrameSet::default();
    for (second, expected) in [
        (equal(), (Same, None)),
        (arithmetic(0.5, false), (Tolerated, Some(Drift::Arithmetic))),
        (arithmetic(2.0, false), (Differs, Some(Drift::Arithmetic))),
        (arithmetic(0.5, true), (Differs, Some(Drift::Arithmetic))),
        (unmeasured, (Differs, Some(Drift::Arithmetic))),
        (noise(), (Differs, Some(Drift::Noise))),
        (unproved, (Differs, Some(Drift::Unknown))),
    ] {
        assert_eq!(
            judged(&Compared { pairs: vec![equal(), second], ..Compared::default() }),
            expected
        );
    }
}

#[test]
fn an_obstacle_never_passes_and_hides_no_difference() {
    let blank = || Some(Obstacle::Blank(Rc::default()));
    let with = |obstacle, pairs| judged(&Compared { obstacle, pairs, ..Compared::default() }).0;
    assert_eq!(with(blank(), vec![arithmetic(0.5, false)]), Inconclusive);
    assert_eq!(with(blank(), vec![noise()]), Differs);
    assert_eq!(with(Some(Obstacle::Varies(noise().into())), vec![]), Unrepeatable);
}

#[test]
fn a_false_claim_fails_unless_it_is_one_seed_in_every_name() {
    for (is_in_name, is_shared, expected) in
        [(true, true, Same), (true, false, Mislabelled), (false, true, Mislabelled)]
    {
        let false_claims =
            vec![Claim { file: "1.png".into(), seed: Seed(1), is_in_name, is_shared }];
        assert_eq!(judged(&Compared { false_claims, ..Compared::default() }).0, expected);
    }
}
