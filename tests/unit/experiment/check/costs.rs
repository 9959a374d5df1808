//! How many renders and loads an answer takes. `docs/benchmarks.md` has these counts.

use super::wiring::{ALL, Kind, Mask, WiredStream, Wiring, of_draws, of_streams, one_draw};
use super::{Answer, fresh, warm};
use crate::base::Exit;
use crate::judge::Verdict;
use crate::trace::Origin::{Fixed, Seeded, Unseeded};

const BLINK: Kind = Kind::Blink { low: true };

fn loading_first(streams: Vec<WiredStream>) -> Wiring {
    Wiring { loading_streams: 1, loading_draws: 9, ..of_streams(streams) }
}

/// The answers of 20 checks of each kind.
fn answers(wiring: &Wiring) -> impl Iterator<Item = Answer> {
    (0..20).flat_map(|entropy| [fresh(wiring, entropy), warm(wiring, entropy)])
}

#[track_caller]
fn assert_passes_within(most: usize, wiring: &Wiring) {
    for answer in answers(wiring) {
        assert!(answer.exit == Exit::Passed && answer.renders <= most, "{wiring:?}: {answer:?}");
    }
}

#[test]
fn a_sound_renderer_costs_three_renders_and_two_loads() {
    let imports =
        || of_draws(Unseeded, [(Kind::SetupBlink, 0), (Kind::Setup, 0), (Kind::Weights, 0)]);
    let given_first_frame = of_draws(Seeded, [(Kind::Tensor, 0b1110), (BLINK, 0)]);
    for wiring in [
        of_streams(vec![]),
        of_streams(vec![one_draw(Seeded, ALL); 3]),
        loading_first(vec![imports(), one_draw(Seeded, ALL)]),
        loading_first(vec![imports(), given_first_frame]),
        Wiring { memory: Some(0), has_file: true, ..of_streams(vec![one_draw(Seeded, ALL)]) },
    ] {
        assert_passes_within(3, &wiring);
        assert_eq!(warm(&wiring, 0).loads, 2);
    }
}

#[test]
fn fixed_noise_or_discarded_noise_costs_one_more() {
    let mark = of_draws(Fixed, [(Kind::Mark, ALL)]);
    assert_passes_within(4, &of_streams(vec![one_draw(Seeded, ALL), mark.clone()]));
    assert_passes_within(4, &of_streams(vec![one_draw(Seeded, 0b1110), mark]));
    assert_passes_within(4, &of_streams(vec![one_draw(Seeded, ALL), one_draw(Unseeded, 0)]));
    let discarded = of_streams(vec![one_draw(Seeded, 0)]);
    assert_eq!((fresh(&discarded, 0).renders, warm(&discarded, 0).renders), (4, 5));
}

#[test]
fn a_harmless_choice_costs_two_more() {
    assert_passes_within(
        5,
        &of_streams(vec![one_draw(Seeded, ALL), of_draws(Unseeded, [(BLINK, 0)])]),
    );
}

fn one_guilty(kind: Kind, count: usize, guilty: usize) -> WiredStream {
    of_draws(Unseeded, (0..count).map(|at| (kind, if at == guilty { ALL } else { 0 as Mask })))
}

#[test]
fn a_leak_costs_six_renders_and_a_few_more_among_other_lines() {
    let samplers = (2..=6)
        .flat_map(|count| (0..count).map(move |it| (one_guilty(Kind::Tensor, count, it), 12)));
    let models = [0, 13, 31].map(|guilty| (one_guilty(Kind::Weights, 32, guilty), 19));
    let single = [Kind::Tensor, BLINK, Kind::Dust].map(|kind| (one_guilty(kind, 1, 0), 6));
    for (faulty, most) in samplers.chain(models).chain(single) {
        let wiring = of_streams(vec![one_draw(Seeded, ALL), faulty]);
        for answer in (0..20).map(|entropy| fresh(&wiring, entropy)) {
            assert_eq!(
                (answer.verdict, answer.errors.len()),
                (Verdict::SeedLeaky, 1),
                "{wiring:?}"
            );
            assert!(answer.renders <= most, "{wiring:?}: {answer:?}");
        }
    }
}

#[test]
fn one_culprit_among_64_is_found_by_halving() {
    let stream = WiredStream { base: Fixed, ..one_guilty(Kind::Tensor, 64, 41) };
    let answer = fresh(&of_streams(vec![stream]), 0);
    assert_eq!((answer.culprits, answer.renders), (vec![(Fixed, (0, 41), true)], 4 + 8));
}

#[test]
fn a_fault_in_a_call_takes_two_loads_and_one_in_the_loading_three() {
    let idle = || of_draws(Unseeded, [(Kind::Weights, 0), (Kind::Setup, 0)]);
    for (loading, called, most) in [
        (idle(), vec![one_draw(Fixed, ALL)], 2),
        (idle(), vec![one_draw(Seeded, ALL), one_draw(Unseeded, ALL)], 2),
        (one_draw(Unseeded, ALL), vec![one_draw(Seeded, ALL)], 3),
        (of_draws(Unseeded, [(Kind::SetupBlink, ALL)]), vec![one_draw(Seeded, ALL)], 3),
        (of_draws(Unseeded, [(Kind::Weights, ALL); 3]), vec![one_draw(Seeded, ALL)], 4),
        (one_draw(Fixed, ALL), vec![one_draw(Seeded, 0)], 3),
    ] {
        let wiring = loading_first([vec![loading], called].concat());
        for answer in (0..20).map(|entropy| warm(&wiring, entropy)) {
            assert_eq!(
                (answer.verdict, answer.culprits.len()),
                (wiring.verdict(), 1),
                "{wiring:?}"
            );
            assert!(answer.loads <= most, "{wiring:?}: {answer:?}");
        }
    }
    let answer = warm(&Wiring { racy: ALL, ..of_streams(vec![one_draw(Seeded, ALL)]) }, 0);
    assert_eq!((answer.verdict, answer.loads), (Verdict::Nondeterministic, 3));
}
