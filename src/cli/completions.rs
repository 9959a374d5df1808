//! `seedprobe completions`: a script that completes commands and options in a shell.

use clap::{Arg, Args, Command};
use clap_complete::Shell;

use super::output;
use crate::base::{Exit, Result};
use crate::judge::{Code, Verdict};

#[derive(Args)]
pub struct Arguments {
    shell: Shell,
}

pub fn run(arguments: &Arguments, command: Command) -> Result<Exit> {
    let mut command = command.mut_subcommands(|it| it.mut_args(with_names));
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "seedprobe", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Passed)
}

/// Lists the values of an option whose own parser, which suggests spellings, hides them from clap.
fn with_names(argument: Arg) -> Arg {
    let (verdicts, codes) = (Verdict::names(), Code::names());
    let names = match argument.get_id().as_str() {
        "expect" => verdicts,
        "allow" | "deny" => codes,
        "code" => [&verdicts[..], &codes].concat(),
        "device" => vec!["cpu", "cuda"],
        _ => return argument,
    };
    argument.value_parser(names)
}
