//! The experiment against invented servers.

use proptest::prelude::*;
use serde_json::json;

use super::simulation::Simulator;
use super::wiring::with_state;
use super::{Answer, config, probe, usual_design};
use crate::base::{Exit, Result};
use crate::experiment::EvidenceSource;
use crate::experiment::probe::CheckDesign;
use crate::frames::Distance;
use crate::judge::tests::invented::{self, draw, fingerprint, seeded_at, with};
use crate::judge::{Code, Verdict};
use crate::protocol::Id;
use crate::trace::Trace;
use crate::trial::{Reuse, Spec, Trial, Turn};

fn as_server(source: &mut impl EvidenceSource, concurrent: Option<usize>) -> Answer {
    probe(source, CheckDesign { is_server: true, concurrent, ..usual_design() })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_server_with_a_fault_never_passes_whatever_it_keeps(wiring in with_state(), entropy: u64) {
        let has_fault = wiring.verdict().exit() == Exit::Failed;
        let answer = as_server(&mut Simulator::new(&wiring, entropy, Reuse::Warm), None);
        prop_assert!(!has_fault || answer.exit == Exit::Failed, "{:?}", answer);
        prop_assert_eq!(answer.codes.contains(&Code::CallOrder), answer.errors.contains(&Code::CallOrder));
    }
}

/// Workers that get requests in turn. Each request seeds a generator and draws once.
#[derive(Default)]
struct Workers {
    count: usize,
    /// Whether a worker's later requests give other frames than its first.
    keeps_state: bool,
    /// Whether requests that one worker has at once give other frames.
    races: bool,
    /// Whether a request's frames have the count of its worker's requests in them.
    counts: bool,
    /// The worker of each request of all starts, if they do not take turns.
    choices: Vec<usize>,
    /// The workers that have had a request since this start.
    served: Vec<Id>,
    loads: usize,
    /// Of this start, and of all.
    requests: usize,
    trials: usize,
    earlier: usize,
}

impl EvidenceSource for Workers {
    fn render(&mut self, spec: Spec, _: &[Spec]) -> Result<Trial> {
        self.loads += usize::from(self.earlier == 0);
        let has_overlap = spec.concurrent_seeds.len() >= self.count;
        let mut events = vec![invented::chain(1), invented::chain(2)];
        events.push(json!({"event": "workers", "count": self.count}));
        events.extend(has_overlap.then(|| json!({"event": "overlap"})));
        let mut frames = Vec::new();
        for (place, seed) in
            spec.after.iter().chain([&spec.seed]).chain(&spec.concurrent_seeds).enumerate()
        {
            let choice = self.choices.pop().unwrap_or(self.requests);
            let (id, worker) = (place as u64 + 1, Id((choice % self.count) as u64));
            let count = self.served.iter().filter(|&&own| self.counts && own == worker).count();
            self.served.push(worker);
            let state = json!({"state": Id(seed.0), "process": worker});
            events.extend((place <= spec.after.len()).then(|| json!({"event": "call"})));
            events.extend([with(seeded_at(id, 1), state.clone()), with(draw(id, 2), state)]);
            let is_off =
                (self.keeps_state && self.requests >= self.count) || (self.races && has_overlap);
            let frame = fingerprint((seed.0 % 251) as u8 ^ u8::from(is_off) ^ count as u8);
            frames.extend((place >= spec.after.len()).then_some(frame));
            self.requests += 1;
        }
        events.push(json!({"event": "end", "seconds": 0}));
        let trace =
            Trace::read(String::from_iter(events.iter().map(|it| format!("{it}\n"))).as_bytes());
        let turn = Turn { load: self.loads, earlier: self.earlier, failed_later: false };
        (self.trials, self.earlier) = (self.trials + 1, self.earlier + 1);
        Ok(Trial { turn, ..Trial::new(self.trials, spec, trace.unwrap(), frames, 0.0) })
    }

    fn reuse(&self) -> Reuse {
        Reuse::Warm
    }

    fn restart(&mut self) {
        (self.requests, self.earlier) = (0, 0);
        self.served.clear();
    }

    fn distances(&mut self, _: usize, _: usize) -> Result<Vec<Distance>> {
        Ok(vec![invented::VISIBLE])
    }
}

#[test]
fn sound_workers_pass_at_once_and_up_to_three_take_two_starts() {
    for count in 1..=8 {
        let answer = as_server(&mut Workers { count, ..Workers::default() }, Some(2));
        assert_eq!((answer.verdict, answer.codes), (Verdict::SeedSensitive, vec![]));
        assert!(answer.loads == 2 || count > 3);
    }
}

#[test]
fn state_is_found_though_each_early_request_has_a_worker_to_itself() {
    for count in 1..=8 {
        let answer =
            as_server(&mut Workers { count, keeps_state: true, ..Workers::default() }, None);
        assert_eq!(answer.errors, [Code::CallOrder], "{count}: {:?}", answer.trials);
    }
}

#[test]
fn a_count_of_requests_is_never_taken_for_a_race_whichever_workers_get_them() {
    for bits in 0..1 << 11 {
        let choices = Vec::from_iter((0..11).map(|place| bits >> place & 1));
        let mut workers = Workers { count: 2, counts: true, choices, ..Workers::default() };
        let answer = as_server(&mut workers, None);
        assert_eq!(answer.errors, [Code::CallOrder], "{bits:b}: {:?}", answer.trials);
    }
}

#[test]
fn requests_are_added_until_two_meet_in_one_worker() {
    for count in 1..=8 {
        let answer = as_server(&mut Workers { count, races: true, ..Workers::default() }, Some(2));
        assert_eq!(answer.errors, [Code::RequestRace]);
    }
}
