//! Gives the outcome of a probe, or of a folder of them, in each format that was asked for.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};

use clap::Args;
use serde::Serialize;

use super::output;
use crate::atomic;
use crate::error::{Error, Exit, OnFile, Result};
use crate::report::{
    Brief, Case, Failure, Outcome, case_of, exit_of, github, html, junit, printable, shown_path,
    terminal,
};
use crate::trial::{RunDir, write_json};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Documents {
    /// Write a page that shows the frames, the seed's path and the findings
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Write JUnit XML, for a CI system
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Spreadsheet {
    /// Write a row for each trial of a sweep, with a column for each metric
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
}

pub struct Publisher<'a> {
    json: bool,
    documents: &'a Documents,
    csv: Option<&'a Path>,
}

impl<'a> Publisher<'a> {
    /// No document may take the place of one of `inputs`, or of the other.
    pub fn new(
        json: bool,
        documents: &'a Documents,
        csv: Option<&'a Path>,
        inputs: &[&Path],
    ) -> Result<Self> {
        let checked =
            Self::check([documents.html.as_deref(), documents.junit.as_deref(), csv], inputs);
        if let (Err(error), true) = (&checked, json) {
            output::print_json(&Failure::new(None, error))?;
        }
        checked.map(|()| Self { json, documents, csv })
    }

    fn check(outputs: [Option<&Path>; 3], inputs: &[&Path]) -> Result<()> {
        let mut taken: Vec<_> = inputs.iter().map(|path| identity(path)).collect();
        for path in outputs.into_iter().flatten() {
            atomic::check_writable(path)?;
            if taken.contains(&identity(path)) {
                let path = shown_path(path);
                return Err(Error::Input(format!(
                    "{path} is named twice; give the report its own file"
                )));
            }
            if !holds_nothing_else(path) {
                let cause = "it exists, and is no report; choose another name, or remove it";
                return Err(cause).on_file("write", path);
            }
            taken.push(identity(path));
        }
        Ok(())
    }

    /// For the result of `flags` or `sweep`.
    pub fn one(
        &self,
        report: &impl Serialize,
        brief: Brief,
        page: impl FnOnce() -> Result<String>,
    ) -> Result<Exit> {
        if self.json { output::print_json(report) } else { output::show(&brief.text) }?;
        let (exit, case) = (brief.exit, Ok(brief));
        self.annotate(&case)?;
        self.write_documents(&[case], page).map(|()| exit)
    }

    pub fn write_csv(&self, rows: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        self.csv.map_or(Ok(()), |path| atomic::replace(path, &rows()?))
    }

    /// Ctrl-C leaves nothing to publish.
    pub fn failed(&self, probe: Option<&Path>, error: Error) -> Result<Exit> {
        match error {
            Error::Interrupted(_) => Err(error),
            _ => self.only(Err(Failure::new(probe, &error))),
        }
    }

    pub fn only(&self, outcome: Outcome) -> Result<Exit> {
        self.print(&outcome, None)?;
        self.write(&[outcome])
    }

    /// `width` is that of the longest name, for a probe among many.
    pub fn print(&self, outcome: &Outcome, width: Option<usize>) -> Result<()> {
        match (outcome, width) {
            (Ok(run), _) if self.json => output::print_json(&run.report)?,
            (Err(failure), _) if self.json => output::print_json(failure)?,
            (Ok(run), None) => output::show(&terminal::check(&run.report))?,
            (Ok(run), Some(width)) => {
                output::show(&terminal::line(&run.report, width))?;
                if run.report.exit_code != Exit::Passed {
                    output::show(&format!("\n{}\n", terminal::check(&run.report)))?;
                }
            }
            (Err(_), None) => {}
            (Err(failure), Some(_)) => {
                let style = terminal::style_of(failure.exit_code);
                let name = printable(failure.probe.as_deref().unwrap_or_default());
                output::show(&format!("{style}ERROR{style:#}   {name}\n"))?;
            }
        }
        if let Err(failure) = outcome {
            output::complain(&failure.error);
        }
        self.annotate(&case_of(outcome))
    }

    fn annotate(&self, case: &Case) -> Result<()> {
        // The runner reads both streams, and JSON must have stdout to itself.
        match github::is_running().then(|| github::annotations(case)) {
            Some(lines) if self.json => drop(std::io::stderr().write_all(lines.as_bytes())),
            Some(lines) => output::print(&lines)?,
            None => {}
        }
        Ok(())
    }

    /// After each of them has been printed.
    pub fn close_folder(&self, outcomes: &[Outcome], run_dir: &Path) -> Result<Exit> {
        if !self.json {
            let passed = outcomes.iter().filter(|it| exit_of(it) == Exit::Passed).count();
            let (total, evidence) = (outcomes.len(), printable(&shown_path(run_dir)));
            output::show(&format!("\n{passed} of {total} passed; evidence in {evidence}\n"))?;
        }
        self.write(outcomes)
    }

    fn write(&self, outcomes: &[Outcome]) -> Result<Exit> {
        self.write_documents(&Vec::from_iter(outcomes.iter().map(case_of)), || {
            html::render(outcomes)
        })?;
        Ok(outcomes.iter().map(exit_of).max().unwrap_or(Exit::BadInput))
    }

    fn write_documents(&self, cases: &[Case], page: impl FnOnce() -> Result<String>) -> Result<()> {
        if let Some(path) = &self.documents.junit {
            atomic::replace(path, junit::render(cases)?.as_bytes())?;
        }
        if let Some(path) = &self.documents.html {
            atomic::replace(path, page()?.as_bytes())?;
        }
        Ok(())
    }
}

/// Saves a report in its run directory, or else the failure that stands in for it.
pub fn store(
    dir: &RunDir,
    probe: Option<&Path>,
    result: std::result::Result<&impl Serialize, &Error>,
) -> Result<()> {
    match result {
        Ok(report) => write_json(&dir.report(), report)?,
        // The first error is the one to tell, even if the disk is now full.
        Err(error) => drop(write_json(&dir.report(), &Failure::new(probe, error))),
    }
    Ok(())
}

/// Is the same for two names of one file, even if that or its folder is still to be made.
fn identity(path: &Path) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).ok()?.components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(part),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    Some(resolved)
}

/// A slip such as `--html render.py` must not cost the user that file.
fn holds_nothing_else(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_markup = || {
        File::open(path).is_ok_and(|file| {
            let mut bytes = BufReader::new(file).bytes().map_while(|byte| byte.ok());
            bytes.find(|byte| !byte.is_ascii_whitespace()).is_none_or(|first| first == b'<')
        })
    };
    !path.is_file() || ["html", "htm", "xml", "csv"].iter().any(|it| ending == *it) || is_markup()
}
