//! Lists everything that could make two renders differ, with the trials that cleared it. Nothing
//! passes while an entry is open.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Culprit, Effect, Factor, Facts, ShareDistances, Topic, has_every_order, has_every_point,
};
use crate::base::shown_path;
use crate::frames::FrameSet;
use crate::protocol::{Chain, Fate, MOST_VALUES_OF_A_CHOICE, Role, Site};
use crate::trace::{CLOCK, Origin, Source, Trace};
use crate::trial::Subject;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Ledger(pub Vec<Entry>);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LedgerEntry")]
pub struct Entry {
    pub factor: FactorKind,
    /// Which one of its kind it is.
    pub name: String,
    pub site: Option<Site>,
    pub status: Status,
    /// The trials that show its status, counted from 1.
    pub trials: BTreeSet<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FactorKind {
    Seed,
    Draws,
    StoredNoise,
    HashSeed,
    Memory,
    Process,
    History,
    Neighbours,
    Unwatched,
    Clock,
}

/// Ordered from best to worst.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    /// Trials show that it does no harm.
    Cleared,
    /// It cannot be varied, and the user vouches for it.
    Trusted,
    Open,
    /// Trials show that it moves the output as it should not.
    Guilty,
}

/// A status, and the trials that show it.
type Standing = (Status, BTreeSet<usize>);

const OPEN: Standing = (Status::Open, BTreeSet::new());

fn shown_by(status: Status, effects: &[&Effect]) -> Standing {
    let trials = effects.iter().flat_map(|effect| [effect.base.number, effect.varied.number]);
    if effects.is_empty() { OPEN } else { (status, trials.collect()) }
}

impl Ledger {
    pub fn of(facts: &Facts, effects: &[&Effect], shares: &[&ShareDistances]) -> Self {
        let mut by_factor: HashMap<_, Vec<_>> = HashMap::new();
        for &effect in effects {
            for factor in &effect.factors {
                by_factor.entry(factor).or_default().push(effect);
            }
        }
        let weighed = shares.iter().flat_map(|share| &share.fixed.factors).collect();
        let mut book = Book { facts, by_factor, weighed, entries: IndexMap::new() };
        if facts.has_seed() {
            book.enter(FactorKind::Seed, "the seed", None, book.of_the_seed());
        }
        book.enter_draws();
        book.enter_memory();
        book.enter_circumstances();
        book.enter_what_cannot_be_varied();
        Self(book.entries.into_values().collect())
    }

    /// The first entry that no trial has settled.
    pub fn first_open(&self) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.status == Status::Open)
    }
}

/// A ledger as it is filled in.
struct Book<'b, 'e> {
    facts: &'b Facts<'e>,
    by_factor: HashMap<&'b Factor, Vec<&'b Effect<'e>>>,
    /// The fixed draws that the seed's share was measured against.
    weighed: HashSet<&'b Factor>,
    entries: IndexMap<(FactorKind, String, Option<String>), Entry>,
}

impl<'b, 'e> Book<'b, 'e> {
    /// Adds an entry. Those with one name and one line are joined, and have the worst status of them.
    fn enter(&mut self, factor: FactorKind, name: &str, site: Option<&Site>, standing: Standing) {
        let (status, trials) = standing;
        let key = (factor, name.to_owned(), site.map(Site::to_string));
        let entry = self.entries.entry(key).or_insert_with(|| Entry {
            factor,
            name: name.to_owned(),
            site: site.cloned(),
            status,
            trials: BTreeSet::new(),
        });
        if status > entry.status {
            entry.status = status;
            entry.trials.clear();
        }
        if status == entry.status {
            entry.trials.extend(trials);
        }
    }

    fn effects_of(
        &self,
        factor: &Factor,
        is_wanted: impl Fn(&Effect) -> bool,
    ) -> Vec<&'b Effect<'e>> {
        let all = self.by_factor.get(factor).into_iter().flatten().copied();
        all.filter(|effect| is_wanted(effect)).collect()
    }

    /// A factor that must move nothing is cleared by the trials in which it did not.
    fn if_harmless(&self, factor: &Factor) -> Standing {
        shown_by(Status::Cleared, &self.harmless_effects(factor))
    }

    fn harmless_effects(&self, factor: &Factor) -> Vec<&'b Effect<'e>> {
        self.effects_of(factor, |effect| effect.moved.is_empty() && !effect.is_drowned)
    }

    /// The same for a source, which must have had every value that can matter. A rare one is looked
    /// for in a large draw only if that is unseeded.
    fn if_harmless_throughout(&self, trace: &Trace, source: &Source, origin: Origin) -> Standing {
        let effects = self.harmless_effects(&Factor::of(source));
        let has_ends = source.can_be_picked() || (source.is_noise() && origin == Origin::Unseeded);
        let is_covered = match Factor::of(source) {
            Factor::HashSeed => has_every_order(trace, &effects),
            _ => !has_ends || !source.has_a_range() || has_every_point(source, &effects),
        };
        if is_covered { shown_by(Status::Cleared, &effects) } else { OPEN }
    }

    fn of_the_seed(&self) -> Standing {
        shown_by(Status::Cleared, &self.effects_of(&Factor::Seed, |_| true))
    }

    /// The trials that show one seed to repeat, and so clear whatever is the same in every render.
    fn of_the_repeat(&self) -> Standing {
        let is_repeat = |effect: &Effect| effect.moved.is_empty();
        let factors = [Factor::Process, Factor::History];
        let repeats = factors.iter().flat_map(|factor| self.effects_of(factor, is_repeat));
        shown_by(Status::Cleared, &Vec::from_iter(repeats))
    }

    fn enter_draws(&mut self) {
        let facts = self.facts;
        let mut guilty = HashMap::new();
        for culprit in facts.draws.culprits.iter().filter(|culprit| self.is_a_fault(culprit)) {
            guilty.extend(culprit.sources.iter().map(|source| (source.key, culprit.trials)));
        }
        let mut entered = HashSet::new();
        for trace in &facts.draws.references {
            for source in trace.sources.iter().filter(|source| entered.insert(source.key)) {
                let origin = facts.draws.origins.get(source.key.stream).unwrap_or(Origin::Unseeded);
                let standing = match (guilty.get(&source.key), origin) {
                    (Some(&trials), _) => (Status::Guilty, trials.into()),
                    (None, Origin::Unseeded) => self.if_harmless_throughout(trace, source, origin),
                    (None, Origin::Seeded) => self.of_seeded(trace, source),
                    (None, Origin::Fixed) => self.of_fixed(trace, source),
                };
                self.enter_source(trace, source, origin, standing);
            }
        }
    }

    fn enter_source(&mut self, trace: &Trace, source: &Source, origin: Origin, standing: Standing) {
        if Factor::of(source) == Factor::HashSeed {
            return self.enter(FactorKind::HashSeed, "Python's hash seed", None, standing);
        }
        let is_shown = source.is_noise() || standing.0 == Status::Guilty;
        let name = match source.role {
            _ if is_shown => format!("{origin} `{}`", trace.api_of(source)),
            Role::Weights => format!("{origin} initial weights"),
            _ => format!("{origin} set-up of libraries"),
        };
        let site = trace.chain_of(source).site().filter(|_| is_shown);
        self.enter(FactorKind::Draws, &name, site, standing);
    }

    fn is_a_fault(&self, culprit: &Culprit) -> bool {
        let frames = &self.facts.frames;
        let is_beside_seed =
            !frames.with_seed.is_empty() && frames.ignoring(&culprit.frames).is_empty();
        culprit.origin != Origin::Fixed || !is_beside_seed || self.facts.outweighs_the_seed(culprit)
    }

    /// The seed stands for its draws, unless it moves nothing. Two seeds can agree by luck.
    fn of_seeded(&self, trace: &Trace, source: &Source) -> Standing {
        let is_settled = !self.facts.frames.with_seed.is_empty() || !source.needs_own_trial();
        if is_settled {
            self.of_the_seed()
        } else {
            self.if_harmless_throughout(trace, source, Origin::Seeded)
        }
    }

    fn of_fixed(&self, trace: &Trace, source: &Source) -> Standing {
        let Facts { frames, draws, .. } = self.facts;
        let factor = Factor::of(source);
        let own = self.effects_of(&factor, |effect| {
            let subject = effect.varied.spec.perturbation.as_ref().map(|change| change.subject);
            subject.is_some_and(|subject| subject != Subject::Remaining)
        });
        // A choice may do more at one of its points to a frame that the seed leaves alone.
        let needs_every_point = source.can_be_picked() && frames.with_seed.len() < frames.count;
        let is_covered = !needs_every_point || has_every_point(source, &own);
        let moved: FrameSet = own.iter().flat_map(|effect| effect.moved.iter()).collect();
        let is_weighed = |effect: &Effect| {
            let is_in_branch = effect.base.spec.held.is_some() || effect.varied.spec.held.is_some();
            let is_slight =
                frames.ignoring(&effect.moved).is_empty() && self.weighed.contains(&factor);
            effect.topic == Topic::Draws(Origin::Fixed) && (is_slight || is_in_branch)
        };
        let is_weight =
            draws.random_weights.iter().any(|weights| weights.sources.contains(&source.key));
        let may_be_a_start = source.had(Fate::Bare)
            && !source.had(Fate::Replaced)
            && source.fewest > MOST_VALUES_OF_A_CHOICE;
        let needs_no_trial = !source.is_noise() && !may_be_a_start && !frames.with_seed.is_empty();
        let needs_no_trial = needs_no_trial || trace.is_a_constant(source);
        match self.if_harmless_throughout(trace, source, Origin::Fixed) {
            cleared @ (Status::Cleared, _) => cleared,
            _ if is_weight => shown_by(Status::Cleared, &own),
            _ if !moved.is_empty() && !is_covered => OPEN,
            _ if !moved.is_empty() => {
                shown_by(Status::Cleared, &self.effects_of(&factor, is_weighed))
            }
            _ if needs_no_trial || factor == Factor::HashSeed || !self.facts.has_seed() => {
                self.of_the_repeat()
            }
            _ => OPEN,
        }
    }

    fn enter_memory(&mut self) {
        const NAME: &str = "uninitialised memory";
        let facts = self.facts;
        for memory in &facts.memory {
            let standing = (Status::Guilty, memory.trials.into());
            self.enter(FactorKind::Memory, NAME, memory.chain.site(), standing);
        }
        let chains = facts.draws.references.iter().flat_map(|trace| trace.allocations.keys());
        for &chain in chains {
            if facts.memory.iter().all(|memory| memory.chain.id != chain) {
                self.enter(
                    FactorKind::Memory,
                    NAME,
                    None,
                    self.if_harmless(&Factor::Memory(chain)),
                );
            }
        }
    }

    /// Enters the process, its earlier calls, other requests and stored files.
    fn enter_circumstances(&mut self) {
        let facts = self.facts;
        let guilty = |factor: &Factor| {
            shown_by(Status::Guilty, &self.effects_of(factor, |effect| !effect.moved.is_empty()))
        };
        let of_process = match facts.frames.unsteady.is_empty() {
            true => self.of_the_repeat(),
            false => guilty(&Factor::Process),
        };
        let of_history = match facts.repeats.call_order {
            Some(_) => Some(guilty(&Factor::History)).filter(|standing| *standing != OPEN),
            None => Some(self.if_harmless(&Factor::History)).filter(|standing| *standing != OPEN),
        };
        let of_neighbours = match facts.repeats.race {
            Some(_) => guilty(&Factor::Neighbours),
            None => self.if_harmless(&Factor::Neighbours),
        };
        self.enter(FactorKind::Process, "the kernels and the process", None, of_process);
        if let Some(standing) = of_history {
            self.enter(FactorKind::History, "earlier calls", None, standing);
        }
        if self.by_factor.contains_key(&Factor::Neighbours) {
            self.enter(FactorKind::Neighbours, "requests at once", None, of_neighbours);
        }
        let files = self.by_factor.keys().filter_map(|&factor| match factor {
            Factor::StoredNoise(path) => Some((shown_path(path), factor)),
            _ => None,
        });
        for (name, factor) in BTreeSet::from_iter(files) {
            let effects = self.effects_of(factor, |_| true);
            let is_cache = effects.iter().any(|effect| !effect.moved.is_empty());
            let status = if is_cache { Status::Guilty } else { Status::Cleared };
            self.enter(FactorKind::StoredNoise, &name, None, shown_by(status, &effects));
        }
    }

    /// What cannot be watched may hold any noise. Where the seed moves the frames, the repeat shows
    /// that none of it is unseeded. Otherwise nothing can tell.
    fn enter_what_cannot_be_varied(&mut self) {
        let Facts { gaps, frames, first, clock_seeds, .. } = self.facts;
        let standing = if frames.with_seed.is_empty() { OPEN } else { self.of_the_repeat() };
        if !first.trace.is_watched() && first.trace.trusted.is_empty() && gaps.unseen.is_empty() {
            self.enter(FactorKind::Unwatched, "the whole program", None, standing.clone());
        }
        for name in gaps.unseen.keys().chain(&gaps.blind_spots) {
            self.enter(FactorKind::Unwatched, name, None, standing.clone());
        }
        for name in &gaps.trusted {
            let kind = if name == CLOCK { FactorKind::Clock } else { FactorKind::Unwatched };
            self.enter(kind, name, None, (Status::Trusted, BTreeSet::new()));
        }
        for seed in clock_seeds {
            self.enter(FactorKind::Clock, CLOCK, Chain::site(seed.seeding), OPEN);
        }
    }
}
