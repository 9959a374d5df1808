//! What one render's trace suggests. A lead is a guess, and is only ever shown as one.

use std::cmp::Reverse;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Seed;
use crate::protocol::{Chain, Id, Seeder, Site};
use crate::trace::{Source, Stream, Trace};

const MOST_LEADS: usize = 3;
/// How far a generator's seed may be above the render's to be taken for that plus a count.
const MOST_OFFSET: u64 = 2000;
/// A seed below this is more likely typed than derived.
const LEAST_DERIVED_SEED: u64 = 10_000;

/// A line that may be at fault, and why.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Lead {
    pub message: String,
    pub site: Option<Site>,
}

/// The leads in the trace of a render with `seed`, with the largest noise first.
pub fn leads(trace: &Trace, seed: Seed) -> Vec<Lead> {
    let is_picture_noise =
        |source: &&Source| !source.is_raw_bits() && source.key.stream != Id::HASH_SEED;
    let noise = trace.noise().filter(is_picture_noise);
    let noise = noise.sorted_by_key(|source| Reverse(source.values));
    let leads = noise.filter_map(|source| lead_of(trace, source, seed));
    let leads = leads.unique_by(|lead| lead.site.as_ref().map(ToString::to_string));
    leads.take(MOST_LEADS).collect()
}

fn lead_of(trace: &Trace, source: &Source, seed: Seed) -> Option<Lead> {
    let (stream, draw) = (trace.stream_of(source), trace.chain_of(source).site());
    let noise = draw.map_or("some noise".to_owned(), |site| format!("noise at {site}"));
    let at_draw = |origin: &str| {
        Some(Lead {
            message: format!("{noise} comes from a generator that {origin}"),
            site: draw.cloned(),
        })
    };
    match stream.by {
        None => return at_draw("nothing seeded"),
        Some(_) if stream.entropy => return at_draw("the system seeded"),
        Some(Seeder::Harness) => return None,
        Some(Seeder::Renderer) => {}
    }
    let seeding = trace.seeding_of(stream).and_then(Chain::site);
    let value =
        stream.seed.filter(|&value| !follows(value, seed) && is_constant(value, seeding))?;
    let had_the_seed = |earlier: &Stream| {
        earlier.generator == stream.generator && earlier.seed.is_some_and(|own| follows(own, seed))
    };
    let place = trace.seeded_at(stream);
    if trace.streams.iter().take_while(|earlier| earlier.id != stream.id).any(had_the_seed) {
        let message = format!("{place} replaces the seed with {value} before {noise} is drawn");
        return Some(Lead { message, site: seeding.cloned() });
    }
    at_draw(&format!("{place} seeds with {value}, not with the seed"))
}

fn follows(value: Seed, seed: Seed) -> bool {
    value.0.wrapping_sub(seed.0) < MOST_OFFSET
}

fn is_constant(value: Seed, seeding: Option<&Site>) -> bool {
    let line = seeding.and_then(|site| site.text.as_deref()).unwrap_or_default();
    let mut words = line.split(|letter: char| !letter.is_alphanumeric());
    value.0 < LEAST_DERIVED_SEED || words.any(|word| word.parse() == Ok(value.0))
}
