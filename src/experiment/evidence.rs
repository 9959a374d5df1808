//! The trials and measurements that an experiment has so far.

use std::collections::HashMap;

use crate::frames::Distance;
use crate::trial::{Spec, Trial};

/// What an experiment needs before it can go on.
#[derive(Debug)]
pub enum Need {
    Render(Box<Spec>),
    Distances(usize, usize),
}

pub type Step<T> = Result<T, Need>;

#[derive(Default)]
pub struct Evidence {
    trials: Vec<Trial>,
    by_spec: HashMap<Spec, usize>,
    distances: HashMap<(usize, usize), Vec<Distance>>,
}

impl Evidence {
    pub fn trial(&self, spec: Spec) -> Step<&Trial> {
        match self.by_spec.get(&spec) {
            Some(&index) => Ok(&self.trials[index]),
            None => Err(Need::Render(Box::new(spec))),
        }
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

    /// In the order that they ran.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    pub(super) fn add_trial(&mut self, trial: Trial) {
        self.by_spec.insert(trial.spec.clone(), self.trials.len());
        self.trials.push(trial);
    }

    pub(super) fn add_distances(&mut self, one: usize, other: usize, distances: Vec<Distance>) {
        self.distances.insert((one, other), distances);
    }
}
