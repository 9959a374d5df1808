//! The check of a pack for a terminal: a row for each node, and then the report of each that failed.

use itertools::Itertools;

use super::stored::ProbeResult;
use super::terminal::{self, Detail};
use super::text::{DIM, coloured, printable, status};
use crate::base::Exit;
use crate::judge::Level;

/// `width` is that of the longest class.
pub fn skipped(class: &str, cause: &str, width: usize) -> String {
    format!("{DIM}skipped       {:width$}  {}{DIM:#}\n", printable(class), printable(cause))
}

pub fn checked(result: &ProbeResult, width: usize) -> String {
    let (exit, class, words) = match result.as_ref().map(|run| &run.report) {
        Ok(report) => {
            let findings =
                report.findings.iter().filter(|finding| finding.level != Level::Note).map(
                    |finding| match &finding.site {
                        Some(site) => format!("{} at {site}", finding.code),
                        None => finding.code.to_string(),
                    },
                );
            let reason = match report.exit_code {
                Exit::Inconclusive => report.summary.clone(),
                _ => findings.dedup().join(", "),
            };
            (report.exit_code, report.name(), format!("{:16}  {reason}", report.verdict))
        }
        Err(failure) => (
            failure.exit_code,
            failure.probe.as_deref().unwrap_or_default(),
            format!("{:16}  {}", "did not run", cause_of(&failure.error)),
        ),
    };
    format!(
        "{}  {:width$}  {}\n",
        coloured(exit, &format!("{:12}", status(exit))),
        printable(class),
        printable(words.trim_end())
    )
}

/// The line of an error that says what a node raised, or else its first.
fn cause_of(error: &str) -> String {
    let raised = error.lines().find_map(|line| line.find(") raised ").map(|at| &line[at + 2..]));
    raised.or(error.lines().next()).unwrap_or_default().to_owned()
}

/// The whole report of each node that has a fault.
pub fn details(results: &[ProbeResult]) -> String {
    let reports = results.iter().flatten().map(|run| &run.report);
    let failed = reports.filter(|report| report.exit_code == Exit::Failed);
    failed
        .map(|report| {
            format!("\n{}:\n{}", printable(report.name()), terminal::check(report, Detail::Brief))
        })
        .join("")
}
