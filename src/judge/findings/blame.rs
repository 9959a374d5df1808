//! Sorts the culprits among the findings that blame a draw, so that each has one explanation.

use itertools::Itertools;

use super::constants::{constant_of, is_shared};
use super::{Code, Facts, Finding, Level, is_regulariser, remedies};
use crate::facts::Culprit;
use crate::frames::FrameSet;
use crate::judge::{HELPERS_DRAW, SAME_FIX};
use crate::protocol::{Chain, Id, Role, Site};
use crate::trace::{Origin, Source, Stream, Trace};

/// How many more draws with a culprit's cause are shown.
const MOST_OTHER_DRAWS: usize = 24;

/// Why the seed does not reach a culprit's frames.
#[derive(Clone, Copy)]
pub enum LostSeed<'e> {
    NeverApplied,
    /// The culprit's own generator had the seed, in this stream.
    Overwritten(&'e Stream),
    /// Another generator has the seed, in this stream.
    WrongGenerator(&'e Stream),
}

/// A culprit, and those of its frames that one finding is about.
pub struct Blame<'f, 'e> {
    pub culprit: &'f Culprit<'e>,
    frames: FrameSet,
    facts: &'f Facts<'e>,
}

/// The culprits in frames that the seed does not move.
pub fn without_seed<'f, 'e>(facts: &'f Facts<'e>) -> Vec<(Blame<'f, 'e>, LostSeed<'e>)> {
    let origins = &facts.draws.origins;
    let with_cause = |blame: Blame<'f, 'e>| {
        let trace = blame.culprit.trace;
        let replaced = origins.replaced_seeds(trace).remove(&blame.culprit.stream().id);
        let seeded = trace.streams.iter().rfind(|it| origins.is(it.id, Origin::Seeded));
        let cause = replaced.map(LostSeed::Overwritten).or(seeded.map(LostSeed::WrongGenerator));
        (blame, cause.unwrap_or(LostSeed::NeverApplied))
    };
    let all = blames(facts, |frames| facts.frames.ignoring(frames));
    let in_files = in_files(facts).filter(|_| facts.frames.with_seed.is_empty());
    all.chain(in_files)
        .filter(|blame| !has_no_seed_to_lose(blame.culprit))
        .map(with_cause)
        .collect()
}

/// Whether a culprit is unseeded, in a node with no seed input. It is a leak in whatever frame.
fn has_no_seed_to_lose(culprit: &Culprit) -> bool {
    culprit.origin == Origin::Unseeded && culprit.trace.node_without_seed(culprit.chain()).is_some()
}

/// The `usual` advice for a draw, unless its node has no seed that it could be given.
pub fn help_at(trace: &Trace, draw: &Chain, usual: &str) -> String {
    trace.node_without_seed(draw).map_or(usual.to_owned(), |node| {
        format!(
            "add a seed input to {}, and draw from a generator that is made from it",
            node.class
        )
    })
}

/// The culprits of one origin in frames that the seed moves too, or that they only mark.
pub fn beside_seed<'f, 'e>(facts: &'f Facts<'e>, origin: Origin) -> Vec<Blame<'f, 'e>> {
    let beside = blames(facts, |frames| frames - &facts.frames.ignoring(frames));
    let in_seedless_nodes =
        blames(facts, Clone::clone).filter(|blame| has_no_seed_to_lose(blame.culprit));
    let all = beside.filter(|blame| !has_no_seed_to_lose(blame.culprit)).chain(in_seedless_nodes);
    let in_files = in_files(facts).filter(|_| !facts.frames.with_seed.is_empty());
    all.chain(in_files).filter(|blame| blame.culprit.origin == origin).collect()
}

/// The culprits in outputs that are not decoded.
fn in_files<'f, 'e>(facts: &'f Facts<'e>) -> impl Iterator<Item = Blame<'f, 'e>> {
    let culprits = facts.draws.culprits.iter().filter(|culprit| !culprit.files.is_empty());
    culprits.map(move |culprit| Blame { culprit, frames: FrameSet::default(), facts })
}

/// Each culprit with the frames that `select` takes from its own, unless that leaves none.
pub fn blames<'f, 'e>(
    facts: &'f Facts<'e>,
    select: impl Fn(&FrameSet) -> FrameSet,
) -> impl Iterator<Item = Blame<'f, 'e>> {
    let all = facts.draws.culprits.iter();
    all.map(move |culprit| Blame { culprit, frames: select(&culprit.frames), facts })
        .filter(|blame| !blame.frames.is_empty())
}

impl Blame<'_, '_> {
    /// A finding at the line to change, with its proof and with every other line that plays a part.
    pub fn at_draw(&self, code: Code, level: Level, message: &str) -> Finding {
        let (trace, stream, chain) =
            (self.culprit.trace, self.culprit.stream(), self.culprit.chain());
        if stream.id == Id::HASH_SEED {
            let message = "the frames follow the hashes of strings, as the order of a set does";
            return self.finding(code, level, message);
        }
        if stream.id == Id::SHELL_RANDOM {
            let message = "the frames follow bash's `$RANDOM`, which is given a constant";
            return self.finding(code, level, message);
        }
        let mut finding =
            Finding { node: chain.node.clone(), ..self.finding(code, level, message) };
        finding.repair.cause = Some(self.cause());
        finding.repair.position = self.culprit.source().position;
        finding = match self.start_to_change() {
            Some((sites, label)) => {
                finding.repair.draw.clone_from(&chain.sites);
                finding.at_sites(sites, label).see_own(chain, "the noise is drawn here")
            }
            None => self.at_the_draw_itself(finding),
        };
        finding = finding
            .see_own(trace.seeding_of(stream), "its generator is seeded here")
            .see_own(self.late_seeding(), "its generator gets the seed only here")
            .remedies(remedies::for_draw(self.facts, trace, self.culprit.source()));
        finding.headline = constant_of(self.facts, stream.id).and_then(|constant| {
            let (site, value) = (constant.sites.first()?, constant.root.seed?);
            Some(format!("{site} seeds {} with {value}, whatever your seed is", constant.root.name))
        });
        let derived = self.culprit.derived.iter().map(|source| trace.chain_of(source));
        for chain in derived.unique_by(|chain| chain.id).take(MOST_OTHER_DRAWS) {
            finding = finding.see_own(chain, "this noise gets its seed from those values");
        }
        for source in self.other_draws() {
            let other = trace.chain_of(source);
            let is_at_a_draw = finding.repair.draw.is_empty();
            let sites =
                if is_at_a_draw { &other.sites[other.helpers()..] } else { other.own_sites() };
            finding = finding
                .see_site(sites.first(), SAME_FIX)
                .remedies(remedies::for_draw(self.facts, trace, source));
        }
        finding
    }

    /// The line that gives the seed to the culprit's generator, if it does so only after the draw.
    pub fn late_seeding(&self) -> Option<&Chain> {
        remedies::late_seeding(self.facts, self.culprit.trace, self.culprit.source())
    }

    /// What the culprits that one edit mends have in common: a constant, or else their generator.
    fn cause(&self) -> Id {
        let stream = self.culprit.stream();
        if let Some(constant) = constant_of(self.facts, stream.id) {
            return constant.id;
        }
        let start = self.start_to_change().and_then(|(sites, _)| sites.first());
        start.map_or(stream.id, |site| Id::default().with(&site.to_string()))
    }

    /// The lines at which the generator starts, with their label, if the edit belongs there.
    fn start_to_change(&self) -> Option<(&[Site], String)> {
        let (stream, survey) = (self.culprit.stream(), &self.facts.first.trace);
        if let Some(constant) = constant_of(self.facts, stream.id) {
            let label = "gives one constant to several generators".to_owned();
            return is_shared(self.facts, &constant).then_some((constant.sites, label));
        }
        let from_system = self.culprit.trace.seeding_of(stream).filter(|_| stream.entropy);
        let start = survey.maker_of(stream).or(from_system)?.own_sites();
        let label = match stream.is_global() {
            true => format!("seeds {} at random", stream.name),
            false => format!("makes a {} with no seed", stream.name),
        };
        let is_the_draw = start.first() == self.culprit.chain().site() && stream.by.is_some();
        // A server that renews the global generator in each worker is not at fault.
        let is_a_librarys = stream.is_global() && start.first()?.library;
        (!start.is_empty() && !is_the_draw && !is_a_librarys).then_some((start, label))
    }

    fn at_the_draw_itself(&self, finding: Finding) -> Finding {
        let (stream, chain) = (self.culprit.stream(), self.culprit.chain());
        let state = match (self.culprit.origin, stream.by) {
            _ if self.late_seeding().is_some() => "before that gets the seed",
            (Origin::Unseeded, None) => "which nothing has seeded",
            (Origin::Unseeded, Some(_)) => "whose seed changes from run to run",
            (_, None) => "which starts alike in every run",
            (_, Some(_)) => "which gets the same seed in every run",
        };
        let holder = chain.sites.iter().find(|site| site.has_generator);
        let holder = holder.filter(|_| stream.name.starts_with("torch default"));
        let (helpers, own) = chain.sites.split_at(chain.helpers());
        let verb = if helpers.is_empty() { "draws" } else { "passes no generator, and so draws" };
        finding
            .at_sites(own, format!("{verb} from {}, {state}", stream.name))
            .see_site(holder, "has a generator, and does not pass it on")
            .see_site(helpers.first(), HELPERS_DRAW)
    }

    /// The noise that the same fix mends, one source for each call chain. The layers of a model are left
    /// out, as they share one line to change.
    fn other_draws(&self) -> impl Iterator<Item = &Source> {
        let Culprit { trace, same_cause, .. } = self.culprit;
        let is_shown = |source: &&Source| {
            source.role == Role::Noise
                && !source.is_key()
                && !is_regulariser(trace, source)
                && !self.facts.draws.is_idle(source)
        };
        let shown = same_cause.iter().copied().filter(is_shown);
        shown.unique_by(|source| source.key.chain).take(MOST_OTHER_DRAWS)
    }

    /// The usual advice, unless the culprit is of a kind that needs other.
    pub fn help(&self, usual: &str) -> String {
        let source = self.culprit.source();
        let advice = match source.role {
            _ if self.culprit.stream().id == Id::SHELL_RANDOM => "set RANDOM to the seed",
            _ if self.culprit.stream().id == Id::HASH_SEED => "sort the set, or set PYTHONHASHSEED",
            Role::Weights if source.is_noise() || self.culprit.origin == Origin::Fixed => {
                "this parameter is where the output starts, so it is noise; draw it from the seed"
            }
            Role::Weights => {
                "these weights are never replaced; seed before the model is built, or is a layer \
                 missing from the checkpoint?"
            }
            _ if self.late_seeding().is_some() => "move the seeding to before this draw",
            _ if remedies::is_made_again(self.facts, self.culprit.stream()) => {
                let advice =
                    "make one generator from the caller's seed, and use it for all these draws";
                return help_at(self.culprit.trace, self.culprit.chain(), advice);
            }
            _ if self.culprit.origin == Origin::Unseeded && self.start_to_change().is_some() => {
                let chain = self.culprit.chain();
                return help_at(self.culprit.trace, chain, "give this line the caller's seed");
            }
            _ => return help_at(self.culprit.trace, self.culprit.chain(), usual),
        };
        advice.to_owned()
    }

    /// A finding with the culprit's frames and proof, and no line yet.
    pub fn finding(&self, code: Code, level: Level, message: &str) -> Finding {
        let Culprit { sources, same_cause, files, alone, pinning_mends, .. } = self.culprit;
        let (draws, them) = match sources.iter().map(|source| source.draws).sum::<u64>() {
            1 => ("this draw".to_owned(), "it"),
            count => (format!("these {count} draws"), "them"),
        };
        let with = if *alone { "alone" } else { "and the other culprits" };
        let frames =
            if files.is_empty() { self.facts.name_of(&self.frames) } else { files.join(" and ") };
        let pinned = pinning_mends.map(|count| match count {
            1 if same_cause.is_empty() => format!("{them} alone"),
            1 => "all the draws that the same fix reaches".to_owned(),
            _ => format!("all {count} culprits"),
        });
        let mends = pinned.map(|pinned| format!("; pinning {pinned} makes the output repeat"));
        let mends = mends.unwrap_or_default();
        let proof = format!("other values for {draws} {with} change {frames}{mends}");
        Finding::new(code, level, message).frames(self.frames.clone()).proof(proof)
    }
}
