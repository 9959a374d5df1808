//! Sorts the culprits among the findings that blame a draw, so that each has one explanation.

use super::{Code, Facts, Finding, Level};
use crate::facts::Culprit;
use crate::frames::FrameSet;
use crate::protocol::{Chain, Id, Role};
use crate::trace::{Origin, Stream, Trace};

/// The label of a line that draws for its caller.
pub const HELPERS_DRAW: &str = "the draw itself";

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
    total: usize,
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
    let total = facts.frames.count;
    culprits.map(move |culprit| Blame { culprit, frames: FrameSet::default(), total })
}

/// Each culprit with the frames that `select` takes from its own, unless that leaves none.
pub fn blames<'f, 'e>(
    facts: &'f Facts<'e>,
    select: impl Fn(&FrameSet) -> FrameSet,
) -> impl Iterator<Item = Blame<'f, 'e>> {
    let total = facts.frames.count;
    let all = facts.draws.culprits.iter();
    all.map(move |culprit| Blame { culprit, frames: select(&culprit.frames), total })
        .filter(|blame| !blame.frames.is_empty())
}

impl Blame<'_, '_> {
    /// A finding at the draw, with its proof and with the line that seeded its generator.
    pub fn at_draw(&self, code: Code, level: Level, message: &str) -> Finding {
        let Culprit { trace, origin, .. } = self.culprit;
        let stream = self.culprit.stream();
        let state = match (origin, stream.by) {
            (Origin::Unseeded, None) => "which nothing has seeded",
            (Origin::Unseeded, Some(_)) => "whose seed changes from run to run",
            (_, None) => "which starts alike in every run",
            (_, Some(_)) => "which gets the same seed in every run",
        };
        if stream.id == Id::HASH_SEED {
            let message = "the frames follow the hashes of strings, as the order of a set does";
            return self.finding(code, level, message);
        }
        if stream.id == Id::SHELL_RANDOM {
            let message = "the frames follow bash's `$RANDOM`, which is given a constant";
            return self.finding(code, level, message);
        }
        let sites = &self.culprit.chain().sites;
        let holder = sites.iter().find(|site| site.has_generator);
        let holder = holder.filter(|_| stream.name.starts_with("torch default"));
        // A helper that is given no generator is not at fault, so the fix goes where it is called.
        let helpers = sites.iter().take_while(|site| site.forwards_none).count();
        let helpers = if helpers < sites.len() { helpers } else { 0 };
        let verb =
            if helpers == 0 { "draws from" } else { "passes no generator, so this draws from" };
        let node = self.culprit.chain().node.clone();
        let of_same_node = self.culprit.same_cause.iter().map(|source| trace.chain_of(source));
        let of_same_node = of_same_node.filter(|chain| node.is_some() && chain.node == node);
        let finding = Finding { node: node.clone(), ..self.finding(code, level, message) }
            .at_sites(&sites[helpers..], format!("{verb} {}, {state}", stream.name))
            .see_site(holder, "has a generator, and does not pass it on")
            .see_site(sites[..helpers].first(), HELPERS_DRAW)
            .see(trace.seeding_of(stream), "its generator is seeded here");
        of_same_node
            .fold(finding, |finding, chain| finding.see(chain, "this draw needs the same fix"))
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
            if files.is_empty() { self.frames.among(self.total) } else { files.join(" and ") };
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
