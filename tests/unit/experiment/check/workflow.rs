//! The experiment against an invented ComfyUI, whose workflow has one node that may draw.

use serde_json::json;

use super::{Answer, probe, usual_design};
use crate::base::Result;
use crate::experiment::EvidenceSource;
use crate::experiment::probe::CheckDesign;
use crate::frames::Distance;
use crate::judge::tests::invented::{self, draw, fingerprint, seeded_at, with};
use crate::judge::{Code, Verdict};
use crate::protocol::Id;
use crate::trace::Trace;
use crate::trial::{Reuse, Spec, Trial, Turn};

#[derive(Default)]
struct ComfyUi {
    has_seed_input: bool,
    /// Whether the node's generator gets that input, and not a constant.
    uses_seed: bool,
    writes_its_input: bool,
    /// The least that its seed input takes.
    least_seed: u64,
    loads: usize,
    trials: usize,
    earlier: usize,
}

impl EvidenceSource for ComfyUi {
    fn render(&mut self, spec: Spec, _: &[Spec]) -> Result<Trial> {
        self.loads += usize::from(self.earlier == 0);
        let node = json!({"id": "1", "title": "Grain", "class": "Grain"});
        let inputs =
            Vec::from_iter(self.has_seed_input.then(|| json!({"node": node, "input": "seed"})));
        let unvaried = Vec::from_iter((!self.has_seed_input).then_some("1"));
        let given = spec.seed.0.max(self.least_seed);
        let seed = if self.uses_seed { given } else { 3 };
        let salt = spec.perturbation.as_ref().map(|change| change.level.salt as u8 + 1);
        let state =
            json!({"state": Id(seed), "seed": seed, "process": Id(1), "altered": salt.is_some()});
        let mut events =
            Vec::from([1, 2].map(|id| with(invented::chain(id), json!({"node": node}))));
        events.push(json!({"event": "seeds", "inputs": inputs, "unvaried": unvaried, "values": [given.to_string()]}));
        events.extend([
            json!({"event": "call"}),
            with(seeded_at(1, 1), state.clone()),
            with(draw(1, 2), state),
        ]);
        let write = json!({"event": "overwrote", "node": "1", "input": "image", "chain": Id(2)});
        events.extend(self.writes_its_input.then_some(write));
        events.push(json!({"event": "end", "seconds": 0}));
        let trace =
            Trace::read(String::from_iter(events.iter().map(|it| format!("{it}\n"))).as_bytes());
        let is_spoilt = self.writes_its_input && spec.rerun_node.is_some();
        let frame =
            fingerprint((seed % 127) as u8 ^ salt.unwrap_or(0) ^ (u8::from(is_spoilt) << 7));
        let turn = Turn { load: self.loads, earlier: self.earlier, failed_later: false };
        (self.trials, self.earlier) = (self.trials + 1, self.earlier + 1);
        Ok(Trial { turn, ..Trial::new(self.trials, spec, trace.unwrap(), vec![frame], 0.0) })
    }

    fn reuse(&self) -> Reuse {
        Reuse::Warm
    }

    fn restart(&mut self) {
        self.earlier = 0;
    }

    fn distances(&mut self, _: usize, _: usize) -> Result<Vec<Distance>> {
        Ok(vec![invented::VISIBLE])
    }
}

fn check(mut comfyui: ComfyUi) -> Answer {
    probe(&mut comfyui, CheckDesign { is_server: true, is_workflow: true, ..usual_design() })
}

fn sound() -> ComfyUi {
    ComfyUi { has_seed_input: true, uses_seed: true, ..ComfyUi::default() }
}

#[test]
fn a_sound_workflow_takes_five_renders_and_two_starts_with_the_test_of_its_cache() {
    let answer = check(sound());
    assert_eq!((answer.verdict, answer.renders, answer.loads), (Verdict::SeedSensitive, 5, 2));
    assert!(answer.trials.iter().any(|trial| trial.contains("from the cache")), "{answer:?}");
}

#[test]
fn constant_noise_is_blamed_only_if_a_seed_of_its_node_was_varied() {
    let varied = check(ComfyUi { uses_seed: false, ..sound() });
    assert_eq!(varied.verdict, Verdict::SeedIgnored);
    let unvaried = check(ComfyUi::default());
    assert_eq!((unvaried.verdict, unvaried.codes), (Verdict::Inconclusive, vec![]));
}

#[test]
fn a_write_into_a_cached_input_fails() {
    let answer = check(ComfyUi { writes_its_input: true, ..sound() });
    assert_eq!((answer.verdict, answer.errors), (Verdict::SeedSensitive, vec![Code::CallOrder]));
}

#[test]
fn an_input_that_begins_at_one_is_not_said_to_lose_seed_zero() {
    let answer = check(ComfyUi { least_seed: 1, ..sound() });
    assert_eq!((answer.verdict, answer.codes), (Verdict::SeedSensitive, vec![]));
}
