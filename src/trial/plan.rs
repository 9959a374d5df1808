//! The plan that a recorder reads. `docs/formats.md` describes it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::Flag;
use super::spec::{Ops, Pick, Spec, Subject};
use crate::probe::{Device, Entry, Renderer, Seed, Target};
use crate::trace::{Id, Origin, PROTOCOL, Suspect};

/// These give memory with no values in it, or none of their own.
const IGNORED_OPS: &[&str] = &[
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    "resize_",
    "resize_as_",
    "set_",
    "record_stream",
];

/// On a GPU, these leave some of their further results unwritten, and their backward passes take
/// those under the names below.
const SCRATCH_OPS: &[&str] = &["attention", "batch_norm", "rnn", "embedding_bag", "ctc_loss"];
const SCRATCH_ARGUMENTS: &[&str] = &[
    "bag_size",
    "log_alpha",
    "logsumexp",
    "maximum_indices",
    "offset2bag",
    "philox_offset",
    "philox_seed",
    "reserve",
    "reserveSpace",
    "rng_state",
    "unused",
    "workspace",
];

/// A repeat's clock is set back by about twenty years, and by a further step for each repeat. With
/// the first step, that is a prime number of days, of hours and of minutes, so that a choice by the
/// clock's remainder changes too.
const YEARS_AGO: u64 = 645_422_767;
const A_WHILE: u64 = 954_420;

#[derive(Serialize)]
pub struct Plan<'a> {
    protocol: u32,
    model: Option<&'a Path>,
    entry: Option<&'a Entry>,
    args: &'a BTreeMap<String, String>,
    device: Option<&'a Device>,
    seeds: Vec<Seed>,
    watch: bool,
    describe: bool,
    self_test: bool,
    inject_seed: bool,
    /// Whether threads that share a generator are made to draw in another order.
    reorder_threads: bool,
    /// How many seconds earlier the renderer's own code is told that it is.
    clock_shift: u64,
    watch_parameters: bool,
    watch_sets: bool,
    /// Why a command is not expected to use CUDA.
    fallback: Option<&'static str>,
    probe_pid: u32,
    interventions: Vec<Intervention>,
    flags: Vec<Flag>,
    warn_only: bool,
    locate: Option<Locate>,
}

#[derive(Serialize)]
struct Locate {
    capture: Option<Suspect>,
    ignored: &'static [&'static str],
    scratch_ops: &'static [&'static str],
    scratch_arguments: &'static [&'static str],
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
            let from = if change.subject == Subject::Noise(Origin::Unseeded) {
                Basis::Key
            } else {
                Basis::State
            };
            let values = Values { from, salt: 2 * change.salt + 1, pick: change.pick };
            let sources = change.sources.iter();
            sources.map(move |it| Intervention { stream: it.stream, chain: Some(it.chain), values })
        });
        // The agent gets its arguments in its environment: one may be a token, and the plan is kept.
        static NO_ARGS: BTreeMap<String, String> = BTreeMap::new();
        let entry = if let Renderer::Python(entry) = &target.renderer { Some(entry) } else { None };
        Self {
            protocol: PROTOCOL,
            model: if let Renderer::TorchScript(model) = &target.renderer {
                Some(model)
            } else {
                None
            },
            entry,
            args: if entry.is_some() { &NO_ARGS } else { &target.args },
            device: target.device.as_ref(),
            seeds: spec.after.into_iter().chain([spec.seed]).collect(),
            watch: spec.watched,
            describe: spec.describes_itself(),
            self_test: matches!(target.renderer, Renderer::SelfTest),
            inject_seed: target.command().is_some_and(|line| line.inject_seed),
            reorder_threads: spec.repeat % 2 == 1,
            clock_shift: if spec.repeat == 0 {
                0
            } else {
                YEARS_AGO + u64::from(spec.repeat) * A_WHILE
            },
            watch_parameters: spec
                .perturbation
                .as_ref()
                .is_some_and(|it| it.subject == Subject::Parameters),
            watch_sets: spec.ops.is_none()
                && spec
                    .perturbation
                    .iter()
                    .flat_map(|it| &it.sources)
                    .all(|it| it.stream == Id::HASH_SEED),
            fallback: (target.device.is_none() && !target.may_have_gpu())
                .then_some("no CUDA device found"),
            probe_pid: std::process::id(),
            interventions: pins.chain(perturbations).collect(),
            flags: spec.flags.iter().collect(),
            warn_only: spec.warn_only,
            locate: spec.ops.clone().map(|ops| Locate {
                capture: if let Ops::Capture(suspect) = ops { Some(suspect) } else { None },
                ignored: IGNORED_OPS,
                scratch_ops: SCRATCH_OPS,
                scratch_arguments: SCRATCH_ARGUMENTS,
            }),
        }
    }

    pub fn with_true_clock(self) -> Self {
        Self { clock_shift: 0, ..self }
    }

    pub fn seed(&self) -> Seed {
        self.seeds[self.seeds.len() - 1]
    }

    /// What must be in the environment before the process starts.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let uncompiled = self.locate.as_ref().map(|_| ("TORCHDYNAMO_DISABLE", "1"));
        self.flags.iter().flat_map(|flag| flag.variables()).copied().chain(uncompiled)
    }

    /// The least that bash's `$RANDOM` is to be, if it is given other values.
    pub fn shell_random(&self) -> Option<u32> {
        let last = self.interventions.iter().rfind(|it| it.stream == Id::SHELL_RANDOM);
        last.map(|intervention| 20_011 + intervention.values.salt)
    }

    /// Python reads its hash seed before any recorder can run, so that one is set from outside.
    pub fn hash_seed(&self) -> Option<u32> {
        let last = self.interventions.iter().rfind(|it| it.stream == Id::HASH_SEED);
        last.map(|intervention| intervention.values.salt + 1)
    }
}
