//! Gives the outcome of a probe, or of a folder of them, in each format that was asked for.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;

use super::output;
use crate::atomic;
use crate::error::{Error, Exit, Result};
use crate::report::{Outcome, exit_of, github, html, junit, printable, shown_path, terminal};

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

pub struct Publisher<'a> {
    json: bool,
    documents: &'a Documents,
}

impl<'a> Publisher<'a> {
    /// No document may take the place of one of `inputs`, or of the other.
    pub fn new(json: bool, documents: &'a Documents, inputs: &[Option<&Path>]) -> Result<Self> {
        let identity =
            |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let mut taken: Vec<_> = inputs.iter().flatten().map(|path| identity(path)).collect();
        for path in documents.html.iter().chain(&documents.junit) {
            atomic::check_writable(path)?;
            if taken.contains(&identity(path)) {
                let path = shown_path(path);
                return Err(Error::Input(format!(
                    "{path} is named twice; give the report its own file"
                )));
            }
            taken.push(identity(path));
        }
        Ok(Self { json, documents })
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
                output::show(&terminal::brief(&run.report, width))?;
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
        // The runner reads both streams, and JSON must have stdout to itself.
        match github::is_running().then(|| github::annotations(outcome)) {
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
        if let Some(path) = &self.documents.junit {
            atomic::replace(path, junit::render(outcomes)?.as_bytes())?;
        }
        if let Some(path) = &self.documents.html {
            atomic::replace(path, html::render(outcomes)?.as_bytes())?;
        }
        Ok(outcomes.iter().map(exit_of).max().unwrap_or(Exit::BadInput))
    }
}
