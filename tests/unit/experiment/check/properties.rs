//! What must hold of every invented renderer.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rayon::prelude::*;

use super::simulation::{Simulator, place_of};
use super::wiring::{Keeps, Kind, Wiring, wiring, with_loading, with_state};
use super::{Answer, config, fresh, probe, usual_design, warm};
use crate::base::Exit;
use crate::experiment::check::experiment;
use crate::experiment::drive;
use crate::experiment::probe::CheckDesign;
use crate::facts::{Entry, Note, Status};
use crate::judge::{Code, Policy, Verdict, judge};
use crate::protocol::Id;
use crate::trace::Origin;
use crate::trial::Reuse;

/// Asserts that a fault fails, that nothing else does, and that a pass has a full ledger.
#[track_caller]
fn assert_right(wiring: &Wiring, answer: &Answer) {
    let truth = wiring.verdict();
    let context = || format!("should be {truth}: {answer:?}");
    assert_eq!(answer.verdict.exit(), truth.exit(), "{}", context());
    let has_fault =
        answer.errors.iter().any(|it| ![Code::FixedNoise, Code::CallOrder].contains(it));
    assert_eq!(has_fault, truth.exit() == Exit::Failed, "{}", context());
    for (frame, verdict) in answer.frames.iter().enumerate() {
        let is_sound = wiring.verdict_of(frame).exit() != Exit::Failed;
        assert!(verdict.exit() != Exit::Failed || !is_sound || wiring.racy != 0, "{}", context());
    }
    if answer.exit == Exit::Passed {
        let is_cleared = |it: &Entry| it.status == Status::Cleared && !it.trials.is_empty();
        assert!(answer.ledger.0.iter().all(is_cleared), "{}", context());
    }
}

fn any_reuse() -> impl Strategy<Value = Reuse> {
    prop_oneof![Just(Reuse::Fresh), Just(Reuse::Warm)]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_check_fails_if_the_wiring_has_a_fault_and_only_then(
        wiring in wiring(), entropy: u64, thorough in proptest::bool::weighted(0.1),
    ) {
        let design = CheckDesign { thorough, ..usual_design() };
        assert_right(&wiring, &probe(&mut Simulator::new(&wiring, entropy, Reuse::Fresh), design));
    }

    #[test]
    fn so_does_a_warm_one(wiring in with_loading(), entropy: u64) {
        let answer = warm(&wiring, entropy);
        assert_right(&wiring, &answer);
        let has_loading = (0..wiring.streams.len()).any(|it| wiring.begins_while_loading(it));
        prop_assert!(has_loading || !answer.codes.contains(&Code::CallOrder));
    }

    #[test]
    fn kept_state_changes_no_verdict(wiring in with_state(), entropy: u64) {
        let answer = warm(&wiring, entropy);
        prop_assert_eq!(answer.verdict.exit(), wiring.verdict().exit(), "{:?}", answer);
    }

    #[test]
    fn an_attached_check_passes_no_fault_and_fails_nothing_sound(
        wiring in prop_oneof![wiring(), with_state()], entropy: u64,
    ) {
        // What was drawn before such a check, and its hash seed, cannot be varied.
        // Nor can memory that only a first call's result shows.
        let memory = wiring.memory.filter(|_| !matches!(wiring.keeps, Some(Keeps::Result(_))));
        let mut wiring = Wiring { set: None, loading_streams: 0, memory, ..wiring };
        // Nor can what a library draws as the first call imports it.
        for stream in wiring.streams.iter_mut().filter(|_| wiring.keeps.is_some()) {
            stream.draws.iter_mut().filter(|it| it.kind.role() != "noise").for_each(|it| it.kind = Kind::Tensor);
        }
        let answer = probe(&mut Simulator::new(&wiring, entropy, Reuse::Attached), usual_design());
        match wiring.keeps {
            None => assert_right(&wiring, &answer),
            Some(_) => prop_assert!(wiring.verdict().passes() || answer.exit != Exit::Passed, "{:?}", answer),
        }
    }

    #[test]
    fn every_proof_is_a_trial_that_varied_its_lines_and_no_others(
        wiring in with_loading(), entropy: u64, reuse in any_reuse(),
    ) {
        drive(&mut Simulator::new(&wiring, entropy, reuse), |evidence| {
            let facts = experiment(evidence, &usual_design())?.facts();
            for culprit in &facts.draws.culprits {
                let [base, varied] = culprit.trials.map(|number| &evidence.trials()[number - 1]);
                let together = facts.draws.culprits.iter().filter(|it| it.trials == culprit.trials);
                let named = together.clone().flat_map(|it| &it.sources).map(|it| it.key);
                let draws = named.filter(|it| it.stream != Id::HASH_SEED).collect();
                let changed = varied.spec.perturbation.clone().map(|it| it.sources);
                assert_eq!(changed.unwrap_or_default(), draws);
                assert_eq!(together.count() == 1, culprit.alone);
                assert!(!base.matches(varied) || !culprit.files.is_empty());

                let key = culprit.source().key;
                if key.stream == Id::HASH_SEED {
                    assert!(wiring.set.is_some_and(|it| it != 0));
                    continue;
                }
                let (stream, draw) = place_of(key);
                let wired = &wiring.streams[stream];
                let reaches = wired.draws.get(draw).or(wired.branch.as_ref().map(|it| &it.1)).unwrap().reaches;
                let is_parent = draw == 0 && wiring.streams.iter().any(|it| it.parent == Some(stream));
                assert!(reaches != 0 || is_parent, "{key:?} is innocent");
                assert!(culprit.origin != Origin::Unseeded || wiring.causes_of_stream(stream).unseeded);
            }
            assert!(facts.memory.is_empty() || wiring.memory.is_some_and(|it| it != 0));
            Ok(())
        }).unwrap();
    }

    #[test]
    fn taking_effects_away_never_turns_a_failure_into_a_pass(
        wiring in with_loading(), entropy: u64, reuse in any_reuse(), kept: [u64; 8],
    ) {
        // A file's noise is no factor of the frames, so only a proof records it.
        let wiring = Wiring { has_file: false, ..wiring };
        drive(&mut Simulator::new(&wiring, entropy, reuse), |evidence| {
            for bits in kept {
                let mut lab = experiment(evidence, &usual_design())?;
                if Verdict::of(&lab.facts()).passes() {
                    break;
                }
                let mut place = 0;
                lab.notes.retain(|note| {
                    place += 1;
                    let is_of_trials = matches!(note, Note::Effect(_) | Note::Culprit(_) | Note::Memory(_) | Note::Share(_));
                    !is_of_trials || bits.rotate_right(place) & 3 != 0
                });
                assert_ne!(judge(&lab.facts(), &Policy::default()).exit, Exit::Passed, "{bits}");
            }
            Ok(())
        }).unwrap();
    }

    #[test]
    fn a_program_that_cannot_be_watched_never_turns_a_failure_into_a_pass(wiring in wiring(), entropy: u64) {
        let [watched, unwatched] = [None, Some(0)].map(|program| fresh(&Wiring { program, ..wiring.clone() }, entropy));
        prop_assert!(watched.exit == Exit::Passed || unwatched.exit != Exit::Passed);
    }

    #[test]
    fn a_safety_checker_never_turns_a_fault_into_a_pass(wiring in wiring(), entropy: u64) {
        let censored = Wiring { censors_one_in: Some(4), ..wiring };
        let answer = fresh(&censored, entropy);
        prop_assert!(answer.exit != Exit::Passed || censored.verdict().exit() != Exit::Failed, "{:?}", answer);
    }
}

fn invent(count: usize, wirings: impl Strategy<Value = Wiring>) -> Vec<Wiring> {
    let mut runner = TestRunner::deterministic();
    Vec::from_iter((0..count).map(|_| wirings.new_tree(&mut runner).unwrap().current()))
}

#[test]
fn invented_renderers_cover_every_verdict_and_kind_of_draw() {
    let wirings = invent(2000, wiring());
    for verdict in Verdict::all() {
        assert!(wirings.iter().filter(|it| it.verdict() == verdict).count() >= 20, "{verdict}");
    }
    let kinds = Vec::from_iter(
        wirings.iter().flat_map(|it| &it.streams).flat_map(|it| &it.draws).map(|it| it.kind),
    );
    assert!([Kind::Mark, Kind::Dust, Kind::SetupBlink].iter().all(|it| kinds.contains(it)));
}

/// `INVENTED` in the environment asks for more of them.
#[test]
fn no_invented_renderer_gets_a_false_pass() {
    let count = std::env::var("INVENTED").map_or(20_000, |count| count.parse().unwrap());
    let wirings = invent(count, prop_oneof![wiring(), with_loading(), with_state()]);
    wirings.par_iter().enumerate().filter(|it| !it.1.verdict().passes()).for_each(
        |(entropy, wiring)| {
            let is_warm = entropy % 2 == 0 || wiring.keeps.is_some();
            let answer =
                if is_warm { warm(wiring, entropy as u64) } else { fresh(wiring, entropy as u64) };
            assert_ne!(answer.exit, Exit::Passed, "{entropy}: {wiring:?} {answer:?}");
        },
    );
}
