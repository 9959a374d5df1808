//! The search on invented GPU programs, which have settings that no CPU can show.

mod search;

use serde_json::json;

use super::*;
use crate::base::Result;
use crate::experiment::{EvidenceSource, drive};
use crate::facts::FlagsAnswer;
use crate::frames::{Fingerprint, FrameHash};
use crate::protocol::Flag::*;
use crate::trace::Trace;
use crate::trial::Spec;

#[derive(Default)]
struct Program {
    /// Each race, as the flags of which any one stops it.
    races: Vec<Vec<Flag>>,
    /// A flag that stops every race for this many runs, by luck.
    lucky: Option<(Flag, u32)>,
    has_no_kernel: bool,
    wants_workspace: bool,
    /// The noted ops that it reports, if it notes any.
    ops: Option<Vec<&'static str>>,
    is_on_cpu: bool,
    thorough: bool,
    runs: usize,
}

impl EvidenceSource for Program {
    fn render(&mut self, spec: Spec, _: &[Spec]) -> Result<Trial> {
        self.runs += 1;
        let has = |flag| spec.flags.has(flag);
        let is_lucky = self.lucky.is_some_and(|(flag, runs)| has(flag) && spec.repeat < runs);
        let races = !is_lucky && self.races.iter().any(|it| !it.iter().copied().any(has));
        let hash = FrameHash(blake3::hash(&(usize::from(races) * self.runs).to_le_bytes()));
        let frame = Fingerprint {
            hash,
            content: hash,
            shape: [1; 3],
            non_finite: false,
            blank: false,
            is_sound: false,
            is_text: false,
        };
        let device = if self.is_on_cpu { "cpu" } else { "cuda:0" };
        let mut events = vec![json!({"event": "hello", "protocol": 1, "recorder": ""})];
        events.extend(self.ops.iter().flatten().map(|op| json!({"event": "ran", "op": op})));
        events.extend([
            json!({"event": "environment", "torch": "2.5.0", "device": device, "threads": 8,
                "notes_ops": self.ops.is_some()}),
            json!({"event": "end", "seconds": 1}),
        ]);
        let trace = Trace::read(events.iter().join("\n").as_bytes()).unwrap();
        // Each flag costs more than the one before it.
        let seconds = 1.0 + spec.flags.iter().map(|flag| flag as u8 as f64 + 1.0).sum::<f64>();
        let mut trial = Trial::new(self.runs, spec.clone(), trace, vec![frame], seconds);
        if has(DeterministicAlgorithms) && self.has_no_kernel && !spec.warn_only {
            trial.frames.clear();
            trial.determinism_errors.no_kernel.insert("put_".to_owned());
        } else if has(DeterministicAlgorithms) && self.wants_workspace && !has(CublasWorkspace) {
            trial.frames.clear();
            trial.determinism_errors.wants_workspace = true;
        }
        Ok(trial)
    }

    fn distances(&mut self, _: usize, _: usize) -> Result<Vec<Distance>> {
        Ok(vec![Distance { largest: 1e-7, rms: 1e-7, spread: 1.0 }])
    }
}

fn answer(program: Program) -> Vec<String> {
    answer_and_runs(program).0
}

/// The chosen set and then its alternatives, or nothing.
fn answer_and_runs(mut program: Program) -> (Vec<String>, usize) {
    let design =
        FlagsDesign { seed: Seed(1), repeats: None, thorough: program.thorough, has_gpu: true };
    let sets = drive(&mut program, |evidence| {
        Ok(match search_flags(evidence, design)?.answer {
            FlagsAnswer::Found { needed, alternatives } => [vec![needed], alternatives].concat(),
            FlagsAnswer::NothingSuffices => Vec::new(),
            _ => panic!("neither found nor ruled out"),
        })
    });
    assert!(program.runs < 200, "{}", program.runs);
    (sets.unwrap().0.iter().map(Flags::to_string).collect(), program.runs)
}

#[test]
fn two_races_need_a_flag_each_and_the_cheaper_pair_is_chosen() {
    let races = vec![vec![CudnnDeterministic], vec![MathAttention, CublasWorkspace]];
    assert_eq!(
        answer(Program { races, thorough: true, ..Program::default() }),
        ["cudnn-deterministic + cublas-workspace", "cudnn-deterministic + math-attention"]
    );
}

#[test]
fn a_flag_that_was_only_lucky_fails_its_confirmation() {
    let (races, lucky) = (vec![vec![SingleThread]], Some((CudnnDeterministic, 6)));
    assert_eq!(answer(Program { races, lucky, ..Program::default() }), ["single-thread"]);
}

#[test]
fn an_old_torch_gets_the_variable_that_it_demands() {
    let races = vec![vec![DeterministicAlgorithms]];
    assert_eq!(
        answer(Program { races, wants_workspace: true, ..Program::default() }),
        ["deterministic-algorithms + cublas-workspace"]
    );
}

#[test]
fn an_op_without_a_kernel_does_not_hide_what_mends_the_others() {
    let races = vec![vec![DeterministicAlgorithms]];
    let found = answer(Program { races, has_no_kernel: true, ..Program::default() });
    assert_eq!(found, ["deterministic-algorithms"]);
}

#[test]
fn a_race_that_no_flag_stops_has_no_answer() {
    assert!(answer(Program { races: vec![vec![]], ..Program::default() }).is_empty());
}

#[test]
fn atomic_adds_take_twelve_runs_on_either_device() {
    let races = vec![vec![DeterministicAlgorithms, SingleThread]];
    let on_cpu = Program { races: races.clone(), is_on_cpu: true, ..Program::default() };
    assert_eq!(
        answer_and_runs(on_cpu),
        (vec!["deterministic-algorithms".into(), "single-thread".into()], 12)
    );
    assert_eq!(
        answer_and_runs(Program { races, ..Program::default() }),
        (vec!["deterministic-algorithms".into()], 12)
    );
}

#[test]
fn a_setting_for_ops_that_did_not_run_costs_no_run() {
    let runs = |ops| {
        let races = vec![vec![CublasWorkspace]];
        let (sets, runs) = answer_and_runs(Program { races, ops, ..Program::default() });
        assert_eq!(sets, ["cublas-workspace"]);
        runs
    };
    assert_eq!(runs(Some(Vec::new())), 10);
    assert!(runs(Some(vec!["convolution"])) > 10);
}

#[test]
fn a_setting_for_an_op_that_went_unseen_is_still_found() {
    for flag in [CudnnDeterministic, FlashAttentionDeterministic, NcclFixed, MkldnnOff] {
        let program =
            Program { races: vec![vec![flag]], ops: Some(Vec::new()), ..Program::default() };
        assert_eq!(answer(program), [flag.name()]);
    }
}
