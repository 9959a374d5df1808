//! The result of `compare`, as `docs/contributing/formats.md` describes it.

mod summary;
mod terminal;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::overview::RunInfo;
use crate::base::{Exit, SCHEMA, Seed};
use crate::experiment::{Comparison, settings_and_packages};
use crate::facts::{Compared, Contrast, Obstacle, Pair, Rest, Stop, View, Why};
use crate::frames::{FrameHash, FrameSet};
use crate::judge::{
    CompareCode, CompareOutcome, Drift, Finding, SettingChange, SettingKind, drift_of,
    judge_comparison,
};
use crate::target::Target;
use crate::trace::Platform;
use crate::trial::Trial;

/// The result of `compare`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CompareReport {
    schema: u32,
    probe: Option<String>,
    target: String,
    outcome: CompareOutcome,
    /// Null if the frames are the same.
    drift: Option<Drift>,
    summary: String,
    pub exit_code: Exit,
    /// Present if the renders ended before the comparison did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// The error that ended them, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    seed: Seed,
    tolerance: Option<f64>,
    #[serde(flatten)]
    pub platform: Platform,
    pub frame_shape: Option<[usize; 3]>,
    /// Each side against the first, or each item against the batch. If a side does not repeat, its
    /// two renders.
    pub comparisons: Vec<PairReport>,
    findings: Vec<Finding<CompareCode>>,
    pub notes: Vec<String>,
    /// What each render was.
    trials: Vec<String>,
    loads: usize,
    seconds: f64,
    run_dir: String,
    working_dir: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PairReport {
    /// Its place in the batch.
    pub item: Option<usize>,
    pub reference: Shown,
    pub other: Shown,
    /// Null if the frames are the same.
    drift: Option<Drift>,
    #[serde(flatten)]
    pub contrast: Contrast,
    /// Why the first draw that matters differs.
    why: Option<Why>,
    /// The other side with the reference's noise, if it had other noise.
    pub with_loan: Option<Shown>,
    /// What differs once the noise is equal: null for nothing, `arithmetic` or `unknown`.
    rest: Option<Drift>,
    /// Whether the item changes with the other items' noise, if that was tested.
    mixes: Option<bool>,
    /// `before` is the reference's.
    environment: Vec<SettingChange>,
}

/// Some frames of one render.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shown {
    pub label: String,
    pub seed: Seed,
    pub trial: usize,
    /// The place of each frame among the render's, and its hash.
    pub places: Vec<usize>,
    pub frames: Vec<FrameHash>,
    /// Those of `frames` that are sounds.
    #[serde(default)]
    pub sounds: FrameSet,
}

impl CompareReport {
    pub fn new(run: RunInfo, comparison: &Comparison, facts: &Compared) -> Self {
        let Comparison { design, targets, .. } = comparison;
        let ruling = judge_comparison(facts, design.tolerance);
        let varying =
            if let Some(Obstacle::Varies(pair)) = &facts.obstacle { Some(&**pair) } else { None };
        let first = &facts.trials[0];
        Self {
            schema: SCHEMA,
            probe: run.probe,
            target: run.target,
            outcome: ruling.outcome,
            drift: ruling.drift,
            summary: summary::sentence(facts, ruling.outcome, design.tolerance),
            exit_code: ruling.outcome.exit(),
            stopped: facts.stop,
            error: None,
            seed: design.seed(),
            tolerance: design.tolerance,
            platform: Platform::of(&first.trace),
            frame_shape: first.frames.first().map(|frame| frame.shape),
            comparisons: facts
                .pairs
                .iter()
                .chain(varying)
                .map(|it| PairReport::new(it, targets))
                .collect(),
            findings: ruling.findings,
            notes: summary::notes(facts, design.tolerance),
            trials: facts.trials.iter().map(|trial| trial.spec.to_string()).collect(),
            loads: facts.trials.iter().map(|trial| trial.turn.load).max().unwrap_or(0),
            seconds: run.seconds,
            run_dir: run.run_dir,
            working_dir: run.working_dir,
        }
    }

    /// Adds the error that ended the renders, which then gives the exit code.
    pub fn set_error(&mut self, error: String, exit: Exit) {
        self.error = Some(error);
        self.exit_code = exit;
    }
}

impl PairReport {
    fn new(pair: &Pair, targets: &[Target]) -> Self {
        let environment = |trial: &Trial| {
            let side = trial.spec.side.as_ref().map_or(0, |side| side.number);
            settings_and_packages(&targets[side], &trial.trace)
        };
        let [old, new] = [&pair.reference, &pair.other].map(|it| environment(&it.trial));
        let kinds =
            [(SettingKind::Environment, &old.0, &new.0), (SettingKind::Package, &old.1, &new.1)];
        // A later call has imported whatever the calls before it did, and a repeat lists nothing.
        let changes =
            kinds.into_iter().flat_map(SettingChange::between).filter(|it| !it.is_lone_package());
        let cause = pair.cause.as_ref();
        let (rest, mixes) = match cause.map(|it| &it.rest) {
            Some(Rest::Arithmetic(rest)) => (Some(Drift::Arithmetic), rest.mixes),
            Some(Rest::Nothing) => (None, None),
            _ => (drift_of(pair).and(Some(Drift::Unknown)), None),
        };
        Self {
            item: pair.item.map(|item| item.number),
            reference: Shown::new(&pair.reference),
            other: Shown::new(&pair.other),
            drift: drift_of(pair),
            contrast: pair.contrast.clone(),
            why: cause.and_then(|it| Some(it.culprit.as_ref()?.why)),
            with_loan: cause.and_then(|it| it.with_loan.as_ref()).map(Shown::new),
            rest,
            mixes,
            environment: changes.filter(|_| pair.other.trial.spec.keeps_noise).collect(),
        }
    }
}

impl Shown {
    fn new(view: &View) -> Self {
        let View { trial, places } = view;
        Self {
            label: trial.spec.side.as_ref().map(|side| side.label.clone()).unwrap_or_default(),
            seed: trial.spec.seed,
            trial: trial.number,
            places: places.clone(),
            sounds: view.sounds(),
            frames: places.iter().map(|&place| trial.frames[place].hash).collect(),
        }
    }
}
