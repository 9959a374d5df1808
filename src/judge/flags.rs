//! The outcome of `flags`, and the status of each setting.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{Code, Finding, Level, diagnose};
use crate::base::Exit;
use crate::facts::{FlagsAnswer, Scope};
use crate::protocol::{Flag, Flags};

/// The answer of `flags` in a word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FlagsOutcome {
    Found,
    Repeats,
    SeedLeak,
    NothingSuffices,
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FlagStatus {
    Needed,
    /// It is in another set that suffices.
    Alternative,
    NotNeeded,
    /// The output differs with it and all the others on.
    NotEnough,
    Breaks,
    AlreadyOn,
    NotApplicable,
    NotTried,
}

impl FlagsOutcome {
    pub fn of(answer: &FlagsAnswer) -> (Self, Exit) {
        match answer {
            FlagsAnswer::Found { .. } => (Self::Found, Exit::Passed),
            FlagsAnswer::Repeats => (Self::Repeats, Exit::Passed),
            FlagsAnswer::Leak(_) => (Self::SeedLeak, Exit::Failed),
            FlagsAnswer::NothingSuffices => (Self::NothingSuffices, Exit::Failed),
            FlagsAnswer::Inconclusive(_) => (Self::Inconclusive, Exit::Inconclusive),
        }
    }
}

impl FlagStatus {
    /// `breaks` says whether a run with this setting failed or turned to NaN.
    pub fn of(flag: Flag, scope: Scope, breaks: bool, answer: &FlagsAnswer) -> Self {
        let in_any = |sets: &[Flags]| sets.iter().any(|set| set.has(flag));
        match (scope, answer) {
            (Scope::NotApplicable(_), _) => Self::NotApplicable,
            (_, FlagsAnswer::Found { needed, .. }) if needed.has(flag) => Self::Needed,
            (_, FlagsAnswer::Found { alternatives: sets, .. }) if in_any(sets) => Self::Alternative,
            _ if breaks => Self::Breaks,
            (Scope::AlreadyOn, _) => Self::AlreadyOn,
            (Scope::Unused(_), FlagsAnswer::Found { .. }) => Self::NotApplicable,
            (_, FlagsAnswer::Found { .. }) => Self::NotNeeded,
            (_, FlagsAnswer::NothingSuffices) => Self::NotEnough,
            _ => Self::NotTried,
        }
    }

    /// The level of a line that sets this setting back: a warning only if the setting is needed.
    pub fn set_back_level(self) -> Level {
        if self == Self::Needed { Level::Warning } else { Level::Note }
    }
}

/// The findings for the draws that escape the seed.
pub fn seed_leaks(answer: &FlagsAnswer) -> Vec<Finding> {
    let FlagsAnswer::Leak(facts) = answer else { return Vec::new() };
    let findings = Finding::merge(diagnose(facts)).into_iter();
    findings.filter(|finding| finding.code == Code::UnseededDraw).collect()
}
