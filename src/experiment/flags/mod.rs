//! The experiment behind `seedprobe flags`. `docs/contributing/flags.md` walks through it.

mod minimal;
mod rounds;
mod trials;

use std::cmp::Reverse;

use itertools::Itertools;

use self::minimal::minimal_sets;
use self::rounds::{Round, Turn, rounds};
use self::trials::Effect;
pub use self::trials::FlagTrials;
use super::check::repeatability;
use super::evidence::{Evidence, Step};
use crate::base::Seed;
use crate::facts::{Doubt, FlagsAnswer, Scope};
use crate::frames::Distance;
use crate::protocol::{Flag, Flags};
use crate::trial::{Spec, Trial};

/// By default, this many equal runs confirm an answer, or the second many if no two plain runs
/// agreed. One equal pair is then evidence already.
const CONFIRMING: (u32, u32) = (10, 7);
/// A set is worth confirming after this many equal runs, or the second many with `--thorough`, or
/// after this many times the longest row of runs that were equal by luck.
const LEAST_SCREENING: (u32, u32) = (2, 3);
const SCREENING_PER_LUCKY_RUN: u32 = 2;
/// A confirmation has at least this many runs for each equal one before the plain program varied.
const CONFIRMING_PER_LUCKY_RUN: u32 = 3;
/// How often each set is timed, and how often with `--thorough`.
const TIMED_ROUNDS: (u32, u32) = (2, 5);

#[derive(Clone, Copy)]
pub struct FlagsDesign {
    pub seed: Seed,
    /// How many equal runs confirm an answer, if the user has said.
    pub repeats: Option<u32>,
    /// Whether every flag that applies is run by itself, and timed.
    pub thorough: bool,
    pub has_gpu: bool,
}

impl FlagsDesign {
    fn pick(self, (usual, thorough): (u32, u32)) -> u32 {
        if self.thorough { thorough } else { usual }
    }

    fn confirming(self, always_varies: bool) -> u32 {
        self.repeats.unwrap_or(if always_varies && !self.thorough {
            CONFIRMING.1
        } else {
            CONFIRMING.0
        })
    }
}

/// What a search is likely to take, as far as its first run shows.
pub struct Forecast {
    pub first_seconds: f64,
    /// The flags that can matter.
    pub in_play: Flags,
    pub runs_if_repeating: u32,
    /// For a program that varies with every run, and that one usual flag mends.
    pub runs_if_mended: u32,
}

/// What the search found, with the runs that it made.
pub struct FlagSearch<'e> {
    design: FlagsDesign,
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
    let mut search = FlagSearch::begin(evidence, design)?;
    search.answer = search.answer()?;
    Ok(search)
}

/// Makes the first run of a search, and says what the rest should take.
pub fn forecast(evidence: &Evidence, design: FlagsDesign) -> Step<Forecast> {
    let search = FlagSearch::begin(evidence, design)?;
    let applying = search.scopes.iter().filter(|it| it.1 == Scope::Applies);
    let in_play: Flags = applying.map(|it| it.0).collect();
    let early = search.rounds().into_iter().take_while(|it| it.flags != in_play).count();
    let (screening, timed) = (design.pick(LEAST_SCREENING), design.pick(TIMED_ROUNDS));
    let others = match design.thorough {
        true => screening + timed * in_play.len().saturating_sub(1) as u32,
        false => screening * early.saturating_sub(1) as u32,
    };
    Ok(Forecast {
        first_seconds: search.trials.first.seconds,
        in_play,
        runs_if_repeating: design.confirming(false),
        runs_if_mended: 1 + timed + others + design.confirming(true),
    })
}

impl<'e> FlagSearch<'e> {
    fn begin(evidence: &'e Evidence, design: FlagsDesign) -> Step<Self> {
        let (first, all) = (evidence.trial(Spec::plain(design.seed))?, Flags::NONE);
        Ok(Self {
            design,
            trials: FlagTrials { evidence, first, all, warn_only: false, wants_workspace: false },
            scopes: Flag::all()
                .map(|it| (it, Scope::of(it, &first.trace, design.has_gpu)))
                .collect(),
            unequal: None,
            changes_the_result: false,
            answer: FlagsAnswer::Repeats,
        })
    }

    fn is_on_gpu(&self) -> bool {
        let environment = self.trials.first.trace.environment.as_ref();
        environment.is_some_and(|it| it.device.starts_with("cuda"))
    }

    fn rounds(&self) -> Vec<Round> {
        rounds(&self.scopes, self.is_on_gpu(), self.design.thorough)
    }

    fn answer(&mut self) -> Step<FlagsAnswer<'e>> {
        let repeats = self.design.confirming(false);
        let (first, evidence) = (self.trials.first, self.trials.evidence);
        let unsure = |doubt| Ok(FlagsAnswer::Inconclusive(doubt));
        if first.is_blank() || first.non_finite_frames().len() * 2 > first.frames.len() {
            return unsure(Doubt::BlankUnderAnyFlag);
        }
        // The first run counts as one of them, unless it stands alone.
        let second = self.trials.run(Flags::NONE, 1)?;
        let is_first_odd = first.paired_hashes() != second.paired_hashes();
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

        let always_varies = is_first_odd && rarity == 1;
        let confirming =
            self.design.confirming(always_varies).max(CONFIRMING_PER_LUCKY_RUN * rarity);
        let beyond_luck = SCREENING_PER_LUCKY_RUN * self.trials.longest_luck();
        let screening = self.design.pick(LEAST_SCREENING).max(beyond_luck).min(confirming);
        let (mut effect, mut rivals, mut known) = (Effect::Breaks, Flags::NONE, Vec::new());
        for round in self.rounds() {
            (effect, rivals) = (self.run_round(round.flags, screening)?, round.rivals);
            known.push((self.trials.all, effect == Effect::Repeats));
            if effect == Effect::Repeats {
                break;
            }
        }
        self.changes_the_result = effect != Effect::Breaks
            && self.trials.changes_result(self.trials.run(self.trials.all, 0)?)?;
        let count = if let Effect::VariesAfter(equal) = effect { equal + 1 } else { 2 };
        // With the kernels quiet, even a faint leak stands out.
        let quiet = if effect == Effect::Breaks { Flags::NONE } else { self.trials.all };
        match (self.leak(quiet, count)?, effect) {
            (Some(answer), _) => Ok(answer),
            (None, Effect::Repeats) => self.choose(rivals, known, screening, confirming),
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

    /// Says what `flags` do together, without those of them that break the program.
    fn run_round(&mut self, flags: Flags, screening: u32) -> Step<Effect> {
        let trials = &mut self.trials;
        trials.all = trials.with_needs(flags);
        if trials.all.has(Flag::DeterministicAlgorithms)
            && self.scopes.contains(&(Flag::CublasWorkspace, Scope::Applies))
        {
            let alone = trials.run(Flag::DeterministicAlgorithms.into(), 0)?;
            trials.wants_workspace |=
                alone.frames.is_empty() && alone.determinism_errors.wants_workspace;
            trials.all = trials.with_needs(flags);
        }
        let together = trials.run(trials.all, 0)?;
        // A program may catch the error about an op with no kernel, and skip its work in silence.
        trials.warn_only |= !together.determinism_errors.no_kernel.is_empty()
            || (trials.all.has(Flag::DeterministicAlgorithms)
                && trials.changes_result(together)?
                && {
                    let lenient = FlagTrials { warn_only: true, ..*trials };
                    !trials.changes_result(lenient.run(trials.all, 0)?)?
                });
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
    fn choose(
        &self,
        rivals: Flags,
        mut known: Vec<(Flags, bool)>,
        screening: u32,
        confirming: u32,
    ) -> Step<FlagsAnswer<'e>> {
        let trials = &self.trials;
        let suffices = |set| Ok(trials.try_out(set, screening)? == Effect::Repeats);
        let rounds = self.design.pick(TIMED_ROUNDS).min(confirming);
        let in_play: Flags = trials.all.iter().chain(rivals.iter()).collect();
        let singles = Vec::from_iter(in_play.iter().map(|flag| trials.with_needs(flag)));
        if self.design.thorough {
            trials.time(&singles, rounds)?;
        }
        for set in singles.into_iter().filter(|_| self.design.thorough || !rivals.is_empty()) {
            known.push((set, suffices(set)?));
        }
        // A flag comes in a later turn than those that it needs, and so is dropped before them.
        let lateness = |&flag: &Flag| Reverse(Turn::of(flag, self.is_on_gpu()));
        let flags = Vec::from_iter(in_play.iter().sorted_by_key(lateness));
        let mut sets = minimal_sets(&flags, known, |it| trials.with_needs(it), suffices)?;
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

#[cfg(test)]
#[path = "../../../tests/unit/experiment/flags/mod.rs"]
mod tests;
