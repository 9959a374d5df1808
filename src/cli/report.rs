//! `seedprobe report`: an earlier run again, in any format, without rendering.

use std::path::PathBuf;

use clap::Args;

use super::output;
use super::publish::{Documents, Publisher, Spreadsheet};
use crate::error::{Exit, OnFile, Result};
use crate::report::{Failure, Outcome, Stored, terminal};

#[derive(Args)]
pub struct Arguments {
    /// The folder that a report names after `evidence in`
    run_dir: PathBuf,

    /// Print one JSON object for each probe, on one line
    #[arg(long, help_heading = "Output")]
    json: bool,

    #[command(flatten)]
    documents: Documents,
    #[command(flatten)]
    spreadsheet: Spreadsheet,
}

pub fn run(Arguments { run_dir, json, documents, spreadsheet }: &Arguments) -> Result<Exit> {
    let csv = spreadsheet.csv.as_deref();
    let own = ["report.json", "snapshot.toml"].map(|name| run_dir.join(name));
    let publisher = Publisher::new(*json, documents, csv, &own.each_ref().map(PathBuf::as_path))?;
    let opened = Stored::open(run_dir).and_then(|stored| match stored {
        Stored::Trace(_) if documents.html.is_some() || documents.junit.is_some() => {
            Err("a trace has no verdict for a page or for JUnit; use `check`")
                .on_file("report on", run_dir)
        }
        Stored::Sweep(..) => Ok(stored),
        _ if csv.is_some() => {
            Err("only a sweep has rows for `--csv`").on_file("report on", run_dir)
        }
        stored => Ok(stored),
    });
    if let (Err(error), true) = (&opened, json) {
        output::print_json(&Failure::new(None, error))?;
    }
    match opened? {
        Stored::Probe(outcome) => publisher.only(outcome),
        Stored::Flags(report) => super::flags::publish(&publisher, &report),
        Stored::Sweep(report, dir) => super::sweep::publish(&publisher, &report, &dir),
        Stored::Folder(outcomes) => {
            let width = |outcome: &Outcome| match outcome {
                Ok(run) => run.report.name().chars().count(),
                Err(failure) => failure.probe.iter().flat_map(|name| name.chars()).count(),
            };
            let width = outcomes.iter().map(width).max();
            outcomes.iter().try_for_each(|outcome| publisher.print(outcome, width))?;
            publisher.close_folder(&outcomes, run_dir)
        }
        Stored::Trace(report) if *json => output::print_json(&report).map(|()| Exit::Passed),
        Stored::Trace(report) => output::show(&terminal::draws(&report)).map(|()| Exit::Passed),
    }
}
