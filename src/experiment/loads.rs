//! Which trials can share a loaded renderer.
//!
//! A draw that a process makes only once, as it loads or in its first call, can be given other values
//! only in a process that is started for that. So can the hash seed, and the memory of a model.

use std::collections::HashSet;

use crate::protocol::Id;
use crate::trace::SourceKey;
use crate::trial::{Level, Spec, Trial};

/// The sources that a process draws only once, and the chains that take memory only as it loads.
#[derive(Default)]
pub struct DrawnOnce {
    sources: HashSet<SourceKey>,
    allocations: HashSet<Id>,
}

/// The changes that a trial names, and that last as long as its process.
#[derive(PartialEq)]
struct LastingChanges {
    pinned: Vec<SourceKey>,
    perturbed: Vec<(SourceKey, Level)>,
    zeroed_memory: Vec<Id>,
}

impl DrawnOnce {
    /// Learns from `trial`, and from any `earlier` one that is the same render in another kind of call.
    pub fn learn<'t>(&mut self, trial: &'t Trial, mut earlier: impl Iterator<Item = &'t Trial>) {
        let while_loading = trial.trace.sources.iter().filter(|source| source.call == 0);
        self.sources.extend(while_loading.map(|source| source.key));
        let allocations = trial.trace.allocations.iter().filter(|&(_, &call)| call == 0);
        self.allocations.extend(allocations.map(|(&chain, _)| chain));

        let is_first_call = |trial: &Trial| trial.turn.earlier == 0;
        let is_whole = |trial: &Trial| trial.spec.is_plain() && !trial.frames.is_empty();
        let is_twin = |other: &&Trial| {
            is_first_call(other) != is_first_call(trial)
                && other.spec.seed == trial.spec.seed
                && is_whole(other)
                && is_whole(trial)
                && other.matches(trial)
        };
        if let Some(twin) = earlier.find(is_twin) {
            let (first, later) = if is_first_call(trial) { (trial, twin) } else { (twin, trial) };
            let keys = first.trace.sources.iter().map(|source| source.key);
            self.sources.extend(keys.filter(|&key| later.trace.source(key).is_none()));
        }
    }

    /// Whether `key` is one. The values of `$RANDOM` count, as they are set in a process's environment.
    pub fn has(&self, key: SourceKey) -> bool {
        self.sources.contains(&key) || key.stream == Id::SHELL_RANDOM
    }

    /// Whether the process that began with the trial `first` can make the trial `next`.
    pub fn can_share(&self, first: &Spec, next: &Spec) -> bool {
        // Recording every op turns compilation off for good, and hiding a file forbids writing.
        let is_usual = |spec: &Spec| spec.ops.is_none() && spec.hidden_files.is_empty();
        let is_usable = first.watched && is_usual(first) && is_usual(next);
        let level = |spec: &Spec| spec.ends.map(|ends| ends.level);
        let has_the_ends = next.ends.is_none() || level(first) == level(next);
        let has_the_hash_seed = next.hash_seed.is_none() || first.hash_seed == next.hash_seed;
        is_usable
            && has_the_ends
            && has_the_hash_seed
            && self.changes_in(first) == self.changes_in(next)
            && !next.needs_new_process
    }

    fn changes_in(&self, spec: &Spec) -> LastingChanges {
        let pins = spec.pins.draws.iter();
        let pins = pins.filter_map(|&(stream, chain)| Some(SourceKey { stream, chain: chain? }));
        let changes = spec.held.iter().chain(&spec.perturbation);
        let changes =
            changes.flat_map(|change| change.sources.iter().map(|&key| (key, change.level)));
        let zeroed = spec.zeroed_memory.iter().copied();
        LastingChanges {
            pinned: pins.filter(|&key| self.has(key)).collect(),
            perturbed: changes.filter(|&(key, _)| self.has(key)).collect(),
            zeroed_memory: zeroed.filter(|chain| self.allocations.contains(chain)).collect(),
        }
    }
}

/// The spec that the first trial of a warm process stands for, once each trial has its own process.
pub fn as_fresh(spec: &Spec) -> Spec {
    let ends = spec.ends.filter(|ends| !ends.only_while_loading);
    Spec { ends, needs_new_process: false, ..spec.clone() }
}
