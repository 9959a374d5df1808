//! Where results go: stdout for the report, stderr for complaints, and the run directory.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use crate::base::{Error, Exit, Result, bail, secrets};
use crate::report::terminal::Detail;
use crate::report::{Failure, coloured, github, printable};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputSettings {
    /// Print one JSON object for each probe, on one line
    #[arg(long)]
    pub json: bool,

    /// Keep the evidence for good in this folder. The same command resumes a run that is there
    /// [default: .seedprobe/TIME, of which the newest 20 stay]
    #[arg(long, value_name = "DIR")]
    pub run_dir: Option<PathBuf>,
}

/// How much of a report is shown. `-v` asks for all of it, as it does for the log.
pub fn detail() -> Detail {
    if tracing::enabled!(tracing::Level::INFO) { Detail::Full } else { Detail::Brief }
}

/// Writes to stdout. A closed pipe is no error: the exit code still gives the answer.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(it) if it.kind() != ErrorKind::BrokenPipe => bail!("cannot write the result: {it}"),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&github::defuse_json(&secrets::hide_in_json(&json_line(value)?)))
}

fn json_line(value: &impl Serialize) -> Result<String> {
    let line = serde_json::to_string(value);
    let line = line.map_err(|cause| Error::Input(format!("cannot write JSON: {cause}")))?;
    Ok(line + "\n")
}

/// Prints text for people, in which nothing can pass for a command to a CI runner.
pub fn show(text: &str) -> Result<()> {
    print(&github::defuse(&secrets::hide(text)))
}

/// Writes whole lines to stderr.
pub fn tell(lines: &str) {
    let _ = anstream::stderr().write_all(secrets::hide(lines).as_bytes());
}

/// Writes a line to stderr that may hold the user's own text.
pub fn say(line: &str) {
    tell(&format!("{}\n", github::defuse(&printable(line))));
}

/// Prints a result as JSON, or else as `text`.
pub fn result(json: bool, value: &impl Serialize, text: &str) -> Result<()> {
    if json { print_json(value) } else { show(text) }
}

/// Passes `result` on. With `--json`, a failure is first printed as JSON too.
pub fn or_json_failure<T>(json: bool, probe: Option<&Path>, result: Result<T>) -> Result<T> {
    if let (Err(error), true) = (&result, json) {
        print_json(&Failure::new(probe, error))?;
    }
    result
}

/// Prints the result of `hash` or `diff`, whose text may be read back and so is left as it is.
pub fn listing<T: Serialize>(json: bool, result: Result<T>, text: fn(&T) -> String) -> Result<T> {
    let result = or_json_failure(json, None, result)?;
    let printed = if json { github::defuse_json(&json_line(&result)?) } else { text(&result) };
    print(&printed).map(|()| result)
}

/// Writes an error to stderr.
pub fn complain(error: &impl Display) {
    let text = github::defuse(&printable(&error.to_string()));
    tell(&format!("{}: {text}\n", coloured(Exit::Failed, "error")));
}
