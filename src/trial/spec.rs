//! What makes one trial different from another.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::Seed;
use crate::protocol::{Batch, Flags, Id, OpCall, Pick, Release};
use crate::trace::{Origin, Source, SourceKey, Trace};

/// One render to make. Begin from [`Spec::plain`]: the default is neither watched nor kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spec {
    pub seed: Seed,
    /// Whether the seed is the negative number that means "random", in two's complement.
    pub is_negative: bool,
    /// Tells apart trials that are otherwise the same; the first is 0.
    pub repeat: u32,
    /// Without these, unseeded draws and fresh memory are as they come.
    pub ends: Option<Ends>,
    pub hash_seed: Option<u32>,
    /// The chains whose fresh memory gets zeros, whatever `ends` gives the rest.
    pub zeroed_memory: BTreeSet<Id>,
    pub pins: Pins,
    pub perturbation: Option<Perturbation>,
    /// An earlier perturbation that is kept, to stay in the branch that it opened.
    pub held: Option<Perturbation>,
    /// How many draws a perturbed source makes before its values are replaced, unless that is none.
    pub skip_first_draws: Vec<(SourceKey, u64)>,
    /// The files that the renderer is told are missing.
    pub hidden_files: Vec<PathBuf>,
    /// The seeds to render first in the same process, with no generator set back in between.
    pub after: Vec<Seed>,
    /// The seeds of the requests that a server gets at the same time. Their frames follow its own.
    pub concurrent_seeds: Vec<Seed>,
    /// Whether it must be the first trial of a process, though one is loaded that could make it.
    pub needs_new_process: bool,
    /// The place of one of a workflow's seeds, which gets another than the rest.
    pub reseeded_input: Option<(usize, Seed)>,
    /// The node that the last call runs again, while those before it come from ComfyUI's cache.
    pub rerun_node: Option<String>,
    pub watched: bool,
    /// The renderer may raise an error without ending the probe.
    pub may_fail: bool,
    pub flags: Flags,
    /// Deterministic algorithms warn of an op that has none, where they would raise.
    pub warn_only: bool,
    /// The torch that the flags are turned on in.
    pub torch: Option<Release>,
    pub ops: Option<Ops>,
    /// Its output stays on disk, to be measured against another's. Otherwise it is only hashed.
    pub kept: bool,
    /// Which of the compared ways of rendering it takes.
    pub side: Option<Side>,
    pub batch: Option<Batch>,
    /// The values of its draws stay on disk, to be compared with another's or lent to it.
    pub keeps_noise: bool,
    /// The number of the run's folder of loans that its draws get their values from.
    pub loans: Option<usize>,
}

/// One way of choosing other values. Each `salt` gives different ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Level {
    pub pick: Pick,
    pub salt: u32,
}

impl Level {
    pub const LOW: Self = Self { pick: Pick::EachValue(0), salt: 0 };
    pub const HIGH: Self = Self { pick: Pick::EachValue(100), salt: 1 };
    pub const ORDINARY: Self = Self { pick: Pick::Any, salt: 0 };

    /// The level to try if this one leaves the output blank, or makes the renderer raise. No real
    /// seed sends every value of a draw to one point, and a whole redraw is what one could give.
    pub fn milder(self) -> Self {
        match self.pick {
            Pick::EachValue(at) => Self { pick: Pick::WholeDraw(at), salt: self.salt + 2 },
            _ => Self { salt: self.salt + 2, ..self },
        }
    }

    pub fn percentile(self) -> Option<u8> {
        match self.pick {
            Pick::Any => None,
            Pick::EachValue(at) | Pick::WholeDraw(at) => Some(at),
        }
    }
}

/// The values of every draw from a stream that the system seeded. Fresh memory gets zeros under an
/// even salt, and ones under an odd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ends {
    pub level: Level,
    /// Whether the renderer's calls are left alone.
    pub only_while_loading: bool,
}

/// One of the ways of rendering that a comparison has.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Side {
    /// Its place among them, from 0.
    pub number: usize,
    pub label: String,
}

/// What `--locate` wants of a trial.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ops {
    Record,
    Capture(OpCall),
}

/// Draws that get the same values in every trial.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pins {
    /// A stream, and one chain or all that draw from it.
    pub draws: BTreeSet<(Id, Option<Id>)>,
    pub salt: u32,
}

impl Pins {
    pub fn holds(&self, SourceKey { stream, chain }: SourceKey) -> bool {
        self.draws.contains(&(stream, None)) || self.draws.contains(&(stream, Some(chain)))
    }
}

/// Draws that get new values. One with no sources is of the hash seed alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Perturbation {
    pub sources: BTreeSet<SourceKey>,
    pub subject: Subject,
    pub level: Level,
}

/// Which kind of draws a perturbation is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Subject {
    #[strum(to_string = "{0}")]
    Noise(Origin),
    /// Weights, and the set-up of libraries.
    SetAside,
    /// Set-aside draws, while the agent watches what is done with each bare parameter.
    #[strum(to_string = "set-aside")]
    Parameters,
    /// Draws of several kinds, none of which is expected to matter.
    Remaining,
    /// Draws that another render lacks, or in which it has other values.
    Differing,
    /// The draws of a batch's other items.
    #[strum(to_string = "the other items'")]
    Siblings,
}

impl Spec {
    /// The renderer as its users run it.
    pub fn plain(seed: Seed) -> Self {
        Self { seed, watched: true, kept: true, ..Self::default() }
    }

    pub fn repeated(&self, repeat: u32) -> Self {
        Self { repeat, ..self.clone() }
    }

    /// This render with ordinary other values for `sources`. Each `salt` gives different ones.
    pub fn perturbed(&self, sources: BTreeSet<SourceKey>, subject: Subject, salt: u32) -> Self {
        let level = Level { salt, ..Level::ORDINARY };
        Self { perturbation: Some(Perturbation { sources, subject, level }), ..self.clone() }
    }

    /// The renders in which the sources of `trace` get other values, each after as many draws as is
    /// given for it. A choice could come out the same by luck, so it is sent to each end of its range.
    pub fn perturbed_after(&self, trace: &Trace, first_draws: Vec<(SourceKey, u64)>) -> Vec<Self> {
        let sources: BTreeSet<_> = first_draws.iter().map(|&(key, _)| key).collect();
        let mut drawn = sources.iter().filter_map(|&key| trace.source(key));
        let levels = match drawn.any(Source::may_be_a_choice) {
            true => vec![Level::LOW, Level::HIGH],
            false => vec![Level::ORDINARY],
        };
        let at_level = |level| Self {
            perturbation: Some(Perturbation {
                sources: sources.clone(),
                subject: Subject::Differing,
                level,
            }),
            skip_first_draws: first_draws.clone(),
            may_fail: true,
            keeps_noise: false,
            ..self.clone()
        };
        levels.into_iter().map(at_level).collect()
    }

    /// The render that this one is a repeat of, with all that is unseeded as it comes.
    pub fn original(&self) -> Self {
        Self {
            repeat: 0,
            ends: None,
            hash_seed: None,
            needs_new_process: false,
            may_fail: false,
            ..self.clone()
        }
    }

    /// Whether this is the renderer as its users run it, but for the values of what is unseeded.
    pub fn is_plain(&self) -> bool {
        self.original() == Self::plain(self.seed)
    }

    /// Whether the renderer's users could make this call: no draw is named for other values, and no
    /// request is held back for another.
    pub fn is_ordinary(&self) -> bool {
        self.pins.draws.is_empty()
            && self.held.is_none()
            && self.perturbation.is_none()
            && self.loans.is_none()
            && self.hidden_files.is_empty()
            && self.concurrent_seeds.is_empty()
            && self.ops.is_none()
    }

    /// Whether the recorder hashes its noise and lists its packages. Hashing waits for the GPU,
    /// which could hide a race, so a repeat is left alone, unless its race is forced.
    pub fn describes_itself(&self) -> bool {
        let is_first_plain = self.is_plain() && self.repeat == 0;
        is_first_plain || !self.concurrent_seeds.is_empty() || self.keeps_noise
    }

    /// Whether it is the opening's render at the low ends, which is a second call where it can be.
    pub fn is_at_low_ends(&self) -> bool {
        let has_ends = self.ends.is_some_and(|ends| !ends.only_while_loading);
        self.is_plain() && self.repeat == 0 && has_ends
    }

    /// The seed as the renderer gets it.
    pub fn seed_text(&self) -> String {
        if self.is_negative { self.seed.0.cast_signed().to_string() } else { self.seed.to_string() }
    }
}

/// Some calls of the renderer, in words.
pub fn calls_with(seeds: &[Seed]) -> String {
    match seeds {
        [seed] => format!("a call with seed {seed}"),
        [one, other] => format!("calls with seeds {one} and {other}"),
        _ => format!("{} calls", seeds.len()),
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(side) = &self.side {
            write!(f, "{}, ", side.label)?;
        }
        write!(f, "seed {}", self.seed_text())?;
        if self.needs_new_process {
            f.write_str(" in a new process")?;
        } else if self.repeat > 0 {
            f.write_str(" again")?;
        }
        if let Some(node) = &self.rerun_node {
            write!(f, ", node {node} run again from the cache")?;
        } else if !self.after.is_empty() {
            write!(f, " after {}", calls_with(&self.after))?;
        }
        if !self.concurrent_seeds.is_empty() {
            write!(f, " beside {}", calls_with(&self.concurrent_seeds))?;
        }
        if let Some((place, seed)) = self.reseeded_input {
            write!(f, ", but {seed} in seed input {}", place + 1)?;
        }
        if self.loans.is_some() && self.perturbation.is_none() {
            f.write_str(", with lent noise")?;
        }
        if !self.hidden_files.is_empty() {
            f.write_str(", with an input hidden")?;
        }
        if !self.zeroed_memory.is_empty() {
            f.write_str(", other values in fresh memory")?;
        }
        if !self.watched {
            f.write_str(", unwatched")?;
        }
        if !self.flags.is_empty() {
            write!(f, " with {}", self.flags)?;
        }
        match self.ops {
            Some(Ops::Record) => f.write_str(", slowly hashing every op")?,
            Some(Ops::Capture(_)) => f.write_str(", measuring one op")?,
            None => {}
        }
        if self.held.is_some() {
            f.write_str(" in a branch")?;
        }
        match &self.perturbation {
            Some(change) if change.sources.is_empty() => f.write_str(", another hash seed"),
            Some(Perturbation { subject, level, .. }) => match level.percentile() {
                None => write!(f, ", {subject} draws perturbed"),
                Some(at) => write!(f, ", {subject} draws at {at}% of their range"),
            },
            None if self.pins.draws.is_empty() => Ok(()),
            None => f.write_str(", unseeded draws pinned"),
        }
    }
}
