//! What a check that stopped early knows of its own state: why it stopped, and whom it suspects.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Effect, Factor, Topic};
use crate::protocol::{Chain, Fate, Role};
use crate::trace::{Origin, Source};

/// Why the renders ended before the experiment did.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    MaxRenders,
    MaxTime,
    Interrupt,
    Error,
}

/// A line whose values were among those that changed when the frames did.
#[derive(Clone, Copy)]
pub struct Suspect<'e> {
    pub chain: &'e Chain,
    /// None for uninitialised memory.
    pub origin: Option<Origin>,
}

/// The factors that moved frames together with others, and that no later effect has cleared. Those with
/// the fewest companions are first.
pub fn suspects<'e>(effects: &[&Effect<'e>]) -> Vec<Suspect<'e>> {
    let mut open: Vec<(&Factor, &Effect<'e>)> = Vec::new();
    for &effect in effects.iter().filter(|effect| may_show_a_fault(effect)) {
        if effect.moves_anything() {
            open.extend(effect.factors.iter().map(|factor| (factor, effect)));
        } else {
            let cleared: HashSet<_> = effect.factors.iter().collect();
            open.retain(|(factor, _)| !cleared.contains(factor));
        }
    }
    open.sort_by_key(|(_, effect)| effect.factors.len());
    let ranked = open.into_iter().filter_map(|(factor, effect)| ranked_suspect(factor, effect));
    let by_rank: HashMap<_, _> = ranked.into_group_map();
    let likeliest = by_rank.into_iter().min_by_key(|&(rank, _)| rank);
    let suspects = likeliest.into_iter().flat_map(|(_, suspects)| suspects);
    suspects.unique_by(|suspect| suspect.chain.site().map(ToString::to_string)).collect()
}

fn may_show_a_fault(effect: &Effect) -> bool {
    let is_about_the_seed = matches!(effect.topic, Topic::Seed | Topic::Draws(Origin::Seeded));
    !is_about_the_seed && effect.topic != Topic::Race
}

/// The kinds of suspect. Nearly every renderer has the later ones, so they are named only alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Rank {
    Noise,
    WeightsOrMemory,
    SetUp,
}

fn ranked_suspect<'e>(factor: &Factor, effect: &Effect<'e>) -> Option<(Rank, Suspect<'e>)> {
    let traces = [&effect.base.trace, &effect.varied.trace];
    if let Factor::Memory(id) = *factor {
        let chain = traces.into_iter().find_map(|trace| trace.chain(id))?;
        return Some((Rank::WeightsOrMemory, Suspect { chain, origin: None }));
    }
    let Factor::Draws(key) = *factor else { return None };
    let (trace, source) = traces.into_iter().find_map(|trace| Some((trace, trace.source(key)?)))?;
    let origin = if let Topic::Draws(origin) = effect.topic { origin } else { Origin::Unseeded };
    let suspect = Suspect { chain: trace.chain_of(source), origin: Some(origin) };
    Some((rank_of(source), suspect))
}

fn rank_of(source: &Source) -> Rank {
    match source.role {
        _ if source.is_noise() && !source.is_key() => Rank::Noise,
        Role::Weights if !source.had(Fate::Replaced) => Rank::WeightsOrMemory,
        _ => Rank::SetUp,
    }
}
