//! The trials and measurements that an experiment has so far, and the loop that gathers them.

use std::collections::HashMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::loads::{DrawnOnce, as_fresh};
use crate::base::{Result, Seed};
use crate::frames::{Difference, Distance};
use crate::trace::{Divergence, Source};
use crate::trial::{LaterFailure, Reuse, Spec, Trial};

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
    let mut evidence = Evidence::new(source.reuse());
    evidence.gather(source, experiment).map(|result| (result, evidence))
}

/// Measurements, each with the numbers of the two trials that it compares.
type ByPair<T> = Vec<((usize, usize), T)>;

fn between<'e, T>(known: &'e ByPair<T>, one: &Trial, other: &Trial) -> Option<&'e T> {
    known.iter().find(|entry| entry.0 == (one.number, other.number)).map(|entry| &entry.1)
}

/// All that has been rendered and measured. Asking for anything else gives a [`Need`].
#[derive(Default, Serialize, Deserialize)]
pub struct Evidence {
    trials: Vec<Rc<Trial>>,
    #[serde(skip)]
    by_spec: HashMap<Spec, usize>,
    reuse: Reuse,
    /// Whether the warm trials were given up.
    pub went_fresh: bool,
    #[serde(skip)]
    drawn_once: DrawnOnce,
    distances: ByPair<Vec<Distance>>,
    divergences: ByPair<Option<Divergence>>,
    op_differences: ByPair<Option<Difference>>,
}

impl Evidence {
    pub fn new(reuse: Reuse) -> Self {
        Self { reuse, ..Self::default() }
    }

    /// The loop of [`drive`], for a caller that has a use for the evidence even after an error.
    pub fn gather<T>(
        &mut self,
        source: &mut impl EvidenceSource,
        experiment: impl Fn(&Evidence) -> Step<T>,
    ) -> Result<T> {
        loop {
            match experiment(self) {
                Ok(result) => return Ok(result),
                Err(need) => self.supply(source, need)?,
            }
        }
    }

    /// Gets from `source` what an experiment needs.
    pub fn supply(&mut self, source: &mut dyn EvidenceSource, need: Need) -> Result<()> {
        match need {
            Need::Render(spec, later) => {
                if self.needs_new_process(&spec) {
                    source.restart();
                }
                let trial = source.render(*spec, &later)?;
                let is_spoilt = trial.later_failure.is_some() || trial.trace.is_unrewindable;
                let cannot_share = self.is_warm() && is_spoilt;
                self.add_trial(Rc::new(trial));
                if cannot_share {
                    self.start_afresh();
                }
            }
            Need::Afresh => self.start_afresh(),
            Need::Distances(a, b) => self.distances.push(((a, b), source.distances(a, b)?)),
            Need::Divergence(a, b) => self.divergences.push(((a, b), source.divergence(a, b)?)),
            Need::OpDifference(a, b) => {
                self.op_differences.push(((a, b), source.op_difference(a, b)));
            }
        }
        Ok(())
    }

    pub fn trial(&self, spec: Spec) -> Step<&Trial> {
        self.trial_before(&spec, &[])
    }

    /// The trial of `spec`, with a hint that `later` will follow, so that they may start early.
    pub fn trial_before(&self, spec: &Spec, later: &[Spec]) -> Step<&Trial> {
        let later =
            later.iter().filter(|&next| next != spec && self.known(next).is_none()).cloned();
        self.known(spec).ok_or_else(|| Need::Render(Box::new(spec.clone()), later.collect()))
    }

    /// The trial of `spec` if it has run. This never asks for a render.
    pub fn known(&self, spec: &Spec) -> Option<&Trial> {
        self.shared(spec).map(Rc::as_ref)
    }

    /// The same, for an experiment that holds trials while it asks for more.
    pub fn shared(&self, spec: &Spec) -> Option<&Rc<Trial>> {
        let index = match self.went_fresh {
            true => self.by_spec.get(&as_fresh(spec)),
            false => self.by_spec.get(spec),
        };
        index.map(|&index| &self.trials[index])
    }

    /// The trial of each of `specs`, rendered in that order.
    pub fn all(&self, specs: &[Spec]) -> Step<Vec<&Trial>> {
        (0..specs.len()).map(|at| self.trial_before(&specs[at], &specs[at..])).collect()
    }

    /// One distance for each frame that either trial has, or none if they are the same.
    pub fn distances(&self, one: &Trial, other: &Trial) -> Step<&[Distance]> {
        if one.paired_hashes() == other.paired_hashes() {
            return Ok(&[]);
        }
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

    /// The same evidence, with each trial as `restore` makes it of the stored one.
    pub fn restored(mut self, mut restore: impl FnMut(Trial) -> Result<Trial>) -> Result<Self> {
        for trial in std::mem::take(&mut self.trials).into_iter().filter_map(Rc::into_inner) {
            self.add_trial(Rc::new(restore(trial)?));
        }
        Ok(self)
    }

    /// Every trial, in the order that they ran.
    pub fn trials(&self) -> &[Rc<Trial>] {
        &self.trials
    }

    /// Those of the trials that still count.
    pub fn counted(&self) -> impl Iterator<Item = &Trial> {
        self.trials.iter().map(Rc::as_ref).filter(|trial| !self.is_superseded(trial))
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

    /// Whether `trial` no longer counts, since earlier calls in its process may have changed it.
    pub fn is_superseded(&self, trial: &Trial) -> bool {
        self.went_fresh && trial.turn.earlier > 0
    }

    /// Whether one process can make both trials.
    pub fn can_share(&self, first: &Spec, next: &Spec) -> bool {
        self.drawn_once.can_share(first, next)
    }

    /// Whether the process that is loaded now must be replaced for `spec`.
    pub fn needs_new_process(&self, spec: &Spec) -> bool {
        let first = self.trials.iter().rfind(|trial| trial.turn.earlier == 0);
        self.went_fresh || first.is_some_and(|first| !self.can_share(&first.spec, spec))
    }

    /// Keeps only the trials that are what a fresh process gives.
    pub fn start_afresh(&mut self) {
        tracing::warn!("the trials cannot share a process, so each will load the renderer anew");
        self.went_fresh = true;
        self.by_spec.clear();
        for trial in std::mem::take(&mut self.trials) {
            self.add_trial(trial);
        }
    }

    fn add_trial(&mut self, trial: Rc<Trial>) {
        self.drawn_once.learn(&trial, self.trials.iter().map(Rc::as_ref));
        // A survey that failed with replaced values says nothing about one without.
        let has_failed_for_ends =
            trial.is_blank() && trial.spec.ends.is_some_and(|ends| ends.only_while_loading);
        let is_void = self.is_superseded(&trial) || (self.went_fresh && has_failed_for_ends);
        if !is_void {
            let spec = if self.went_fresh { as_fresh(&trial.spec) } else { trial.spec.clone() };
            self.by_spec.entry(spec).or_insert(self.trials.len());
        }
        self.trials.push(trial);
    }

    /// The renders of `seed` with no intervention, but for the values of what is unseeded.
    pub fn plain_trials(&self, seed: Seed) -> Vec<&Trial> {
        let is_plain = |trial: &&Trial| trial.spec.seed == seed && trial.spec.is_plain();
        // One that failed for its replaced values is no render of that seed.
        self.counted().filter(is_plain).filter(|trial| !trial.frames.is_empty()).collect()
    }
}
