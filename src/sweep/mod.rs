//! A sweep: many seeds, each measured on its own.
//!
//! Its trials are known in advance and depend on no other, so unlike an experiment's they can run
//! side by side, and each is written to a journal as it ends.

mod inputs;
mod journal;
mod looks;
mod measure;
mod metrics;
mod pool;
mod seeds;
mod sources;

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::journal::{Journal, Record};
pub use self::looks::{Crowd, Looks};
pub use self::measure::{Measure, Ownership};
pub use self::metrics::Reading;
pub use self::pool::{Slots, Watcher};
pub use self::seeds::SeedList;
pub use self::sources::Randomness;
use crate::error::Result;
use crate::probe::{Seed, Target};
use crate::trial::{Claim, Spec, Stage, read_trace};

/// What tells one trial of a sweep from the others.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    pub variant: String,
    pub seed: Seed,
    /// From 0, among the trials that are otherwise alike.
    pub repeat: u32,
    /// The one source of randomness that gets other values.
    pub source: Option<String>,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "seed {}", self.seed)?;
        if self.variant != PLAIN {
            write!(f, " of {}", self.variant)?;
        }
        match (&self.source, self.repeat) {
            (None, 0) => Ok(()),
            (None, repeat) => write!(f, ", repeat {repeat}"),
            (Some(source), repeat) => write!(f, ", variation {} of {source}", repeat + 1),
        }
    }
}

/// The name of the target as it is, among variants.
pub const PLAIN: &str = "plain";

pub struct Variant {
    pub name: String,
    pub arguments: Vec<String>,
    pub target: Target,
}

pub struct Sweep {
    /// The first is the one that the others are compared with.
    pub variants: Vec<Variant>,
    pub seeds: Vec<Seed>,
    /// How often the first seed is run.
    pub repeats: u32,
    pub by_source: bool,
    pub measure: Measure,
    pub slots: Slots,
}

/// One trial to run.
pub struct Job {
    key: Key,
    variant: usize,
    spec: Spec,
}

pub struct Results {
    /// In the order that they were planned. None for a trial that has not run.
    pub trials: Vec<(Key, Option<Record>)>,
    pub sources: Vec<Randomness>,
    /// Why `--by-source` could not be done.
    pub obstacle: Option<&'static str>,
    /// How many trials were taken from the journal.
    pub resumed: usize,
}

impl Sweep {
    pub fn run(&self, journal: &mut Journal, watcher: &impl Watcher) -> Result<Results> {
        let dir = journal.dir().clone();
        let targets = Vec::from_iter(self.variants.iter().map(|variant| &variant.target));
        let _claim = Claim::take(&targets, self.measure.file.as_ref(), &dir)?;
        let stages = targets.iter().map(|target| Stage::new(target, &dir));
        let stages = stages.collect::<Result<Vec<_>>>()?;
        let mut jobs = self.by_seed();
        let mut resumed = pool::run(self, &stages, &jobs, journal, watcher)?;

        let (mut sources, mut obstacle) = (Vec::new(), None);
        if self.by_source && !crate::trial::interrupted() {
            match self.by_source(journal)? {
                Ok((found, more)) => {
                    resumed += pool::run(self, &stages, &more, journal, watcher)?;
                    sources = found;
                    jobs.extend(more);
                }
                Err(cause) => obstacle = Some(cause),
            }
        }
        let trials = jobs.into_iter().map(|job| (job.key.clone(), journal.take(&job.key)));
        Ok(Results { trials: trials.collect(), sources, obstacle, resumed })
    }

    fn key(&self, variant: usize, seed: Seed, repeat: u32) -> Key {
        Key { variant: self.variants[variant].name.clone(), seed, repeat, source: None }
    }

    /// The variants take turns, so that a sweep that is stopped early can still compare them.
    fn by_seed(&self) -> Vec<Job> {
        let job = |variant, seed, repeat| {
            // A long fine-tune makes millions of draws, and these few tell all that there is to know.
            let watched = variant == 0 && repeat < 2 && self.seeds[..2].contains(&seed);
            let spec = Spec { watched, repeat, ..Spec::plain(seed) };
            Job { key: self.key(variant, seed, repeat), variant, spec }
        };
        let variants = |&seed| (0..self.variants.len()).map(move |variant| job(variant, seed, 0));
        let again = (1..self.repeats).map(|repeat| job(0, self.seeds[0], repeat));
        self.seeds.iter().flat_map(variants).chain(again).collect()
    }

    /// Each source gets as many other values as there are seeds, under the first seed.
    fn by_source(&self, journal: &Journal) -> Result<Planned> {
        let mut traces = Vec::new();
        for (seed, repeat) in [(self.seeds[0], 0), (self.seeds[0], 1), (self.seeds[1], 0)] {
            let Some(record) = journal.finished(&self.key(0, seed, repeat)) else {
                return Ok(Err("it needs the first two seeds, and a trial of one of them failed"));
            };
            traces.push(read_trace(&journal.dir().trial(record.number))?);
        }
        if traces.iter().any(|trace| trace.sources.is_empty() || trace.is_damaged()) {
            return Ok(Err(
                "no draw was seen under the first two seeds, or the sweep began with two others",
            ));
        }
        let (sources, pins) = Randomness::find([&traces[0], &traces[1]], &traces[2]);
        let job = |source: &Randomness, repeat| Job {
            key: Key { source: Some(source.name.clone()), ..self.key(0, self.seeds[0], repeat) },
            variant: 0,
            spec: source.spec(self.seeds[0], &pins, repeat),
        };
        let rounds = 0..self.seeds.len() as u32;
        let jobs = rounds.flat_map(|round| sources.iter().map(move |it| job(it, round))).collect();
        Ok(Ok((sources, jobs)))
    }

    pub fn open_journal(&self, run_dir: Option<&Path>) -> Result<Journal> {
        Journal::open(run_dir, inputs::Inputs::of(self))
    }
}

type Planned = std::result::Result<(Vec<Randomness>, Vec<Job>), &'static str>;
