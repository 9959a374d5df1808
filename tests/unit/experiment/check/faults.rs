//! Single renderers, each with the finding that it must get.

use rayon::prelude::*;

use super::simulation::Simulator;
use super::wiring::{
    ALL, FILE, Keeps, Kind, Stored, WiredDraw, WiredStream, Wiring, Zero, of_draws, of_streams,
    one_draw,
};
use super::{fresh, probe, usual_design, warm};
use crate::base::{Exit, Result};
use crate::experiment::EvidenceSource;
use crate::experiment::probe::CheckDesign;
use crate::facts::{FactorKind, Status};
use crate::frames::Distance;
use crate::judge::Verdict::*;
use crate::judge::{Code, Verdict};
use crate::trace::Origin::{Fixed, Seeded, Unseeded};
use crate::trace::Trace;
use crate::trial::{Reuse, Spec, Trial};

fn sound() -> Wiring {
    of_streams(vec![one_draw(Seeded, ALL)])
}

/// Asserts the verdict and the errors of 50 checks of each kind, so that luck has no part in them.
#[track_caller]
fn assert_answer(wiring: &Wiring, verdict: Verdict, errors: &[Code]) {
    for answer in (0..50).flat_map(|entropy| [fresh(wiring, entropy), warm(wiring, entropy)]) {
        assert_eq!((answer.verdict, &answer.errors[..]), (verdict, errors), "{answer:?}");
    }
}

#[test]
fn fixed_noise_is_an_error_where_the_seeds_share_is_below_one_half() {
    for (seeded, fixed, share, errors) in [(1, 3, 0.25, &[Code::FixedNoise][..]), (3, 1, 0.75, &[])]
    {
        let [seeded, fixed] =
            [(Seeded, seeded), (Fixed, fixed)].map(|it| vec![one_draw(it.0, ALL); it.1]);
        let wiring = of_streams([seeded, fixed].concat());
        assert_answer(&wiring, SeedSensitive, errors);
        assert!((fresh(&wiring, 0).share.unwrap() - share).abs() < 1e-9);
    }
    let shares = [sound(), of_streams(vec![one_draw(Fixed, ALL)]), of_streams(vec![])];
    assert_eq!(shares.map(|it| fresh(&it, 0).share), [Some(1.0), Some(0.0), None]);
}

#[test]
fn a_frame_that_the_seed_leaves_alone_may_have_a_mark_and_no_more() {
    let with = |kind| of_streams(vec![one_draw(Seeded, 0b1110), of_draws(Fixed, [(kind, 1)])]);
    assert_answer(&with(Kind::Mark), SeedSensitive, &[]);
    assert_answer(&with(Kind::Tensor), SeedIgnored, &[Code::WrongGenerator]);
    assert_answer(
        &of_streams(vec![of_draws(Fixed, [(Kind::Mark, ALL)])]),
        SeedIgnored,
        &[Code::NeverApplied],
    );
}

#[test]
fn a_seed_that_is_only_echoed_is_never_seed_sensitive() {
    let stamped = |streams, program| Wiring { stamped: ALL, program, ..of_streams(streams) };
    assert_answer(&stamped(vec![one_draw(Fixed, ALL)], None), SeedIgnored, &[Code::NeverApplied]);
    assert_answer(
        &stamped(vec![one_draw(Fixed, ALL)], Some(0)),
        SeedIgnored,
        &[Code::NeverApplied],
    );
    assert_answer(&stamped(vec![one_draw(Seeded, 0)], Some(ALL)), Inconclusive, &[]);
    assert_answer(&stamped(vec![], None), Deterministic, &[]);
    assert_answer(&stamped(vec![one_draw(Seeded, ALL)], None), SeedSensitive, &[]);
}

#[test]
fn a_filled_cache_is_told_from_a_file_that_is_only_read() {
    let stored = |stored| Wiring { stored: Some(stored), ..sound() };
    assert_answer(&stored(Stored::Cache), Inconclusive, &[Code::CachedOutput]);
    assert_answer(&stored(Stored::Approved), Deterministic, &[]);
}

#[test]
fn seed_zero_must_be_a_seed_like_any_other() {
    for zero in [Zero::NoSeed, Zero::Becomes(42)] {
        assert_answer(&Wiring { zero, ..sound() }, SeedSensitive, &[Code::ZeroSeed]);
    }
    let design =
        CheckDesign { random_seed: Some(0), seeds: "3,4".parse().unwrap(), ..usual_design() };
    let errors = |zero| {
        probe(&mut Simulator::new(&Wiring { zero, ..sound() }, 0, Reuse::Fresh), design).errors
    };
    assert_eq!((errors(Zero::NoSeed), errors(Zero::ASeed)), (vec![], vec![Code::FixedNoise]));
}

#[test]
fn what_two_renders_could_share_by_luck_is_always_found() {
    for kind in [Kind::SetupBlink, Kind::Dust, Kind::Second(5)] {
        for loading_streams in [0, 1] {
            let streams = vec![of_draws(Unseeded, [(kind, ALL)]), one_draw(Seeded, ALL)];
            let wiring = Wiring { loading_streams, loading_draws: 1, ..of_streams(streams) };
            assert_answer(&wiring, SeedLeaky, &[Code::UnseededDraw]);
        }
    }
    assert_answer(&Wiring { set: Some(ALL), ..sound() }, SeedLeaky, &[Code::UnseededDraw]);
    assert_answer(
        &Wiring { memory: Some(1), ..sound() },
        Nondeterministic,
        &[Code::UninitialisedMemory],
    );
}

#[test]
fn the_draws_in_a_branch_are_tested_whichever_end_opens_it() {
    for low in [true, false] {
        let gated = |gate, last| {
            let streams =
                vec![of_draws(gate, [(Kind::Blink { low }, 0)]), one_draw(Seeded, 0b1011), last];
            Wiring { is_gated: true, ..of_streams(streams) }
        };
        assert_answer(
            &gated(Unseeded, of_draws(Unseeded, [(Kind::Second(4), 0)])),
            SeedSensitive,
            &[],
        );
        assert_answer(&gated(Unseeded, one_draw(Fixed, 0)), SeedSensitive, &[]);
        assert_answer(&gated(Seeded, one_draw(Unseeded, 0b100)), SeedLeaky, &[Code::UnseededDraw]);
    }
}

#[test]
fn fixed_noise_that_only_the_surveyed_seed_draws_is_weighed_too() {
    let branch = Some((1, WiredDraw { kind: Kind::Tensor, reaches: ALL }));
    let wiring =
        of_streams(vec![one_draw(Seeded, ALL), WiredStream { branch, ..one_draw(Fixed, 0) }]);
    assert_eq!(fresh(&wiring, 0).culprits, [(Fixed, (1, 1), true)]);
}

#[test]
fn unseeded_noise_in_a_file_that_is_not_decoded_is_an_error() {
    let streams = vec![one_draw(Seeded, ALL), one_draw(Unseeded, FILE)];
    assert_answer(
        &Wiring { has_file: true, ..of_streams(streams) },
        SeedLeaky,
        &[Code::UnseededDraw],
    );
}

#[test]
fn two_draws_that_matter_only_together_are_not_each_called_guilty_alone() {
    let pair = of_draws(Unseeded, [(Kind::Tensor, 0), (Kind::Choice(2), 0), (Kind::Joint, ALL)]);
    // At their high ends both hold, and either one undoes that. A fixed pair may begin with neither.
    let alone = fresh(&of_streams(vec![one_draw(Seeded, ALL), pair.clone()]), 0).culprits;
    assert_eq!(alone, [(Unseeded, (1, 1), true), (Unseeded, (1, 2), true)]);
    let joint = (0..20).map(|idle| {
        let streams =
            [vec![one_draw(Fixed, 0); idle], vec![WiredStream { base: Fixed, ..pair.clone() }]];
        fresh(&of_streams(streams.concat()), 0).culprits
    });
    let joint = Vec::from_iter(joint.filter(|culprits| !culprits[0].2));
    assert!(
        !joint.is_empty()
            && joint.iter().all(|it| it.len() == 2 && it[0].1.1 == 1 && it[1].1.1 == 2)
    );
}

#[test]
fn each_kind_of_kept_state_is_an_error() {
    for keeps in
        [Keeps::Count { frames: 1, from: 1 }, Keeps::Result(ALL), Keeps::Noise, Keeps::Generator]
    {
        let answer = warm(&Wiring { keeps: Some(keeps), ..sound() }, 0);
        assert_eq!(
            (answer.verdict, &answer.errors[..]),
            (SeedSensitive, &[Code::CallOrder][..]),
            "{answer:?}"
        );
        let history = answer.ledger.0.iter().find(|it| it.factor == FactorKind::History);
        assert_eq!(history.unwrap().status, Status::Guilty);
    }
}

#[test]
fn random_weights_get_a_note_and_any_other_set_aside_draw_in_the_frames_is_noise() {
    for (kind, verdict, code) in [
        (Kind::Weights, Deterministic, Code::RandomWeights),
        (Kind::Bare { is_applied: true }, Deterministic, Code::RandomWeights),
        (Kind::Bare { is_applied: false }, SeedIgnored, Code::NeverApplied),
        (Kind::Setup, SeedIgnored, Code::NeverApplied),
    ] {
        let draws = [(Kind::Weights, ALL), (Kind::Setup, 0), (kind, ALL)];
        let answer = fresh(&of_streams(vec![of_draws(Fixed, draws)]), 0);
        assert_eq!((answer.verdict, answer.codes), (verdict, vec![code]), "{kind:?}");
    }
}

#[test]
fn a_generator_seeded_from_an_unseeded_draw_is_blamed_on_that_draw() {
    let child = WiredStream { parent: Some(0), ..one_draw(Seeded, ALL) };
    for shows_entropy in [true, false] {
        let wiring =
            Wiring { shows_entropy, ..of_streams(vec![one_draw(Unseeded, 0), child.clone()]) };
        let answer = fresh(&wiring, 0);
        assert_eq!((answer.verdict, answer.culprits), (SeedLeaky, vec![(Unseeded, (0, 0), true)]));
    }
}

#[test]
fn an_output_that_is_always_blank_is_inconclusive_after_three_more_seeds() {
    let answer = fresh(&Wiring { censors_one_in: Some(1), ..of_streams(vec![]) }, 0);
    assert_eq!((answer.verdict, answer.renders), (Inconclusive, 4));
}

#[test]
fn a_seed_that_does_no_more_than_the_kernels_is_explained_only_if_there_is_noise() {
    let racy = |reaches| Wiring { racy: ALL, ..of_streams(vec![one_draw(Fixed, reaches)]) };
    assert_answer(&racy(ALL), Nondeterministic, &[Code::NeverApplied, Code::KernelNondeterminism]);
    assert_answer(&racy(0), Nondeterministic, &[Code::KernelNondeterminism]);
}

#[test]
fn repeats_that_are_close_by_luck_seldom_get_an_innocent_draw_blamed() {
    for origin in [Unseeded, Fixed] {
        let blamed = |reaches, checks| {
            let streams = vec![one_draw(Seeded, ALL), one_draw(origin, reaches)];
            let wiring =
                Wiring { frames: 1, racy: 1, has_scalar_noise: true, ..of_streams(streams) };
            let answers = (0..checks).into_par_iter().map(|entropy| fresh(&wiring, entropy));
            answers.filter(|it| !it.culprits.is_empty()).count()
        };
        let (innocent, guilty) = (blamed(0, 5000), blamed(1, 500));
        println!("{origin}: an innocent draw is blamed in {innocent} of 5,000 checks");
        assert!(innocent <= 5 && guilty == 500, "{origin}: {innocent} and {guilty}");
    }
}

/// A simulator whose trials are altered after they have run.
struct Tampered<'w, F>(Simulator<'w>, F);

impl<F: FnMut(&mut Trial)> EvidenceSource for Tampered<'_, F> {
    fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial> {
        let mut trial = self.0.render(spec, later)?;
        self.1(&mut trial);
        Ok(trial)
    }

    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>> {
        self.0.distances(one, other)
    }
}

#[test]
fn noise_from_a_gpu_passes_with_no_finding() {
    let (wiring, on_gpu) =
        (sound(), |trial: &mut Trial| trial.trace.sources[1].device = "cuda:0".to_owned());
    let answer =
        probe(&mut Tampered(Simulator::new(&wiring, 0, Reuse::Fresh), on_gpu), usual_design());
    assert_eq!((answer.codes, answer.exit), (vec![], Exit::Passed));
}

#[test]
fn missing_evidence_is_never_deterministic() {
    let wiring = of_streams(vec![one_draw(Seeded, 0)]);
    let verdict_after = |tamper: fn(&mut Trial)| {
        let mut source = Tampered(Simulator::new(&wiring, 0, Reuse::Fresh), tamper);
        probe(&mut source, CheckDesign { thorough: true, ..usual_design() }).verdict
    };
    assert_eq!(verdict_after(|_| {}), Deterministic);
    let tampers: [fn(&mut Trial); 5] = [
        |trial| trial.trace.seconds = trial.trace.seconds.filter(|_| trial.number != 2),
        |trial| trial.trace.gaps.push(trial.trace.streams[1].id),
        |trial| trial.trace.sources[1].altered = false,
        |trial| trial.frames.truncate(if trial.spec.watched { 4 } else { 3 }),
        |trial| {
            if trial.spec.repeat > 0 {
                trial.trace = Trace::read(&br#"{"event":"end","seconds":0}"#[..]).unwrap();
            }
        },
    ];
    for (index, tamper) in tampers.into_iter().enumerate() {
        assert_eq!(verdict_after(tamper), Inconclusive, "tamper {index}");
    }
}
