//! What torch said against deterministic algorithms, as an error or a warning in a trial's log.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

const NO_KERNEL: &str = " does not have a deterministic implementation";
const NO_WORKSPACE: &str = "CUBLAS_WORKSPACE_CONFIG=";

/// A progress bar can make the whole log one line.
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DeterminismErrors {
    /// The ops that have no deterministic kernel, by torch's own names for them.
    pub no_kernel: BTreeSet<String>,
    /// Older releases refuse to use cuBLAS without its variable.
    pub wants_workspace: bool,
}

impl DeterminismErrors {
    pub fn in_log(log: &Path) -> Self {
        let mut found = Self::default();
        let Ok(mut log) = File::open(log).map(BufReader::new) else { return found };
        let mut line = Vec::new();
        while (&mut log).take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|it| it > 0) {
            found.add(&String::from_utf8_lossy(&line));
            line.clear();
        }
        found
    }

    fn add(&mut self, line: &str) {
        self.wants_workspace |= line.contains(NO_WORKSPACE);
        let before = line.split_once(NO_KERNEL).map(|parts| parts.0);
        let after_lead = before.and_then(|text| text.rsplit(": ").next()?.rsplit('"').next());
        self.no_kernel.extend(after_lead.map(|op| op.trim().to_owned()));
    }
}

#[cfg(test)]
#[path = "../../tests/unit/trial/determinism_errors.rs"]
mod tests;
