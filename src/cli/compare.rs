//! `seedprobe compare`: whether two ways of rendering give the same frames.

use std::time::Instant;

use clap::Args;

use super::documents::DocumentOptions;
use super::effort::{self, Effort};
use super::output::{self, OutputSettings};
use super::progress::{Progress, Voice};
use super::publish::{self, Publisher};
use super::target::TargetArguments;
use crate::base::{Exit, Result, bail, shown_path};
use crate::exec::ExecOptions;
use crate::experiment::{CompareSettings, Comparison, Inputs, Journal, Means, compare};
use crate::facts::{Pair, Stop};
use crate::report::progress::early_difference;
use crate::report::{CompareReport, RunInfo, StoredRun};
use crate::trial::{NoiseFiles, RunDir};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: CompareSettings,
    #[command(flatten)]
    target: TargetArguments,
    #[command(flatten)]
    effort: Effort,
    #[command(flatten)]
    output: OutputSettings,
    #[command(flatten)]
    documents: DocumentOptions<false>,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (target, inputs) = (arguments.target.path(), arguments.target.inputs());
    let publisher = Publisher::new(arguments.output.json, &arguments.documents.0, &inputs)?;
    publisher.conclude(target, render_sides(arguments))
}

fn render_sides(arguments: &Arguments) -> Result<StoredRun> {
    let comparison = arguments.target.load_comparison(arguments.settings.clone())?;
    let slots = arguments.effort.begin()?;
    for side in &comparison.targets {
        arguments.effort.parallel.validate(side)?;
    }
    let (run_dir, first) = (arguments.output.run_dir.as_deref(), &comparison.targets[0]);
    let inputs = || Inputs::of_comparison(&comparison);
    effort::fill_or_resume(run_dir, first, "a comparison", inputs, |dir, journal| {
        // One that has ended has discarded the noise that it would take to go through it again.
        if let Ok(StoredRun::Compare(report, dir)) = StoredRun::open(dir.path())
            && report.stopped.is_none()
        {
            if journal.is_some_and(Journal::may_miss_a_change) {
                bail!(
                    "the comparison in {} has ended, and its inputs may have changed unseen since \
                     then; give `--run-dir` a new folder",
                    shown_path(dir.path())
                );
            }
            output::say("this comparison has ended already, so nothing is rendered");
            return Ok(StoredRun::Compare(report, dir));
        }
        let means = arguments.effort.means(journal, &slots);
        let report = report_on(&comparison, dir, means).map_err(effort::as_failure);
        publish::store(dir, comparison.file.as_deref(), report.as_ref())?;
        if journal.is_none() || report.as_ref().is_ok_and(|report| report.stopped.is_none()) {
            NoiseFiles::new(dir).discard();
        }
        Ok(StoredRun::Compare(Box::new(report?), dir.clone()))
    })
}

fn report_on(comparison: &Comparison, dir: &RunDir, means: Means) -> Result<CompareReport> {
    let (sides, started) = (&comparison.targets, Instant::now());
    let options = ExecOptions { accepts_warm: true, sides, ..ExecOptions::default() };
    let voice = Voice::new(&sides[0], false);
    let mut source = Progress::with_means(&sides[0], dir, options, means, voice.clone())?;
    let tell = |pair: &Pair| voice.say(&early_difference(pair));
    let (mut facts, error) = compare(&mut source, dir, &comparison.design, &tell)?;
    let run_info = || RunInfo::new(comparison.file.as_deref(), &sides[0], dir, started);
    let passes = || CompareReport::new(run_info(), comparison, &facts).exit_code == Exit::Passed;
    let error = error.or_else(|| passes().then(|| source.confirm_resumed())?.err());
    drop(source);
    let run = run_info();
    let Some(error) = error else { return Ok(CompareReport::new(run, comparison, &facts)) };

    let Some(stop) = effort::stop_for(&error, facts.trials.len()) else { return Err(error) };
    facts.stop = Some(stop);
    let mut report = CompareReport::new(run, comparison, &facts);
    effort::tell_of_stop(stop, &error, &sides[0], dir);
    if stop == Stop::Error {
        report.set_error(error.to_string(), error.exit());
    }
    Ok(report)
}
