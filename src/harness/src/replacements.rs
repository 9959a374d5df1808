//! Says which draws the plan gives other values, and how much work each may cost.

use std::collections::HashMap;

use crate::protocol::{
    Basis, Id, Intervention, MOST_VALUES_OF_A_CHOICE, Pick, Plan, UnseededDraws, Values, digest,
};

/// How many draws of one call chain get a chosen point; later ones get ordinary values. Each pick
/// costs about a thousand redraws, and a loop that rejects the picked value must end.
const MOST_PICKS_IN_A_CHAIN: u64 = 256;

/// The limits of the search of one large draw. It is halved for each earlier large draw of its
/// chain, and for every few chains that came before it, which bounds the sum for a trial.
const MOST_REDRAWS_OF_A_SEARCH: u64 = 1024;
const MOST_VALUES_OF_A_SEARCH: u64 = 1 << 22;
const CHAINS_TO_A_HALVING: u64 = 4;

/// A draw that has just been made.
pub struct Draw {
    pub stream: Id,
    pub chain: Id,
    /// Its generator's state before it.
    pub state: Id,
    pub size: u64,
    /// Whether the system seeded its stream.
    pub is_entropy: bool,
    pub is_weight: bool,
}

/// How to replace one draw.
#[derive(Clone, Copy)]
pub struct Redraw {
    pub seed: u64,
    pub choice: Choice,
}

/// Which of the redraws from a seed is taken.
#[derive(Clone, Copy)]
pub enum Choice {
    Pick(Pick),
    /// Of this many, the one with the lowest least value or the highest greatest.
    Rarest {
        redraws: u32,
        is_for_highest: bool,
    },
}

/// What has been drawn so far. A later trial goes on from the counts of the loading.
#[derive(Clone, Default)]
pub struct DrawCounts {
    /// The draws that the plan covers, by stream and chain.
    covered: HashMap<(Id, Id), u64>,
    picks: HashMap<Id, u64>,
    /// The chains with a large draw, by whether it is unseeded and whether it is of the loading.
    large_chains: HashMap<(bool, bool), u64>,
    /// By chain, how often its next search is halved.
    halvings: HashMap<Id, u64>,
}

/// The interventions of one trial, and the wildcard for its unseeded draws.
pub struct Replacements {
    named: HashMap<(Id, Option<Id>), Values>,
    unseeded: Option<UnseededDraws>,
    /// Whether the session's first call is still to come.
    pub is_loading: bool,
}

impl Replacements {
    pub fn new(plan: &Plan) -> Self {
        let keyed = |entry: &Intervention| ((entry.stream, entry.chain), entry.values);
        let named = plan.interventions.iter().map(keyed).collect();
        Self { named, unseeded: plan.unseeded, is_loading: true }
    }

    /// Whether a draw from a stream may be replaced, before its chain is known.
    pub fn may_cover(&self, is_entropy: bool) -> bool {
        !self.named.is_empty() || (is_entropy && self.wildcard().is_some())
    }

    /// How to replace a draw, if the plan wants it to have other values.
    pub fn redraw(&self, draw: &Draw, counts: &mut DrawCounts) -> Option<Redraw> {
        // It is counted for every draw, so that no chain's values depend on which others are replaced.
        let redraws = self.allow_search(draw, counts);
        let values = self.values_for(draw)?;
        let occurrence = next(counts.covered.entry((draw.stream, draw.chain)).or_default());
        if occurrence < values.skip {
            return None;
        }
        let [stream, chain, state] = [draw.stream, draw.chain, draw.state].map(String::from);
        let (salt, occurrence) = (values.salt.to_le_bytes(), occurrence.to_le_bytes());
        let Id(seed) = match values.from {
            Basis::Key => digest(&[&salt, stream.as_bytes(), chain.as_bytes(), &occurrence]),
            Basis::State => digest(&[&salt, state.as_bytes()]),
        };
        let can_pick = draw.size <= MOST_VALUES_OF_A_CHOICE
            && next(counts.picks.entry(draw.chain).or_default()) < MOST_PICKS_IN_A_CHAIN;
        let choice = match (values.from, values.pick) {
            _ if can_pick => Choice::Pick(values.pick),
            (Basis::Key, Pick::EachValue(end @ (0 | 100)) | Pick::WholeDraw(end @ (0 | 100)))
                if redraws > 1 =>
            {
                Choice::Rarest { redraws, is_for_highest: end == 100 }
            }
            _ => Choice::Pick(Pick::Any),
        };
        Some(Redraw { seed, choice })
    }

    fn values_for(&self, draw: &Draw) -> Option<Values> {
        let named = |chain| self.named.get(&(draw.stream, chain)).copied();
        let wildcard = self.wildcard().filter(|_| draw.is_entropy && !draw.is_weight);
        named(Some(draw.chain)).or_else(|| named(None)).or(wildcard)
    }

    /// The values that unseeded draws get at present.
    fn wildcard(&self) -> Option<Values> {
        let unseeded = self.unseeded?;
        (self.is_loading || !unseeded.only_while_loading).then_some(unseeded.values)
    }

    /// Counts a large draw of noise, and returns how many redraws of it may be searched.
    fn allow_search(&self, draw: &Draw, counts: &mut DrawCounts) -> u32 {
        let is_large = draw.size > MOST_VALUES_OF_A_CHOICE;
        if !is_large || draw.is_weight || draw.size > MOST_VALUES_OF_A_SEARCH / 2 {
            return 1;
        }
        let halvings = counts.halvings.entry(draw.chain).or_insert_with(|| {
            // Neither seeded noise nor the loading may use up what the render's unseeded draws get.
            let kind = (draw.is_entropy, self.is_loading);
            next(counts.large_chains.entry(kind).or_default()) / CHAINS_TO_A_HALVING
        });
        let redraws = MOST_REDRAWS_OF_A_SEARCH.min(MOST_VALUES_OF_A_SEARCH / draw.size);
        let halvings = next(halvings).min(redraws.ilog2().into());
        (redraws >> halvings) as u32
    }
}

/// Adds one to a count, and returns what it was.
fn next(count: &mut u64) -> u64 {
    *count += 1;
    *count - 1
}
