//! What every result has in common, whichever command it is from.

use std::path::Path;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::diagnostic::Diagnostic;
use crate::base::{Error, Exit, SCHEMA, shown_path};
use crate::target::Target;
use crate::trial::RunDir;

/// A result in the terms that every format needs.
pub struct Overview<'a> {
    /// The probe's name, or else the target's.
    pub name: &'a str,
    /// The answer in a word, and in a sentence.
    pub word: &'a str,
    pub sentence: String,
    pub unmet: &'a [String],
    pub exit: Exit,
    pub seconds: f64,
    /// How many runs, where, in what time, and where their evidence is.
    pub footer: String,
    /// The whole report, as a terminal shows it.
    pub text: String,
    pub diagnostics: Vec<Diagnostic>,
    /// Where the paths of sites start from.
    pub working_dir: &'a str,
}

/// One probe's result, or its failure.
pub type Case<'a> = Result<Overview<'a>, &'a Failure>;

/// What stands in for the report of a probe that could not be judged.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    schema: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<String>,
    pub error: String,
    pub exit_code: Exit,
}

impl Failure {
    pub fn new(probe: Option<&Path>, error: &Error) -> Self {
        let probe = probe.map(shown_path);
        Self { schema: SCHEMA, probe, error: error.to_string(), exit_code: error.exit() }
    }

    /// The same for a node of a pack. It was given made-up inputs, so its error proves nothing.
    pub fn of_node(class: &str, error: &Error) -> Self {
        Self {
            probe: Some(class.to_owned()),
            exit_code: Exit::Inconclusive,
            ..Self::new(None, error)
        }
    }
}

/// Which run a result is of.
pub struct RunInfo {
    pub probe: Option<String>,
    pub target: String,
    pub seconds: f64,
    pub run_dir: String,
    /// Where the paths of sites start from.
    pub working_dir: String,
}

impl RunInfo {
    /// For a run that ends now.
    pub fn new(probe: Option<&Path>, target: &Target, dir: &RunDir, started: Instant) -> Self {
        Self {
            probe: probe.map(shown_path),
            target: target.name(),
            seconds: started.elapsed().as_secs_f64(),
            run_dir: shown_path(dir.path()),
            working_dir: std::env::current_dir().unwrap_or_default().display().to_string(),
        }
    }
}
