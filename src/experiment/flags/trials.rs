//! Runs of one seed under sets of flags: whether they repeat, and how long they take.

use itertools::Itertools;

use crate::experiment::evidence::{Evidence, Step};
use crate::protocol::{Flag, Flags, Release};
use crate::stats::{self, Estimate};
use crate::trial::{Spec, Trial};

/// An output is another result once it is this many times as far off as a second plain run is.
const BEYOND_ROUNDING: f64 = 30.0;

/// What a set of flags does to the runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Repeats,
    /// This many runs were equal, and the next was not.
    VariesAfter(u32),
    /// The program fails, or its output turns to NaN.
    Breaks,
}

/// The runs of one seed, and what has been learnt about how to set the flags.
#[derive(Clone, Copy)]
pub struct FlagTrials<'e> {
    pub evidence: &'e Evidence,
    pub first: &'e Trial,
    /// The flags that are being tried together.
    pub all: Flags,
    /// An op has no deterministic kernel, so torch must warn where it would raise.
    pub warn_only: bool,
    /// This torch refuses deterministic algorithms without cuBLAS's workspace.
    pub wants_workspace: bool,
}

impl<'e> FlagTrials<'e> {
    /// `flags`, with the flags that they do not work without.
    pub fn with_needs(&self, flags: impl Into<Flags>) -> Flags {
        with_needs(flags.into(), self.wants_workspace)
    }

    pub fn spec(&self, flags: Flags, repeat: u32) -> Spec {
        let environment = self.first.trace.environment.as_ref();
        Spec {
            flags,
            warn_only: self.warn_only && flags.has(Flag::DeterministicAlgorithms),
            torch: environment.filter(|_| !flags.is_empty()).and_then(Release::of),
            may_fail: !flags.is_empty(),
            // A checkpoint is large, and only these are ever measured against another.
            kept: repeat < 2 && (flags.is_empty() || flags == self.all),
            ..self.first.spec.repeated(repeat)
        }
    }

    pub fn run(&self, flags: Flags, repeat: u32) -> Step<&'e Trial> {
        let spec = self.spec(flags, repeat);
        let in_earlier_round = self.evidence.known(&Spec { kept: true, ..spec.clone() });
        in_earlier_round.map_or_else(|| self.evidence.trial(spec), Ok)
    }

    /// The runs with `flags` so far. The first plain run is not among them: it alone hashes its
    /// draws, and finds every cache cold.
    pub fn runs(&self, flags: Flags) -> Vec<&'e Trial> {
        let repeats = u32::from(flags.is_empty())..;
        repeats.map_while(|repeat| self.run(flags, repeat).ok()).collect()
    }

    /// The effect of `flags`, by every run so far. It adds runs up to `count`, for as long as all
    /// agree.
    pub fn try_out(&self, flags: Flags, count: u32) -> Step<Effect> {
        let runs = self.runs(flags);
        if runs.iter().any(|run| self.is_broken(run)) {
            return Ok(Effect::Breaks);
        }
        if let Some(odd) =
            runs.iter().position(|run| run.paired_hashes() != runs[0].paired_hashes())
        {
            return Ok(Effect::VariesAfter(odd as u32));
        }
        if runs.len() < count as usize {
            self.run(flags, runs.len() as u32 + u32::from(flags.is_empty()))?;
        }
        Ok(Effect::Repeats)
    }

    /// The most equal runs that any set has had before one that differed.
    pub fn longest_luck(&self) -> u32 {
        let sets = self.evidence.trials().iter().map(|run| run.spec.flags).unique();
        let luck = |set| match self.try_out(set, 0) {
            Ok(Effect::VariesAfter(equal)) => equal,
            _ => 0,
        };
        sets.map(luck).max().unwrap_or(0)
    }

    /// Whether flags made a run fail or turn to NaN, which repeats and proves nothing.
    pub fn is_broken(&self, run: &Trial) -> bool {
        !run.spec.flags.is_empty()
            && (run.is_blank() || !self.first.non_finite_frames().covers(&run.non_finite_frames()))
    }

    /// Whether a kept run is visibly further from the first than rounding takes a plain one.
    pub fn changes_result(&self, run: &Trial) -> Step<bool> {
        if self.is_broken(run) {
            return Ok(false);
        }
        let plain = self.evidence.distance(self.first, self.run(Flags::NONE, 1)?)?;
        let apart = self.evidence.distance(self.first, run)?;
        Ok(apart.is_visible() && apart.rms > BEYOND_ROUNDING * plain.rms)
    }

    /// Runs each set `rounds` times. They alternate with the plain program, so that a machine that
    /// slows down is fair to all.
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

    /// How many times as long a run takes with `flags` as without.
    pub fn slowdown(&self, flags: Flags) -> Option<Estimate> {
        let times = |flags| -> Vec<f64> {
            let sound = self.runs(flags).into_iter().filter(|run| !self.is_broken(run));
            sound.map(Trial::working_seconds).collect()
        };
        stats::ratio(&times(flags), &times(Flags::NONE))
    }

    /// Whether the program sets any of `flags` back.
    pub fn is_undone(&self, flags: Flags) -> bool {
        self.runs(flags).iter().any(|run| !run.trace.resets.is_empty())
    }
}

/// `set`, with the flags that its own do not work without. Filling new memory is a part of
/// deterministic algorithms, and some releases of torch want a workspace for those.
pub fn with_needs(mut set: Flags, wants_workspace: bool) -> Flags {
    if set.has(Flag::FillUninitializedMemory) {
        set = set.with(Flag::DeterministicAlgorithms);
    }
    if set.has(Flag::DeterministicAlgorithms) && wants_workspace {
        set = set.with(Flag::CublasWorkspace);
    }
    set
}
