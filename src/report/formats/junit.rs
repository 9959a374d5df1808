//! JUnit XML, with a test case for each probe.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Format;
use crate::base::{Error, Exit, Result};
use crate::report::overview::{Failure, Overview};
use crate::report::stored::StoredRun;
use crate::report::text::printable;

pub const FORMAT: Format = Format {
    help: "Write JUnit XML, for a CI system",
    only_for_sweeps: false,
    endings: &["xml"],
    render,
};

const SUITE: &str = "seedprobe";

fn render(run: &StoredRun) -> Result<Vec<u8>> {
    let (mut suite, mut time) = (TestSuite::new(SUITE), Duration::ZERO);
    for case in run.cases() {
        let mut case = case.as_ref().map_or_else(|failure| failed(failure), judged);
        case.set_classname(SUITE);
        time = time.saturating_add(case.time.unwrap_or_default());
        suite.add_test_case(case);
    }
    suite.set_time(time);
    let mut report = quick_junit::Report::new(SUITE);
    report.set_time(time).add_test_suite(suite);
    let xml = report.to_string().map(Vec::from);
    xml.map_err(|cause| Error::Input(format!("cannot write JUnit XML: {cause}")))
}

fn judged(report: &Overview) -> TestCase {
    let (word, sentence) = (report.word, &report.sentence);
    let mut status = match report.exit {
        Exit::Passed => TestCaseStatus::success(),
        // CI systems count a skipped case as a pass, which an inconclusive one is not.
        Exit::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    let message = [&[format!("{word}: {sentence}")], report.unmet].concat().join("; ");
    let details = text(&report.text);
    status.set_type(word).set_message(text(&message)).set_description(&details);
    let mut case = TestCase::new(text(report.name), status);
    case.set_time(Duration::try_from_secs_f64(report.seconds).unwrap_or_default());
    if report.exit == Exit::Passed {
        case.set_system_out(details);
    }
    case
}

fn failed(failure: &Failure) -> TestCase {
    let kind = if failure.exit_code == Exit::BadInput { "bad-input" } else { "renderer-failed" };
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    let error = text(&failure.error);
    status.set_type(kind).set_message(error.lines().next().unwrap_or_default());
    status.set_description(error);
    TestCase::new(text(failure.probe.as_deref().unwrap_or(SUITE)), status)
}

/// Text without the characters that XML 1.0 has no way to write.
fn text(raw: &str) -> String {
    printable(raw).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
