//! Sorts a trial's draws into the sources of randomness that people speak of.

use std::collections::BTreeSet;

use crate::probe::Seed;
use crate::report::base_name;
use crate::trace::{Id, Origin, Origins, Role, Site, Source, SourceKey, Trace};
use crate::trial::{Perturbation, Pick, Pins, Spec, Subject};
use crate::verdict::is_regulariser;

/// Each costs as many trials as there are seeds.
const MOST: usize = 10;
const SHUFFLES: [&str; 4] = ["randperm", "shuffle", "permut", "sample"];

pub struct Randomness {
    pub name: String,
    pub sites: Vec<Site>,
    pub draws: u64,
    keys: BTreeSet<SourceKey>,
}

impl Randomness {
    /// The sources that change with the seed or by themselves, and the pins that still the latter.
    pub fn find(repeats: [&Trace; 2], other_seed: &Trace) -> (Vec<Self>, Pins) {
        let (trace, origins) = (repeats[0], Origins::compare(&repeats, other_seed));
        let mut found: Vec<Self> = Vec::new();
        let mut pins = Pins::default();
        for source in &trace.sources {
            let stream = source.key.stream;
            if origins.is(stream, Origin::Unseeded) {
                pins.draws.insert((stream, None));
            }
            if origins.is(stream, Origin::Fixed)
                || source.role == Role::Setup
                || stream == Id::HASH_SEED
            {
                continue;
            }
            let mut name = name(trace, source);
            if found.len() >= MOST - 1 && found.iter().all(|it| it.name != name) {
                name = "all other draws".to_owned();
            }
            let place = found.iter().position(|it| it.name == name).unwrap_or_else(|| {
                found.push(Self { name, sites: Vec::new(), draws: 0, keys: BTreeSet::new() });
                found.len() - 1
            });
            found[place].add(source, trace.chain_of(source).site());
        }
        (found, pins)
    }

    fn add(&mut self, source: &Source, site: Option<&Site>) {
        self.keys.insert(source.key);
        self.draws += source.draws;
        let is_new = |site: &&Site| {
            self.sites.iter().all(|it| (&it.file, it.line) != (&site.file, site.line))
        };
        self.sites.extend(site.filter(is_new).cloned());
    }

    /// The seed's own render, but for other values of these draws.
    pub fn spec(&self, seed: Seed, pins: &Pins, salt: u32) -> Spec {
        let (sources, subject, pick) =
            (self.keys.clone(), Subject::Noise(Origin::Seeded), Pick::Any);
        let perturbation = Some(Perturbation { sources, subject, pick, salt });
        Spec { pins: pins.clone(), perturbation, ..Spec::plain(seed) }
    }
}

fn name(trace: &Trace, source: &Source) -> String {
    let (api, site) = (trace.api_of(source), trace.chain_of(source).site());
    let shuffles = |it: &Source| SHUFFLES.iter().any(|part| it.op.contains(part));
    // A sampler draws one number to seed the generator that it shuffles with.
    let seeds_a_shuffle = || {
        let at_the_same_line = |it: &&Source| trace.chain_of(it).site() == site;
        source.op == "random_" && trace.sources.iter().filter(at_the_same_line).any(shuffles)
    };
    if source.role == Role::Weights {
        "initialisation".to_owned()
    } else if is_regulariser(trace, source) {
        "dropout".to_owned()
    } else if shuffles(source) || seeds_a_shuffle() {
        "data order".to_owned()
    } else {
        let kind =
            if source.op.contains("normal") || api.contains("randn") { "noise" } else { api };
        let file = |site: &Site| base_name(std::path::Path::new(&site.file));
        site.map_or(kind.to_owned(), |site| format!("{kind} at {}:{}", file(site), site.line))
    }
}
