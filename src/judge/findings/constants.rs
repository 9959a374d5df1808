//! Finds the constant that a fixed generator comes from, which several may share.

use itertools::Itertools;

use super::Facts;
use crate::protocol::{Id, Site};
use crate::trace::{Origin, Stream};

pub struct Constant<'e> {
    /// The same for all the generators that come from it.
    pub id: Id,
    /// The stream that is seeded with the constant itself.
    pub root: &'e Stream,
    /// The line that holds the constant, or else the user's that seeds with it, and its callers.
    pub sites: &'e [Site],
}

/// The constant of the stream with this id, if it was seeded with one.
pub fn constant_of<'e>(facts: &Facts<'e>, stream: Id) -> Option<Constant<'e>> {
    let trace = &facts.first.trace;
    let is_fixed = |stream: &&Stream| facts.draws.origins.is(stream.id, Origin::Fixed);
    let parent = |child: &&'e Stream| trace.stream(child.parent?).filter(is_fixed);
    let ancestors = std::iter::successors(trace.stream(stream).filter(is_fixed), parent);
    let root = ancestors.take(trace.streams.len()).last()?;
    let sites = &trace.seeding_of(root)?.sites;
    let written = sites.iter().position(|site| holds_seed_of(site, root));
    let sites = &sites[written.or(sites.iter().position(|site| !site.library)).unwrap_or(0)..];
    let name = match (written, root.seed) {
        // The constant has a name, under which other lines may use it.
        (None, Some(seed)) => seed.to_string(),
        _ => sites.first()?.to_string(),
    };
    Some(Constant { id: Id::default().with(&name), root, sites })
}

/// Whether the constant is the cause of more than the draws from its own generator.
pub fn is_shared(facts: &Facts, constant: &Constant) -> bool {
    let sources = facts.draws.culprits.iter().flat_map(|culprit| culprit.all_sources());
    let streams = sources.map(|source| source.key.stream).unique();
    let own = streams.filter(|&id| constant_of(facts, id).is_some_and(|it| it.id == constant.id));
    let groups = own.filter_map(|id| facts.first.trace.stream(id)).map(Stream::group);
    !groups.chain([constant.root.group()]).all_equal()
}

/// Whether a line has the seed of `stream` written in it.
pub fn holds_seed_of(site: &Site, stream: &Stream) -> bool {
    let Some((text, seed)) = site.text.as_ref().zip(stream.seed) else { return false };
    let mut words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.any(|word| word.replace('_', "") == seed.to_string())
}
