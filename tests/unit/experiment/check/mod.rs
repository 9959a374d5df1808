//! The experiment against invented renderers, whose right answers are known from their wiring.

mod server;
mod simulation;
mod warm;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rayon::prelude::*;

use self::simulation::{Kind, Mask, Simulator, WiredDraw, WiredStream, Wiring};
use super::check;
use crate::base::{Exit, Result, Seeds};
use crate::experiment::probe::CheckDesign;
use crate::experiment::{EvidenceSource, drive};
use crate::frames::Distance;
use crate::judge::{Code, Level, Verdict, diagnose};
use crate::report::tests::verdict_in_words;
use crate::trace::{Origin, SourceKey, Trace};
use crate::trial::{Spec, Trial};

struct Answer {
    verdict: Verdict,
    frames: Vec<Verdict>,
    culprits: Vec<(Origin, SourceKey)>,
    errors: Vec<Code>,
    codes: Vec<Code>,
    renders: usize,
    loads: usize,
    /// Each trial in words, with its process.
    trials: Vec<String>,
}

fn usual_design() -> CheckDesign {
    CheckDesign {
        is_server: false,
        is_workflow: false,
        concurrent: None,
        has_seed: true,
        injects_seed: false,
        locate: false,
        seeds: Seeds::default(),
        repeats: 2,
        repeat_both: false,
        thorough: false,
        can_call_twice: true,
        ranks: None,
    }
}

fn probe(source: &mut impl EvidenceSource, thorough: bool) -> Answer {
    probe_with(source, CheckDesign { thorough, ..usual_design() })
}

fn probe_with(source: &mut impl EvidenceSource, design: CheckDesign) -> Answer {
    let answer = drive(source, |evidence| {
        let facts = check(evidence, &design)?;
        let findings = diagnose(&facts);
        let errors = findings.iter().filter(|it| it.level == Level::Error);
        assert!(!verdict_in_words(&facts).is_empty());
        Ok(Answer {
            verdict: Verdict::of(&facts),
            frames: (0..facts.frames.count).map(|frame| Verdict::of_frame(&facts, frame)).collect(),
            culprits: facts
                .draws
                .culprits
                .iter()
                .filter(|it| it.alone)
                .map(|it| (it.origin, it.source().key))
                .collect(),
            errors: errors.map(|finding| finding.code).collect(),
            codes: findings.iter().map(|finding| finding.code).collect(),
            renders: evidence.trials().len(),
            trials: Vec::from_iter(
                evidence.trials().iter().map(|it| format!("{}: {}", it.turn.load, it.spec)),
            ),
            loads: evidence.trials().iter().map(|trial| trial.turn.load).max().unwrap(),
        })
    });
    answer.unwrap().0
}

fn mask(usually_empty: u32) -> impl Strategy<Value = Mask> {
    prop_oneof![usually_empty => Just(0), 2 => Just(Mask::MAX), 3 => any::<Mask>()]
}

fn draw() -> impl Strategy<Value = WiredDraw> {
    let kind = prop_oneof![
        Just(Kind::Tensor),
        (2..5_u64).prop_map(Kind::Choice),
        (3..7_u64).prop_map(Kind::Second),
        any::<bool>().prop_map(|low| Kind::Blink { low }),
    ];
    (kind, mask(4)).prop_map(|(kind, reaches)| WiredDraw { kind, reaches })
}

/// One in four is a draw that is not taken for noise.
fn any_draw() -> impl Strategy<Value = WiredDraw> {
    let bare = any::<bool>().prop_map(|is_applied| Kind::Bare { is_applied });
    let kind = prop_oneof![Just(Kind::Weights), bare, Just(Kind::Setup)];
    let set_aside = (kind, mask(4)).prop_map(|(kind, reaches)| WiredDraw { kind, reaches });
    prop_oneof![3 => draw(), 1 => set_aside]
}

fn wiring() -> impl Strategy<Value = Wiring> {
    let base = prop_oneof![3 => Just(Origin::Seeded), 2 => Just(Origin::Fixed), 1 => Just(Origin::Unseeded)];
    let parent = proptest::option::weighted(0.4, any::<prop::sample::Index>());
    let branch = proptest::option::weighted(0.15, (0..2_u64, draw()));
    let streams = vec((base, parent, vec(any_draw(), 1..4), branch), 0..6).prop_map(|streams| {
        let numbered = streams.into_iter().enumerate();
        Vec::from_iter(numbered.map(|(index, (base, parent, mut draws, branch))| {
            let parent = parent.filter(|_| index > 0).map(|it| it.index(index));
            // Weights whose seed comes from noise are as much the one as the other.
            for draw in draws.iter_mut().filter(|it| parent.is_some() && it.kind.is_weights()) {
                draw.kind = Kind::Tensor;
            }
            WiredStream { base, parent, draws, branch }
        }))
    });
    let program = proptest::option::weighted(0.1, mask(4));
    (1..=4_usize, streams, mask(60), mask(60), program).prop_map(
        |(frames, streams, stamped, racy, program)| Wiring {
            frames,
            streams,
            stamped,
            racy,
            program,
            ..Wiring::default()
        },
    )
}

fn truth(wiring: &Wiring) -> Vec<Verdict> {
    (0..wiring.frames).map(|frame| wiring.verdict_of(frame)).collect()
}

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1234),
        failure_persistence: None,
        cases: std::env::var("PROPTEST_CASES").map_or(3000, |cases| cases.parse().unwrap()),
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_frame_gets_the_verdict_that_its_wiring_implies(
        wiring in wiring(), entropy: u64, thorough in proptest::bool::weighted(0.2),
    ) {
        let answer = probe(&mut Simulator::new(&wiring, entropy), thorough);
        prop_assert_eq!(&answer.frames, &truth(&wiring));
        let has_fault = answer.errors.iter().any(|&code| code != Code::FixedNoise);
        prop_assert_eq!(has_fault, answer.verdict.exit() == Exit::Failed, "{:?}", answer.errors);
        let mut undrawn = (0..wiring.frames).filter(|&frame| !wiring.is_reached(frame, |it, _| it.seed));
        if answer.errors.contains(&Code::FixedNoise) {
            prop_assert!(undrawn.next().is_some());
        } else if answer.verdict.passes() && wiring.program.is_none() && wiring.streams.iter().all(|it| it.branch.is_none()) {
            prop_assert!(!undrawn.any(|frame| wiring.is_reached(frame, |it, kind| it.fixed && kind.role() == "noise")));
        }
        for (origin, key) in answer.culprits {
            let (stream, draw) = simulation::place_of(key);
            let wired = &wiring.streams[stream];
            let reaches = wired.draws.get(draw).or(wired.branch.as_ref().map(|it| &it.1)).unwrap().reaches;
            let is_parent = draw == 0 && wiring.streams.iter().any(|it| it.parent == Some(stream));
            prop_assert!(reaches != 0 || is_parent, "{key:?} is innocent");
            prop_assert!(origin != Origin::Unseeded || wiring.causes_of_stream(stream).unseeded);
        }
    }

    #[test]
    fn a_safety_checker_never_turns_a_fault_into_a_pass(wiring in wiring(), entropy: u64) {
        let censored = Wiring { censors_one_in: Some(4), ..wiring };
        let answer = probe(&mut Simulator::new(&censored, entropy), false);
        if answer.verdict.passes() {
            prop_assert!(truth(&censored).into_iter().all(|it| it.exit() != Exit::Failed));
        }
    }
}

fn one_draw(base: Origin, reaches: Mask) -> WiredStream {
    let draws = vec![WiredDraw { kind: Kind::Tensor, reaches }];
    WiredStream { base, parent: None, draws, branch: None }
}

fn of_streams(streams: Vec<WiredStream>) -> Wiring {
    Wiring { frames: 4, streams, ..Wiring::default() }
}

#[test]
fn invented_renderers_cover_every_verdict() {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let mut invent = || truth(&wiring().new_tree(&mut runner).unwrap().current()).into_iter().max();
    let verdicts: Vec<_> = (0..1000).filter_map(|_| invent()).collect();
    for verdict in Verdict::all() {
        assert!(verdicts.iter().filter(|&&it| it == verdict).count() >= 20, "{verdict}");
    }
}

#[test]
fn a_plainly_sound_renderer_costs_three_renders() {
    for streams in [vec![], vec![one_draw(Origin::Seeded, Mask::MAX); 3]] {
        let answer = probe(&mut Simulator::new(&of_streams(streams), 0), false);
        assert!(answer.verdict.passes());
        assert_eq!(answer.renders, 3);
    }
}

#[test]
fn one_culprit_among_64_is_found_by_halving() {
    let mut stream = one_draw(Origin::Fixed, 0);
    stream.draws.resize(64, stream.draws[0]);
    stream.draws[41].reaches = Mask::MAX;
    let answer = probe(&mut Simulator::new(&of_streams(vec![stream]), 0), false);
    assert_eq!(
        Vec::from_iter(answer.culprits.iter().map(|it| simulation::place_of(it.1))),
        [(0, 41)]
    );
    assert_eq!(answer.renders, 4 + 6);
}

fn renders_for(streams: Vec<WiredStream>) -> impl Iterator<Item = (Verdict, usize, usize)> {
    (0..100).map(move |entropy| {
        let answer = probe(&mut Simulator::new(&of_streams(streams.clone()), entropy), false);
        (answer.verdict, answer.errors.len(), answer.renders)
    })
}

fn of_draws(base: Origin, draws: impl IntoIterator<Item = (Kind, Mask)>) -> WiredStream {
    let draws = draws.into_iter().map(|(kind, reaches)| WiredDraw { kind, reaches }).collect();
    WiredStream { base, parent: None, draws, branch: None }
}

#[test]
fn a_harmless_draw_or_a_frame_that_the_seed_leaves_alone_costs_at_most_five_renders() {
    let (small, setup) = (Kind::Blink { low: true }, of_draws(Origin::Fixed, [(Kind::Setup, 0)]));
    let seeded = |reaches| of_draws(Origin::Seeded, [(Kind::Tensor, reaches), (small, 0)]);
    let harmless = |kind| of_draws(Origin::Unseeded, [(kind, 0)]);
    for streams in [
        vec![seeded(Mask::MAX), harmless(small)],
        vec![seeded(Mask::MAX), harmless(Kind::Tensor)],
        vec![seeded(0b1110)],
        vec![seeded(0), harmless(small)],
    ] {
        for (verdict, _, renders) in renders_for([streams, vec![setup.clone()]].concat()) {
            assert!(verdict.passes() && renders <= 5, "{verdict} in {renders}");
        }
    }
}

#[test]
fn one_fault_costs_at_most_eight_renders_in_a_sampler_and_twelve_in_a_model() {
    let one_of = |kind, count, guilty| {
        let draws = (0..count).map(|at| (kind, if at == guilty { Mask::MAX } else { 0 }));
        of_draws(Origin::Unseeded, draws)
    };
    let rare = of_draws(Origin::Unseeded, [(Kind::Blink { low: true }, Mask::MAX)]);
    let samplers =
        (1..=6).flat_map(|count| (0..count).map(move |it| one_of(Kind::Tensor, count, it)));
    let models = [0, 13, 31].map(|guilty| (one_of(Kind::Weights, 32, guilty), 12));
    for (faulty, most) in samplers.chain([rare]).map(|it| (it, 8)).chain(models) {
        let streams = vec![one_draw(Origin::Seeded, Mask::MAX), faulty];
        for (verdict, errors, renders) in renders_for(streams.clone()) {
            assert_eq!((verdict, errors), (Verdict::SeedLeaky, 1), "{streams:?}");
            assert!(renders <= most, "{renders} renders for {streams:?}");
        }
    }
}

#[test]
fn random_weights_get_a_note_and_any_other_set_aside_draw_in_the_frames_is_noise() {
    for (kind, verdict, code) in [
        (Kind::Weights, Verdict::Deterministic, Code::RandomWeights),
        (Kind::Bare { is_applied: true }, Verdict::Deterministic, Code::RandomWeights),
        (Kind::Bare { is_applied: false }, Verdict::SeedIgnored, Code::NeverApplied),
        (Kind::Setup, Verdict::SeedIgnored, Code::NeverApplied),
    ] {
        let draws = [(Kind::Weights, Mask::MAX), (Kind::Setup, 0), (kind, Mask::MAX)];
        let wiring = of_streams(vec![of_draws(Origin::Fixed, draws)]);
        let answer = probe(&mut Simulator::new(&wiring, 0), false);
        assert_eq!((answer.verdict, answer.codes), (verdict, vec![code]), "{kind:?}");
    }
}

#[test]
fn none_of_100_000_invented_renderers_gets_a_false_pass() {
    use proptest::strategy::ValueTree;
    let (mut runner, wirings) = (proptest::test_runner::TestRunner::deterministic(), wiring());
    let invented =
        Vec::from_iter((0..100_000).map(|_| wirings.new_tree(&mut runner).unwrap().current()));
    invented.par_iter().enumerate().for_each(|(entropy, wiring)| {
        let truth = truth(wiring);
        let has_fault = truth.iter().any(|verdict| verdict.exit() == Exit::Failed);
        if has_fault || !truth.iter().any(|verdict| verdict.passes()) {
            let answer = probe(&mut Simulator::new(wiring, entropy as u64), false);
            assert!(!answer.verdict.passes(), "{entropy}: {wiring:?}");
        }
    });
}

#[test]
fn a_generator_seeded_from_an_unseeded_draw_is_blamed_on_that_draw() {
    let child = WiredStream { parent: Some(0), ..one_draw(Origin::Seeded, Mask::MAX) };
    let wiring = of_streams(vec![one_draw(Origin::Unseeded, 0), child]);
    let answer = probe(&mut Simulator::new(&wiring, 0), false);
    assert_eq!(answer.verdict, Verdict::SeedLeaky);
    assert_eq!(
        Vec::from_iter(answer.culprits.iter().map(|it| simulation::place_of(it.1))),
        [(0, 0)]
    );
}

#[test]
fn an_output_that_is_always_blank_is_inconclusive_after_three_more_seeds() {
    let wiring = Wiring { censors_one_in: Some(1), ..of_streams(vec![]) };
    let answer = probe(&mut Simulator::new(&wiring, 0), false);
    assert_eq!((answer.verdict, answer.renders), (Verdict::Inconclusive, 4));
}

#[test]
fn a_seed_that_does_no_more_than_the_kernels_is_explained_only_if_there_is_noise() {
    for (streams, errors) in [
        (
            vec![one_draw(Origin::Fixed, Mask::MAX)],
            &[Code::NeverApplied, Code::KernelNondeterminism][..],
        ),
        (vec![one_draw(Origin::Fixed, 0)], &[Code::KernelNondeterminism]),
    ] {
        let wiring = Wiring { racy: Mask::MAX, ..of_streams(streams) };
        let answer = probe(&mut Simulator::new(&wiring, 0), false);
        assert_eq!((answer.verdict, &answer.errors[..]), (Verdict::Nondeterministic, errors));
    }
}

#[test]
fn repeats_that_are_close_by_luck_seldom_get_an_innocent_draw_blamed() {
    for origin in [Origin::Unseeded, Origin::Fixed] {
        let blamed = |reaches, checks| {
            let streams = vec![one_draw(Origin::Seeded, Mask::MAX), one_draw(origin, reaches)];
            let wiring =
                Wiring { frames: 1, racy: 1, has_scalar_noise: true, ..of_streams(streams) };
            let answers = (0..checks)
                .into_par_iter()
                .map(|it| probe(&mut Simulator::new(&wiring, it), false));
            answers.filter(|it| !it.culprits.is_empty()).count()
        };
        let (innocent, guilty) = (blamed(0, 20_000), blamed(1, 1000));
        println!("{origin}: an innocent draw is blamed in {innocent} of 20,000 checks");
        assert!(innocent < 20 && guilty == 1000, "{origin}: {innocent} and {guilty}");
    }
}

#[test]
fn noise_from_a_gpu_is_noted_and_passes() {
    let wiring = of_streams(vec![one_draw(Origin::Seeded, Mask::MAX)]);
    let on_gpu = |trial: &mut Trial| trial.trace.sources[0].device = "cuda:0".to_owned();
    let answer = probe(&mut Tampered(Simulator::new(&wiring, 0), on_gpu), false);
    assert_eq!((answer.codes, answer.errors), (vec![Code::DeviceRng], vec![]));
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

/// The verdict on a renderer that draws seeded noise and discards it, after `tamper`.
fn verdict_after(tamper: impl FnMut(&mut Trial)) -> Verdict {
    let wiring = of_streams(vec![one_draw(Origin::Seeded, 0)]);
    probe(&mut Tampered(Simulator::new(&wiring, 0), tamper), true).verdict
}

#[test]
fn missing_evidence_is_never_deterministic() {
    assert_eq!(verdict_after(|_| {}), Verdict::Deterministic);
    let tampers: [fn(&mut Trial); 5] = [
        |trial| trial.trace.seconds = trial.trace.seconds.filter(|_| trial.number != 2),
        |trial| trial.trace.gaps.push(trial.trace.streams[0].id),
        |trial| trial.trace.sources[0].altered = false,
        |trial| trial.frames.truncate(if trial.spec.watched { 4 } else { 3 }),
        |trial| {
            if trial.spec.repeat > 0 {
                let streams = trial.trace.streams.iter().map(|it| {
                    let (id, state) = (String::from(it.id), String::from(it.state));
                    format!(r#"{{"event":"stream","id":"{id}","generator":0,"name":"g","state":"{state}"}}"#)
                });
                let events = streams.collect::<String>() + "\n{\"event\":\"end\",\"seconds\":0}";
                trial.trace = Trace::read(events.as_bytes()).unwrap();
            }
        },
    ];
    for (index, tamper) in tampers.into_iter().enumerate() {
        assert_eq!(verdict_after(tamper), Verdict::Inconclusive, "tamper {index}");
    }
}
