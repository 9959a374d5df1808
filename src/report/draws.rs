//! The result of `trace`: each stream of one render, with the lines that drew from it.

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::progress::lead_in_words;
use super::text::{BOLD, footer, prefixed, printable, table, times};
use crate::base::{SCHEMA, Seed, counted, shown_path};
use crate::facts::SharedStream;
use crate::frames::FrameHash;
use crate::judge::{Lead, leads};
use crate::protocol::{Chain, Id, Role, Site};
use crate::target::Target;
use crate::trace::Platform;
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
    /// The streams that several outputs draw from in turn.
    #[serde(default)]
    pub shared_streams: Vec<SharedStream>,
    /// The lines that this one render makes suspect. None of them is proved.
    #[serde(default)]
    pub leads: Vec<Lead>,
    pub frames: Vec<FrameHash>,
    /// False if the record is damaged or a generator moved unobserved.
    pub complete: bool,
    /// What may have drawn out of sight.
    pub unseen: Vec<String>,
    /// One for each render, or 0 for a block of Python. A run from before this was counted has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loads: Option<usize>,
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
    pub fn new(
        target: &Target,
        trial: &Trial,
        shared_streams: Vec<SharedStream>,
        dir: &RunDir,
    ) -> Self {
        let trace = &trial.trace;
        let calls = trace.sources.iter().map(|source| {
            let chain = trace.chain_of(source);
            let call = TracedCall {
                api: trace.api_of(source).to_owned(),
                op: source.op.clone(),
                device: source.device.clone(),
                role: source.role,
                draws: source.draws,
                values: source.values,
                site: chain.site().cloned(),
                called_from: chain.sites.iter().skip(1).cloned().collect(),
            };
            (source.key.stream, call)
        });
        let mut calls = calls.into_group_map();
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
                seeded_at: match stream.by {
                    None if target.is_block() => "not in this block".to_owned(),
                    _ => trace.seeded_at(stream),
                },
                draws: calls.iter().map(|call| call.draws).sum(),
                values: calls.iter().map(|call| call.values).fold(0, u64::saturating_add),
                calls,
            })
        });
        Self {
            schema: SCHEMA,
            target: target.name(),
            seed: trial.spec.seed,
            platform: Platform::of(trace),
            streams: streams.sorted_by_key(|stream| !stream.is_setup).collect(),
            shared_streams,
            // A block is given no seed, and its generators may have been seeded before it.
            leads: if target.is_block() { Vec::new() } else { leads(trace, trial.spec.seed) },
            frames: trial.hashes(),
            complete: trace.is_complete(),
            unseen: trace.unseen.keys().cloned().chain(trace.why_unwatched()).collect(),
            loads: Some(dir.trials().len() * trial.turn.load),
            seconds: trial.seconds,
            run_dir: shown_path(dir.path()),
        }
    }

    pub fn for_terminal(&self) -> String {
        let shown = || self.streams.iter().filter(|stream| !stream.is_setup);
        let draws = counted(shown().map(|stream| stream.draws).sum::<u64>(), "draw");
        let streams = counted(shown().filter(|stream| stream.draws > 0).count(), "stream");
        // A block of Python has no name, and is given no seed.
        let is_block = self.target.is_empty();
        let seed = prefixed(" with seed ", (!is_block).then_some(self.seed));
        let mut parts = vec![format!("{BOLD}{draws}{BOLD:#} from {streams}{seed}\n")];

        let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
        for it in shown() {
            groups.entry((&it.generator, &it.seeded_at, it.rank)).or_default().push(it);
        }
        parts.extend(groups.values().map(|group| group_for_terminal(group)));
        parts.extend(self.shared_streams.iter().map(shared_for_terminal));
        let leads = self.leads.iter().map(|lead| printable(&lead_in_words(lead)) + "\n");
        parts.extend((!self.leads.is_empty()).then(|| leads.collect()));

        let calls = self.streams.iter().flat_map(|stream| &stream.calls);
        let setup: u64 = calls.filter(|call| call.role == Role::Setup).map(|call| call.draws).sum();
        if setup > 0 {
            let draws = counted(setup, "draw");
            parts.push(format!("{draws} during imports and set-up; --json lists them\n"));
        }
        if !self.complete {
            let causes = self.unseen.iter().map(|what| format!("  {}\n", printable(what)));
            let lead = "this list is incomplete: some draws could not be observed";
            parts.push(format!("{lead}\n{}", causes.format("")));
        }
        parts.push(
            footer(
                &if is_block {
                    "1 block".to_owned()
                } else {
                    counted(self.loads.unwrap_or(1), "render")
                },
                &self.platform,
                self.seconds,
                &self.run_dir,
            ) + "\n",
        );
        parts.join("\n")
    }
}

/// The streams that one line began, and the lines that drew from any of them.
fn group_for_terminal(group: &[&TracedStream]) -> String {
    const MOST_SEEDS: usize = 4;
    let mut seeds = group.iter().filter_map(|it| Some(it.seed?.to_string())).dedup().collect_vec();
    if seeds.len() > MOST_SEEDS {
        seeds.splice(MOST_SEEDS.., ["...".to_owned()]);
    }
    let seeds = prefixed(", seed ", (!seeds.is_empty()).then(|| seeds.join(", ")));
    let seeded = printable(&times(&group[0].seeded_at, group.len()));
    let (name, rank) = (printable(&group[0].generator), prefixed(" in rank ", group[0].rank));

    let mut totals: IndexMap<_, (u64, u64)> = IndexMap::new();
    for call in group.iter().flat_map(|stream| &stream.calls).filter(|it| it.role != Role::Setup) {
        let own = call.called_from.iter().find(|site| !site.library).or(call.called_from.first());
        let at = call.site.iter().chain(own).join(", from ");
        let at = if at.is_empty() { "an unknown line".to_owned() } else { at };
        let api = call.api.clone() + if call.role == Role::Weights { " (weights)" } else { "" };
        let total = totals.entry((api, at)).or_default();
        *total = (total.0 + call.draws, total.1.saturating_add(call.values));
    }
    let none = if totals.is_empty() { "  no draws\n" } else { "" };
    let rows = totals.into_iter().map(|((api, at), (draws, values))| {
        let values = if values == 0 { "not counted".to_owned() } else { values.to_string() };
        [draws.to_string(), values, api, at]
    });
    let calls = table([">draws", ">values", "call", "at"], rows);
    format!("{BOLD}{name}{BOLD:#}{rank}  seeded at: {seeded}{seeds}\n{calls}{none}")
}

fn shared_for_terminal(shared: &SharedStream) -> String {
    const MOST_OUTPUTS: usize = 6;
    let SharedStream { generator, seeded_at, turns } = shared;
    let rows = turns.iter().take(MOST_OUTPUTS).map(|it| {
        [
            it.output.clone(),
            it.after_draws.to_string(),
            it.after_values.to_string(),
            prefixed("", it.site.as_ref()),
        ]
    });
    let outputs = table(["output", ">draws before it", ">values before it", "from"], rows);
    let more = prefixed(
        "  and ",
        turns.len().checked_sub(MOST_OUTPUTS).filter(|&it| it > 0).map(|it| format!("{it} more\n")),
    );
    let (generator, seeded_at) = (printable(generator), printable(seeded_at));
    format!(
        "{BOLD}several outputs come from one stream{BOLD:#}  {generator}, seeded at: {seeded_at}\n{outputs}{more}  \
         each one's noise depends on those before it; to make one alone, seed again before each\n"
    )
}
