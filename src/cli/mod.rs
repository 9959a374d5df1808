//! The command line: one file for each command, with arguments in and a report out.

mod check;
mod doctor;
mod explain;
mod output;
mod progress;
mod trace;

use clap::{ArgAction, Parser, Subcommand};
use tracing::Level;

use crate::error::{Error, Exit, Result};
use crate::trial;

/// Proves whether a renderer is deterministic or ignores its seed.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Log each render to stderr
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

const EXIT_CODES: &str = "Exit codes: 0 passed, 1 failed, 2 bad usage or input, 3 the renderer \
    failed, 4 inconclusive.";

#[derive(Subcommand)]
enum Command {
    /// Say whether the seed reaches the frames, and which line is to blame if not
    #[command(after_help = EXIT_CODES)]
    Check(check::Arguments),
    /// Render once, and show which generator each draw came from
    Trace(trace::Arguments),
    /// Explain a verdict or a finding
    Explain(explain::Arguments),
    /// Say what works on this machine
    Doctor,
}

pub fn main() -> Exit {
    let cli = Cli::parse();
    let level = [Level::WARN, Level::INFO].get(usize::from(cli.verbose)).copied();
    let logs = tracing_subscriber::fmt().with_max_level(level.unwrap_or(Level::DEBUG));
    logs.with_target(false).with_ansi(false).with_writer(std::io::stderr).init();
    run(cli.command).unwrap_or_else(|error| {
        output::complain(&error);
        error.exit()
    })
}

fn run(command: Command) -> Result<Exit> {
    trial::catch_interrupts()
        .map_err(|cause| Error::Input(format!("cannot catch Ctrl-C: {cause}")))?;
    match command {
        Command::Check(arguments) => check::run(&arguments),
        Command::Trace(arguments) => trace::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Doctor => doctor::run(),
    }
}
