//! The experiment behind `seedprobe init`: one run of an ordinary command, from which a probe is drafted.

mod output;
mod seed;
mod words;

use std::path::Path;

pub use self::output::OutputPlace;
pub use self::seed::{SeedPlace, Seeding};
use self::words::Words;
use super::EvidenceSource;
use crate::base::{Result, Seeds};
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
    let began = output::change_time(dir.path());
    let trial = source.render(Spec::plain(Seeds::default().0), &[])?;
    let mut words = Words::new(command);
    let seed = seed::find(&mut words, &trial.trace);
    let written = output::frames_written(&words, &trial.trace, folder, dir, began);
    let output = output::find(&mut words, &trial.trace, folder, &written);
    Ok(Draft { command: words.into_patterns(), seed, output })
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/draft.rs"]
mod tests;
