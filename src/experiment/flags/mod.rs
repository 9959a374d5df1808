//! The experiment behind `seedprobe flags`. `docs/flags.md` walks through it.

mod bench;
mod scope;
mod search;
#[cfg(test)]
mod tests;

pub use bench::{Bench, Effect};
pub use scope::Scope;

use super::check::repeatability;
use super::{Evidence, Step};
use crate::frames::Distance;
use crate::probe::Seed;
use crate::trial::{Flag, Flags, Trial};
use crate::verdict::Facts;

/// A set is worth confirming after this many equal runs, or more if the race is rare.
const LEAST_SCREENING: u32 = 3;
const TIMED_ROUNDS: u32 = 5;

#[derive(Clone, Copy)]
pub struct Design {
    pub seed: Seed,
    /// How many equal runs confirm an answer.
    pub repeats: u32,
    pub has_gpu: bool,
}

pub struct Study<'e> {
    pub bench: Bench<'e>,
    pub scopes: [(Flag, Scope); 8],
    /// Two plain runs that differ, and how far apart each frame is if both were kept.
    pub unequal: Option<([&'e Trial; 2], &'e [Distance])>,
    /// With every flag on, the output is far from any plain run's.
    pub changes_the_result: bool,
    pub answer: Answer<'e>,
}

pub enum Answer<'e> {
    Repeats,
    Leak(Box<Facts<'e>>),
    Found {
        needed: Flags,
        alternatives: Vec<Flags>,
    },
    NothingSuffices,
    /// With what is missing.
    Inconclusive(String),
}

pub fn study(evidence: &Evidence, design: Design) -> Step<Study<'_>> {
    let bench = Bench::new(evidence, design.seed)?;
    let environment = bench.first.trace.environment.as_ref();
    let scopes = Flag::ALL.map(|flag| (flag, Scope::of(flag, environment, design.has_gpu)));
    let mut study =
        Study { bench, scopes, unequal: None, changes_the_result: false, answer: Answer::Repeats };
    study.answer = study.answer(design.repeats)?;
    Ok(study)
}

impl<'e> Study<'e> {
    fn answer(&mut self, repeats: u32) -> Step<Answer<'e>> {
        let (first, evidence) = (self.bench.first, self.bench.evidence);
        let unsure = |cause: &str| Ok(Answer::Inconclusive(cause.to_owned()));
        if first.is_blank() || first.void_frames().len() * 2 > first.frames.len() {
            return unsure("the output is a flat colour or NaN, which would repeat under any flag");
        }
        // The first run counts as one of them, unless it stands alone.
        let second = self.bench.run(Flags::NONE, 1)?;
        let is_first_odd = first.hashes() != second.hashes();
        let plain = self.bench.try_out(Flags::NONE, repeats - u32::from(!is_first_odd))?;
        if is_first_odd {
            self.unequal = Some(([first, second], evidence.distances(first, second)?));
        }
        let Effect::VariesAfter(rarity) = plain else {
            return match self.leak(Flags::NONE, 2)? {
                Some(answer) => Ok(answer),
                None if is_first_odd => unsure(
                    "only the first run differs, as when later ones resume from what it wrote, or \
                     read a cache that it filled; make each run start afresh",
                ),
                None if first.files.copied.is_some() => unsure(
                    "the output is a copy of files that were read; if that is a cache, turn it off",
                ),
                None => Ok(Answer::Repeats),
            };
        };
        let odd = self.bench.run(Flags::NONE, rarity + 1)?;
        self.unequal.get_or_insert(([second, odd], &[]));

        let confirming = repeats.max(3 * rarity);
        let screening = LEAST_SCREENING.max(2 * self.bench.longest_luck()).min(confirming);
        let effect = self.turn_all_on(screening)?;
        self.changes_the_result =
            effect != Effect::Breaks && self.bench.strays(self.bench.run(self.bench.all, 0)?)?;
        let count = if let Effect::VariesAfter(equal) = effect { equal + 1 } else { 2 };
        // With the kernels quiet, even a faint leak stands out.
        let quiet = if effect == Effect::Breaks { Flags::NONE } else { self.bench.all };
        match (self.leak(quiet, count)?, effect) {
            (Some(answer), _) => Ok(answer),
            (None, Effect::Repeats) => self.choose(screening, confirming),
            (None, _) => Ok(Answer::NothingSuffices),
        }
    }

    fn leak(&self, flags: Flags, count: u32) -> Step<Option<Answer<'e>>> {
        let facts = repeatability(self.bench.evidence, &self.bench.spec(flags, 0), count)?;
        Ok(if facts.with_unseeded.is_empty() {
            facts.doubts.first().cloned().map(Answer::Inconclusive)
        } else {
            Some(Answer::Leak(Box::new(facts)))
        })
    }

    /// Settles which flags are in play, and says what they do together.
    fn turn_all_on(&mut self, screening: u32) -> Step<Effect> {
        let scopes = self.scopes;
        let those = |wanted: &[Scope]| -> Flags {
            scopes.iter().filter(|it| wanted.contains(&it.1)).map(|it| it.0).collect()
        };
        let mut effect = Effect::Breaks;
        for all in [those(&[Scope::Applies]), those(&[Scope::Applies, Scope::AlreadyOn])] {
            if !all.is_empty() && effect != Effect::Repeats {
                self.bench.all = all;
                effect = self.without_what_breaks(screening)?;
            }
        }
        Ok(effect)
    }

    fn without_what_breaks(&mut self, screening: u32) -> Step<Effect> {
        let bench = &mut self.bench;
        let together = bench.run(bench.all, 0)?;
        // A program may catch the error about an op with no kernel, and skip its work in silence.
        bench.warn_only |= !together.objections.no_kernel.is_empty()
            || (bench.all.has(Flag::DeterministicAlgorithms) && bench.strays(together)? && {
                let lenient = Bench { warn_only: true, ..*bench };
                !bench.strays(lenient.run(bench.all, 0)?)?
            });
        if bench.all.has(Flag::DeterministicAlgorithms) && bench.all.has(Flag::CublasWorkspace) {
            let alone = bench.run(Flag::DeterministicAlgorithms.into(), 0)?;
            bench.wants_workspace = alone.frames.is_empty() && alone.objections.wants_workspace;
        }
        if bench.is_broken(bench.run(bench.all, 0)?) {
            let mut harmless = Flags::NONE;
            for flag in bench.all.iter() {
                if !bench.is_broken(bench.run(bench.with_needs(flag), 0)?) {
                    harmless = harmless.with(flag);
                }
            }
            bench.all = bench.with_needs(harmless);
        }
        if bench.all.is_empty() { Ok(Effect::Breaks) } else { bench.try_out(bench.all, screening) }
    }

    /// A set that fails its confirmation is known to vary when the driver starts this again.
    fn choose(&self, screening: u32, confirming: u32) -> Step<Answer<'e>> {
        let bench = &self.bench;
        let suffices = |set| Ok(bench.try_out(set, screening)? == Effect::Repeats);
        let rounds = TIMED_ROUNDS.min(confirming);
        let singles: Vec<_> = bench.all.iter().map(|flag| bench.with_needs(flag)).collect();
        bench.time(&singles, rounds)?;
        let tried = singles.iter().chain([&bench.all]).map(|&set| Ok((set, suffices(set)?)));
        let known = tried.collect::<Step<_>>()?;
        let mut sets = search::minimal_sets(bench.all, known, |it| bench.with_needs(it), suffices)?;
        bench.time(&sets, rounds)?;

        // Lines that the program would undo are of no use to someone who cannot edit it.
        let rank = |&set: &Flags| {
            let cost = bench.slowdown(set).map_or(f64::INFINITY, |it| it.value);
            // Confirming adds runs to the first, which must not hand the lead to the next.
            let is_unconfirmed = bench.runs(set).len() <= rounds.max(screening) as usize;
            (set.len(), bench.is_set_back(set), is_unconfirmed, cost.to_bits())
        };
        sets.sort_by_cached_key(rank);
        let Some((&needed, alternatives)) = sets.split_first() else {
            return Ok(Answer::NothingSuffices);
        };
        bench.try_out(needed, confirming)?;
        Ok(Answer::Found { needed, alternatives: alternatives.to_vec() })
    }
}
