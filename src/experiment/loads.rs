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
        let has_same_cache = first.has_node_cache == next.has_node_cache;
        is_usable && is_alike && has_same_cache && !next.is_apart
    }

    fn changes_in(&self, spec: &Spec) -> Vec<(SourceKey, Subject, Pick, u32)> {
        let changes = spec.held.iter().chain(&spec.perturbation).flat_map(|change| {
            change.sources.iter().map(|&key| (key, change.subject, change.pick, change.salt))
        });
        changes.filter(|change| self.has(change.0)).collect()
    }
}

/// Whether the last of `trials` gave the frames of an earlier one with its seed. That shows that its
/// process has not changed meanwhile.
pub fn ends_as_before(trials: &[&Trial]) -> bool {
    trials.split_last().is_none_or(|(last, earlier)| earlier.iter().any(|it| gives_again(last, it)))
}

/// The trial that a process should repeat before it is replaced, to show that it has not changed since
/// the interventions that it made. None if that is known, or if no trial is known to repeat.
pub fn closing_control<'t>(trials: &[&'t Trial], next: &Spec) -> Option<&'t Trial> {
    let last = trials.last()?;
    // The `next` process is about to show that, if it repeats the last trial.
    let is_repeated = next.holds_steady_draws() && next.held == last.spec.held;
    if last.turn.earlier == 0
        || is_repeated
        || !last.spec.after.is_empty()
        || ends_as_before(trials)
    {
        return None;
    }
    let is_control =
        |it: &&Trial| it.spec.held.is_none() && it.spec == it.spec.unperturbed().repeated(0);
    let repeats = |it: &&Trial| {
        trials.iter().any(|other| other.number != it.number && gives_again(other, it))
    };
    trials.iter().rev().copied().filter(is_control).find(repeats)
}

fn gives_again(later: &Trial, earlier: &Trial) -> bool {
    later.spec.seed == earlier.spec.seed && !later.is_blank() && later.matches(earlier)
}
