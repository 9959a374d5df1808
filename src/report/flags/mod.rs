//! The result of `flags`, as `docs/formats.md` describes it.

mod difference;
mod paste;
mod settings;
pub(super) mod terminal;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::difference::FirstDifference;
use self::paste::Paste;
use self::settings::{Setting, Tried};
use super::check::{Platform, working_dir};
use super::text::listed;
use super::{Brief, Diagnostic, SCHEMA, shown_path};
use crate::error::Exit;
use crate::experiment::flags::{Answer, Study};
use crate::probe::{Probe, Seed};
use crate::stats::{self, Estimate};
use crate::trace::Start;
use crate::trial::{Flag, Flags, RunDir, Trial};
use crate::verdict::{self, Code, Finding, named};

/// The result of `flags`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlagsReport {
    schema: u32,
    probe: Option<String>,
    target: String,
    outcome: Outcome,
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
    settings: Vec<Setting>,
    /// The runs with no setting.
    plain: Tried,
    first_difference: Option<FirstDifference>,
    no_deterministic_kernel: BTreeSet<String>,
    pub(super) paste: Paste,
    /// The draws that escape the seed.
    findings: Vec<Finding>,
    pub(super) notes: Vec<String>,
    runs: usize,
    seconds: f64,
    pub run_dir: String,
    working_dir: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Found,
    Repeats,
    SeedLeak,
    NothingSuffices,
    Inconclusive,
}

named!(Outcome, "outcome");

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Confirmation {
    equal_runs: usize,
    /// The share of runs that could differ and still have gone unseen, at 95% confidence.
    could_still_differ: f64,
    slowdown: Option<Estimate>,
}

impl Outcome {
    const ALL: [Self; 5] =
        [Self::Found, Self::Repeats, Self::SeedLeak, Self::NothingSuffices, Self::Inconclusive];

    fn name(self) -> &'static str {
        match self {
            Self::Found => "found",
            Self::Repeats => "repeats",
            Self::SeedLeak => "seed-leak",
            Self::NothingSuffices => "nothing-suffices",
            Self::Inconclusive => "inconclusive",
        }
    }

    fn of(answer: &Answer) -> (Self, Exit) {
        match answer {
            Answer::Found { .. } => (Self::Found, Exit::Passed),
            Answer::Repeats => (Self::Repeats, Exit::Passed),
            Answer::Leak(_) => (Self::SeedLeak, Exit::Failed),
            Answer::NothingSuffices => (Self::NothingSuffices, Exit::Failed),
            Answer::Inconclusive(_) => (Self::Inconclusive, Exit::Inconclusive),
        }
    }
}

impl FlagsReport {
    pub fn new(probe: &Probe, study: &Study, dir: &RunDir, seconds: f64) -> Self {
        let (bench, trials) = (&study.bench, study.bench.evidence.trials());
        let (outcome, exit_code) = Outcome::of(&study.answer);
        let (needed, alternatives) = match &study.answer {
            Answer::Found { needed, alternatives } => (*needed, &alternatives[..]),
            _ => (Flags::NONE, &[][..]),
        };
        let mut findings = match &study.answer {
            Answer::Leak(facts) => Finding::merge(verdict::findings(facts)),
            _ => Vec::new(),
        };
        findings.retain(|finding| finding.code == Code::UnseededDraw);
        let equal_runs = Tried::of(bench, needed).runs;
        let mut report = Self {
            schema: SCHEMA,
            probe: probe.file.as_deref().map(shown_path),
            target: probe.target.name(),
            outcome,
            summary: String::new(),
            exit_code,
            seed: bench.first.spec.seed,
            platform: Platform::of(&bench.first.trace),
            needed: needed.iter().collect(),
            confirmation: (exit_code == Exit::Passed).then(|| Confirmation {
                equal_runs,
                could_still_differ: stats::could_still_differ(equal_runs),
                slowdown: bench.slowdown(needed).filter(|_| !needed.is_empty()),
            }),
            alternatives: alternatives.iter().map(|&set| Tried::of(bench, set)).collect(),
            settings: Setting::all(study, needed, alternatives),
            plain: Tried::of(bench, Flags::NONE),
            first_difference: study
                .unequal
                .and_then(|(pair, apart)| FirstDifference::of(pair, apart)),
            no_deterministic_kernel: ops_without_a_kernel(trials),
            paste: Paste::new(needed, bench),
            findings,
            notes: notes(study, needed),
            runs: trials.len(),
            seconds,
            run_dir: shown_path(dir.path()),
            working_dir: working_dir(),
        };
        report.summary = report.summarise(study);
        report
    }

    fn summarise(&self, study: &Study) -> String {
        match &study.answer {
            Answer::Found { needed, .. } => {
                let cost = self.confirmation.as_ref().and_then(|it| it.slowdown);
                let cost = cost.map(|it| format!(", in {:.2} times the time", it.value));
                let undone = self.settings.iter().filter(|it| needed.has(it.name));
                let condition = match undone.map(|it| it.set_back.len()).sum() {
                    0 => "",
                    _ => ", once the program no longer sets it back",
                };
                format!("{needed} makes the output repeat{}{condition}", cost.unwrap_or_default())
            }
            Answer::Repeats => "the output repeats already, so no setting is needed".to_owned(),
            Answer::Leak(_) => {
                "an unseeded draw changes the output, which no setting can mend".into()
            }
            Answer::NothingSuffices => {
                let ops = Vec::from_iter(self.no_deterministic_kernel.iter().cloned());
                let cause = match &ops[..] {
                    [] => "`check --locate` finds where the runs part".to_owned(),
                    ops => format!("torch has no deterministic kernel for {}", listed(ops, 3)),
                };
                format!("no setting makes the output repeat, alone or with the others; {cause}")
            }
            Answer::Inconclusive(cause) => cause.clone(),
        }
    }

    fn diagnostics(&self) -> Vec<Diagnostic> {
        let leaks = self.findings.iter().map(|it| it.clone().with_code(it.code.name()));
        leaks.chain(self.settings.iter().flat_map(Setting::diagnostics)).collect()
    }

    fn footer(&self) -> String {
        super::terminal::footer((self.runs, "run"), &self.platform, self.seconds, &self.run_dir)
    }

    pub fn brief(&self) -> Brief<'_> {
        Brief {
            name: self.probe.as_ref().unwrap_or(&self.target),
            headline: (self.outcome.name(), &self.summary),
            unmet: &[],
            exit: self.exit_code,
            seconds: self.seconds,
            footer: self.footer(),
            text: terminal::render(self),
            diagnostics: self.diagnostics(),
            working_dir: &self.working_dir,
        }
    }
}

/// A program that prints the error may put its own words before the op's name.
fn ops_without_a_kernel(trials: &[Trial]) -> BTreeSet<String> {
    let all: BTreeSet<_> = trials.iter().flat_map(|it| &it.objections.no_kernel).collect();
    let is_bare = |op: &&&String| all.iter().all(|other| !op.ends_with(&format!(" {other}")));
    all.iter().filter(is_bare).map(|&op| op.clone()).collect()
}

fn notes(study: &Study, needed: Flags) -> Vec<String> {
    let (bench, mut notes) = (&study.bench, Vec::new());
    let (trace, trials) = (&bench.first.trace, bench.evidence.trials());
    if !needed.is_empty() {
        notes.push(format!(
            "runs are timed {}",
            match trace.clock.map(|it| it.start().0) {
                Some(Start::Work) if trace.calls > 0 => "from the call of the renderer",
                Some(Start::Work) => "from their first draw outside imports and weights",
                Some(Start::Loaded) =>
                    "from the end of loading torch and weights, as nothing is drawn",
                None => "with their start-up, as they cannot be watched",
            }
        ));
    }
    if study.changes_the_result {
        let doubt = "with the settings on, the output is far from any plain run's; check that the \
                     program still does its work";
        notes.push(doubt.to_owned());
    }
    let fill = bench.with_needs(Flag::FillUninitializedMemory);
    let turns_to_nan = |run: &&Trial| !run.frames.is_empty() && bench.is_broken(run);
    if needed.covers(fill) || bench.runs(fill).iter().any(turns_to_nan) {
        notes.push(
            "the program reads memory from `empty` before it writes it, which \
             fill-uninitialized-memory only turns into NaN or the largest integer; mend that read"
                .to_owned(),
        );
    }
    let inherited = trials.iter().find_map(|it| it.trace.reads.get(it.files.left_by_earlier?));
    notes.extend(
        inherited.map(|read| {
            format!("a run read {}, which an earlier run wrote", shown_path(&read.path))
        }),
    );
    if !trace.is_watched() {
        notes.push("the program cannot be watched, so a seed leak is not ruled out".to_owned());
    }
    notes.extend(trace.unseen.keys().map(|what| format!("any draws by {what} were not watched")));
    notes
}
