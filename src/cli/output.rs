//! Where results go: stdout for the report, stderr for complaints, and the run directory.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::error::{Error, Exit, Result};
use crate::report::{Failure, github, printable, terminal};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputSettings {
    /// Print one JSON object for each probe, on one line
    #[arg(long)]
    pub json: bool,

    /// Keep the evidence for good in this new or empty folder; `sweep` also resumes in one
    /// [default: .seedprobe/TIME, of which the newest 20 stay]
    #[arg(long, value_name = "DIR")]
    pub run_dir: Option<PathBuf>,
}

/// A reader that has closed the pipe wants no more, and the exit code still gives the answer.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Input(format!("cannot write the result: {cause}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let line = serde_json::to_string(value);
    let line = line.map_err(|cause| Error::Input(format!("cannot write JSON: {cause}")))?;
    print(&(github::defuse_json(&line) + "\n"))
}

/// For what people read, as against a listing that is read back.
pub fn show(text: &str) -> Result<()> {
    print(&github::defuse(text))
}

/// With `--json`, a failure is printed as JSON too.
pub fn print_outcome<T: Serialize>(
    json: bool,
    outcome: Result<T>,
    text: fn(&T) -> String,
) -> Result<T> {
    match &outcome {
        Ok(result) if json => print_json(result)?,
        Ok(result) => print(&text(result))?,
        Err(error) if json => print_json(&Failure::new(None, error))?,
        Err(_) => {}
    }
    outcome
}

pub fn complain(error: &impl Display) {
    let style = terminal::style_of(Exit::Failed);
    let text = github::defuse(&printable(&error.to_string()));
    let _ = writeln!(anstream::stderr(), "{style}error{style:#}: {text}");
}
