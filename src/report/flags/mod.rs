//! The result of `flags`, as `docs/contributing/formats.md` describes it.

mod paste;
mod settings;
mod terminal;

use std::rc::Rc;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::paste::Paste;
use self::settings::{SettingRow, Tried};
use super::gaps::doubt_in_words;
use super::overview::RunInfo;
use super::text::MOST_IN_A_SENTENCE;
use crate::base::{Exit, SCHEMA, Seed, listed, shown_path};
use crate::experiment::FlagSearch;
use crate::facts::FlagsAnswer;
use crate::frames::{Distance, FrameSet};
use crate::judge::{Finding, FlagsOutcome, seed_leaks};
use crate::protocol::{Flag, Flags, Start};
use crate::stats::{self, Estimate};
use crate::trace::Platform;
use crate::trial::Trial;

/// The result of `flags`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlagsReport {
    schema: u32,
    probe: Option<String>,
    target: String,
    outcome: FlagsOutcome,
    summary: String,
    exit_code: Exit,
    seed: Seed,
    #[serde(flatten)]
    platform: Platform,
    /// Empty unless the outcome is `found`.
    needed: Vec<Flag>,
    /// The runs with those settings, or of a program that needs none.
    confirmation: Option<Confirmation>,
    alternatives: Vec<Tried>,
    settings: Vec<SettingRow>,
    /// The runs with no setting.
    plain: Tried,
    first_difference: Option<FirstDifference>,
    no_deterministic_kernel: BTreeSet<String>,
    pub paste: Paste,
    /// The draws that escape the seed.
    findings: Vec<Finding>,
    pub notes: Vec<String>,
    runs: usize,
    seconds: f64,
    run_dir: String,
    working_dir: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Confirmation {
    equal_runs: usize,
    /// The share of runs that could differ and still have gone unseen, at 95% confidence.
    could_still_differ: f64,
    slowdown: Option<Estimate>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct FirstDifference {
    /// None for what a renderer returned.
    file: Option<String>,
    tensor: Option<String>,
    /// Its place among all the frames and tensors, how many of those differ, and how many there are.
    frame: usize,
    differing: usize,
    total: usize,
    distance: Option<Distance>,
}

impl FlagsReport {
    pub fn new(run: RunInfo, search: &FlagSearch) -> Self {
        let runs = &search.trials;
        let (outcome, exit_code) = FlagsOutcome::of(&search.answer);
        let (needed, alternatives) = match &search.answer {
            FlagsAnswer::Found { needed, alternatives } => (*needed, &alternatives[..]),
            _ => (Flags::NONE, &[][..]),
        };
        let equal_runs = Tried::of(runs, needed).runs;
        let mut report = Self {
            schema: SCHEMA,
            probe: run.probe,
            target: run.target,
            outcome,
            summary: String::new(),
            exit_code,
            seed: runs.first.spec.seed,
            platform: Platform::of(&runs.first.trace),
            needed: needed.iter().collect(),
            confirmation: (exit_code == Exit::Passed).then(|| Confirmation {
                equal_runs,
                could_still_differ: stats::could_still_differ(equal_runs),
                slowdown: runs.slowdown(needed).filter(|_| !needed.is_empty()),
            }),
            alternatives: alternatives.iter().map(|&set| Tried::of(runs, set)).collect(),
            settings: SettingRow::all(search),
            plain: Tried::of(runs, Flags::NONE),
            first_difference: search.unequal.and_then(first_difference),
            no_deterministic_kernel: ops_without_a_kernel(runs.evidence.trials()),
            paste: Paste::new(needed, runs),
            findings: seed_leaks(&search.answer),
            notes: notes(search, needed),
            runs: runs.evidence.trials().len(),
            seconds: run.seconds,
            run_dir: run.run_dir,
            working_dir: run.working_dir,
        };
        report.summary = report.summarise(search);
        report
    }

    fn summarise(&self, search: &FlagSearch) -> String {
        let sentence = match &search.answer {
            FlagsAnswer::Found { needed, .. } => {
                let cost = self.confirmation.as_ref().and_then(|it| it.slowdown);
                let cost = cost.map(|it| format!(", in {:.2} times the time", it.value));
                let is_undone = |it: &SettingRow| needed.has(it.name) && !it.set_back.is_empty();
                let condition = match self.settings.iter().any(is_undone) {
                    true => ", once the program no longer sets it back",
                    false => "",
                };
                &format!("{needed} makes the output repeat{}{condition}", cost.unwrap_or_default())
            }
            FlagsAnswer::Repeats => "the output repeats already, so no setting is needed",
            FlagsAnswer::Leak(_) => {
                "an unseeded draw changes the output, which no setting can mend"
            }
            FlagsAnswer::NothingSuffices => {
                let cause = match &*listed(&self.no_deterministic_kernel, MOST_IN_A_SENTENCE) {
                    "" => "`check --locate` finds where the runs part",
                    ops => &format!("torch has no deterministic kernel for {ops}"),
                };
                &format!("no setting makes the output repeat, alone or with the others; {cause}")
            }
            FlagsAnswer::Inconclusive(cause) => &doubt_in_words(cause),
        };
        sentence.to_owned()
    }
}

/// Where two plain runs first differ.
fn first_difference(([one, other], apart): ([&Trial; 2], &[Distance])) -> Option<FirstDifference> {
    let differing = FrameSet::differing(&one.paired_hashes(), &other.paired_hashes());
    let frame = differing.iter().next()?;
    let label = one.labels.get(frame).or(other.labels.get(frame));
    Some(FirstDifference {
        file: label.map(|label| label.file.to_string()),
        tensor: label.and_then(|label| label.name.as_deref()).map(str::to_owned),
        frame,
        differing: differing.len(),
        total: one.frames.len().max(other.frames.len()),
        distance: apart.get(frame).copied(),
    })
}

/// The ops that torch complained of, each once. A program that prints the error may put its own
/// words before the op's name.
fn ops_without_a_kernel(trials: &[Rc<Trial>]) -> BTreeSet<String> {
    let all: BTreeSet<_> = trials.iter().flat_map(|it| &it.determinism_errors.no_kernel).collect();
    let is_bare = |op: &&&String| all.iter().all(|other| !op.ends_with(&format!(" {other}")));
    all.iter().filter(is_bare).map(|&op| op.clone()).collect()
}

fn notes(search: &FlagSearch, needed: Flags) -> Vec<String> {
    let (runs, trace, mut notes) = (&search.trials, &search.trials.first.trace, Vec::new());
    if !needed.is_empty() {
        let how = match trace.clock.map(|it| it.start().0) {
            Some(Start::Work) if trace.calls > 0 => "from the call of the renderer",
            Some(Start::Work) => "from their first draw outside imports and weights",
            Some(Start::Loaded) => "from the end of loading torch and weights, as nothing is drawn",
            None => "with their start-up, as they cannot be watched",
        };
        notes.push(format!("runs are timed {how}"));
    }
    if search.changes_the_result {
        let doubt = "with the settings on, the output is far from any plain run's; check that the \
                     program still does its work";
        notes.push(doubt.to_owned());
    }
    let fill = runs.with_needs(Flag::FillUninitializedMemory);
    let turns_to_nan = |run: &&Trial| !run.frames.is_empty() && runs.is_broken(run);
    if needed.covers(fill) || runs.runs(fill).iter().any(turns_to_nan) {
        let fault = "the program reads memory from `empty` before it writes it, which \
            fill-uninitialized-memory only turns into NaN or the largest integer; mend that read";
        notes.push(fault.to_owned());
    }
    let mut trials = runs.evidence.trials().iter();
    if let Some(read) = trials.find_map(|it| it.trace.reads.get(it.files.left_by_earlier?)) {
        notes.push(format!("a run read {}, which an earlier run wrote", shown_path(&read.path)));
    }
    if !trace.is_watched() {
        notes.push("the program cannot be watched, so a seed leak is not ruled out".to_owned());
    }
    notes.extend(trace.unseen.keys().map(|what| format!("any draws by {what} were not watched")));
    notes
}
