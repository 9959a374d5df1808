//! `seedprobe report`: judges an earlier run again, and shows it in any format, without rendering.

use std::path::{Path, PathBuf};

use clap::Args;

use super::documents::DocumentOptions;
use super::output;
use super::publish::Publisher;
use crate::base::{Exit, OnFile, Result, Seeds};
use crate::experiment::{EvidenceHeader, check, check_so_far};
use crate::judge::{GateFacts, GateOutcome, GateRuling, Policy, Repeatability, judge};
use crate::report::{Gate, Report, Run, StoredRun};

#[derive(Args)]
pub struct Arguments {
    /// The folder that a report names after `evidence in`
    run_dir: PathBuf,

    #[command(flatten, next_help_heading = "Check")]
    policy: Policy,
    /// Print one JSON object for each probe, on one line
    #[arg(long, help_heading = "Output")]
    json: bool,

    #[command(flatten)]
    documents: DocumentOptions<true>,
}

pub fn run(Arguments { run_dir, policy, json, documents }: &Arguments) -> Result<Exit> {
    let own = ["report.json", "evidence.json", "snapshot.toml"].map(|name| run_dir.join(name));
    let publisher = Publisher::new(*json, &documents.0, &own.each_ref().map(PathBuf::as_path))?;
    let opened = StoredRun::open(run_dir).and_then(|mut stored| {
        documents.0.check_kind(&stored).on_file("report on", run_dir)?;
        let policy = policy.clone().validated()?;
        let outcomes = match &mut stored {
            StoredRun::Probe(one) => std::slice::from_mut(one),
            StoredRun::Folder(all, _) => all,
            _ if policy.is_empty() => &mut [],
            _ => return refuse(run_dir, "only `check` and `verify` have findings and a verdict"),
        };
        outcomes.iter_mut().flatten().try_for_each(|run| judge_again(run, &policy))?;
        Ok(stored)
    });
    publisher.publish(&output::or_json_failure(*json, None, opened)?)
}

fn refuse<T>(run_dir: &Path, cause: &str) -> Result<T> {
    Err(format!("{cause}; drop `--allow`, `--deny` and `--expect`")).on_file("judge", run_dir)
}

/// Replaces a stored report with the judgement of its evidence, under its own policy and `options`.
fn judge_again(run: &mut Run, options: &Policy) -> Result<()> {
    let root = PathBuf::from(&run.report.working_dir);
    let header = run.dir.evidence().exists().then(|| EvidenceHeader::read(&run.dir));
    let updates = matches!(&header, Some(Ok(header)) if header.question.updates_baseline);
    let writes =
        |gate: &Gate| updates || gate.changes.is_none() || gate.outcome == GateOutcome::Updated;
    if run.report.gate.as_ref().is_some_and(writes) {
        let cause = "that run stopped early or decided whether to write a baseline, which cannot be done again";
        return if options.is_empty() { Ok(()) } else { refuse(run.dir.path(), cause) };
    }
    let options = Policy { root, ..options.clone() };
    let mut stored_policy = None;
    let judged = header.map(|header| {
        let header = header?;
        stored_policy = Some(header.question.policy.clone());
        header.can_be_judged().then(|| from_evidence(run, header, options.clone())).transpose()
    });
    match judged {
        Some(Ok(Some(report))) => {
            run.report = report;
            return Ok(());
        }
        Some(Err(error)) => tracing::warn!("{error}; going by the stored report instead"),
        Some(Ok(None)) | None => {}
    }
    if options.is_empty() { Ok(()) } else { from_findings(run, options, stored_policy) }
}

fn from_evidence(
    Run { report: stored, dir }: &Run,
    header: EvidenceHeader,
    options: Policy,
) -> Result<Report> {
    let evidence = header.load_evidence(dir, &options.root)?;
    let question = header.question;
    let facts = match stored.stopped {
        Some(stop) => check_so_far(&evidence, &question.design, stop),
        None => check(&evidence, &question.design).ok(),
    };
    let facts = facts.ok_or("it lacks a trial that the check needs");
    let (facts, policy) = (facts.on_file("use", &dir.evidence())?, options.over(question.policy));
    let ruling = judge(&facts, &policy);
    let mut report = Report::new(stored.run_info(), &facts, &evidence, &ruling);
    report.keep_likely_edits_of(stored);
    report.patch.clone_from(&stored.patch);
    if let Some(Gate { baseline, changes, .. }) = &stored.gate {
        let Seeds(a, b) = question.design.seeds;
        let repeatability = Repeatability::of(&facts, [a, b].map(|it| evidence.plain_trials(it)));
        let (writes, earlier) = (false, question.baseline_verdict);
        let facts = GateFacts { writes, earlier, repeatability, changes: changes.as_ref() };
        let gate = GateRuling::of(&facts, &ruling);
        report.set_gate(baseline.clone(), &facts, &gate);
    }
    if let Some(error) = &stored.error {
        report.set_error(error.clone(), stored.exit_code);
    }
    Ok(report)
}

/// Applies `options` to the findings of a run that has no evidence to judge.
fn from_findings(
    Run { report, dir }: &mut Run,
    options: Policy,
    stored_policy: Option<Policy>,
) -> Result<()> {
    if report.stopped.is_some() {
        return refuse(dir.path(), "that check stopped early, and its evidence cannot be read");
    }
    let earlier = report.ruling();
    let anew = options.expect.map(|_| Policy::default());
    let Some(policy) = stored_policy.or(Policy::implied_by(&earlier, &options.deny)).or(anew)
    else {
        let cause = "that run did not store the findings that it expected; pass `--expect` too";
        return Err(cause).on_file("judge", dir.path());
    };
    let ruling = options.over(policy).amend(earlier);
    report.set_ruling(ruling.clone());
    let Some(Gate { baseline, outcome, changes, .. }) = report.gate.take() else { return Ok(()) };
    if !matches!(outcome, GateOutcome::Same | GateOutcome::Tolerated) {
        return refuse(dir.path(), "that `verify` failed, and its evidence was not stored");
    }
    // It passed, so it repeated.
    let (earlier, repeatability) = (Some(report.verdict), Repeatability::Steady);
    let facts = GateFacts { writes: false, earlier, repeatability, changes: changes.as_ref() };
    report.set_gate(baseline, &facts, &GateRuling::of(&facts, &ruling));
    Ok(())
}
