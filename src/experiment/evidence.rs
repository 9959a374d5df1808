//! The trials and measurements that an experiment has so far, the loop that gathers them, and the
//! file that keeps them, so that a check can be judged again.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::loads::{DrawnOnce, closing_control};
use super::probe::CheckDesign;
use crate::base::{OnFile, Result, SCHEMA, Seed, read_json, secrets};
use crate::frames::{Difference, Distance};
use crate::judge::{Policy, Verdict};
use crate::trace::{Divergence, Source};
use crate::trial::{EVENTS_FILE, LaterFailure, Reuse, RunDir, Spec, Trial, read_trace};

/// What an experiment needs before it can go on. A pair of numbers names two trials.
#[derive(Debug)]
pub enum Need {
    /// A render, and the renders that are likely to be needed after it.
    Render(Box<Spec>, Vec<Spec>),
    Distances(usize, usize),
    Divergence(usize, usize),
    OpDifference(usize, usize),
    /// A process for each trial, since the warm ones cannot be trusted. Those no longer count.
    Afresh,
}

/// A result, or the evidence that is still needed for it.
pub type Step<T> = Result<T, Need>;

/// Supplies each [`Need`].
pub trait EvidenceSource {
    /// Renders `spec`. `later` are likely to be asked for next, in that order.
    fn render(&mut self, spec: Spec, later: &[Spec]) -> Result<Trial>;

    fn reuse(&self) -> Reuse {
        Reuse::Fresh
    }

    /// Has the next trial made by a new process.
    fn restart(&mut self) {}

    /// How far apart each frame is in the two trials with these numbers.
    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>>;

    /// The first op at which two trials that recorded every op disagree.
    fn divergence(&mut self, _one: usize, _other: usize) -> Result<Option<Divergence>> {
        Ok(None)
    }

    /// The worst difference between the outputs of the one op that two trials captured.
    fn op_difference(&mut self, _one: usize, _other: usize) -> Option<Difference> {
        None
    }
}

/// Runs `experiment` again and again, supplying what it needs, until it has an answer.
pub fn drive<T>(
    source: &mut impl EvidenceSource,
    experiment: impl Fn(&Evidence) -> Step<T>,
) -> Result<(T, Evidence)> {
    let mut evidence = Evidence { reuse: source.reuse(), ..Evidence::default() };
    loop {
        match experiment(&evidence) {
            Ok(result) => return Ok((result, evidence)),
            Err(Need::Render(spec, later)) => {
                if evidence.needs_new_process(&spec) {
                    if evidence.close_process(source, &spec)? {
                        continue;
                    }
                    source.restart();
                }
                evidence.add_rendered(source.render(*spec, &later)?);
            }
            Err(Need::Afresh) => evidence.start_afresh(),
            Err(Need::Distances(a, b)) => {
                evidence.distances.push(((a, b), source.distances(a, b)?))
            }
            Err(Need::Divergence(a, b)) => {
                evidence.divergences.push(((a, b), source.divergence(a, b)?));
            }
            Err(Need::OpDifference(a, b)) => {
                evidence.op_differences.push(((a, b), source.op_difference(a, b)));
            }
        }
    }
}

/// Measurements, each with the numbers of the two trials that it compares.
type ByPair<T> = Vec<((usize, usize), T)>;

fn between<'e, T>(known: &'e ByPair<T>, one: &Trial, other: &Trial) -> Option<&'e T> {
    known.iter().find(|it| it.0 == (one.number, other.number)).map(|it| &it.1)
}

/// All that has been rendered and measured. Asking for anything else gives a [`Need`].
#[derive(Default, Serialize, Deserialize)]
pub struct Evidence {
    trials: Vec<Trial>,
    #[serde(skip)]
    by_spec: HashMap<Spec, usize>,
    reuse: Reuse,
    /// Whether the warm trials were given up.
    went_fresh: bool,
    #[serde(skip)]
    drawn_once: DrawnOnce,
    distances: ByPair<Vec<Distance>>,
    divergences: ByPair<Option<Divergence>>,
    op_differences: ByPair<Option<Difference>>,
}

impl Evidence {
    pub fn trial(&self, spec: Spec) -> Step<&Trial> {
        self.trial_before(&spec, &[])
    }

    /// The trial of `spec`, with a hint that `later` will follow, so that they may start early.
    pub fn trial_before(&self, spec: &Spec, later: &[Spec]) -> Step<&Trial> {
        let later = later.iter().filter(|&it| it != spec && self.known(it).is_none()).cloned();
        self.known(spec).ok_or_else(|| Need::Render(Box::new(spec.clone()), later.collect()))
    }

    /// The trial of `spec` if it has run. This never asks for a render.
    pub fn known(&self, spec: &Spec) -> Option<&Trial> {
        self.by_spec.get(spec).map(|&index| &self.trials[index])
    }

    /// The trial of each of `specs`, rendered in that order.
    pub fn all(&self, specs: &[Spec]) -> Step<Vec<&Trial>> {
        (0..specs.len()).map(|at| self.trial_before(&specs[at], &specs[at..])).collect()
    }

    /// One distance for each frame that either trial has.
    pub fn distances(&self, one: &Trial, other: &Trial) -> Step<&[Distance]> {
        let known = between(&self.distances, one, other);
        known.map(Vec::as_slice).ok_or(Need::Distances(one.number, other.number))
    }

    /// The worst distance between any two corresponding frames.
    pub fn distance(&self, one: &Trial, other: &Trial) -> Step<Distance> {
        if one.matches(other) {
            return Ok(Distance::default());
        }
        Ok(Distance::worst(self.distances(one, other)?.iter().copied()))
    }

    pub fn divergence(&self, one: &Trial, other: &Trial) -> Step<Option<&Divergence>> {
        let known = between(&self.divergences, one, other);
        known.map(Option::as_ref).ok_or(Need::Divergence(one.number, other.number))
    }

    pub fn op_difference(&self, one: &Trial, other: &Trial) -> Step<Option<Difference>> {
        let known = between(&self.op_differences, one, other);
        known.copied().ok_or(Need::OpDifference(one.number, other.number))
    }

    /// Every trial, in the order that they ran.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// Those of the trials that still count.
    pub fn counted(&self) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(|trial| !trial.is_superseded)
    }

    /// The first call that failed for coming after others.
    pub fn later_failure(&self) -> Option<&LaterFailure> {
        self.trials.iter().find_map(|trial| trial.later_failure.as_ref())
    }

    /// How the trials that count share processes.
    pub fn reuse(&self) -> Reuse {
        if self.went_fresh { Reuse::Fresh } else { self.reuse }
    }

    pub fn is_warm(&self) -> bool {
        self.reuse() == Reuse::Warm
    }

    /// Whether trials share a process, which makes `source`'s draws only once.
    pub fn is_drawn_once(&self, source: &Source) -> bool {
        self.reuse() != Reuse::Fresh && self.drawn_once.has(source.key)
    }

    fn needs_new_process(&self, spec: &Spec) -> bool {
        let first = self.trials.iter().rfind(|trial| trial.turn.earlier == 0);
        self.went_fresh || first.is_some_and(|it| !self.drawn_once.can_share(&it.spec, spec))
    }

    /// Has a warm process repeat a control before it is replaced, if it needs to. One that changes with
    /// its fifth call, or after an error, would have draws blamed for that. Returns whether it did.
    fn close_process(&mut self, source: &mut impl EvidenceSource, next: &Spec) -> Result<bool> {
        // From the first trial apart on, the experiment itself allows for processes that differ.
        let is_due = self.is_warm() && !self.trials.iter().any(|it| it.spec.is_apart);
        let control = closing_control(&Vec::from_iter(&self.trials), next).filter(|_| is_due);
        let Some(control) = control.filter(|it| !self.needs_new_process(&it.spec)) else {
            return Ok(false);
        };
        let mut repeats = (1..).map(|repeat| control.spec.repeated(repeat));
        let spec = repeats.find(|it| self.known(it).is_none()).unwrap_or_default();
        let again = source.render(spec, &[])?;
        let is_as_before = again.matches(control);
        self.add_rendered(again);
        if !is_as_before && self.is_warm() {
            self.start_afresh();
        }
        Ok(true)
    }

    /// Keeps only the trials that are what a fresh process gives.
    fn start_afresh(&mut self) {
        tracing::warn!("the trials cannot share a process, so each will load the renderer anew");
        self.went_fresh = true;
        self.by_spec.clear();
        for trial in std::mem::take(&mut self.trials) {
            let Trial { spec, turn, .. } = &trial;
            let is_superseded = turn.earlier > 0 || (spec.is_apart && !spec.is_plain());
            self.add_trial(Trial { is_superseded, ..trial });
        }
    }

    /// Adds a new trial. If later calls fail, there are no more of them.
    fn add_rendered(&mut self, trial: Trial) {
        let cannot_share = self.is_warm() && trial.later_failure.is_some();
        self.add_trial(trial);
        if cannot_share {
            self.start_afresh();
        }
    }

    fn add_trial(&mut self, trial: Trial) {
        let mut spec = trial.spec.clone();
        if self.went_fresh && spec.is_apart {
            spec = Spec::plain(spec.seed).repeated(spec.repeat);
        }
        let original = self.by_spec.get(&spec.repeated(0)).map(|&index| &self.trials[index]);
        self.drawn_once.learn(&trial, original.filter(|_| spec.is_plain()));
        if !trial.is_superseded {
            self.by_spec.insert(spec, self.trials.len());
        }
        self.trials.push(trial);
    }

    /// The renders of `seed` with no intervention.
    pub fn plain_trials(&self, seed: Seed) -> Vec<&Trial> {
        self.counted().filter(|it| it.spec.seed == seed && it.spec.is_plain()).collect()
    }
}

/// What a check was asked, which its trials alone do not tell.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub design: CheckDesign,
    pub policy: Policy,
    pub trust: Vec<String>,
    /// The verdict in the baseline that `verify` compared with.
    pub baseline_verdict: Option<Verdict>,
    /// Whether `verify` was given `--update`.
    pub updates_baseline: bool,
}

/// `evidence.json`. The traces are not in it, since each trial's events are stored already.
#[derive(Serialize, Deserialize)]
struct EvidenceFile {
    schema: u32,
    question: Question,
    #[serde(flatten)]
    evidence: Evidence,
    /// The size of each trial's events, by which a file that has lost some is noticed.
    event_bytes: Vec<u64>,
}

fn event_bytes(dir: &RunDir, trial: &Trial) -> u64 {
    dir.trial(trial.number).join(EVENTS_FILE).metadata().map_or(0, |it| it.len())
}

pub fn save_evidence(dir: &RunDir, question: Question, evidence: Evidence) -> Result<()> {
    let event_bytes = evidence.trials.iter().map(|trial| event_bytes(dir, trial)).collect();
    let file = EvidenceFile { schema: SCHEMA, question, evidence, event_bytes };
    let path = dir.evidence();
    let json = serde_json::to_string(&file).on_file("write", &path)?;
    fs::write(&path, secrets::hide_in_json(&json)).on_file("write", &path)
}

/// Reads what `save_evidence` wrote. Paths below `working_dir` are made relative to it, so that
/// they read as they did in the run's own report.
pub fn load_evidence(dir: &RunDir, working_dir: &Path) -> Result<(Question, Evidence)> {
    let EvidenceFile { question, mut evidence, event_bytes: sizes, .. } =
        read_json(&dir.evidence())?;
    for (place, trial) in std::mem::take(&mut evidence.trials).into_iter().enumerate() {
        let folder = dir.trial(trial.number);
        if sizes.get(place) != Some(&event_bytes(dir, &trial)) {
            return Err("it is missing, or has changed").on_file("use", &folder.join(EVENTS_FILE));
        }
        let mut trace = read_trace(&folder)?;
        trace.trust(&question.trust);
        trace.shorten_paths(working_dir);
        let trial = trial.with_trace(trace);
        if !trial.is_consistent() {
            return Err("it is damaged").on_file("read", &dir.evidence());
        }
        evidence.add_trial(trial);
    }
    Ok((question, evidence))
}
