//! `seedprobe clean`: frees the room that the runs in `.seedprobe` take.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::HumanBytes;
use walkdir::WalkDir;

use super::output;
use crate::base::{Exit, OnFile, Result, counted, listed, relative_to, shown_path};
use crate::exec::{holds_originals, tell_of_stranded_originals};
use crate::report::printable;
use crate::trial::{RunDir, RunFiles, Standing};

const MOST_NAMED: usize = 3;

#[derive(Args)]
pub struct Arguments {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,

    /// Also remove what seedprobe wrote in the runs that were renamed, or in which a file was added
    /// or changed
    #[arg(long)]
    force: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    tell_of_stranded_originals(Path::new("."));
    let (mut runs, mut bytes) = (0_usize, 0_u64);
    for run in RunDir::all_in_default() {
        let reason = match Standing::of(&run) {
            _ if holds_originals(&run) => "it holds copies of your files".to_owned(),
            Standing::Running => "it is still running".to_owned(),
            Standing::NoRun => "it is not a run".to_owned(),
            Standing::Touched if !arguments.force => {
                "it was renamed or changed; `--force` removes what seedprobe wrote there".to_owned()
            }
            standing => {
                let RunFiles { mut own, mut foreign } = RunFiles::afterwards(&run);
                if standing == Standing::Disposable {
                    own.append(&mut foreign);
                }
                runs += 1;
                bytes = own.iter().map(|file| size_of(file)).fold(bytes, u64::saturating_add);
                if !arguments.dry_run {
                    remove(&own, &run)?;
                }
                if foreign.is_empty() {
                    continue;
                }
                let names = foreign.iter().map(|file| relative_to(&run, file).display());
                format!("seedprobe may not have written {}", listed(names, MOST_NAMED))
            }
        };
        output::show(&printable(&format!("kept {}: {reason}\n", shown_path(&run))))?;
    }
    let verb = if arguments.dry_run { "would remove" } else { "removed" };
    output::show(&format!("{verb} {} ({})\n", counted(runs, "run"), HumanBytes(bytes)))?;
    Ok(Exit::Passed)
}

/// Removes `files`, and each folder of the `run` that is then empty.
fn remove(files: &[PathBuf], run: &Path) -> Result<()> {
    files.iter().try_for_each(|file| fs::remove_file(file).on_file("remove", file))?;
    let entries = WalkDir::new(run).contents_first(true).into_iter().flatten();
    for folder in entries.filter(|entry| entry.file_type().is_dir()) {
        let _ = fs::remove_dir(folder.path());
    }
    Ok(())
}

fn size_of(file: &Path) -> u64 {
    file.symlink_metadata().map_or(0, |found| found.len())
}
