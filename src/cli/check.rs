//! `seedprobe check`: the verdict, the streams and the findings.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;

use super::output::{self, OutputSettings};
use super::progress::Progress;
use crate::error::{Error, Exit, Result};
use crate::experiment;
use crate::probe::{CheckSettings, CommandLine, Probe, TargetSettings};
use crate::report::{Failure, Report, printable, shown_path, terminal};
use crate::trial::{RunDir, Runner, write_json};

#[derive(Args)]
pub struct Arguments {
    /// A TorchScript or .pt2 model, a probe file, or a folder of probe files
    #[arg(required_unless_present_any = ["harness", "call", "diffusers", "command"])]
    target: Option<PathBuf>,
    #[command(flatten)]
    renderer: TargetSettings,
    #[command(flatten)]
    check: CheckSettings,
    #[command(flatten)]
    output: OutputSettings,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let path = arguments.target.as_deref();
    let outcome = match path {
        Some(folder) if folder.is_dir() => check_folder(arguments, folder),
        _ => check(arguments, path, arguments.output.run_dir.as_deref()).and_then(|report| {
            if arguments.output.json {
                output::print_json(&report)?;
            } else {
                output::print(&terminal::check(&report))?;
            }
            Ok(report.exit_code)
        }),
    };
    if let (Err(error), true) = (&outcome, arguments.output.json) {
        output::print_json(&Failure::new(path, error))?;
    }
    outcome
}

fn check(arguments: &Arguments, path: Option<&Path>, run_dir: Option<&Path>) -> Result<Report> {
    let probe = Probe::load(path, arguments.renderer.clone(), arguments.check.clone())?;
    probe.target.command().map_or(Ok(()), CommandLine::require_seed_and_output)?;
    let dir = RunDir::create(run_dir)?;
    let runner = Runner::new(&probe.target, &dir, probe.timeout);
    let started = Instant::now();
    let report = experiment::drive(&mut Progress::new(runner, &probe.target.name()), |evidence| {
        let facts = experiment::check(evidence, &probe.design)?;
        Ok(Report::new(&probe, &facts, evidence.trials(), &dir, started.elapsed().as_secs_f64()))
    })?;
    write_json(&dir.path().join("report.json"), &report)?;
    Ok(report)
}

/// A probe that cannot run does not stop the others.
fn check_folder(arguments: &Arguments, folder: &Path) -> Result<Exit> {
    let files = Probe::files_in(folder)?;
    let dir = RunDir::create(arguments.output.run_dir.as_deref())?;
    let width = files.iter().map(|file| shown_path(file).chars().count()).max().unwrap_or(0);
    let mut exits = Vec::new();
    for file in &files {
        let own_dir = dir.path().join(file.strip_prefix(folder).unwrap_or(file));
        match check(arguments, Some(file), Some(&own_dir)) {
            Ok(report) => {
                exits.push(report.exit_code);
                if arguments.output.json {
                    output::print_json(&report)?;
                    continue;
                }
                output::print(&terminal::brief(&report, width))?;
                if report.exit_code != Exit::Passed {
                    output::print(&format!("\n{}\n", terminal::check(&report)))?;
                }
            }
            Err(error @ Error::Interrupted(_)) => return Err(error),
            Err(error) => {
                exits.push(error.exit());
                if arguments.output.json {
                    output::print_json(&Failure::new(Some(file), &error))?;
                } else {
                    let (style, name) = (terminal::style_of(error.exit()), shown_path(file));
                    output::print(&format!("{style}ERROR{style:#}   {}\n", printable(&name)))?;
                }
                output::complain(&error);
            }
        }
    }
    if !arguments.output.json {
        let passed = exits.iter().filter(|&&exit| exit == Exit::Passed).count();
        let evidence = printable(&shown_path(dir.path()));
        output::print(&format!("\n{passed} of {} passed; evidence in {evidence}\n", exits.len()))?;
    }
    Ok(exits.into_iter().max().unwrap_or(Exit::BadInput))
}
