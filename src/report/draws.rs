//! The result of `trace`: each stream of one render, with the lines that drew from it.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::Platform;
use super::{SCHEMA, shown_path};
use crate::frames::FrameHash;
use crate::probe::{Seed, Target};
use crate::trace::{Chain, Id, Role, Site, WHY_NO_AGENT};
use crate::trial::{RunDir, Trial};

/// The result of `trace`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DrawReport {
    schema: u32,
    pub target: String,
    pub seed: Seed,
    #[serde(flatten)]
    pub platform: Platform,
    pub streams: Vec<TracedStream>,
    pub frames: Vec<FrameHash>,
    /// False if the record is damaged or a generator moved unobserved.
    pub complete: bool,
    /// What may have drawn out of sight.
    pub unseen: Vec<String>,
    pub seconds: f64,
    pub run_dir: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TracedStream {
    pub generator: String,
    /// Tells apart generators with one name; counted from 1.
    pub generator_number: u64,
    pub rank: Option<u32>,
    /// Whether only a library used it, for its own ends.
    pub is_setup: bool,
    /// The value that it was seeded with, if it was.
    pub seed: Option<Seed>,
    pub site: Option<Site>,
    pub seeded_at: String,
    pub draws: u64,
    pub values: u64,
    pub calls: Vec<TracedCall>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TracedCall {
    pub api: String,
    pub op: String,
    pub device: String,
    pub role: Role,
    pub draws: u64,
    pub values: u64,
    pub site: Option<Site>,
    pub called_from: Vec<Site>,
}

impl DrawReport {
    pub fn new(target: &Target, trial: &Trial, dir: &RunDir) -> Self {
        let trace = &trial.trace;
        let mut calls: HashMap<_, Vec<_>> = HashMap::new();
        for source in &trace.sources {
            let chain = trace.chain_of(source);
            calls.entry(source.key.stream).or_default().push(TracedCall {
                api: trace.api_of(source).to_owned(),
                op: source.op.clone(),
                device: source.device.clone(),
                role: source.role,
                draws: source.draws,
                values: source.values,
                site: chain.site().cloned(),
                called_from: chain.sites.iter().skip(1).cloned().collect(),
            });
        }
        let streams = trace.streams.iter().filter_map(|stream| {
            let calls = calls.remove(&stream.id).or(stream.by.map(|_| Vec::new()));
            let calls = calls.filter(|_| stream.id != Id::HASH_SEED)?;
            Some(TracedStream {
                generator: stream.name.clone(),
                generator_number: stream.generator,
                rank: trace.rank_of(stream),
                is_setup: calls.iter().all(|it| it.role == Role::Setup)
                    && (stream.by.is_none() || trace.is_setup(stream)),
                seed: stream.by.and(stream.seed),
                site: trace.seeding_of(stream).and_then(Chain::site).cloned(),
                seeded_at: trace.seeded_at(stream),
                draws: calls.iter().map(|call| call.draws).sum(),
                values: calls.iter().map(|call| call.values).fold(0, u64::saturating_add),
                calls,
            })
        });
        let mut streams: Vec<_> = streams.collect();
        streams.sort_by_key(|stream| !stream.is_setup);
        Self {
            schema: SCHEMA,
            target: target.name(),
            seed: trial.spec.seed,
            platform: Platform::of(trace),
            streams,
            frames: trial.hashes(),
            complete: trace.is_whole() && trace.gaps.is_empty() && trace.unseen.is_empty(),
            unseen: trace
                .unseen
                .keys()
                .cloned()
                .chain(
                    (!trace.is_watched()).then(|| format!("no recorder started: {WHY_NO_AGENT}")),
                )
                .collect(),
            seconds: trial.seconds,
            run_dir: shown_path(dir.path()),
        }
    }
}
