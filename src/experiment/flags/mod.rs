//! The experiment behind `seedprobe flags`. `docs/flags.md` walks through it.

mod trials;

use itertools::Itertools;

use self::trials::Effect;
pub use self::trials::FlagTrials;
use super::check::repeatability;
use super::evidence::{Evidence, Step};
use crate::base::Seed;
use crate::facts::{Doubt, FlagsAnswer, Scope};
use crate::frames::Distance;
use crate::protocol::{Flag, Flags};
use crate::trial::{Spec, Trial};

/// A set is worth confirming after this many equal runs, or after this many times the longest row
/// of runs that were equal by luck.
const LEAST_SCREENING: u32 = 3;
const SCREENING_PER_LUCKY_RUN: u32 = 2;
/// A confirmation has at least this many runs for each equal one before the plain program varied.
const CONFIRMING_PER_LUCKY_RUN: u32 = 3;
const TIMED_ROUNDS: u32 = 5;

#[derive(Clone, Copy)]
pub struct FlagsDesign {
    pub seed: Seed,
    /// How many equal runs confirm an answer.
    pub repeats: u32,
    pub has_gpu: bool,
}

/// What the search found, with the runs that it made.
pub struct FlagSearch<'e> {
    pub trials: FlagTrials<'e>,
    pub scopes: Vec<(Flag, Scope)>,
    /// Two plain runs that differ, and how far apart each frame is if both were kept.
    pub unequal: Option<([&'e Trial; 2], &'e [Distance])>,
    /// With every flag on, the output is far from any plain run's.
    pub changes_the_result: bool,
    pub answer: FlagsAnswer<'e>,
}

/// Finds the fewest and cheapest flags that make one seed repeat.
pub fn search_flags(evidence: &Evidence, design: FlagsDesign) -> Step<FlagSearch<'_>> {
    let (first, all) = (evidence.trial(Spec::plain(design.seed))?, Flags::NONE);
    let trials = FlagTrials { evidence, first, all, warn_only: false, wants_workspace: false };
    let environment = first.trace.environment.as_ref();
    let scopes = Flag::all().map(|it| (it, Scope::of(it, environment, design.has_gpu))).collect();
    let (unequal, changes_the_result, answer) = (None, false, FlagsAnswer::Repeats);
    let mut search = FlagSearch { trials, scopes, unequal, changes_the_result, answer };
    search.answer = search.answer(design.repeats)?;
    Ok(search)
}

impl<'e> FlagSearch<'e> {
    fn answer(&mut self, repeats: u32) -> Step<FlagsAnswer<'e>> {
        let (first, evidence) = (self.trials.first, self.trials.evidence);
        let unsure = |doubt| Ok(FlagsAnswer::Inconclusive(doubt));
        if first.is_blank() || first.non_finite_frames().len() * 2 > first.frames.len() {
            return unsure(Doubt::BlankUnderAnyFlag);
        }
        // The first run counts as one of them, unless it stands alone.
        let second = self.trials.run(Flags::NONE, 1)?;
        let is_first_odd = first.hashes() != second.hashes();
        let plain = self.trials.try_out(Flags::NONE, repeats - u32::from(!is_first_odd))?;
        if is_first_odd {
            self.unequal = Some(([first, second], evidence.distances(first, second)?));
        }
        let Effect::VariesAfter(rarity) = plain else {
            return match self.leak(Flags::NONE, 2)? {
                Some(answer) => Ok(answer),
                None if is_first_odd => unsure(Doubt::OnlyFirstRunDiffers),
                None if first.files.copied.is_some() => unsure(Doubt::CopiedOutput),
                None => Ok(FlagsAnswer::Repeats),
            };
        };
        let odd = self.trials.run(Flags::NONE, rarity + 1)?;
        self.unequal.get_or_insert(([second, odd], &[]));

        let confirming = repeats.max(CONFIRMING_PER_LUCKY_RUN * rarity);
        let beyond_luck = SCREENING_PER_LUCKY_RUN * self.trials.longest_luck();
        let screening = LEAST_SCREENING.max(beyond_luck).min(confirming);
        let effect = self.turn_all_on(screening)?;
        self.changes_the_result = effect != Effect::Breaks
            && self.trials.changes_result(self.trials.run(self.trials.all, 0)?)?;
        let count = if let Effect::VariesAfter(equal) = effect { equal + 1 } else { 2 };
        // With the kernels quiet, even a faint leak stands out.
        let quiet = if effect == Effect::Breaks { Flags::NONE } else { self.trials.all };
        match (self.leak(quiet, count)?, effect) {
            (Some(answer), _) => Ok(answer),
            (None, Effect::Repeats) => self.choose(screening, confirming),
            (None, _) => Ok(FlagsAnswer::NothingSuffices),
        }
    }

    /// The answer if unseeded draws move the output under `flags`, or if that cannot be told.
    fn leak(&self, flags: Flags, count: u32) -> Step<Option<FlagsAnswer<'e>>> {
        let facts = repeatability(self.trials.evidence, &self.trials.spec(flags, 0), count)?;
        Ok(if facts.frames.with_unseeded.is_empty() {
            facts.gaps.doubts.first().cloned().map(FlagsAnswer::Inconclusive)
        } else {
            Some(FlagsAnswer::Leak(Box::new(facts)))
        })
    }

    /// Settles which flags are in play, and says what they do together.
    fn turn_all_on(&mut self, screening: u32) -> Step<Effect> {
        let those = |wanted: &[Scope]| -> Flags {
            self.scopes.iter().filter(|it| wanted.contains(&it.1)).map(|it| it.0).collect()
        };
        let mut effect = Effect::Breaks;
        for all in [those(&[Scope::Applies]), those(&[Scope::Applies, Scope::AlreadyOn])] {
            if !all.is_empty() && effect != Effect::Repeats {
                self.trials.all = all;
                effect = self.without_what_breaks(screening)?;
            }
        }
        Ok(effect)
    }

    /// Takes out of play the flags that break the program, and says what the rest do together.
    fn without_what_breaks(&mut self, screening: u32) -> Step<Effect> {
        let trials = &mut self.trials;
        let together = trials.run(trials.all, 0)?;
        // A program may catch the error about an op with no kernel, and skip its work in silence.
        trials.warn_only |= !together.determinism_errors.no_kernel.is_empty()
            || (trials.all.has(Flag::DeterministicAlgorithms)
                && trials.changes_result(together)?
                && {
                    let lenient = FlagTrials { warn_only: true, ..*trials };
                    !trials.changes_result(lenient.run(trials.all, 0)?)?
                });
        if trials.all.has(Flag::DeterministicAlgorithms) && trials.all.has(Flag::CublasWorkspace) {
            let alone = trials.run(Flag::DeterministicAlgorithms.into(), 0)?;
            trials.wants_workspace =
                alone.frames.is_empty() && alone.determinism_errors.wants_workspace;
        }
        if trials.is_broken(trials.run(trials.all, 0)?) {
            let mut harmless = Flags::NONE;
            for flag in trials.all.iter() {
                if !trials.is_broken(trials.run(trials.with_needs(flag), 0)?) {
                    harmless = harmless.with(flag);
                }
            }
            trials.all = trials.with_needs(harmless);
        }
        let all = trials.all;
        if all.is_empty() { Ok(Effect::Breaks) } else { trials.try_out(all, screening) }
    }

    /// Picks the best of the sets that suffice, and confirms it. If that fails, the experiment
    /// starts again and knows that the set varies.
    fn choose(&self, screening: u32, confirming: u32) -> Step<FlagsAnswer<'e>> {
        let trials = &self.trials;
        let suffices = |set| Ok(trials.try_out(set, screening)? == Effect::Repeats);
        let rounds = TIMED_ROUNDS.min(confirming);
        let singles: Vec<_> = trials.all.iter().map(|flag| trials.with_needs(flag)).collect();
        trials.time(&singles, rounds)?;
        let tried = singles.iter().chain([&trials.all]).map(|&set| Ok((set, suffices(set)?)));
        let known = tried.collect::<Step<_>>()?;
        let mut sets = minimal_sets(trials.all, known, |it| trials.with_needs(it), suffices)?;
        trials.time(&sets, rounds)?;

        // Lines that the program would undo are of no use to someone who cannot edit it.
        let rank = |&set: &Flags| {
            let cost = trials.slowdown(set).map_or(f64::INFINITY, |it| it.value);
            // Confirming adds runs to the first, which must not let the next overtake it.
            let is_unconfirmed = trials.runs(set).len() <= rounds.max(screening) as usize;
            (set.len(), trials.is_undone(set), is_unconfirmed, cost.to_bits())
        };
        sets.sort_by_cached_key(rank);
        let Some((&needed, alternatives)) = sets.split_first() else {
            return Ok(FlagsAnswer::NothingSuffices);
        };
        trials.try_out(needed, confirming)?;
        Ok(FlagsAnswer::Found { needed, alternatives: alternatives.to_vec() })
    }
}

/// The smallest subsets of `all` that suffice, as `try_out` says. `known` are sets whose outcome is
/// in hand, and `with_needs` adds what a set's flags depend on.
///
/// It does not try every set. It takes it that a flag never does harm: whatever holds a set that
/// suffices does too, and nothing within a set that falls short can.
fn minimal_sets<E>(
    all: Flags,
    mut known: Vec<(Flags, bool)>,
    with_needs: impl Fn(Flags) -> Flags,
    mut try_out: impl FnMut(Flags) -> Result<bool, E>,
) -> Result<Vec<Flags>, E> {
    let sets: Vec<_> = all.subsets().filter(|&set| with_needs(set) == set).collect();
    known.push((Flags::NONE, false));
    loop {
        let open: Vec<_> =
            sets.iter().copied().filter(|&set| follows(&known, set).is_none()).collect();
        // Either outcome settles many sets. The best trial is the one whose worse case settles most.
        let settles = |&&set: &&Flags| {
            let count = |within: &dyn Fn(&&Flags) -> bool| open.iter().filter(within).count();
            count(&|other| other.covers(set)).min(count(&|other| set.covers(**other)))
        };
        let Some(&set) = open.iter().max_by_key(settles) else { break };
        known.push((set, try_out(set)?));
    }
    let enough = || known.iter().filter(|it| it.1).map(|it| it.0);
    let has_spare = |set: Flags| enough().any(|other| other != set && set.covers(other));
    let minimal = enough().filter(|&set| !has_spare(set));
    Ok(minimal.sorted_by_key(|&set| (set.len(), set)).dedup().collect())
}

/// Whether `set` suffices, if that follows from the `known` sets.
fn follows(known: &[(Flags, bool)], set: Flags) -> Option<bool> {
    let settles = |&&(other, suffices): &&(Flags, bool)| {
        if suffices { set.covers(other) } else { other.covers(set) }
    };
    known.iter().find(settles).map(|it| it.1)
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/flags/mod.rs"]
mod tests;
