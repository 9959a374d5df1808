//! Whether `record`, `verify` and `diff` pass, and whether the baseline is written.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{Changes, Ruling, Verdict};
use crate::base::Exit;
use crate::facts::{Doubt, Facts, Stop};
use crate::frames::Comparison;
use crate::trial::Trial;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GateOutcome {
    Recorded,
    Same,
    Tolerated,
    Drifted,
    Updated,
    /// The renderer does not repeat, or it fails its check.
    Refused,
}

/// Whether each seed always gives the same frames.
#[derive(Debug, PartialEq)]
pub enum Repeatability {
    Steady,
    Varies,
    Unproved(Doubt),
    /// The renders ended early. By then one may have differed from the baseline, with no tolerance.
    Stopped {
        stop: Stop,
        has_drifted: bool,
    },
}

/// What `record` and `verify` know beside the check.
pub struct GateFacts<'a> {
    /// Whether the user asked for the baseline to be written.
    pub writes: bool,
    /// The verdict in the baseline's file, if that exists.
    pub earlier: Option<Verdict>,
    pub repeatability: Repeatability,
    /// None for `record`.
    pub changes: Option<&'a Changes>,
}

/// Why a renderer can neither be recorded nor pass.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    Varies,
    Unproved(Doubt),
    CheckFails,
    /// The check fails, with another verdict than the baseline's.
    CheckFailsAnew(Verdict),
}

pub struct GateRuling {
    pub outcome: GateOutcome,
    pub exit: Exit,
    pub refusal: Option<Refusal>,
}

impl Repeatability {
    /// Judges the plain renders of each seed. Unlike a verdict, this goes by every bit, the sign of a
    /// zero included, as a baseline's hashes do.
    pub fn of(facts: &Facts, seeds: [Vec<&Trial>; 2]) -> Self {
        let differs =
            |repeats: &Vec<&Trial>| !repeats.iter().map(|trial| trial.paired_hashes()).all_equal();
        if facts.frames.vary() || seeds.iter().any(differs) {
            return Self::Varies;
        }
        let doubt = facts.gaps.doubts.first().cloned();
        let blank = seeds.iter().flatten().find(|trial| trial.is_blank());
        let blank = blank.map(|trial| Doubt::BlankBaselineSeed(trial.spec.seed));
        doubt.or(blank).map_or(Self::Steady, Self::Unproved)
    }
}

impl GateRuling {
    /// Judges a `record` or a `verify`. `check` is the ruling on the check alone.
    pub fn of(facts: &GateFacts, check: &Ruling) -> Self {
        let (refused_with, refusal) = refusal(facts, check).unzip();
        let has_drifted = facts.changes.is_some_and(|it| !it.are_acceptable())
            || matches!(facts.repeatability, Repeatability::Stopped { has_drifted: true, .. });
        let (outcome, exit) = match (refused_with, facts.changes) {
            (None, None) => (GateOutcome::Recorded, Exit::Passed),
            (None, Some(_)) if facts.writes => (GateOutcome::Updated, Exit::Passed),
            _ if has_drifted => (GateOutcome::Drifted, Exit::Failed),
            (Some(exit), _) => (GateOutcome::Refused, exit),
            (None, Some(it)) if it.are_tolerated() => (GateOutcome::Tolerated, Exit::Passed),
            (None, Some(_)) => (GateOutcome::Same, Exit::Passed),
        };
        Self { outcome, exit, refusal }
    }

    pub fn writes_baseline(&self) -> bool {
        matches!(self.outcome, GateOutcome::Recorded | GateOutcome::Updated)
    }
}

/// Why the gate is closed, if it is.
fn refusal(facts: &GateFacts, check: &Ruling) -> Option<(Exit, Refusal)> {
    let is_known = facts.earlier.is_none_or(|verdict| verdict == check.verdict);
    match &facts.repeatability {
        Repeatability::Varies => Some((Exit::Failed, Refusal::Varies)),
        Repeatability::Unproved(why) => Some((Exit::Inconclusive, Refusal::Unproved(why.clone()))),
        Repeatability::Stopped { .. } if check.exit == Exit::Failed => {
            Some((Exit::Failed, Refusal::CheckFails))
        }
        Repeatability::Stopped { stop, .. } => {
            Some((Exit::Inconclusive, Refusal::Unproved(Doubt::Stopped(*stop))))
        }
        Repeatability::Steady if check.exit == Exit::Passed => None,
        Repeatability::Steady if is_known => Some((check.exit, Refusal::CheckFails)),
        Repeatability::Steady => Some((check.exit, Refusal::CheckFailsAnew(check.verdict))),
    }
}

/// The exit code of `diff` for two sets of frames.
pub fn exit_for_frames(comparison: &Comparison) -> Exit {
    if comparison.is_same() { Exit::Passed } else { Exit::Failed }
}

/// The outcome of `diff` for two runs. `vary` says of each whether it differs from itself too.
pub fn outcome_for_runs(changes: &Changes, vary: [bool; 2]) -> (GateOutcome, Exit) {
    match changes.cause() {
        _ if !changes.are_acceptable() => (GateOutcome::Drifted, Exit::Failed),
        _ if vary.contains(&true) => (GateOutcome::Refused, Exit::Failed),
        Some(_) => (GateOutcome::Tolerated, Exit::Passed),
        None => (GateOutcome::Same, Exit::Passed),
    }
}

/// Whether one seed can give different frames, going by how many outputs its repeats gave.
pub fn run_varies(distinct_outputs: usize, frames: &[Verdict]) -> bool {
    let is_unsteady = |it: &_| matches!(it, Verdict::Nondeterministic | Verdict::SeedLeaky);
    distinct_outputs > 1 || frames.iter().any(is_unsteady)
}
