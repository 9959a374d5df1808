//! The experiment behind `seedprobe init`: one run of an ordinary command, from which a probe is drafted.

mod option_names;
mod output;
mod run_files;
mod seed;
mod words;

use std::path::Path;

pub use self::output::OutputPlace;
use self::run_files::RunFiles;
pub use self::seed::{SeedPlace, Seeding};
use self::words::Words;
use super::EvidenceSource;
use crate::base::{Result, Seed};
use crate::trial::{RunDir, Spec};

/// A probe for a command, with what its parts rest on.
pub struct Draft {
    /// With its placeholders.
    pub command: Vec<String>,
    pub seed: SeedPlace,
    pub output: OutputPlace,
}

/// Runs `command` once through `source`, in `folder`, and drafts its probe.
pub fn draft(
    source: &mut impl EvidenceSource,
    command: &[String],
    folder: &Path,
    dir: &RunDir,
) -> Result<Draft> {
    let began = run_files::change_time(dir.path());
    let trial = source.render(Spec::plain(Seed::USUAL), &[])?;
    let mut words = Words::new(command);
    let seed = seed::find(&mut words, &trial.trace);
    let files = RunFiles::find(&words, &trial.trace, folder, dir, began);
    let output = output::find(&mut words, folder, &files);
    Ok(Draft { command: words.into_patterns(), seed, output })
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/draft.rs"]
mod tests;
