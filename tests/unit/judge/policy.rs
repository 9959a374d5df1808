use Code::{FixedNoise, Overwritten, WrongGenerator, ZeroSeed};
use Verdict::{Deterministic, Inconclusive, SeedIgnored, SeedSensitive};

use crate::base::Exit;
use crate::judge::*;
use crate::protocol::Site;

fn finding(code: Code) -> Finding {
    let level = if code == FixedNoise { Level::Warning } else { Level::Error };
    let (file, function) = ("/app/models/vae.py".to_owned(), String::new());
    let site = Site {
        file,
        line: 12,
        column: None,
        function,
        text: None,
        library: false,
        has_generator: false,
        forwards_none: false,
    };
    Finding { site: Some(site), ..Finding::new(code, level, "") }
}

fn exit(settings: Policy, verdict: Verdict, found: &[Code]) -> u8 {
    let findings = found.iter().copied().map(finding).collect();
    settings.validated().unwrap().rule(verdict, findings).exit.code()
}

fn expecting(verdict: Verdict, findings: Option<&[Code]>) -> Policy {
    let findings = findings.map(<[Code]>::to_vec);
    Policy { expect: Some(verdict), findings, ..Policy::default() }
}

fn allowing(waiver: &str) -> Policy {
    Policy { allow: vec![waiver.parse().unwrap()], ..Policy::default() }
}

#[test]
fn an_expected_fault_passes_and_any_other_verdict_does_not() {
    assert_eq!(exit(expecting(SeedIgnored, None), SeedIgnored, &[Overwritten]), 0);
    assert_eq!(exit(expecting(SeedSensitive, None), Deterministic, &[]), 1);
    assert_eq!(exit(expecting(SeedSensitive, None), Inconclusive, &[]), 4);
    assert_eq!(exit(expecting(Inconclusive, None), Inconclusive, &[]), 0);
}

#[test]
fn expecting_a_pass_does_not_hide_an_error() {
    assert_eq!(exit(expecting(SeedSensitive, None), SeedSensitive, &[ZeroSeed]), 1);
    assert_eq!(exit(expecting(SeedSensitive, Some(&[ZeroSeed])), SeedSensitive, &[ZeroSeed]), 0);
}

#[test]
fn listed_findings_must_be_found_and_other_errors_must_not() {
    let listed = || expecting(SeedIgnored, Some(&[Overwritten]));
    assert_eq!(exit(listed(), SeedIgnored, &[Overwritten, FixedNoise]), 0);
    assert_eq!(exit(listed(), SeedIgnored, &[]), 1);
    assert_eq!(exit(listed(), SeedIgnored, &[Overwritten, WrongGenerator]), 1);
}

#[test]
fn a_denied_warning_fails_whatever_is_expected() {
    for verdict in [SeedSensitive, SeedIgnored] {
        let denied = Policy { deny: vec![FixedNoise], ..expecting(verdict, None) };
        assert_eq!(exit(denied, verdict, &[FixedNoise]), 1);
    }
}

#[test]
fn a_waiver_covers_its_own_line_and_never_the_verdict() {
    for (waiver, code) in [
        ("zero-seed", 0),
        ("zero-seed@vae.py:12", 0),
        ("zero-seed@../models/vae.py:12", 0),
        ("zero-seed@vae.py:13", 1),
        ("zero-seed@ae.py:12", 1),
        ("call-order", 1),
    ] {
        assert_eq!(exit(allowing(waiver), SeedSensitive, &[ZeroSeed]), code, "{waiver}");
    }
    assert_eq!(exit(allowing("overwritten"), SeedIgnored, &[Overwritten]), 1);
}

fn denying(code: Code) -> Policy {
    Policy { deny: vec![code], ..Policy::default() }
}

#[test]
fn an_inconclusive_verdict_fails_where_there_is_an_error() {
    assert_eq!(exit(Policy::default(), Inconclusive, &[]), 4);
    assert_eq!(exit(Policy::default(), Inconclusive, &[ZeroSeed]), 1);
    assert_eq!(exit(expecting(Inconclusive, Some(&[ZeroSeed])), Inconclusive, &[]), 1);
}

#[test]
fn a_waiver_covers_a_caller_and_a_helpers_draw_and_no_other_related_line() {
    let site = |line| Site { line, ..finding(ZeroSeed).site.unwrap() };
    let found = Finding { called_from: vec![site(20)], ..finding(ZeroSeed) }
        .see_site(Some(&site(30)), HELPERS_DRAW)
        .see_site(Some(&site(40)), "seeded here");
    let is_waived = |line| {
        let policy = allowing(&format!("zero-seed@vae.py:{line}"));
        policy.rule(SeedSensitive, vec![found.clone()]).allowed.len() == 1
    };
    assert_eq!([12, 20, 30, 40].map(is_waived), [true, true, true, false]);
}

#[test]
fn a_waiver_is_stored_as_it_was_typed_and_a_malformed_one_is_refused() {
    for text in ["zero-seed", "zero-seed@models/vae.py:12"] {
        assert_eq!(String::from(Waiver::try_from(text.to_owned()).unwrap()), text);
    }
    for text in ["zero-sed", "zero-seed@vae.py", "zero-seed@..:12", "zero-seed@vae.py:x"] {
        assert!(text.parse::<Waiver>().is_err(), "{text}");
    }
}

#[test]
fn a_policy_that_contradicts_itself_is_refused() {
    let is_valid = |waiver| Policy { deny: vec![ZeroSeed], ..allowing(waiver) }.validated().is_ok();
    assert_eq!(["zero-seed", "zero-seed@a.py:1", "call-order"].map(is_valid), [false, true, true]);
    assert!(Policy { findings: Some(vec![]), ..Policy::default() }.validated().is_err());
}

#[test]
fn a_policy_is_empty_only_without_any_option() {
    assert!(Policy::default().is_empty());
    for policy in [allowing("zero-seed"), denying(ZeroSeed), expecting(SeedIgnored, None)] {
        assert!(!policy.is_empty());
    }
}

#[test]
fn a_probes_listed_findings_hold_only_for_the_verdict_that_it_expects() {
    let listed = |own: Policy| own.or(expecting(SeedIgnored, Some(&[Overwritten]))).findings;
    assert_eq!(listed(Policy::default()), Some(vec![Overwritten]));
    assert_eq!(listed(expecting(SeedIgnored, None)), Some(vec![Overwritten]));
    assert_eq!(listed(expecting(SeedSensitive, None)), None);
}

#[test]
fn new_options_win_over_those_of_the_run_and_keep_the_rest() {
    let code = |new: Policy, old| exit(new.over(old), SeedSensitive, &[FixedNoise, ZeroSeed]);
    assert_eq!(code(denying(ZeroSeed), allowing("zero-seed")), 1);
    assert_eq!(code(allowing("zero-seed"), denying(ZeroSeed)), 0);
    assert_eq!(code(allowing("zero-seed"), denying(FixedNoise)), 1);
    assert_eq!(code(denying(Overwritten), allowing("zero-seed")), 0);
}

#[test]
fn amending_a_stored_ruling_exits_as_ruling_with_both_policies_would() {
    let listing = |codes| expecting(SeedIgnored, Some(codes));
    let earlier = [
        Policy::default(),
        allowing("overwritten"),
        expecting(SeedIgnored, None),
        expecting(SeedSensitive, None),
        listing(&[Overwritten]),
        listing(&[WrongGenerator]),
        listing(&[Overwritten, ZeroSeed]),
    ];
    let later = [
        Policy::default(),
        allowing("fixed-noise"),
        denying(FixedNoise),
        expecting(SeedIgnored, None),
        expecting(SeedSensitive, None),
    ];
    let found = || vec![finding(Overwritten), finding(FixedNoise)];
    for (old, new) in earlier.iter().flat_map(|old| later.iter().map(move |new| (old, new))) {
        for verdict in [SeedIgnored, SeedSensitive] {
            let stored = old.rule(verdict, found());
            let afresh = new.clone().over(old.clone()).rule(verdict, found());
            let implied = Policy::implied_by(&stored, &new.deny);
            assert_eq!(
                implied.is_none(),
                old.expect == Some(verdict) && stored.exit != Exit::Passed
            );
            for policy in implied.into_iter().chain([old.clone()]) {
                let amended = new.clone().over(policy).amend(stored.clone());
                let [amended, afresh] =
                    [&amended, &afresh].map(|it| (it.exit, &it.unmet, it.allowed.len()));
                assert_eq!(amended, afresh, "{verdict}: {old:?}, then {new:?}");
            }
        }
    }
}

#[test]
fn an_error_that_was_foreseen_or_waived_fails_once_it_is_denied() {
    for old in [expecting(SeedIgnored, None), allowing("overwritten")] {
        let stored = old.rule(SeedIgnored, vec![finding(Overwritten)]);
        let implied = Policy::implied_by(&stored, &[Overwritten]).unwrap();
        let amended = denying(Overwritten).over(implied).amend(stored);
        assert_eq!((amended.exit, amended.findings.len()), (Exit::Failed, 1));
    }
}

#[test]
fn an_unmet_expectation_names_what_is_missing_and_what_is_extra() {
    let policy = expecting(SeedIgnored, Some(&[Overwritten]));
    let unmet = policy.rule(SeedIgnored, vec![finding(ZeroSeed)]).unmet;
    let words = ["expected overwritten, which was not found", "did not expect the error zero-seed"];
    assert_eq!(unmet, words);
}

#[test]
fn that_another_gpu_gives_other_noise_is_said_only_for_a_baseline_or_if_asked() {
    let says_it = |policy: Policy| {
        !policy.rule(Verdict::SeedSensitive, vec![finding(Code::DeviceRng)]).findings.is_empty()
    };
    assert!(!says_it(Policy::default()));
    assert!(says_it(Policy::default().over(Policy { records: true, ..Policy::default() })));
    assert!(says_it(denying(Code::DeviceRng)));
    assert!(says_it(expecting(Verdict::SeedSensitive, Some(&[Code::DeviceRng]))));
}
