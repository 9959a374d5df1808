//! The outcome of a comparison, and its findings.

mod arithmetic;
mod codes;
mod noise;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::codes::CompareCode;
use super::{Drift, Finding, Level, of_later_failure};
use crate::base::{Exit, listed};
use crate::facts::{Cause, Claim, Compared, Obstacle, Pair, Rest};
use crate::trial::Trial;

/// How many files one finding names.
const MOST_FILES: usize = 4;

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CompareOutcome {
    Same,
    /// Only the arithmetic differs, and by no more than the tolerance.
    Tolerated,
    Differs,
    /// The frames pass, and a file claims a seed that does not make it.
    Mislabelled,
    /// A side gives other frames, or fails, when it is rendered again.
    Unrepeatable,
    Inconclusive,
}

impl CompareOutcome {
    pub fn exit(self) -> Exit {
        match self {
            Self::Same | Self::Tolerated => Exit::Passed,
            Self::Inconclusive => Exit::Inconclusive,
            _ => Exit::Failed,
        }
    }
}

pub struct CompareRuling {
    pub outcome: CompareOutcome,
    pub drift: Option<Drift>,
    pub findings: Vec<Finding<CompareCode>>,
}

pub fn judge_comparison(facts: &Compared, tolerance: Option<f64>) -> CompareRuling {
    let differing = || facts.pairs.iter().filter(|it| !it.contrast.changed.is_empty());
    let explained = || differing().filter_map(|pair| Some((pair, pair.cause.as_ref()?)));
    let mut findings = Vec::new();
    let is_untested = |it: &Cause| matches!(&it.rest, Rest::Arithmetic(it) if it.mixes.is_none());
    for (pair, cause) in explained().sorted_by_key(|it| it.0.item.is_some() && is_untested(it.1)) {
        findings.extend(cause.culprit.iter().map(|draw| noise::finding(pair, cause, draw)));
        let level = if is_tolerated(pair, tolerance) { Level::Note } else { Level::Error };
        findings.extend(arithmetic::finding(pair, cause, level));
    }
    // Each item of a batch has the same thing to say.
    findings.dedup_by(|a, b| {
        a.code == CompareCode::BatchDependent
            && (a.code, a.level) == (b.code, b.level)
            && a.site == b.site
    });
    let claims = facts.false_claims.iter().chunk_by(|it| it.is_in_name);
    let claims =
        claims.into_iter().map(|(_, claims)| mislabelled(&claims.collect_vec())).collect_vec();
    let is_mislabelled = claims.iter().any(|it| it.level == Level::Error);
    findings.extend(claims);
    if let Some(Obstacle::FailsLater(failure)) = &facts.obstacle {
        findings.insert(0, of_later_failure(CompareCode::CallOrder, failure));
    }

    let outcome = match &facts.obstacle {
        Some(Obstacle::Varies(_) | Obstacle::FailsLater(_)) => CompareOutcome::Unrepeatable,
        _ if differing().any(|pair| !is_tolerated(pair, tolerance)) => CompareOutcome::Differs,
        Some(_) => CompareOutcome::Inconclusive,
        None if facts.stop.is_some() => CompareOutcome::Inconclusive,
        None if is_mislabelled => CompareOutcome::Mislabelled,
        None if differing().next().is_some() => CompareOutcome::Tolerated,
        None => CompareOutcome::Same,
    };
    let drift = match outcome {
        CompareOutcome::Unrepeatable | CompareOutcome::Inconclusive => Some(Drift::Unknown),
        _ if facts.stop.is_some() => differing().filter_map(drift_of).max(),
        _ => explained().filter_map(|(pair, _)| drift_of(pair)).max(),
    };
    CompareRuling { outcome, drift, findings }
}

/// None for frames that are equal.
pub fn drift_of(pair: &Pair) -> Option<Drift> {
    (!pair.contrast.changed.is_empty()).then_some(match &pair.cause {
        Some(Cause { culprit: Some(_), .. }) => Drift::Noise,
        Some(Cause { rest: Rest::Arithmetic(_), .. }) => Drift::Arithmetic,
        _ => Drift::Unknown,
    })
}

/// Items that mix are a fault however little they move here: other neighbours may move them more.
pub fn is_tolerated(pair: &Pair, tolerance: Option<f64>) -> bool {
    let Some(Cause { culprit: None, rest: Rest::Arithmetic(rest), .. }) = &pair.cause else {
        return false;
    };
    rest.mixes != Some(true) && pair.contrast.is_within(tolerance)
}

/// What the reference and the other side are called within a sentence.
pub fn side_names(pair: &Pair) -> [String; 2] {
    let label =
        |trial: &Trial| trial.spec.side.as_ref().map(|it| it.label.clone()).unwrap_or_default();
    match pair.item {
        Some(item) => ["the batch".to_owned(), format!("item {} alone", item.number)],
        None => [label(&pair.reference.trial), label(&pair.other.trial)],
    }
}

fn mislabelled(claims: &[&Claim]) -> Finding<CompareCode> {
    let Claim { is_in_name, is_shared, .. } = *claims[0];
    let place = if is_in_name { "name" } else { "PNG text" };
    // One seed in every name may be meant as that of the whole batch.
    let level = if is_in_name && is_shared { Level::Warning } else { Level::Error };
    let files =
        listed(claims.iter().map(|it| format!("{} (seed {})", it.file, it.seed)), MOST_FILES);
    Finding::new(CompareCode::MislabelledSeed, level, format!("a file's {place} claims a seed that does not make it"))
        .proof(format!("a batch of one at that seed gives another picture than {files}"))
        .help("give each item a generator with the seed that its file claims, or record the batch's seed, its size and the item's place")
}

#[cfg(test)]
#[path = "../../../tests/unit/judge/compare.rs"]
mod tests;
