//! What makes one trial different from another.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::Seed;
use crate::protocol::{Batch, Flags, Id, OpCall, Pick, Release};
use crate::trace::{Origin, SourceKey};

/// One render to make. Begin from [`Spec::plain`]: the default is neither watched nor kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spec {
    pub seed: Seed,
    /// Tells apart trials that are otherwise the same; the first is 0.
    pub repeat: u32,
    pub pins: Pins,
    pub perturbation: Option<Perturbation>,
    /// An earlier perturbation that is kept, to stay in the branch that it opened.
    pub held: Option<Perturbation>,
    /// The seeds to render first in the same process, with no generator set back in between.
    pub after: Vec<Seed>,
    /// The seeds of the requests that a server gets at the same time. Their frames follow its own.
    pub beside: Vec<Seed>,
    /// The place of one of a workflow's seeds, which gets another than the rest.
    pub reseeded_input: Option<(usize, Seed)>,
    pub has_node_cache: bool,
    /// The node that the last call runs again, though ComfyUI has it in that cache.
    pub rerun_node: Option<String>,
    /// It is the first trial of a new process, which shows what one warm process cannot.
    pub is_apart: bool,
    /// It is a later trial of such a process.
    pub follows_apart: bool,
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
    #[serde(default)]
    pub keeps_noise: bool,
    /// The number of the run's folder of loans that its draws get their values from.
    pub loans: Option<usize>,
    /// How many draws a perturbed source makes before its values are replaced, unless that is none.
    #[serde(default)]
    pub spared: Vec<(SourceKey, u64)>,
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
    /// Whether every draw of `stream` is pinned.
    pub fn holds(&self, stream: Id) -> bool {
        self.draws.contains(&(stream, None))
    }
}

/// Draws that get new values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Perturbation {
    pub sources: BTreeSet<SourceKey>,
    pub subject: Subject,
    pub pick: Pick,
    pub salt: u32,
}

impl Perturbation {
    pub fn is_of_hash_seed(&self) -> bool {
        self.sources.iter().all(|it| it.stream == Id::HASH_SEED)
    }
}

/// Which kind of draws a perturbation is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Subject {
    #[strum(to_string = "{0}")]
    Noise(Origin),
    /// Unseeded draws that are not pinned, and that the repeats showed no effect of.
    #[strum(to_string = "unseeded")]
    Loose,
    /// Weights, and the set-up of libraries.
    SetAside,
    /// Set-aside draws, while the agent watches what is done with each bare parameter.
    #[strum(to_string = "set-aside")]
    Parameters,
    /// Draws of several kinds, none of which is expected to matter.
    Remaining,
    /// All the draws that repeat, to compare how two processes answer a change in them.
    Steady,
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
        let perturbation = Some(Perturbation { sources, subject, pick: Pick::Any, salt });
        Self { perturbation, ..self.clone() }
    }

    /// The render that this one is a perturbation of.
    pub fn unperturbed(&self) -> Self {
        Self { perturbation: None, spared: Vec::new(), may_fail: false, ..self.clone() }
    }

    /// This render with its perturbation held, so that another can be added.
    pub fn holding(&self) -> Self {
        Self { held: self.perturbation.clone(), ..self.unperturbed() }
    }

    /// Whether this is just the renderer as its users run it. A new process has another hash seed
    /// anyway, so to choose that one changes nothing.
    pub fn is_plain(&self) -> bool {
        let mut usual = Self { repeat: 0, is_apart: false, follows_apart: false, ..self.clone() };
        usual.perturbation.take_if(|it| self.is_elsewhere() && it.is_of_hash_seed());
        usual == Self::plain(self.seed)
    }

    /// Whether the renderer's users could make this call: every draw has its own values, and no
    /// request is held back for another.
    pub fn is_ordinary(&self) -> bool {
        self.pins.draws.is_empty()
            && self.held.iter().chain(&self.perturbation).all(Perturbation::is_of_hash_seed)
            && self.loans.is_none()
            && self.beside.is_empty()
            && self.ops.is_none()
    }

    fn is_elsewhere(&self) -> bool {
        self.is_apart || self.follows_apart
    }

    pub fn holds_steady_draws(&self) -> bool {
        self.held.as_ref().is_some_and(|it| it.subject == Subject::Steady)
    }

    /// Whether the recorder hashes its noise and lists its packages. Hashing waits for the GPU,
    /// which could hide a race, so a repeat is left alone, unless its race is forced.
    pub fn describes_itself(&self) -> bool {
        *self == Self::plain(self.seed) || !self.beside.is_empty() || self.keeps_noise
    }

    /// The specs that it may be compared with, the most alike first.
    pub fn counterparts(&self, first_seed: Seed) -> impl Iterator<Item = Self> {
        let unperturbed =
            Self { is_apart: false, follows_apart: false, ..self.repeated(0).unperturbed() };
        let unheld = Self { held: None, ..unperturbed.clone() };
        let usual = Self {
            reseeded_input: None,
            has_node_cache: false,
            rerun_node: None,
            ..unperturbed.clone()
        };
        let ordinary = Self { after: Vec::new(), watched: true, ops: None, ..usual };
        let reseeded = Self { seed: first_seed, ..ordinary.clone() };
        let tolerant = Self { may_fail: true, ..unperturbed.clone() };
        let all = [
            self.repeated(0),
            unperturbed,
            tolerant,
            ordinary,
            unheld,
            reseeded,
            Self::plain(first_seed),
        ];
        // The frames of several requests can be compared only with those of the same requests.
        all.into_iter().filter(move |it| it != self && it.beside == self.beside)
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
        write!(f, "seed {}", self.seed)?;
        if self.is_apart {
            f.write_str(" in a new process")?;
        } else if self.follows_apart {
            f.write_str(" in that process")?;
        } else if self.repeat > 0 {
            f.write_str(" again")?;
        }
        if let Some(node) = &self.rerun_node {
            write!(f, ", node {node} run again from the cache")?;
        } else if !self.after.is_empty() {
            write!(f, " after {}", calls_with(&self.after))?;
        }
        if self.has_node_cache && self.rerun_node.is_none() {
            f.write_str(", with the node cache on")?;
        }
        if !self.beside.is_empty() {
            write!(f, " beside {}", calls_with(&self.beside))?;
        }
        if let Some((place, seed)) = self.reseeded_input {
            write!(f, ", but {seed} in seed input {}", place + 1)?;
        }
        if self.loans.is_some() && self.perturbation.is_none() {
            f.write_str(", with lent noise")?;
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
            f.write_str(if self.holds_steady_draws() {
                ", steady draws perturbed"
            } else {
                " in a branch"
            })?;
        }
        match self.perturbation.as_ref().filter(|it| !(self.is_elsewhere() && it.is_of_hash_seed()))
        {
            Some(change) if change.is_of_hash_seed() => f.write_str(", another hash seed"),
            Some(Perturbation { subject, pick, .. }) => match pick {
                Pick::Any => write!(f, ", {subject} draws perturbed"),
                Pick::EachValue(at) | Pick::WholeDraw(at) => {
                    write!(f, ", {subject} draws at {at}% of their range")
                }
            },
            None if self.pins.draws.is_empty() => Ok(()),
            None => f.write_str(", unseeded draws pinned"),
        }
    }
}
