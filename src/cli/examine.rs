//! One check from its first render to its stored report. `check`, `record` and `verify` share it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;
use std::time::{Instant, SystemTime};

use super::effort::{self, Effort};
use super::progress::{Progress, Voice};
use super::publish;
use crate::base::{Error, Exit, Result};
use crate::exec::{ExecOptions, SpareServers};
use crate::experiment::{
    CheckDesign, CheckWithRenders, Evidence, EvidenceSource, Inputs, Journal, Need, Probe, Purpose,
    Question, Slots, check_so_far, check_with_renders, has_drifted, input_files, save_evidence,
    take_snapshot, write_snapshot,
};
use crate::facts::Stop;
use crate::judge::{Repeatability, Ruling, Snapshot, TestedDraws, judge};
use crate::report::progress::{EARLY_DRIFT, early_answer};
use crate::report::{Report, Run, RunInfo};
use crate::trial::RunDir;

/// A check that is to be made.
pub struct Examination<'a> {
    pub probe: &'a Probe,
    pub purpose: Purpose<'a>,
    pub effort: &'a Effort,
    pub slots: &'a Slots,
    /// The servers that it shares with other checks.
    pub spares: Option<&'a SpareServers>,
    pub is_in_folder: bool,
}

/// What `record` and `verify` need of a check, beside its report.
pub struct Checked {
    pub ruling: Ruling,
    pub repeatability: Repeatability,
    /// None if the check stopped early.
    pub snapshot: Option<Snapshot>,
    pub tested: Vec<TestedDraws>,
}

/// A report, with the design that it was made under.
type Judged = (Report, CheckDesign, Checked);

impl Examination<'_> {
    /// Runs the check and stores its evidence and its report, or else its failure. `conclude` may add to
    /// the report first.
    pub fn run(
        &self,
        run_dir: Option<&Path>,
        conclude: impl FnOnce(&mut Run, Checked) -> Result<()>,
    ) -> Result<Run> {
        let inputs = || Inputs::of_check(self.probe);
        effort::fill_or_resume(run_dir, &self.probe.target, self.kind(), inputs, |dir, journal| {
            let result = self.run_in(dir, journal, conclude).map_err(effort::as_failure);
            publish::store(
                dir,
                self.probe.file.as_deref(),
                result.as_ref().map(|run| &run.report),
            )?;
            result
        })
    }

    /// Runs a check that is a part of another, in `dir`. It cannot be resumed, and gives no partial answer.
    pub fn run_aside(&self, dir: &RunDir) -> Result<Report> {
        let started = Instant::now();
        let run_info =
            || RunInfo::new(self.probe.file.as_deref(), &self.probe.target, dir, started);
        let result = self.gather(dir, None, &run_info).and_then(|(evidence, found)| {
            let (report, design, _) = found?;
            save_evidence(dir, self.question(design), evidence).map(|()| report)
        });
        publish::store(dir, self.probe.file.as_deref(), result.as_ref())?;
        result
    }

    fn kind(&self) -> &'static str {
        match self.purpose {
            Purpose::Check => "a check",
            Purpose::Record => "a run of `record`",
            Purpose::Verify { .. } => "a run of `verify`",
        }
    }

    fn run_in(
        &self,
        dir: &RunDir,
        journal: Option<&Journal>,
        conclude: impl FnOnce(&mut Run, Checked) -> Result<()>,
    ) -> Result<Run> {
        let (target, started) = (&self.probe.target, Instant::now());
        let began = journal.map_or_else(SystemTime::now, |journal| journal.began);
        let run_info = || RunInfo::new(self.probe.file.as_deref(), target, dir, started);
        let (evidence, found) = self.gather(dir, journal, &run_info)?;
        let ((report, design, mut checked), error) = match found {
            Ok(judged) => (judged, None),
            Err(error) => match self.judge_so_far(&evidence, &error, run_info()) {
                Some(judged) => (judged, Some(error)),
                None if evidence.trials().is_empty() => return Err(error),
                None => {
                    // A node's own folder cannot be resumed apart from its pack's.
                    if !self.is_in_folder || self.spares.is_none() {
                        effort::tell_how_to_go_on(target, dir);
                    }
                    return Err(error);
                }
            },
        };
        if let Some(snapshot) = &mut checked.snapshot {
            if !matches!(self.purpose, Purpose::Check) {
                let plain = evidence.trials().iter().filter(|trial| trial.spec.is_plain());
                snapshot.files = Some(input_files(target, plain.map(|trial| &trial.trace), began));
            }
            write_snapshot(snapshot, &dir.snapshot())?;
        }
        save_evidence(dir, self.question(design), evidence)?;
        let mut run = Run { report, dir: dir.clone() };
        run.report.add_likely_edits();
        conclude(&mut run, checked)?;

        if let Some((stop, error)) = run.report.stopped.zip(error) {
            effort::tell_of_stop(stop, &error, target, dir);
            if stop == Stop::Error {
                run.report.set_error(error.to_string(), error.exit());
            }
        }
        Ok(run)
    }

    /// Renders until the check has its answer or an error, and says what is proved on the way.
    fn gather(
        &self,
        dir: &RunDir,
        journal: Option<&Journal>,
        run_info: &dyn Fn() -> RunInfo,
    ) -> Result<(Evidence, Result<Judged>)> {
        let Probe { target, design, policy, .. } = self.probe;
        let options =
            ExecOptions { accepts_warm: true, spares: self.spares, ..ExecOptions::default() };
        let (means, voice) =
            (self.effort.means(journal, self.slots), Voice::new(target, self.is_in_folder));
        let mut source = Progress::with_means(target, dir, options, means, voice.clone())?;
        let mut evidence = Evidence::new(source.reuse());
        let said = RefCell::new(HashSet::new());
        let found = evidence.gather(&mut source, |evidence| {
            let found = check_with_renders(evidence, design, self.purpose).inspect_err(|need| {
                let answer = matches!(need, Need::Render(..)).then(|| self.early_answer(evidence));
                if let Some(answer) =
                    answer.flatten().filter(|answer| said.borrow_mut().insert(answer.clone()))
                {
                    voice.say(&answer);
                }
            });
            let CheckWithRenders { facts, renders, tested, repeatability, design } = found?;
            let ruling = judge(&facts, policy);
            let report = Report::new(run_info(), &facts, evidence, &ruling);
            let snapshot = Some(take_snapshot(target, ruling.verdict, &facts.first.trace, renders));
            Ok((report, design, Checked { ruling, repeatability, snapshot, tested }))
        });
        let found = found.and_then(|judged| {
            let ruling = &judged.2.ruling;
            if ruling.verdict.passes() || ruling.exit == Exit::Passed {
                source.confirm_resumed()?;
            }
            Ok(judged)
        });
        Ok((evidence, found))
    }

    /// What is sure already, however the remaining renders turn out.
    fn early_answer(&self, evidence: &Evidence) -> Option<String> {
        let facts = check_so_far(evidence, &self.probe.design, Stop::Interrupt)?;
        let answer = early_answer(&facts, &judge(&facts, &self.probe.policy));
        answer.or_else(|| self.has_drifted(evidence).then(|| EARLY_DRIFT.to_owned()))
    }

    /// Whether `verify` is sure to fail for frames that are not the baseline's.
    fn has_drifted(&self, evidence: &Evidence) -> bool {
        match self.purpose {
            Purpose::Verify { baseline, update: false, is_exact: true } => {
                has_drifted(evidence, baseline)
            }
            _ => false,
        }
    }

    /// The report of a check that `error` has stopped, unless the error is all that there is to tell.
    fn judge_so_far(&self, evidence: &Evidence, error: &Error, run: RunInfo) -> Option<Judged> {
        let Probe { design, policy, .. } = self.probe;
        let stop = effort::stop_for(error, evidence.trials().len())?;
        let facts = check_so_far(evidence, design, stop)?;
        let ruling = judge(&facts, policy);
        let report = Report::new(run, &facts, evidence, &ruling);
        let repeatability =
            Repeatability::Stopped { stop, has_drifted: self.has_drifted(evidence) };
        Some((
            report,
            *design,
            Checked { ruling, repeatability, snapshot: None, tested: Vec::new() },
        ))
    }

    fn question(&self, design: CheckDesign) -> Question {
        let (policy, trust) = (self.probe.policy.clone(), self.probe.target.trust.clone());
        let (baseline_verdict, updates_baseline) = match self.purpose {
            Purpose::Verify { baseline, update, .. } => (Some(baseline.verdict), update),
            _ => (None, false),
        };
        Question { design, policy, trust, baseline_verdict, updates_baseline }
    }
}
