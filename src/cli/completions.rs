//! `seedprobe completions`: a script that completes commands and options in a shell.

use clap::{Args, Command};
use clap_complete::Shell;

use super::output;
use crate::error::{Exit, Result};

#[derive(Args)]
pub struct Arguments {
    shell: Shell,
}

pub fn run(arguments: &Arguments, mut command: Command) -> Result<Exit> {
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "seedprobe", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Passed)
}
