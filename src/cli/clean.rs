//! `seedprobe clean`: frees the room that the runs in `.seedprobe` take.

use std::fs;
use std::path::Path;

use clap::Args;
use indicatif::HumanBytes;
use walkdir::WalkDir;

use super::output;
use crate::base::{Exit, OnFile, Result, counted, shown_path};
use crate::report::printable;
use crate::trial::{RunDir, Standing};

#[derive(Args)]
pub struct Arguments {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,

    /// Also remove the runs that were renamed, or in which a file was added or changed
    #[arg(long)]
    force: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (mut runs, mut bytes) = (0_usize, 0);
    for run in RunDir::all_in_default() {
        let reason = match Standing::of(&run) {
            Standing::Touched if !arguments.force => {
                "it was renamed or changed; `--force` removes it"
            }
            Standing::Running => "it is still running",
            Standing::NoRun => "it is not a run",
            Standing::Disposable | Standing::Touched => {
                (runs, bytes) = (runs + 1, size_of(&run).saturating_add(bytes));
                if !arguments.dry_run {
                    fs::remove_dir_all(&run).on_file("remove", &run)?;
                }
                continue;
            }
        };
        output::show(&format!("kept {}: {reason}\n", printable(&shown_path(&run))))?;
    }
    let verb = if arguments.dry_run { "would remove" } else { "removed" };
    output::show(&format!("{verb} {} ({})\n", counted(runs, "run"), HumanBytes(bytes)))?;
    Ok(Exit::Passed)
}

fn size_of(folder: &Path) -> u64 {
    let entries = WalkDir::new(folder).into_iter().flatten();
    entries.flat_map(|it| it.metadata()).map(|it| it.len()).fold(0, u64::saturating_add)
}
