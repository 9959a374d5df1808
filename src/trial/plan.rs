//! The plan that a recorder reads. `docs/formats.md` describes it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::spec::{Pick, Spec};
use crate::probe::{Device, Seed, Target};
use crate::trace::{Id, Origin, PROTOCOL};

#[derive(Serialize)]
pub struct Plan<'a> {
    protocol: u32,
    model: Option<&'a Path>,
    args: &'a BTreeMap<String, String>,
    device: Option<&'a Device>,
    seeds: Vec<Seed>,
    watch: bool,
    self_test: bool,
    interventions: Vec<Intervention>,
}

#[derive(Serialize)]
struct Intervention {
    stream: Id,
    chain: Option<Id>,
    values: Values,
}

#[derive(Clone, Copy, Serialize)]
struct Values {
    from: Basis,
    salt: u32,
    pick: Pick,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Basis {
    Key,
    State,
}

impl<'a> Plan<'a> {
    pub fn new(target: &'a Target, spec: &Spec) -> Self {
        // Pins get the even salts and perturbations the odd, so that the two never coincide.
        let values = Values { from: Basis::Key, salt: 2 * spec.pins.salt, pick: Pick::Any };
        let pins =
            spec.pins.draws.iter().map(|&(stream, chain)| Intervention { stream, chain, values });
        let perturbations = spec.held.iter().chain(&spec.perturbation).flat_map(|change| {
            // Two generators that are seeded alike may cancel out. Values taken from the state keep
            // them alike, as every real seed does. An unseeded state does not repeat, so it cannot.
            let from = if change.origin == Origin::Unseeded { Basis::Key } else { Basis::State };
            let values = Values { from, salt: 2 * change.salt + 1, pick: change.pick };
            let sources = change.sources.iter();
            sources.map(move |it| Intervention { stream: it.stream, chain: Some(it.chain), values })
        });
        Self {
            protocol: PROTOCOL,
            model: target.model.as_deref(),
            args: &target.args,
            device: target.device.as_ref(),
            seeds: spec.after.into_iter().chain([spec.seed]).collect(),
            watch: spec.watched,
            self_test: target.self_test,
            interventions: pins.chain(perturbations).collect(),
        }
    }
}
