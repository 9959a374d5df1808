//! `seedprobe completions`: a script that completes commands and options in a shell.

use clap::{Arg, Args, Command};
use clap_complete::Shell;

use super::output;
use crate::error::{Exit, Result};
use crate::verdict::{Code, Verdict};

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

/// These have parsers of their own, which suggest a spelling, and so list no values for clap.
fn with_names(argument: Arg) -> Arg {
    let (verdicts, codes) = (Verdict::ALL.map(Verdict::name), Code::ALL.map(Code::name));
    let names = match argument.get_id().as_str() {
        "expect" => verdicts.to_vec(),
        "allow" | "deny" => codes.to_vec(),
        "code" => [&verdicts[..], &codes].concat(),
        "device" => vec!["cpu", "cuda"],
        _ => return argument,
    };
    argument.value_parser(names)
}
