//! The result of `check`, as `docs/contributing/formats.md` describes it.

use std::path::Path;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::diagnostic::Diagnostic;
use super::drift::{self, Gate};
use super::nodes::{self, NodeRow};
use super::overview::{Overview, RunInfo};
use super::patch::PatchReport;
use super::streams::{self, StreamRow};
use super::summary::{injected_seed, not_tested, usually_not_tested, verdict_in_words};
use super::terminal::{self, Detail};
use super::text::{Table, footer_with_loads, prefixed, table};
use crate::base::{Exit, SCHEMA, Seed, counted, listed, shown_path};
use crate::experiment::Evidence;
use crate::facts::{Facts, Ledger, Stop};
use crate::frames::{Distance, FrameHash, FrameSet};
use crate::judge::{Changes, Finding, GateFacts, GateRuling, Level, Ruling, Verdict};
use crate::patch::add_likely_edits;
use crate::protocol::Site;
use crate::trace::{CLOCK, Platform};
use crate::trial::Trial;

/// The result of `check`, `record` or `verify` for one probe.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    schema: u32,
    pub probe: Option<String>,
    pub target: String,
    pub verdict: Verdict,
    pub summary: String,
    pub exit_code: Exit,
    /// Present if the renders ended before the check did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// The error that ended them, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub expected: Option<Verdict>,
    pub unmet: Vec<String>,
    pub seeds: [Seed; 2],
    #[serde(flatten)]
    pub platform: Platform,
    /// Height, width and channels of the first frame, which shows how its tensor was read.
    pub frame_shape: Option<[usize; 3]>,
    /// Whether that frame is a sound, whose shape is its samples and its channels.
    #[serde(default)]
    pub is_sound: bool,
    /// The places of the sounds among the frames.
    #[serde(default)]
    pub sounds: FrameSet,
    pub frame_verdicts: Vec<Verdict>,
    /// The frames that differ between the two seeds, with unseeded draws pinned.
    pub between_seeds: FrameSet,
    pub seed_distance: Distance,
    /// The seed's part, from 0 to 1, in what changing all the noise does to the frames. None if it was
    /// not measured, or if nothing moves them.
    #[serde(default)]
    pub seed_share: Option<f64>,
    pub repeat_distance: Distance,
    /// False if no recorder started, so that the verdict rests on frames alone.
    pub watched: bool,
    pub repeats: RepeatCount,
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
    /// All that could make two renders differ. A run from before it was kept has none.
    #[serde(default)]
    pub ledger: Ledger,
    pub streams: Vec<StreamRow>,
    /// The seeds of a ComfyUI workflow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeRow>,
    pub trials: Vec<TrialRow>,
    /// How often the renderer was loaded. A run from before this was counted has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loads: Option<usize>,
    pub not_tested: Vec<String>,
    /// Those of `not_tested` that nearly every check leaves open, whatever its renderer.
    #[serde(default)]
    pub usually_not_tested: Vec<String>,
    /// Present with `--patch`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<PatchReport>,
    pub seconds: f64,
    pub run_dir: String,
    /// Where the paths of sites start from.
    pub working_dir: String,
    #[serde(flatten)]
    pub gate: Option<Gate>,
}

/// The seeding that the user must add for the verdict to hold without seedprobe.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct InjectedSeed {
    /// The functions to call with the seed.
    pub calls: Vec<String>,
    /// The first line that draws from a generator which they seed.
    pub before: Option<Site>,
}

/// Of the first seed, with no intervention.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RepeatCount {
    pub renders: usize,
    pub distinct: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TrialRow {
    pub seed: Seed,
    pub description: String,
    /// The renderer as its users run it, except that unseeded draws may be at an end of their range.
    pub plain: bool,
    /// Whether a draw in its call had other values than its own.
    #[serde(default)]
    pub replaced: bool,
    pub frames: Vec<FrameHash>,
    pub blank: bool,
    /// The trial that is most like it but for one thing, counted from 1, and the frames that differ.
    pub against: Option<usize>,
    pub differs: FrameSet,
    /// The whole trial with any loading, and the part of it that was spent rendering.
    pub seconds: f64,
    pub render_seconds: Option<f64>,
}

impl Report {
    pub fn new(run: RunInfo, facts: &Facts, evidence: &Evidence, ruling: &Ruling) -> Self {
        let Ruling { verdict, expected, findings, allowed, unmet, exit } = ruling.clone();
        let RunInfo { probe, target, seconds, run_dir, working_dir } = run;
        let Facts { first, frames, repeats, gaps, .. } = facts;
        let reads = first.trace.reads.iter().map(|it| shown_path(&it.path));
        Self {
            schema: SCHEMA,
            probe,
            target,
            verdict,
            summary: verdict_in_words(facts),
            exit_code: exit,
            stopped: facts.stop(),
            error: None,
            expected,
            unmet,
            seeds: [facts.seeds.0, facts.seeds.1],
            platform: Platform::of(&first.trace),
            is_sound: facts.first.frames.first().is_some_and(|it| it.is_sound),
            sounds: first.sounds(),
            frame_shape: first.frames.first().map(|frame| frame.shape),
            frame_verdicts: (0..frames.count).map(|it| Verdict::of_frame(facts, it)).collect(),
            between_seeds: frames.between_seeds.clone(),
            seed_distance: frames.seed_effect,
            seed_share: frames.seed_share,
            repeat_distance: repeats.noise,
            watched: first.trace.is_watched(),
            repeats: RepeatCount { renders: repeats.renders, distinct: repeats.outputs },
            files_read: reads.sorted().dedup().collect(),
            undecoded: first.undecoded.iter().map(|file| file.name.clone()).collect(),
            trusted: gaps.trusted.iter().cloned().collect(),
            untrusted: untrusted(facts),
            injected_seed: facts.is_injected.then(|| injected_seed(facts).unwrap_or_default()),
            findings,
            allowed,
            ledger: facts.ledger.clone(),
            streams: streams::rows(facts),
            nodes: nodes::rows(facts),
            trials: trial_rows(evidence, facts),
            loads: evidence.trials().iter().map(|trial| trial.turn.load).max(),
            not_tested: not_tested(facts),
            usually_not_tested: usually_not_tested(facts),
            patch: None,
            seconds,
            run_dir,
            working_dir,
            gate: None,
        }
    }

    pub fn run_info(&self) -> RunInfo {
        RunInfo {
            probe: self.probe.clone(),
            target: self.target.clone(),
            seconds: self.seconds,
            run_dir: self.run_dir.clone(),
            working_dir: self.working_dir.clone(),
        }
    }

    pub fn ruling(&self) -> Ruling {
        Ruling {
            verdict: self.verdict,
            expected: self.expected,
            findings: self.findings.clone(),
            allowed: self.allowed.clone(),
            unmet: self.unmet.clone(),
            exit: self.exit_code,
        }
    }

    /// Shows another ruling on the same verdict.
    pub fn set_ruling(&mut self, ruling: Ruling) {
        self.expected = ruling.expected;
        self.findings = ruling.findings;
        self.allowed = ruling.allowed;
        self.unmet = ruling.unmet;
        self.exit_code = ruling.exit;
    }

    /// Adds the answer about a baseline, which then gives the exit code.
    pub fn set_gate(&mut self, baseline: String, facts: &GateFacts, ruling: &GateRuling) {
        self.gate = Some(Gate::new(baseline, facts, ruling, self));
        self.exit_code = ruling.exit;
    }

    /// Adds the error that ended the renders, which then gives the exit code.
    pub fn set_error(&mut self, error: String, exit: Exit) {
        self.error = Some(error);
        self.exit_code = exit;
    }

    pub fn add_likely_edits(&mut self) {
        add_likely_edits(&mut self.findings, Path::new(&self.working_dir));
    }

    /// Takes the edits from an `earlier` report of the same run, since the source may have changed since.
    pub fn keep_likely_edits_of(&mut self, earlier: &Self) {
        let lines = |finding: &Finding| {
            let related = finding.related.iter().map(|mark| &mark.site);
            finding.site.iter().chain(related).map(|site| site.line).collect_vec()
        };
        for finding in &mut self.findings {
            let is_same = |old: &&Finding| old.code == finding.code && lines(old) == lines(finding);
            if let Some(old) = earlier.findings.iter().find(is_same) {
                finding.likely_edit.clone_from(&old.likely_edit);
            }
        }
    }

    /// Words for some of its frames, in which a sound is called a sound.
    pub fn name_of(&self, frames: &FrameSet) -> String {
        frames.among_with(self.frame_verdicts.len(), &self.sounds)
    }

    /// The findings as they are shown. An edit that `--patch` has tried is no longer a likely one.
    pub fn diagnostics(&self) -> impl Iterator<Item = Diagnostic> {
        self.findings.iter().map(|finding| {
            let mut diagnostic = finding.named();
            if self.patch.as_ref().is_some_and(|patch| patch.is_proved || patch.renders > 0) {
                diagnostic.likely_edit.clear();
            }
            diagnostic
        })
    }

    /// The place and the cause of its first error, or else its summary.
    pub fn cause(&self) -> String {
        let error = self.findings.iter().find(|finding| finding.level == Level::Error);
        let error = error.filter(|error| error.site.is_some() && self.stopped.is_none());
        error.map_or_else(|| self.summary.clone(), Finding::in_a_sentence)
    }

    /// The answer in a word.
    pub fn word(&self) -> &'static str {
        self.gate.as_ref().map_or(self.verdict.name(), Gate::word)
    }

    /// What follows the word in its first line.
    pub fn headline(&self) -> String {
        match (&self.gate, self.expected, &self.unmet[..]) {
            (Some(gate), ..) => gate.reason.clone(),
            (_, _, unmet @ [_, ..]) => unmet.join("; "),
            (_, Some(_), []) => format!("as expected, {}", self.cause()),
            _ => self.cause(),
        }
    }

    pub fn name(&self) -> &str {
        self.probe.as_ref().unwrap_or(&self.target)
    }

    /// What has changed since the baseline, if this is the result of `verify`.
    pub fn changes(&self) -> Option<&Changes> {
        self.gate.as_ref()?.changes.as_ref()
    }

    pub fn node_table(&self) -> Table {
        nodes::as_table(self)
    }

    pub fn ledger_table(&self) -> Table {
        let rows = self.ledger.0.iter().map(|entry| {
            let name = format!("{}{}", entry.name, prefixed(" at ", entry.site.as_ref()));
            [name, entry.status.to_string(), entry.trials.iter().join(", ")]
        });
        table(["what could make renders differ", "status", "renders"], rows)
    }

    pub fn footer(&self) -> String {
        let renders = counted(self.trials.len(), "render");
        footer_with_loads(&renders, &self.platform, self.seconds, self.loads, &self.run_dir)
    }

    pub fn overview(&self) -> Overview<'_> {
        let findings = self.diagnostics();
        let changed_draw = self.changes().and_then(drift::diagnostic);
        Overview {
            name: self.name(),
            word: self.word(),
            sentence: self.headline(),
            unmet: if self.gate.is_some() { &self.unmet } else { &[] },
            exit: self.exit_code,
            seconds: self.seconds,
            footer: self.footer(),
            text: terminal::check(self, Detail::Brief),
            diagnostics: changed_draw.into_iter().chain(findings).collect(),
            working_dir: &self.working_dir,
        }
    }

    /// What the verdict does not cover and is particular to this renderer: what was trusted or not decoded,
    /// the files in which a deterministic one may have stored noise, and some of `not_tested`.
    pub fn limits(&self) -> Vec<String> {
        const MOST_FILES: usize = 6;
        let mut limits = Vec::new();
        if !self.trusted.is_empty() {
            limits.push(format!("any draws by what is trusted: {}", self.trusted.join(", ")));
        }
        if !self.undecoded.is_empty() {
            let files = listed(&self.undecoded, MOST_FILES);
            limits.push(format!("what was only compared as bytes: {files}"));
        }
        if self.verdict == Verdict::Deterministic && !self.files_read.is_empty() {
            limits.push(format!("what is stored in {}", listed(&self.files_read, MOST_FILES)));
        }
        let particular = self.not_tested.iter().filter(|it| !self.usually_not_tested.contains(it));
        limits.into_iter().chain(particular.cloned()).collect()
    }

    /// The rest of what it does not cover.
    pub fn usual_limits(&self) -> Vec<String> {
        let stored = (self.verdict == Verdict::Deterministic)
            .then(|| format!("what is stored in {} or in files that it reads", self.target));
        stored.into_iter().chain(self.usually_not_tested.iter().cloned()).collect()
    }
}

/// The names that `--trust` would take.
fn untrusted(facts: &Facts) -> Vec<String> {
    let clock = facts.clock_seeds.first().map(|_| CLOCK.to_owned());
    facts.gaps.trustable().into_iter().cloned().chain(clock).sorted().dedup().collect()
}

fn trial_rows(evidence: &Evidence, facts: &Facts) -> Vec<TrialRow> {
    let trials = evidence.trials();
    let row = |trial: &Trial| {
        let counterpart = || {
            let plain = evidence.plain_trials(trial.spec.seed);
            let mut candidates = plain.into_iter().chain([facts.first]);
            // The frames of several requests cannot be compared with those of one.
            let is_comparable = trial.spec.concurrent_seeds.is_empty() && trial.number > 1;
            candidates.find(|other| is_comparable && other.number != trial.number)
        };
        let compared =
            facts.comparisons.get(&trial.number).and_then(|number| trials.get(number - 1));
        let against = compared.map(|base| &**base).or_else(counterpart);
        let against = against.filter(|_| trial.spec.concurrent_seeds.is_empty());
        TrialRow {
            against: against.map(|other| other.number),
            differs: against.map(|other| trial.differs_from(other)).unwrap_or_default(),
            seed: trial.spec.seed,
            description: describe(trial, evidence),
            plain: trial.spec.is_plain()
                && !trial.frames.is_empty()
                && !evidence.is_superseded(trial),
            replaced: trial.has_replaced_draws(),
            frames: trial.hashes(),
            blank: trial.is_blank(),
            seconds: trial.seconds,
            render_seconds: trial.trace.seconds,
        }
    };
    trials.iter().map(|trial| row(trial)).collect()
}

/// A trial in words: its spec, and what only its record shows.
fn describe(trial: &Trial, evidence: &Evidence) -> String {
    let spec = &trial.spec;
    let mut words = spec.to_string();
    let has_replaced_noise = trial.trace.noise().any(|source| source.altered);
    let ends = spec.ends.filter(|ends| !ends.only_while_loading && has_replaced_noise);
    if let Some(ends) = ends.filter(|_| spec.is_plain()) {
        let end = if ends.level.percentile() == Some(0) { "low" } else { "high" };
        words += &format!(", unseeded draws {end}");
    }
    if evidence.is_superseded(trial) {
        words += &format!(", as call {}", trial.turn.earlier + 1);
    }
    words
}
