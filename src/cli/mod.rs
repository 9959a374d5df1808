//! The command line: one file for each command, with arguments in and a report out.

mod check;
mod clean;
mod compare;
mod completions;
mod diff;
mod doctor;
mod documents;
mod effort;
mod examine;
mod explain;
mod flags;
mod hash;
mod init;
mod nodes;
mod output;
mod patch;
mod progress;
mod publish;
mod record;
mod report;
mod sweep;
mod sweep_progress;
mod target;
mod trace;
mod verify;

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgAction, CommandFactory, Parser, Subcommand};
use tracing::Level;

use crate::base::secrets::Hiding;
use crate::base::{Exit, Result, bail};
use crate::exec::catch_interrupts;

/// Proves whether a renderer is deterministic or ignores its seed.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Show the whole report, and log each render and each file that is skipped to stderr
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

const EXIT_CODES: &str = "Exit codes: 0 passed, 1 failed, 2 bad usage or input, 3 the renderer \
    failed, 4 inconclusive.";

/// The end of a command's help.
fn example(arguments: &str, exit_codes: &str) -> String {
    format!("Example:\n  seedprobe {arguments}\n\n{exit_codes}").trim_end().to_owned()
}

#[derive(Subcommand)]
enum Command {
    /// Run your command once, and write a probe file for it
    #[command(after_help = example(
        "init -- python infer.py --seed 42 --out frames",
        "Exits 4 if the file still needs {seed}, and 3 if the command fails.",
    ))]
    Init(init::Arguments),
    /// Say whether the seed reaches the frames, and which line is to blame if not
    #[command(after_help = example("check -- python infer.py --seed {seed} --out {out}", EXIT_CODES))]
    Check(check::WithNode),
    /// Render once, and show which generator each draw came from
    #[command(after_help = example("trace probe.toml --seed 7", ""))]
    Trace(trace::Arguments),
    /// Print a hash of each frame's decoded values
    #[command(after_help = example("hash out/", ""))]
    Hash(hash::Arguments),
    /// Say which frames differ and by how much, or why two runs do
    #[command(after_help = example("diff out-a/ out-b/ --html diff.html", "Exit codes: 0 same, 1 different, 2 bad usage or input."))]
    Diff(diff::Arguments),
    /// Say whether two ways of rendering give the same frames, and whether noise or arithmetic parts them
    #[command(after_help = example("compare --vary dtype=float32,bfloat16 --call render.py:render", EXIT_CODES))]
    Compare(compare::Arguments),
    /// Write a baseline: the frames, the noise and the environment of a renderer that repeats
    #[command(after_help = example("record probe.toml --baseline baseline.toml", EXIT_CODES))]
    Record(record::Arguments),
    /// Render again, and say whether the noise or the arithmetic has changed since the baseline
    #[command(after_help = example("verify probe.toml --baseline baseline.toml", EXIT_CODES))]
    Verify(verify::Arguments),
    /// Find which determinism settings make the output repeat, and what they cost
    #[command(after_help = example("flags --output 'ckpt/*' -- python train.py", EXIT_CODES))]
    Flags(flags::Arguments),
    /// Run many seeds, and say which metric swings, why, and what steadies it
    #[command(after_help = example("sweep --metrics {out}/metrics.json -- python train.py --seed {seed} --out {out}", EXIT_CODES))]
    Sweep(sweep::Arguments),
    /// Judge an earlier run again, or show it in another format, without rendering
    #[command(after_help = example(
        "report runs/first --html page.html",
        "Exits as the run would with these options, or with 2 if it cannot be read.",
    ))]
    Report(report::Arguments),
    /// Explain a verdict or a finding
    #[command(after_help = example("explain overwritten", ""))]
    Explain(explain::Arguments),
    /// Remove the runs in .seedprobe
    #[command(after_help = example("clean --dry-run", ""))]
    Clean(clean::Arguments),
    /// Say what works on this machine, and how to get what does not
    #[command(after_help = example("doctor --python python3", "Exits 1 if a part is broken, and 0 if parts are only absent."))]
    Doctor(doctor::Arguments),
    /// Print a script that completes seedprobe's commands in a shell
    #[command(after_help = example("completions bash > seedprobe.bash", ""))]
    Completions(completions::Arguments),
}

pub fn main() -> Exit {
    let cli = Cli::parse_from(arguments());
    let level = [Level::WARN, Level::INFO].get(usize::from(cli.verbose)).copied();
    let logs = tracing_subscriber::fmt().with_max_level(level.unwrap_or(Level::DEBUG));
    // It would report a closed stderr to stderr, and panic.
    let logs = logs.log_internal_errors(false);
    logs.with_target(false).with_ansi(false).with_writer(|| Hiding(std::io::stderr())).init();
    run(cli.command).unwrap_or_else(|error| {
        output::complain(&error);
        error.exit()
    })
}

/// The command line. For `hash` and `diff`, a file such as `-1.png` gets a `./` in front, so that
/// it is not taken for a row of options.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let mut cli = Cli::command();
    cli.build();
    let name = arguments.iter().skip(1).find(|it| !it.as_encoded_bytes().starts_with(b"-"));
    let command =
        name.filter(|it| *it == "hash" || *it == "diff").and_then(|it| cli.find_subcommand(it));
    let Some(command) = command else { return arguments };
    let shorts = command.get_arguments().filter_map(Arg::get_short).map(|it| format!("-{it}"));
    let longs = command.get_arguments().filter_map(Arg::get_long).map(|it| format!("--{it}"));
    let options: Vec<_> = shorts.chain(longs).chain(["--".to_owned()]).collect();
    for argument in &mut arguments {
        let text = argument.to_string_lossy();
        let is_path = Path::new(argument).exists() || (text.contains('*') && !text.contains('='));
        if text.starts_with('-') && is_path && !options.iter().any(|option| *option == text) {
            *argument = Path::new(".").join(&argument).into();
        }
    }
    arguments
}

fn run(command: Command) -> Result<Exit> {
    // These have no renderer to end and no evidence to keep, so Ctrl-C stops them at once.
    let stops_at_once = matches!(command, Command::Hash(_) | Command::Diff(_) | Command::Report(_));
    if !stops_at_once && let Err(cause) = catch_interrupts() {
        bail!("cannot catch Ctrl-C: {cause}");
    }
    match command {
        Command::Init(arguments) => init::run(&arguments),
        Command::Clean(arguments) => clean::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Trace(arguments) => trace::run(&arguments),
        Command::Hash(arguments) => hash::run(&arguments),
        Command::Diff(arguments) => diff::run(&arguments),
        Command::Record(arguments) => record::run(&arguments),
        Command::Verify(arguments) => verify::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Flags(arguments) => flags::run(&arguments),
        Command::Sweep(arguments) => sweep::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Completions(arguments) => completions::run(&arguments, Cli::command()),
    }
}
