//! The experiment against invented renderers, whose right answers are known from their wiring.

mod costs;
mod faults;
mod properties;
mod server;
mod simulation;
mod stopping;
mod wiring;
mod workflow;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::simulation::Simulator;
use self::wiring::Wiring;
use super::check;
use crate::base::Exit;
use crate::experiment::probe::CheckDesign;
use crate::experiment::{EvidenceSource, drive};
use crate::facts::Ledger;
use crate::judge::{Code, Level, Policy, Verdict, judge};
use crate::report::tests::verdict_in_words;
use crate::trace::Origin;
use crate::trial::Reuse;

#[derive(Debug)]
struct Answer {
    verdict: Verdict,
    exit: Exit,
    frames: Vec<Verdict>,
    /// The origin and the place of each, and whether it is guilty alone.
    culprits: Vec<(Origin, (usize, usize), bool)>,
    errors: Vec<Code>,
    codes: Vec<Code>,
    share: Option<f64>,
    ledger: Ledger,
    renders: usize,
    loads: usize,
    /// Each trial in words, with its process.
    trials: Vec<String>,
}

fn usual_design() -> CheckDesign {
    CheckDesign {
        has_seed: true,
        repeats: 2,
        can_call_twice: true,
        can_hide_files: true,
        ..CheckDesign::default()
    }
}

fn fresh(wiring: &Wiring, entropy: u64) -> Answer {
    probe(&mut Simulator::new(wiring, entropy, Reuse::Fresh), usual_design())
}

fn warm(wiring: &Wiring, entropy: u64) -> Answer {
    probe(&mut Simulator::new(wiring, entropy, Reuse::Warm), usual_design())
}

fn probe(source: &mut impl EvidenceSource, design: CheckDesign) -> Answer {
    let answer = drive(source, |evidence| {
        let facts = check(evidence, &design)?;
        let ruling = judge(&facts, &Policy::default());
        let errors = ruling.findings.iter().filter(|it| it.level == Level::Error);
        let culprits = facts.draws.culprits.iter();
        let trials = evidence.trials().iter();
        assert!(!verdict_in_words(&facts).is_empty());
        Ok(Answer {
            verdict: ruling.verdict,
            exit: ruling.exit,
            frames: (0..facts.frames.count).map(|frame| Verdict::of_frame(&facts, frame)).collect(),
            culprits: culprits
                .map(|it| (it.origin, simulation::place_of(it.source().key), it.alone))
                .collect(),
            errors: errors.map(|finding| finding.code).collect(),
            codes: ruling.findings.iter().map(|finding| finding.code).collect(),
            share: facts.frames.seed_share,
            ledger: facts.ledger.clone(),
            renders: trials.len(),
            loads: trials.clone().map(|trial| trial.turn.load).max().unwrap(),
            trials: trials.map(|it| format!("{}: {}", it.turn.load, it.spec)).collect(),
        })
    });
    answer.unwrap().0
}

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1234),
        failure_persistence: None,
        cases: std::env::var("PROPTEST_CASES").map_or(1500, |cases| cases.parse().unwrap()),
        ..ProptestConfig::default()
    }
}
