//! Gives the outcome of a probe, or of a folder of them, in each format that was asked for.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use serde::Serialize;

use super::documents::Documents;
use super::output;
use crate::base::{Error, Exit, Result, secrets, shown_path, write_report};
use crate::exec::was_signalled;
use crate::judge::overall_exit;
use crate::report::{
    Case, Failure, Overview, ProbeResult, StoredRun, case_of, coloured, github, printable, terminal,
};
use crate::trial::RunDir;

/// Where a result goes: stdout, the files that were named, and the annotations of a CI runner.
pub struct Publisher<'a> {
    json: bool,
    documents: &'a Documents,
    allowance: Mutex<github::Allowance>,
}

impl<'a> Publisher<'a> {
    /// Fails if a document cannot be written, or would take the place of one of `inputs`.
    pub fn new(json: bool, documents: &'a Documents, inputs: &[&Path]) -> Result<Self> {
        output::or_json_failure(json, None, documents.check(inputs))?;
        Ok(Self { json, documents, allowance: Mutex::default() })
    }

    /// Prints a result, writes its documents, and gives its exit code.
    pub fn publish(&self, run: &StoredRun) -> Result<Exit> {
        match run {
            StoredRun::Probe(Ok(run)) => {
                let text = terminal::check(&run.report, output::detail());
                self.print(&run.report, &Ok(Overview { text, ..run.report.overview() }))?;
            }
            StoredRun::Probe(Err(failure)) => self.print(failure, &Err(failure))?,
            StoredRun::Flags(report) => self.print(report, &Ok(report.overview()))?,
            StoredRun::Compare(report, _) => self.print(report, &Ok(report.overview()))?,
            StoredRun::Sweep(report, _) => self.print(report, &Ok(report.overview()))?,
            StoredRun::Folder(results, _) => {
                let width = results.iter().map(|it| name_of(it).chars().count()).max();
                results.iter().try_for_each(|it| self.print_in_folder(it, width.unwrap_or(0)))?;
            }
            StoredRun::Trace(report) => {
                output::result(self.json, report, &report.for_terminal())?;
                return Ok(Exit::Passed);
            }
        }
        self.finish(run)
    }

    /// What is left of `publish` once each probe has been printed.
    pub fn finish(&self, run: &StoredRun) -> Result<Exit> {
        let exit = |case: &Case| case.as_ref().map_or_else(|it| it.exit_code, |it| it.exit);
        let exits: Vec<_> = run.cases().iter().map(exit).collect();
        if let (StoredRun::Folder(_, dir), false) = (run, self.json) {
            let passed = exits.iter().filter(|&&it| it == Exit::Passed).count();
            let (total, evidence) = (exits.len(), printable(&shown_path(dir.path())));
            output::show(&format!("\n{passed} of {total} passed; evidence in {evidence}\n"))?;
        }
        self.annotate(github::Allowance::rest)?;
        self.documents.write(run)?;
        Ok(if was_signalled() { Exit::Interrupted } else { overall_exit(exits) })
    }

    /// Publishes a result, or the failure of `probe` that stands in for it. Ctrl-C leaves neither.
    pub fn conclude(&self, probe: Option<&Path>, result: Result<StoredRun>) -> Result<Exit> {
        match result {
            Err(error @ Error::Interrupted(_)) => Err(error),
            Err(error) => self.publish(&StoredRun::Probe(Err(Failure::new(probe, &error)))),
            Ok(run) => self.publish(&run).inspect(|_| run.free_variations()),
        }
    }

    fn print(&self, report: &impl Serialize, case: &Case) -> Result<()> {
        output::result(self.json, report, case.as_ref().map_or("", |it| &it.text))?;
        self.alert(case)
    }

    /// Prints one probe among many. `width` is that of the longest name.
    pub fn print_in_folder(&self, result: &ProbeResult, width: usize) -> Result<()> {
        match result.as_ref().map(|run| &run.report) {
            Ok(report) => output::result(
                self.json,
                report,
                &terminal::in_folder(report, width, output::detail()),
            )?,
            Err(failure) => {
                let (mark, name) = (coloured(failure.exit_code, "ERROR"), name_of(result));
                output::result(self.json, failure, &format!("{mark}  {}\n", printable(name)))?;
            }
        }
        self.alert(&case_of(result))
    }

    /// Prints one probe among many as a `row`, which says all that a terminal is to show of it.
    pub fn print_among_many(&self, result: &ProbeResult, row: &str) -> Result<()> {
        match result {
            Ok(run) => output::result(self.json, &run.report, row)?,
            Err(failure) => output::result(self.json, failure, row)?,
        }
        self.annotate(|allowance| allowance.admit(&github::annotations(&case_of(result))))
    }

    /// Tells stderr of a failure, and GitHub of anything that it should annotate.
    fn alert(&self, case: &Case) -> Result<()> {
        if let Err(failure) = case {
            output::complain(&failure.error);
        }
        self.annotate(|allowance| allowance.admit(&github::annotations(case)))
    }

    fn annotate(&self, lines: impl FnOnce(&mut github::Allowance) -> String) -> Result<()> {
        let mut allowance = self.allowance.lock().unwrap_or_else(PoisonError::into_inner);
        // The runner reads both streams, and JSON must have stdout to itself.
        match github::is_running().then(|| lines(&mut allowance)) {
            Some(lines) if self.json => output::tell(&lines),
            Some(lines) => output::print(&secrets::hide(&lines))?,
            None => {}
        }
        Ok(())
    }
}

fn name_of(result: &ProbeResult) -> &str {
    result.as_ref().map_or_else(|it| it.probe.as_deref().unwrap_or(""), |run| run.report.name())
}

/// Saves a report in its run directory, or else the failure that stands in for it.
pub fn store(
    dir: &RunDir,
    probe: Option<&Path>,
    result: Result<&impl Serialize, &Error>,
) -> Result<()> {
    match result {
        Ok(report) => write_report(&dir.report(), report)?,
        // The first error is the one to tell, even if the disk is now full.
        Err(error) => drop(write_report(&dir.report(), &Failure::new(probe, error))),
    }
    Ok(())
}
