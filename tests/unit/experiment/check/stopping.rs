//! What must hold of a check that is stopped, or that loses its process, at any trial.

use std::cell::RefCell;

use proptest::prelude::*;

use super::simulation::Simulator;
use super::wiring::{Keeps, Wiring, wiring, with_loading, with_state};
use super::{config, probe, usual_design};
use crate::base::{Exit, Result};
use crate::experiment::check::{check, check_so_far};
use crate::experiment::{EvidenceSource, drive};
use crate::facts::Stop;
use crate::frames::Distance;
use crate::judge::{Code, Level, Policy, Ruling, Verdict, judge};
use crate::report::tests::verdict_in_words;
use crate::trial::{Reuse, Spec, Trial};

/// The ruling after each number of renders that is too few, and then the whole check's.
fn rulings(wiring: &Wiring, entropy: u64, reuse: Reuse, policy: &Policy) -> (Vec<Ruling>, Ruling) {
    let stopped = RefCell::new(Vec::new());
    let whole = drive(&mut Simulator::new(wiring, entropy, reuse), |evidence| {
        let facts = check(evidence, &usual_design()).inspect_err(|_| {
            let Some(facts) = check_so_far(evidence, &usual_design(), Stop::MaxRenders) else {
                return;
            };
            assert!(verdict_in_words(&facts).contains("--max-renders"));
            stopped.borrow_mut().push(judge(&facts, policy));
        });
        Ok(judge(&facts?, policy))
    });
    (stopped.take(), whole.unwrap().0)
}

fn any_renderer() -> impl Strategy<Value = (Wiring, Reuse)> {
    let reuse = prop_oneof![Just(Reuse::Fresh), Just(Reuse::Warm)];
    prop_oneof![(prop_oneof![wiring(), with_loading()], reuse), (with_state(), Just(Reuse::Warm)),]
}

fn any_policy() -> impl Strategy<Value = Policy> {
    let expecting = proptest::sample::select(Vec::from_iter(Verdict::all()));
    let allowing =
        proptest::sample::select(vec!["call-order", "fixed-noise", "unfinished", "unseeded-draw"]);
    prop_oneof![
        3 => Just(Policy::default()),
        1 => expecting.prop_map(|it| Policy { expect: Some(it), ..Policy::default() }),
        1 => allowing.prop_map(|it| Policy { allow: vec![it.parse().unwrap()], ..Policy::default() }),
    ]
}

/// A renderer whose process is lost before one trial, as it is when a check is resumed there.
struct Resumed<'w> {
    simulator: Simulator<'w>,
    trials_until_the_loss: usize,
    has_made_a_second_call: bool,
}

impl EvidenceSource for Resumed<'_> {
    fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial> {
        // A run that is resumed before then makes its survey again.
        if self.has_made_a_second_call {
            self.trials_until_the_loss = self.trials_until_the_loss.wrapping_sub(1);
        }
        if self.trials_until_the_loss == 0 {
            self.simulator.restart();
        }
        self.has_made_a_second_call |= spec.is_at_low_ends();
        self.simulator.render(spec, later)
    }

    fn reuse(&self) -> Reuse {
        self.simulator.reuse()
    }

    fn restart(&mut self) {
        self.simulator.restart();
    }

    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>> {
        self.simulator.distances(one, other)
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_budget_gives_a_pass_and_none_fails_what_would_pass(
        (wiring, reuse) in any_renderer(), entropy: u64, policy in any_policy(),
    ) {
        let (stopped, whole) = rulings(&wiring, entropy, reuse, &policy);
        prop_assert!(stopped.len() >= 2);
        for (step, ruling) in stopped.iter().enumerate() {
            prop_assert!(ruling.exit != Exit::Passed && !ruling.verdict.passes(), "{step} {ruling:?}");
            prop_assert!(ruling.exit != Exit::Failed || whole.exit != Exit::Passed, "{step} {ruling:?} {whole:?}");
            // Another frame may yet turn out to be worse, and first calls may have another fault than later ones.
            prop_assert!(ruling.verdict == Verdict::Inconclusive || wiring.keeps.is_some() || ruling.verdict <= whole.verdict, "{step} {ruling:?} {whole:?}");
            prop_assert!(ruling.findings.iter().all(|it| it.level == Level::Error || it.code == Code::Unfinished));
        }
    }

    #[test]
    fn a_process_that_is_lost_at_any_trial_changes_no_answer(
        wiring in prop_oneof![with_loading(), with_state()], entropy: u64, trials_until_the_loss in 1..8_usize,
    ) {
        // Only luck finds state that first shows in a fifth call.
        let keeps = wiring.keeps.filter(|it| !matches!(it, Keeps::Count { from: 4.., .. }));
        let wiring = Wiring { keeps, ..wiring };
        let whole = probe(&mut Simulator::new(&wiring, entropy, Reuse::Warm), usual_design());
        let simulator = Simulator::new(&wiring, entropy, Reuse::Warm);
        let resumed = probe(&mut Resumed { simulator, trials_until_the_loss, has_made_a_second_call: false }, usual_design());
        prop_assert_eq!(resumed.exit, whole.exit, "{:?} {:?}", resumed, whole);
        prop_assert!(keeps.is_some() || resumed.verdict.exit() == whole.verdict.exit(), "{:?} {:?}", resumed, whole);
    }
}
