//! A sweep: many seeds, each measured on its own.
//!
//! Its trials are known in advance and depend on no other, so unlike an experiment's they can run
//! side by side, and each is written to a journal as it ends.

mod inputs;
mod journal;
mod measure;
mod pool;
mod sources;

use std::path::Path;
use std::str::FromStr;

use itertools::Itertools;

use self::journal::Journal;
pub use self::journal::resume_option;
pub use self::measure::{Measure, Ownership};
pub use self::pool::Watcher;
use super::slots::Slots;
use crate::base::{Result, Seed};
use crate::exec::{Originals, OutputLock, interrupted};
use crate::facts::{SweepResults, TrialKey};
use crate::target::Target;
use crate::trial::Spec;

const MOST_SEEDS: usize = 100_000;

/// One recipe of a sweep: the target, with these arguments added already.
pub struct Variant {
    pub name: String,
    pub arguments: Vec<String>,
    pub target: Target,
}

pub struct Sweep {
    /// The others are compared with the first.
    pub variants: Vec<Variant>,
    pub seeds: Vec<Seed>,
    /// How often the first seed is run.
    pub repeats: u32,
    pub by_source: bool,
    pub measure: Measure,
    pub slots: Slots,
}

/// One trial to run.
#[derive(Clone)]
struct Job {
    key: TrialKey,
    variant: usize,
    spec: Spec,
}

impl Sweep {
    /// Opens the sweep in `run_dir` to resume it, or else begins one.
    pub fn open_journal(&self, run_dir: Option<&Path>) -> Result<Journal> {
        Journal::open(run_dir, inputs::Inputs::of(self))
    }

    /// Runs the trials that `journal` lacks, and returns the results of all.
    pub fn run(&self, journal: &mut Journal, watcher: &impl Watcher) -> Result<SweepResults> {
        let targets = Vec::from_iter(self.variants.iter().map(|variant| &variant.target));
        let _lock = OutputLock::take(&targets, self.measure.file.as_ref(), journal.dir())?;
        let _originals = Originals::keep(&targets, self.measure.file.as_ref(), journal.dir())?;
        let mut jobs = self.jobs_by_seed();
        let mut resumed = 0;
        let (mut sources, mut obstacle) = (Vec::new(), None);
        let mut pending = self.jobs_by_seed();
        if self.by_source {
            // The watched trials tell the sources, and so what the sweep will cost.
            pending.sort_by_key(|job| !job.spec.watched);
            let watched = pending.iter().filter(|job| job.spec.watched).count();
            let first = watched.next_multiple_of(self.slots.len()).min(pending.len());
            let first = Vec::from_iter(pending.drain(..first));
            watcher.forecast(jobs.len(), self.seeds.len(), sources::MOST_SOURCES, first.len());
            resumed += pool::run(self, &first, journal, watcher)?;
            if !interrupted() {
                match sources::plan(self, journal)? {
                    Ok((found, more)) => {
                        sources = found;
                        jobs.extend(more.iter().cloned());
                        pending.extend(more);
                    }
                    Err(cause) => obstacle = Some(cause),
                }
            }
            watcher.found_sources(sources.len(), jobs.len());
        }
        resumed += pool::run(self, &pending, journal, watcher)?;
        let trials = jobs.into_iter().map(|job| (job.key.clone(), journal.take(&job.key)));
        Ok(SweepResults { trials: trials.collect(), sources, obstacle, resumed })
    }

    fn key(&self, variant: usize, seed: Seed, repeat: u32) -> TrialKey {
        TrialKey { variant: self.variants[variant].name.clone(), seed, repeat, source: None }
    }

    /// A job for each seed and variant, and then the repeats of the first seed. The variants
    /// alternate, so that a sweep that is stopped early can still compare them.
    fn jobs_by_seed(&self) -> Vec<Job> {
        let job = |variant, seed, repeat| {
            // A long fine-tune makes millions of draws. Three watched trials tell their origins.
            let watched = variant == 0 && repeat < 2 && self.seeds[..2].contains(&seed);
            let spec = Spec { watched, repeat, ..Spec::plain(seed) };
            Job { key: self.key(variant, seed, repeat), variant, spec }
        };
        let variants = |&seed| (0..self.variants.len()).map(move |variant| job(variant, seed, 0));
        let again = (1..self.repeats).map(|repeat| job(0, self.seeds[0], repeat));
        self.seeds.iter().flat_map(variants).chain(again).collect()
    }
}

/// The seeds of a sweep, as `1..20` or `3,5,10..12`: two or more, and none of them twice.
#[derive(Clone, Debug)]
pub struct SeedList(pub Vec<Seed>);

impl FromStr for SeedList {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let mut seeds = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once("..").unwrap_or((part, part));
            let (Seed(first), Seed(last)) = (first.parse()?, last.trim_start_matches('=').parse()?);
            if first > last {
                return Err(format!("`{part}` runs backwards; write {last}..{first}"));
            }
            seeds.extend((first..=last).take(MOST_SEEDS + 1).map(Seed));
            if seeds.len() > MOST_SEEDS {
                return Err(format!("a sweep takes at most {MOST_SEEDS} seeds"));
            }
        }
        match seeds.iter().duplicates().next() {
            Some(twice) => Err(format!("seed {twice} is given twice; `--repeats` runs one again")),
            None if seeds.len() < 2 => Err("give two seeds or more, such as 1..20".to_owned()),
            None => Ok(Self(seeds)),
        }
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/experiment/sweep/seeds.rs"]
mod tests;
