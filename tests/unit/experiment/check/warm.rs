//! Warm trials against invented renderers that draw while loading, and that keep state.

use proptest::prelude::*;

use super::simulation::{Keeps, Kind, Mask, Simulator, Wiring};
use super::{Answer, config, mask, of_draws, of_streams, one_draw, probe, truth, wiring};
use crate::base::Exit;
use crate::judge::{Code, Verdict};
use crate::trace::Origin;

fn warm(wiring: &Wiring, entropy: u64) -> Answer {
    probe(&mut Simulator::warm(wiring, entropy), false)
}

fn with_loading() -> impl Strategy<Value = Wiring> {
    (wiring(), 0..3_usize, 0..3_usize, any::<bool>()).prop_map(
        |(wiring, loading_streams, loading_draws, shows_entropy)| Wiring {
            loading_streams,
            loading_draws,
            shows_entropy,
            ..wiring
        },
    )
}

pub fn with_state() -> impl Strategy<Value = Wiring> {
    let keeps = prop_oneof![
        (mask(0), 1..5_usize).prop_map(|(frames, from)| Keeps::Count { frames, from }),
        mask(0).prop_map(Keeps::Result),
        Just(Keeps::Noise),
        Just(Keeps::Generator),
    ];
    (with_loading(), keeps).prop_map(|(mut wiring, keeps)| {
        // Behind a kept result, a small draw is tried at only one point: the manual has that limit.
        for stream in wiring.streams.iter_mut().filter(|_| matches!(keeps, Keeps::Result(_))) {
            let draws = stream.draws.iter_mut().chain(stream.branch.iter_mut().map(|it| &mut it.1));
            draws.filter(|it| !it.kind.is_large()).for_each(|it| it.kind = Kind::Tensor);
        }
        Wiring { keeps: Some(keeps), ..wiring }
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_warm_check_gives_the_verdict_that_the_wiring_implies(
        wiring in with_loading(), entropy: u64, thorough in proptest::bool::weighted(0.2),
    ) {
        let answer = probe(&mut Simulator::warm(&wiring, entropy), thorough);
        let truth = truth(&wiring);
        // Once an unseeded draw from the loading is guilty, no load is spent on its other frames.
        let is_loose = |it| wiring.begins_while_loading(it) && wiring.causes_of_stream(it).unseeded;
        if !(0..wiring.streams.len()).any(is_loose) {
            prop_assert_eq!(&answer.frames, &truth, "{:?}", answer.trials);
        }
        let has_fault = truth.iter().any(|it| it.exit() == Exit::Failed);
        prop_assert_eq!(has_fault, answer.verdict.exit() == Exit::Failed, "{:?}", answer.trials);
 if !(0..wiring.streams.len()).any(|it| wiring.begins_while_loading(it)) {
            prop_assert!(!answer.codes.contains(&Code::CallOrder));
        }
    }

    #[test]
    fn kept_state_turns_no_fault_into_a_pass_and_no_pass_into_a_fault(
        wiring in with_state(), entropy: u64,
    ) {
        let has_fault = truth(&wiring).iter().any(|it| it.exit() == Exit::Failed);
        let answer = warm(&wiring, entropy);
prop_assert_eq!(has_fault, answer.verdict.exit() == Exit::Failed, "{:?}", answer.trials);
    }
}

#[test]
fn a_verdict_takes_two_loads_or_three_where_a_draw_from_the_loading_is_guilty() {
    use Origin::{Fixed, Seeded, Unseeded};
    use Verdict::{Deterministic, SeedIgnored, SeedLeaky, SeedSensitive};
    let (all, rare) = (Mask::MAX, Kind::Blink { low: true });
    // Each has one stream that draws once while loading, and one that begins in each call.
    for (loading, called, verdict, most) in [
        (of_draws(Unseeded, [(Kind::Weights, 0)]), one_draw(Seeded, all), SeedSensitive, 2),
        (of_draws(Unseeded, [(Kind::Setup, 0)]), one_draw(Seeded, 0), Deterministic, 2),
        (of_draws(Unseeded, [(Kind::Setup, 0)]), one_draw(Fixed, all), SeedIgnored, 2),
        (
            of_draws(Unseeded, [(Kind::Setup, 0), (Kind::Tensor, all)]),
            one_draw(Seeded, all),
            SeedLeaky,
            2,
        ),
        (
            of_draws(Fixed, [(Kind::Weights, all), (Kind::Tensor, all)]),
            one_draw(Seeded, 0),
            SeedIgnored,
            2,
        ),
        (one_draw(Unseeded, all), one_draw(Seeded, all), SeedLeaky, 3),
        (of_draws(Unseeded, [(rare, all)]), one_draw(Seeded, all), SeedLeaky, 3),
        (of_draws(Unseeded, [(Kind::Weights, all)]), one_draw(Seeded, all), SeedLeaky, 3),
        (one_draw(Fixed, all), one_draw(Seeded, 0), SeedIgnored, 3),
    ] {
        let wiring = of_streams(vec![loading, called]);
        let wiring = Wiring { loading_streams: 1, loading_draws: 1, shows_entropy: true, ..wiring };
        for answer in (0..50).map(|entropy| warm(&wiring, entropy)) {
            assert_eq!(answer.verdict, verdict, "{wiring:?}");
            assert_eq!(answer.culprits.len(), usize::from(!verdict.passes()), "{wiring:?}");
            assert!(answer.loads <= most, "{wiring:?}: {:?}", answer.trials);
        }
    }
}

#[test]
fn a_plainly_sound_renderer_costs_five_renders_and_a_race_no_third_load() {
    let sound = of_streams(vec![one_draw(Origin::Seeded, Mask::MAX)]);
    let answer = warm(&sound, 0);
    assert_eq!((answer.renders, answer.loads, answer.codes), (5, 2, vec![]));
    let answer = warm(&Wiring { racy: Mask::MAX, ..sound }, 0);
    assert_eq!((answer.verdict, answer.loads), (Verdict::Nondeterministic, 2));
}

#[test]
fn each_kind_of_kept_state_is_a_warning_and_with_thorough_an_error() {
    let count = Keeps::Count { frames: 1, from: 1 };
    for keeps in [count, Keeps::Result(Mask::MAX), Keeps::Noise, Keeps::Generator] {
        let sound = of_streams(vec![one_draw(Origin::Seeded, Mask::MAX)]);
        let wiring = Wiring { keeps: Some(keeps), ..sound };
        for thorough in [false, true] {
            let answer = probe(&mut Simulator::warm(&wiring, 0), thorough);
            let found = (answer.verdict, answer.codes, answer.errors.len());
            assert_eq!(found, (Verdict::SeedSensitive, vec![Code::CallOrder], thorough.into()));
        }
    }
}

#[test]
fn none_of_30_000_invented_renderers_with_loading_or_state_gets_a_false_pass() {
    use proptest::strategy::ValueTree;
    use rayon::prelude::*;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let wirings = prop_oneof![with_loading(), with_state()];
    let invented = (0..30_000).map(|_| wirings.new_tree(&mut runner).unwrap().current());
    Vec::from_iter(invented).par_iter().enumerate().for_each(|(entropy, wiring)| {
        if truth(wiring).iter().any(|verdict| verdict.exit() == Exit::Failed) {
            let answer = warm(wiring, entropy as u64);
            assert!(!answer.verdict.passes(), "{entropy}: {wiring:?} {:?}", answer.trials);
        }
    });
}
