//! The trials and measurements that an experiment has so far.

use std::collections::HashMap;

use crate::frames::{Difference, Distance};
use crate::trace::Divergence;
use crate::trial::{Spec, Trial};

/// What an experiment needs before it can go on.
#[derive(Debug)]
pub enum Need {
    /// With those that are likely to be needed next.
    Render(Box<Spec>, Vec<Spec>),
    Distances(usize, usize),
    Divergence(usize, usize),
    OpDifference(usize, usize),
}

pub type Step<T> = Result<T, Need>;

#[derive(Default)]
pub struct Evidence {
    trials: Vec<Trial>,
    by_spec: HashMap<Spec, usize>,
    pub(super) distances: HashMap<(usize, usize), Vec<Distance>>,
    pub(super) divergences: HashMap<(usize, usize), Option<Divergence>>,
    pub(super) op_differences: HashMap<(usize, usize), Option<Difference>>,
}

impl Evidence {
    pub fn trial(&self, spec: Spec) -> Step<&Trial> {
        self.trial_before(spec, [])
    }

    /// The same, where `later` will probably follow. They may then start early.
    pub fn trial_before(&self, spec: Spec, later: impl IntoIterator<Item = Spec>) -> Step<&Trial> {
        if let Some(&index) = self.by_spec.get(&spec) {
            return Ok(&self.trials[index]);
        }
        let later = later.into_iter().filter(|it| *it != spec && !self.by_spec.contains_key(it));
        let later = later.collect();
        Err(Need::Render(Box::new(spec), later))
    }

    /// The trial, if it has run.
    pub fn known(&self, spec: &Spec) -> Option<&Trial> {
        self.by_spec.get(spec).map(|&index| &self.trials[index])
    }

    /// Each of `specs`, all of which are needed.
    pub fn all(&self, specs: &[Spec]) -> Step<Vec<&Trial>> {
        let each =
            |(at, spec): (_, &Spec)| self.trial_before(spec.clone(), specs[at..].iter().cloned());
        specs.iter().enumerate().map(each).collect()
    }

    /// One for each frame that either trial has.
    pub fn distances(&self, one: &Trial, other: &Trial) -> Step<&[Distance]> {
        let known = self.distances.get(&(one.number, other.number));
        known.map(Vec::as_slice).ok_or(Need::Distances(one.number, other.number))
    }

    /// The worst distance between any two corresponding frames.
    pub fn distance(&self, one: &Trial, other: &Trial) -> Step<Distance> {
        if one.differs_from(other).is_empty() {
            return Ok(Distance::default());
        }
        Ok(Distance::worst(self.distances(one, other)?.iter().copied()))
    }

    pub fn divergence(&self, one: &Trial, other: &Trial) -> Step<Option<&Divergence>> {
        let known = self.divergences.get(&(one.number, other.number));
        known.map(Option::as_ref).ok_or(Need::Divergence(one.number, other.number))
    }

    pub fn op_difference(&self, one: &Trial, other: &Trial) -> Step<Option<Difference>> {
        let known = self.op_differences.get(&(one.number, other.number));
        known.copied().ok_or(Need::OpDifference(one.number, other.number))
    }

    /// In the order that they ran.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    pub(super) fn add_trial(&mut self, trial: Trial) {
        self.by_spec.insert(trial.spec.clone(), self.trials.len());
        self.trials.push(trial);
    }
}
