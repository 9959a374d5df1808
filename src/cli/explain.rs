//! `seedprobe explain`: what a verdict or a finding means.

use clap::Args;

use super::output;
use crate::error::{Error, Exit, Result};
use crate::report::{BOLD, table};
use crate::verdict::{self, Code, Verdict};

#[derive(Args)]
pub struct Arguments {
    /// A verdict or a finding's code; without one, all are listed
    code: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let verdicts = Verdict::ALL.map(|it| (it.name(), it.summary(), it.explanation()));
    let codes = Code::ALL.map(|it| (it.name(), it.rule().summary, it.rule().explanation));
    let Some(wanted) = &arguments.code else {
        let row = |(name, summary, _): (&str, &str, _)| [name.to_owned(), summary.to_owned()];
        let verdicts = table(["verdict", "meaning"], &verdicts.map(row));
        output::print(&format!("{verdicts}\n{}", table(["finding", "meaning"], &codes.map(row))))?;
        return Ok(Exit::Passed);
    };
    let topics = [&verdicts[..], &codes].concat();
    let Some((name, summary, explanation)) = topics.iter().find(|topic| topic.0 == wanted) else {
        let names: Vec<_> = topics.iter().map(|topic| topic.0).collect();
        return Err(Error::Input(verdict::unknown("verdict or finding", wanted, &names)));
    };
    let explanation = textwrap::fill(explanation, 80);
    output::print(&format!("{BOLD}{name}{BOLD:#}: {summary}\n\n{explanation}\n"))?;
    Ok(Exit::Passed)
}
