//! Whether `record` and `verify` pass, and whether they write.

use GateOutcome::*;
use Repeatability::{Steady, Unproved, Varies};
use Verdict::{SeedIgnored, SeedSensitive};

use super::drift::{drifted, same};
use super::invented::*;
use crate::facts::{Doubt, Facts};
use crate::judge::{
    Code, Finding, GateFacts, GateOutcome, GateRuling, Level, Policy, Refusal, Repeatability,
    Verdict,
};
use crate::trial::Trial;

#[test]
fn the_outcome_follows_from_the_drift_and_from_whether_the_renderer_repeats() {
    let (policy, doubt) = (Policy::default(), || Unproved(Doubt::UnequalDraws));
    let check = policy.rule(SeedSensitive, Vec::new());
    for (writes, changes, repeatability, outcome, code) in [
        (true, None, Steady, Recorded, 0),
        (true, None, Varies, Refused, 1),
        (true, None, doubt(), Refused, 4),
        (false, Some(same()), Steady, Same, 0),
        (false, Some(same()), Varies, Refused, 1),
        (false, Some(drifted(1, 0.1)), Steady, Tolerated, 0),
        (false, Some(drifted(1, 0.1)), doubt(), Refused, 4),
        (false, Some(drifted(2, 0.1)), Steady, Drifted, 1),
        (false, Some(drifted(2, 0.1)), doubt(), Drifted, 1),
        (true, Some(drifted(2, 0.1)), Steady, Updated, 0),
        (true, Some(drifted(2, 0.1)), Varies, Drifted, 1),
    ] {
        let facts = GateFacts { writes, earlier: None, repeatability, changes: changes.as_ref() };
        let gate = GateRuling::of(&facts, &check);
        assert_eq!((gate.outcome, gate.exit.code()), (outcome, code));
        assert_eq!(gate.writes_baseline(), writes && code == 0);
    }
}

#[test]
fn the_gate_fails_whenever_the_check_does_unless_that_is_expected() {
    let refusal = |verdict, earlier, policy: Policy, errors: &[Code]| {
        let errors = errors.iter().map(|&code| Finding::new(code, Level::Error, "")).collect();
        let facts = GateFacts { writes: true, earlier, repeatability: Steady, changes: None };
        GateRuling::of(&facts, &policy.rule(verdict, errors)).refusal
    };
    let (none, fails) = (Policy::default, Some(Refusal::CheckFails));
    assert_eq!(refusal(SeedIgnored, None, none(), &[]), fails);
    assert_eq!(refusal(SeedIgnored, Some(SeedIgnored), none(), &[]), fails);
    assert_eq!(
        refusal(SeedIgnored, None, Policy { expect: Some(SeedIgnored), ..none() }, &[]),
        None
    );
    assert_eq!(refusal(SeedSensitive, Some(SeedIgnored), none(), &[]), None);
    let anew = Some(Refusal::CheckFailsAnew(SeedIgnored));
    assert_eq!(refusal(SeedIgnored, Some(SeedSensitive), none(), &[]), anew);
    assert_eq!(refusal(SeedSensitive, None, none(), &[Code::ZeroSeed]), fails);
    let expecting = Policy { expect: Some(SeedSensitive), ..none() };
    assert_eq!(refusal(SeedIgnored, None, expecting, &[]), fails);
    assert_eq!(
        refusal(SeedIgnored, None, Policy { deny: vec![Code::WeakSeed], ..none() }, &[]),
        fails
    );
}

#[test]
fn a_baseline_needs_every_bit_of_both_seeds_to_repeat() {
    let (plain, mut other_zero, mut blank) = (trial([]), trial([]), trial([]));
    other_zero.frames[0].hash = hash(1);
    blank.frames[0].blank = true;
    let of = |change: fn(&mut Facts), repeat: &Trial| {
        Repeatability::of(&sound(&plain).edited(change), [vec![&plain], vec![&plain, repeat]])
    };
    assert_eq!(of(|_| {}, &plain), Steady);
    assert_eq!(of(|_| {}, &other_zero), Varies);
    assert_eq!(of(|it| it.frames.with_unseeded = frames([0]), &plain), Varies);
    assert_eq!(of(|_| {}, &blank), Unproved(Doubt::BlankBaselineSeed(blank.spec.seed)));
    assert_eq!(of(|it| it.gaps.doubts.push(Doubt::OneRank), &plain), Unproved(Doubt::OneRank));
}
