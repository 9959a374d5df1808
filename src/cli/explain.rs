//! `seedprobe explain`: what a verdict or a finding means.

use clap::Args;

use super::output;
use crate::base::{Exit, Result};
use crate::report::explain;

#[derive(Args)]
pub struct Arguments {
    /// A verdict or a finding's code; without one, all are listed
    code: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    output::print(&explain(arguments.code.as_deref())?).map(|()| Exit::Passed)
}
