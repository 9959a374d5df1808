//! What a CI system is told of a result, whichever command it is from.

use super::{Diagnostic, Failure};
use crate::error::Exit;

pub struct Brief<'a> {
    /// Of the probe or the target.
    pub name: &'a str,
    /// The answer in a word, and in a sentence.
    pub headline: (&'a str, &'a str),
    pub unmet: &'a [String],
    pub exit: Exit,
    pub seconds: f64,
    /// How many runs, where, in what time, and where their evidence is.
    pub footer: String,
    /// As for a terminal.
    pub text: String,
    pub diagnostics: Vec<Diagnostic>,
    /// Where the paths of sites start from.
    pub working_dir: &'a str,
}

pub type Case<'a> = Result<Brief<'a>, &'a Failure>;
