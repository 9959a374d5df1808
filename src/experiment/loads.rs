//! Which trials can share a loaded renderer.
//!
//! A draw that a process makes only once, as it loads or in its first call, can be given other values
//! only in a process that is started for that.

use std::collections::HashSet;

use crate::protocol::{Id, Pick};
use crate::trace::SourceKey;
use crate::trial::{Spec, Subject, Trial};

/// The sources that a process draws only once.
#[derive(Default)]
pub struct DrawnOnce(HashSet<SourceKey>);

impl DrawnOnce {
    /// Learns from `trial`, and from the trial that it repeats, if there is one.
    pub fn learn(&mut self, trial: &Trial, original: Option<&Trial>) {
        let while_loading = trial.trace.sources.iter().filter(|it| it.call == 0);
        self.0.extend(while_loading.map(|source| source.key));
        let is_first_call = |it: &&Trial| it.turn.earlier == 0 && trial.turn.earlier > 0;
        for source in original.filter(is_first_call).iter().flat_map(|it| &it.trace.sources) {
            if !source.is_noise() && trial.trace.source(source.key).is_none() {
                self.0.insert(source.key);
            }
        }
    }

    /// Whether `key` is one. The values of `$RANDOM` count, as they are set in a process's environment.
    pub fn has(&self, key: SourceKey) -> bool {
        self.0.contains(&key) || key.stream == Id::SHELL_RANDOM
    }

    /// Whether the process that began with the trial `first` can make the trial `next`.
    pub fn can_share(&self, first: &Spec, next: &Spec) -> bool {
        // Recording every op turns compilation off for good.
        let is_usable = first.watched && first.ops.is_none() && next.ops.is_none();
        // An experiment goes on after a trial apart only if its changes had no effect.
        let wanted = self.changes_in(next);
        let is_alike = wanted == self.changes_in(first) || (first.is_apart && wanted.is_empty());
        is_usable && is_alike && !next.is_apart
    }

    fn changes_in(&self, spec: &Spec) -> Vec<(SourceKey, Subject, Pick, u32)> {
        let changes = spec.held.iter().chain(&spec.perturbation).flat_map(|change| {
            change.sources.iter().map(|&key| (key, change.subject, change.pick, change.salt))
        });
        changes.filter(|change| self.has(change.0)).collect()
    }
}
