//! Runs of one seed under sets of flags: whether they repeat, and how long they take.

use std::collections::HashSet;

use super::search::with_needs;
use crate::experiment::{Evidence, Step};
use crate::probe::Seed;
use crate::stats::{self, Estimate};
use crate::trial::{Flag, Flags, Spec, Trial};

/// Times the distance between two plain runs.
const FAR: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Repeats,
    /// This many runs were equal, and the next was not.
    VariesAfter(u32),
    /// The program fails, or its output turns to NaN.
    Breaks,
}

#[derive(Clone, Copy)]
pub struct Bench<'e> {
    pub evidence: &'e Evidence,
    pub first: &'e Trial,
    /// Every flag that is in play.
    pub all: Flags,
    /// An op has no deterministic kernel, so torch must warn where it would raise.
    pub warn_only: bool,
    pub wants_workspace: bool,
}

impl<'e> Bench<'e> {
    pub fn new(evidence: &'e Evidence, seed: Seed) -> Step<Self> {
        let first = evidence.trial(Spec::plain(seed))?;
        Ok(Self { evidence, first, all: Flags::NONE, warn_only: false, wants_workspace: false })
    }

    pub fn with_needs(&self, flags: impl Into<Flags>) -> Flags {
        with_needs(flags.into(), self.wants_workspace)
    }

    pub fn spec(&self, flags: Flags, repeat: u32) -> Spec {
        Spec {
            flags,
            warn_only: self.warn_only && flags.has(Flag::DeterministicAlgorithms),
            may_fail: !flags.is_empty(),
            // A checkpoint is large, and only these are ever measured against another.
            kept: repeat < 2 && (flags.is_empty() || flags == self.all),
            ..self.first.spec.repeated(repeat)
        }
    }

    pub fn run(&self, flags: Flags, repeat: u32) -> Step<&'e Trial> {
        self.evidence.trial(self.spec(flags, repeat))
    }

    /// All that there are so far. The first plain run is not among them: it alone hashes its
    /// draws, and finds every cache cold.
    pub fn runs(&self, flags: Flags) -> Vec<&'e Trial> {
        let repeats = u32::from(flags.is_empty())..;
        repeats.map_while(|repeat| self.run(flags, repeat).ok()).collect()
    }

    /// Goes by every run so far, and adds runs up to `count` for as long as they all agree.
    pub fn try_out(&self, flags: Flags, count: u32) -> Step<Effect> {
        let runs = self.runs(flags);
        if runs.iter().any(|run| self.is_broken(run)) {
            return Ok(Effect::Breaks);
        }
        if let Some(odd) = runs.iter().position(|run| run.hashes() != runs[0].hashes()) {
            return Ok(Effect::VariesAfter(odd as u32));
        }
        if runs.len() < count as usize {
            self.run(flags, runs.len() as u32 + u32::from(flags.is_empty()))?;
        }
        Ok(Effect::Repeats)
    }

    /// The most equal runs that any set has had before one that differed.
    pub fn longest_luck(&self) -> u32 {
        let sets: HashSet<_> = self.evidence.trials().iter().map(|run| run.spec.flags).collect();
        let luck = |set| match self.try_out(set, 0) {
            Ok(Effect::VariesAfter(equal)) => equal,
            _ => 0,
        };
        sets.into_iter().map(luck).max().unwrap_or(0)
    }

    /// NaN repeats, and proves nothing.
    pub fn is_broken(&self, run: &Trial) -> bool {
        !run.spec.flags.is_empty()
            && (run.is_blank() || !self.first.void_frames().covers(&run.void_frames()))
    }

    /// Whether a kept run is visibly further from the first than rounding takes a plain one.
    pub fn strays(&self, run: &Trial) -> Step<bool> {
        if self.is_broken(run) {
            return Ok(false);
        }
        let plain = self.evidence.distance(self.first, self.run(Flags::NONE, 1)?)?;
        let apart = self.evidence.distance(self.first, run)?;
        Ok(apart.is_visible() && apart.rms > FAR * plain.rms)
    }

    /// The sets take turns with the plain program, so that a machine that slows down is fair to all.
    pub fn time(&self, sets: &[Flags], rounds: u32) -> Step<()> {
        for round in 0..rounds {
            for &set in sets {
                if !self.is_broken(self.run(set, 0)?) {
                    self.run(set, round)?;
                }
            }
            self.run(Flags::NONE, round + 1)?;
        }
        Ok(())
    }

    pub fn slowdown(&self, flags: Flags) -> Option<Estimate> {
        let times = |flags| -> Vec<f64> {
            let sound = self.runs(flags).into_iter().filter(|run| !self.is_broken(run));
            sound.map(Trial::working_seconds).collect()
        };
        stats::ratio(&times(flags), &times(Flags::NONE))
    }

    pub fn is_set_back(&self, flags: Flags) -> bool {
        self.runs(flags).iter().any(|run| !run.trace.resets.is_empty())
    }
}
