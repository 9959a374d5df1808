//! The result of `check`, as `docs/formats.md` describes it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::streams::{self, StreamRow};
use super::text::listed;
use super::{Brief, Diagnostic, Gate, SCHEMA, drift, shown_path, terminal};
use crate::error::{Error, Exit};
use crate::frames::{Distance, FrameHash, FrameSet};
use crate::probe::{Probe, Ruling, Seed};
use crate::trace::{Site, Trace};
use crate::trial::{RunDir, Trial};
use crate::verdict::{self, Facts, Finding, Verdict};

/// The result of `check`, `record` or `verify` for one probe.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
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
    pub between_seeds: FrameSet,
    pub seed_distance: Distance,
    pub repeat_distance: Distance,
    /// False if no recorder started, so that the verdict rests on frames alone.
    pub watched: bool,
    pub repeats: Repeats,
    pub files_read: Vec<String>,
    /// The outputs that were compared as bytes, and not decoded into frames.
    #[serde(default)]
    pub undecoded: Vec<String>,
    /// The programs and libraries that were used unwatched, and that `--trust` cleared.
    #[serde(default)]
    pub trusted: Vec<String>,
    /// The names that `--trust` would take for the others.
    #[serde(default)]
    pub untrusted: Vec<String>,
    /// Present if the seed was `--inject-seed`'s, so that the program repeats only once it is seeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub injected_seed: Option<InjectedSeed>,
    pub findings: Vec<Finding>,
    pub allowed: Vec<Finding>,
    pub streams: Vec<StreamRow>,
    pub trials: Vec<TrialRow>,
    pub not_tested: Vec<String>,
    pub seconds: f64,
    pub run_dir: String,
    /// Where the paths of sites start from.
    pub working_dir: String,
    #[serde(flatten)]
    pub gate: Option<Gate>,
}

/// The seeding that the user must add for the verdict to hold without seedprobe.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct InjectedSeed {
    /// The functions to call with the seed.
    pub calls: Vec<String>,
    /// The first line that draws from a generator which they seed.
    pub before: Option<Site>,
}

/// Of the first seed, with no intervention.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Repeats {
    pub renders: usize,
    pub distinct: usize,
}

/// What a renderer ran on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Platform {
    pub device: String,
    /// Why CUDA, the default, was not used.
    pub device_fallback: Option<String>,
    pub torch: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TrialRow {
    pub seed: Seed,
    pub description: String,
    /// No intervention: the renderer as its users run it.
    pub plain: bool,
    pub frames: Vec<FrameHash>,
    pub blank: bool,
    /// The trial that is most like it but for one thing, counted from 1, and the frames that differ.
    pub against: Option<usize>,
    pub differs: FrameSet,
    /// The whole process, and the part of it that was spent rendering.
    pub seconds: f64,
    pub render_seconds: Option<f64>,
}

/// What stands in for the report of a probe that could not be judged.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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
            undecoded: facts.first.undecoded.iter().map(|file| file.name.clone()).collect(),
            trusted: facts.trusted.iter().cloned().collect(),
            untrusted: BTreeSet::from_iter(facts.unseen.values().flatten().cloned())
                .into_iter()
                .collect(),
            injected_seed: facts.is_injected.then(|| {
                let (before, calls) = facts.injection().unwrap_or_default();
                InjectedSeed {
                    calls: calls.into_iter().map(str::to_owned).collect(),
                    before: before.cloned(),
                }
            }),
            findings,
            allowed,
            streams: streams::rows(facts),
            trials: TrialRow::all(trials, facts.seeds.0),
            not_tested: facts.not_tested(),
            seconds,
            run_dir: shown_path(dir.path()),
            working_dir: working_dir(),
            gate: None,
        }
    }

    pub fn name(&self) -> &str {
        self.probe.as_ref().unwrap_or(&self.target)
    }

    /// Whether one seed can give different frames.
    pub fn varies(&self) -> bool {
        let is_unsteady = |it: &_| matches!(it, Verdict::Nondeterministic | Verdict::SeedLeaky);
        self.repeats.distinct > 1 || self.frame_verdicts.iter().any(is_unsteady)
    }

    /// The answer in a word, and in a sentence.
    pub fn headline(&self) -> (&'static str, &str) {
        match &self.gate {
            Some(gate) => (gate.word(), &gate.reason),
            None => (self.verdict.name(), &self.summary),
        }
    }

    pub fn footer(&self) -> String {
        terminal::footer((self.trials.len(), "render"), &self.platform, self.seconds, &self.run_dir)
    }

    pub fn brief(&self) -> Brief<'_> {
        Brief {
            name: self.name(),
            headline: self.headline(),
            unmet: &self.unmet,
            exit: self.exit_code,
            seconds: self.seconds,
            footer: self.footer(),
            text: terminal::check(self),
            diagnostics: self.diagnostics(),
            working_dir: &self.working_dir,
        }
    }

    /// The draw that has changed since the baseline, and then the findings.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let changes = self.gate.iter().flat_map(|gate| &gate.changes);
        let findings = self.findings.iter().map(|it| it.clone().with_code(it.code.name()));
        changes.filter_map(drift::diagnostic).chain(findings).collect()
    }

    /// With what was trusted or not decoded, and what a deterministic renderer may have stored.
    pub fn limits(&self) -> Vec<String> {
        const MOST_FILES: usize = 6;
        let files = match &self.files_read[..] {
            [] => " or in files that it reads".to_owned(),
            files => format!(", or in what it read: {}", listed(files, MOST_FILES)),
        };
        let stored = (self.verdict == Verdict::Deterministic)
            .then(|| format!("what is stored in {}{files}", self.target));
        let trusted = (!self.trusted.is_empty())
            .then(|| format!("any draws by what is trusted: {}", self.trusted.join(", ")));
        let undecoded = (!self.undecoded.is_empty()).then(|| {
            format!("what was only compared as bytes: {}", listed(&self.undecoded, MOST_FILES))
        });
        [trusted, undecoded, stored]
            .into_iter()
            .flatten()
            .chain(self.not_tested.iter().cloned())
            .collect()
    }
}

pub fn working_dir() -> String {
    std::env::current_dir().unwrap_or_default().display().to_string()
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
    fn all(trials: &[Trial], first_seed: Seed) -> Vec<Self> {
        let by_spec: HashMap<_, _> = trials.iter().map(|trial| (&trial.spec, trial)).collect();
        let against = |trial: &Trial| {
            trial.spec.counterparts(first_seed).find_map(|spec| by_spec.get(&spec).copied())
        };
        trials.iter().map(|trial| Self::of(trial, against(trial))).collect()
    }

    fn of(trial: &Trial, against: Option<&Trial>) -> Self {
        Self {
            against: against.map(|other| other.number),
            differs: against.map(|other| trial.differs_from(other)).unwrap_or_default(),
            seed: trial.spec.seed,
            description: trial.spec.to_string(),
            plain: trial.spec.is_plain(),
            frames: trial.hashes(),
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
