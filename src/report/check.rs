//! The result of `check`, as `docs/formats.md` describes it.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::streams::{self, StreamRow};
use super::{SCHEMA, shown_path};
use crate::error::{Error, Exit};
use crate::frames::{Distance, FrameHash, FrameSet};
use crate::probe::{Probe, Ruling, Seed};
use crate::trace::Trace;
use crate::trial::{RunDir, Trial};
use crate::verdict::{self, Facts, Finding, Verdict};

#[derive(Debug, Serialize)]
pub struct Report {
    schema: u32,
    pub probe: Option<String>,
    pub target: String,
    pub verdict: Verdict,
    pub summary: String,
    pub exit_code: Exit,
    pub expected: Option<Verdict>,
    pub unmet: Vec<String>,
    pub seeds: [Seed; 2],
    #[serde(flatten)]
    pub platform: Platform,
    /// Height, width and channels of the first frame, which shows how its tensor was read.
    pub frame_shape: Option<[usize; 3]>,
    pub frame_verdicts: Vec<Verdict>,
    /// The frames that differ between the two seeds, with unseeded draws pinned.
    #[serde(skip)]
    pub between_seeds: FrameSet,
    pub seed_distance: Distance,
    pub repeat_distance: Distance,
    /// False if no recorder started, so that the verdict rests on frames alone.
    pub watched: bool,
    pub repeats: Repeats,
    pub files_read: Vec<String>,
    pub findings: Vec<Finding>,
    pub allowed: Vec<Finding>,
    pub streams: Vec<StreamRow>,
    pub trials: Vec<TrialRow>,
    pub not_tested: Vec<String>,
    pub seconds: f64,
    pub run_dir: String,
}

/// Of the first seed, with no intervention.
#[derive(Debug, Serialize)]
pub struct Repeats {
    pub renders: usize,
    pub distinct: usize,
}

/// What a renderer ran on.
#[derive(Debug, Serialize)]
pub struct Platform {
    pub device: String,
    /// Why CUDA, the default, was not used.
    pub device_fallback: Option<String>,
    pub torch: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct TrialRow {
    pub seed: Seed,
    pub description: String,
    /// No intervention: the renderer as its users run it.
    pub plain: bool,
    pub frames: Vec<FrameHash>,
    #[serde(skip)]
    pub blank: bool,
    /// The whole process, and the part of it that was spent rendering.
    pub seconds: f64,
    pub render_seconds: Option<f64>,
}

/// What stands in for the report of a probe that could not be judged.
#[derive(Debug, Serialize)]
pub struct Failure {
    schema: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<String>,
    pub error: String,
    pub exit_code: Exit,
}

impl Report {
    pub fn new(probe: &Probe, facts: &Facts, trials: &[Trial], dir: &RunDir, seconds: f64) -> Self {
        let verdict = facts.verdict();
        let Ruling { findings, allowed, unmet, exit } =
            probe.policy.rule(verdict, verdict::findings(facts));
        Self {
            schema: SCHEMA,
            probe: probe.file.as_deref().map(shown_path),
            target: probe.target.name(),
            verdict,
            summary: facts.summary(),
            exit_code: exit,
            expected: probe.policy.expect,
            unmet,
            seeds: [facts.seeds.0, facts.seeds.1],
            platform: Platform::of(&facts.first.trace),
            frame_shape: facts.first.frames.first().map(|frame| frame.shape),
            frame_verdicts: (0..facts.frames).map(|frame| facts.verdict_of(frame)).collect(),
            between_seeds: facts.between_seeds.clone(),
            seed_distance: facts.seed_effect,
            repeat_distance: facts.noise,
            watched: facts.first.trace.is_watched(),
            repeats: Repeats { renders: facts.renders, distinct: facts.outputs },
            files_read: BTreeSet::from_iter(
                facts.first.trace.reads.iter().map(|it| shown_path(&it.path)),
            )
            .into_iter()
            .collect(),
            findings,
            allowed,
            streams: streams::rows(facts),
            trials: trials.iter().map(TrialRow::of).collect(),
            not_tested: facts.not_tested(),
            seconds,
            run_dir: shown_path(dir.path()),
        }
    }
}

const UNKNOWN: &str = "unknown";

impl Platform {
    pub fn of(trace: &Trace) -> Self {
        let environment = trace.environment.clone().unwrap_or_default();
        let device_fallback = environment.fallback;
        let device =
            if environment.device.is_empty() { UNKNOWN.into() } else { environment.device };
        Self { device, device_fallback, torch: environment.torch }
    }
}

impl std::fmt::Display for Platform {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if self.device == UNKNOWN { "an unknown device" } else { &self.device })?;
        self.device_fallback.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}

impl TrialRow {
    fn of(trial: &Trial) -> Self {
        Self {
            seed: trial.spec.seed,
            description: trial.spec.to_string(),
            plain: trial.spec.is_plain(),
            frames: trial.frames.iter().map(|frame| frame.hash).collect(),
            blank: trial.is_blank(),
            seconds: trial.seconds,
            render_seconds: trial.trace.seconds,
        }
    }
}

impl Failure {
    pub fn new(probe: Option<&Path>, error: &Error) -> Self {
        let probe = probe.map(shown_path);
        Self { schema: SCHEMA, probe, error: error.to_string(), exit_code: error.exit() }
    }
}
