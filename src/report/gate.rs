//! What `record` and `verify` add to the result of a check, and whether they pass.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Report, counted, drift, shown_path};
use crate::baseline::{Cause, Changes};
use crate::error::Exit;
use crate::experiment::{Purpose, Steadiness};
use crate::probe::Policy;
use crate::verdict::Verdict;

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Gate {
    pub baseline: String,
    pub outcome: Outcome,
    /// A sentence whose wording may change.
    pub reason: String,
    /// Null if the frames are identical, and for `record`.
    pub drift: Option<Cause>,
    /// Null for `record`.
    pub changes: Option<Changes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Recorded,
    Same,
    Tolerated,
    Drifted,
    Updated,
    /// The renderer does not repeat, or it fails its check.
    Refused,
}

impl Gate {
    /// `report` is of the check alone, and `earlier` is the verdict in the file, if it exists. Where
    /// this says so, the caller must write the baseline.
    pub fn rule(
        (file, purpose, earlier): (&Path, Purpose, Option<Verdict>),
        (report, policy): (&Report, &Policy),
        steadiness: &Steadiness,
        changes: Option<Changes>,
    ) -> (Self, Exit) {
        let baseline = shown_path(file);
        let objection = objection(report, policy, earlier, steadiness);
        let writes = !matches!(purpose, Purpose::Verify { update: false, .. });
        let found = changes.as_ref().map(drift::summary);
        let has_drifted = changes.as_ref().is_some_and(|it| !it.are_acceptable());
        let (outcome, exit, reason) = match (objection, found) {
            (None, None) => {
                let frames = counted(report.frame_verdicts.len(), "frame");
                let [a, b] = report.seeds;
                let now = if earlier.is_some() { "was replaced, and now " } else { "" };
                let reason =
                    format!("{baseline} {now}holds {frames} for each of seeds {a} and {b}");
                (Outcome::Recorded, Exit::Passed, reason)
            }
            (Some((exit, why)), None) => {
                (Outcome::Refused, exit, format!("{baseline} was not written: {why}"))
            }
            (None, Some(found)) if writes => {
                (Outcome::Updated, Exit::Passed, format!("{found}; {baseline} is up to date now"))
            }
            (None, Some(found)) if has_drifted => (Outcome::Drifted, Exit::Failed, found),
            (None, Some(found)) if changes.as_ref().is_some_and(Changes::are_tolerated) => {
                (Outcome::Tolerated, Exit::Passed, found)
            }
            (None, Some(found)) => (Outcome::Same, Exit::Passed, found),
            (Some((exit, why)), Some(found)) => {
                let left = if writes { format!(", so {baseline} is unchanged") } else { "".into() };
                if has_drifted {
                    (Outcome::Drifted, Exit::Failed, format!("{found}; also, {why}{left}"))
                } else {
                    (Outcome::Refused, exit, format!("{found}, but {why}{left}"))
                }
            }
        };
        let drift = changes.as_ref().and_then(Changes::cause);
        (Self { baseline, outcome, reason, drift, changes }, exit)
    }

    pub fn writes_baseline(&self) -> bool {
        matches!(self.outcome, Outcome::Recorded | Outcome::Updated)
    }

    pub fn word(&self) -> &'static str {
        match self.outcome {
            Outcome::Recorded => "recorded",
            Outcome::Same => "same",
            Outcome::Tolerated => "tolerated",
            Outcome::Drifted => self.drift.unwrap_or(Cause::Unknown).name(),
            Outcome::Updated => "updated",
            Outcome::Refused => "refused",
        }
    }
}

/// A renderer that ignores its seed still repeats, and may be recorded. One that has come to ignore
/// it since its baseline may not pass.
fn objection(
    report: &Report,
    policy: &Policy,
    earlier: Option<Verdict>,
    steadiness: &Steadiness,
) -> Option<(Exit, String)> {
    let is_known = earlier.is_none_or(|verdict| verdict == report.verdict);
    let is_excused = is_known && !report.verdict.passes() && !policy.is_explicit();
    match steadiness {
        Steadiness::Varies => Some((Exit::Failed, "the renderer does not repeat".to_owned())),
        Steadiness::Unproved(doubt) => Some((Exit::Inconclusive, doubt.clone())),
        Steadiness::Steady if is_excused || report.exit_code == Exit::Passed => None,
        Steadiness::Steady if is_known => Some((report.exit_code, "the check fails".to_owned())),
        Steadiness::Steady => {
            Some((report.exit_code, format!("the check fails, and is now {}", report.verdict)))
        }
    }
}
