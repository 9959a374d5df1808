//! Every decision: verdicts, findings, drift, expectations and exit codes.
//!
//! All of it is pure. Nothing here starts a process, or reads a file or the clock.

mod baseline;
mod compare;
mod finding;
mod findings;
mod flags;
mod gate;
mod leads;
mod patch;
mod policy;
mod remedy;
mod sweep;
mod verdict;

pub use self::{baseline::*, compare::*, finding::*, findings::*, flags::*, gate::*};
pub use self::{leads::*, patch::*, policy::*, remedy::*, sweep::*, verdict::*};
use crate::base::Exit;
use crate::facts::Facts;

/// The result of a check.
pub fn judge(facts: &Facts, policy: &Policy) -> Ruling {
    let ruling = policy.rule(Verdict::of(facts), diagnose(facts));
    if facts.stop().is_some() { policy.after_a_stop(ruling) } else { ruling }
}

/// The exit code of several results together, which is the worst. None at all is no pass.
pub fn overall_exit(exits: impl IntoIterator<Item = Exit>) -> Exit {
    exits.into_iter().max().unwrap_or(Exit::BadInput)
}

/// What `doctor` found of one part.
#[derive(Clone, Copy)]
pub enum Health {
    Works,
    /// It is not installed, and only some targets need it.
    Absent,
    Broken,
}

impl Health {
    pub fn exit(self) -> Exit {
        if matches!(self, Self::Broken) { Exit::Failed } else { Exit::Passed }
    }
}

#[cfg(test)]
#[path = "../../tests/unit/judge/mod.rs"]
pub mod tests;
