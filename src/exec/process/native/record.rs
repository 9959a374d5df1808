//! Writes the events of native generators, and says which of them the plan gives other values.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::lines::Lines;
use super::stack::Stack;
use crate::protocol::{Basis, Id, Pick, Plan, Role, Values};

/// The one stream of all the entropy that native programs take, and the process that they count as.
const ENTROPY: Id = Id(u64::MAX - 2);
/// A draw of entropy of up to so many bytes may be a choice, and so is sent to the ends of its range.
const MOST_BYTES_OF_A_CHOICE: usize = 4;

pub struct Record {
    plan: Plan,
    pub lines: Lines,
    events: Vec<Value>,
    caller: Option<PathBuf>,
    chains: HashSet<Id>,
    /// By the stack that begins them, how many streams there have been.
    streams_begun: HashMap<Id, u64>,
    generators: u64,
    /// By chain and thread, how often entropy has been drawn.
    entropy_draws: HashMap<(Id, u64), u64>,
}

/// How a stream begins.
pub struct Origin<'o> {
    pub name: &'static str,
    pub state: Id,
    pub seed: Option<u64>,
    pub seeding: Option<&'o Stack>,
}

#[derive(Clone, Copy)]
pub struct BegunStream {
    pub id: Id,
    state: Id,
}

/// The `index`th of the numbers that `key` stands for.
pub fn number_from(key: Id, index: u64) -> u64 {
    Id(0).with(&format!("{key} {index}")).0
}

impl Record {
    pub fn new(plan: Plan) -> Self {
        Self {
            plan,
            lines: Lines::default(),
            events: Vec::new(),
            caller: None,
            chains: HashSet::new(),
            streams_begun: HashMap::new(),
            generators: 0,
            entropy_draws: HashMap::new(),
        }
    }

    pub fn is_watching(&self) -> bool {
        self.plan.watch
    }

    /// The events since the last call, and the file whose code they are about.
    pub fn take_events(&mut self) -> Option<(PathBuf, Vec<Value>)> {
        self.caller.take().map(|caller| (caller, std::mem::take(&mut self.events)))
    }

    /// The id that the next stream to begin at `stack` will have.
    pub fn next_stream(&self, stack: &Stack) -> Id {
        let place = stack.id();
        Id(number_from(place, self.streams_begun.get(&place).copied().unwrap_or_default()))
    }

    /// Records a stream, which draws at `drawing`.
    pub fn begin_stream(&mut self, origin: &Origin, drawing: &Stack, role: Role) -> BegunStream {
        let place = origin.seeding.unwrap_or(drawing);
        let id = self.next_stream(place);
        *self.streams_begun.entry(place.id()).or_default() += 1;
        self.generators += 1;
        let Origin { name, state, seed, seeding } = *origin;
        let chain = seeding.map(|stack| self.chain(stack, name, role));
        self.events.push(json!({"event": "stream", "id": id, "generator": self.generators, "name": name,
            "state": state, "seed": seed, "by": chain.map(|_| "renderer"), "chain": chain, "process": ENTROPY}));
        BegunStream { id, state }
    }

    /// Records one draw that stands for all of a stream's, whose number is not known.
    pub fn draw_all(
        &mut self,
        stream: BegunStream,
        stack: &Stack,
        op: &str,
        role: Role,
        altered: bool,
    ) {
        let chain = self.chain(stack, op, role);
        self.add_draw(stream, chain, op, 0, altered);
    }

    fn add_draw(&mut self, stream: BegunStream, chain: Id, op: &str, values: usize, altered: bool) {
        self.events.push(json!({"event": "draw", "stream": stream.id, "chain": chain, "op": op,
            "values": values, "device": "cpu", "state": stream.state, "altered": altered, "aside": true}));
    }

    /// Records that the generators at `stack` are not watched from now on. No `--trust` clears that.
    pub fn stop_watching(&mut self, stack: &Stack) {
        let Some(caller) = stack.caller() else { return };
        self.caller = Some(caller.path.clone());
        let site = self.lines.sites(stack).into_iter().next();
        let function =
            site.as_ref().and_then(|site| site["function"].as_str()).unwrap_or("a native program");
        let what = format!("a generator in {function}, which was followed only at first");
        self.events.push(json!({"event": "unseen", "what": what}));
    }

    fn chain(&mut self, stack: &Stack, api: &str, role: Role) -> Id {
        let id = stack.id();
        self.caller = stack.caller().map(|module| module.path.clone()).or(self.caller.take());
        if self.chains.insert(id) {
            let sites = self.lines.sites(stack);
            self.events.push(
                json!({"event": "chain", "id": id, "api": api, "role": role, "sites": sites}),
            );
        }
        id
    }

    /// What the other values of a stream that begins in `state` are made from, if the plan has any.
    pub fn replacement(&self, stream: Id, state: Id) -> Option<Id> {
        let order = self.plan.interventions.iter().rfind(|order| order.stream == stream)?;
        let Values { from, salt, skip, .. } = order.values;
        let basis = if matches!(from, Basis::Key) { stream } else { state };
        (skip == 0).then(|| Id(number_from(basis, salt.into())))
    }

    /// Records a draw of `size` bytes of entropy, and returns those that replace them, if any do.
    pub fn draw_entropy(
        &mut self,
        stack: &Stack,
        op: &str,
        size: usize,
        thread: u64,
    ) -> Option<Vec<u8>> {
        let state = Id(0).with(&format!("{:?}", SystemTime::now()));
        if self.entropy_draws.is_empty() {
            self.events.push(
                json!({"event": "stream", "id": ENTROPY, "generator": 0, "name": "system entropy",
                "state": state, "process": ENTROPY, "entropy": true}),
            );
        }
        let chain = self.chain(stack, op, Role::Noise);
        let count = self.entropy_draws.entry((chain, thread)).or_default();
        let earlier = std::mem::replace(count, *count + 1);
        let values = self.values_of_entropy(chain).filter(|values| earlier >= values.skip);
        self.add_draw(BegunStream { id: ENTROPY, state }, chain, op, size, values.is_some());

        let Values { salt, pick, .. } = values?;
        let mut bytes = vec![0; size];
        // They may become the name of a file, which no other run may know or reuse.
        let key = format!("{} {chain} {thread} {earlier} {salt}", self.plan.entropy_salt);
        blake3::Hasher::new().update(key.as_bytes()).finalize_xof().fill(&mut bytes);
        if let Pick::EachValue(percentile) = pick
            && size <= MOST_BYTES_OF_A_CHOICE
            && earlier == 0
        {
            bytes.fill((u32::from(percentile) * 255 / 100) as u8);
            // Some generators never leave a state of zero.
            bytes[0] = bytes[0].max(2);
        }
        Some(bytes)
    }

    fn values_of_entropy(&self, chain: Id) -> Option<Values> {
        let orders = || self.plan.interventions.iter().filter(|order| order.stream == ENTROPY);
        let named = orders().rfind(|order| order.chain == Some(chain));
        let named = named.or_else(|| orders().rfind(|order| order.chain.is_none()));
        let all = self.plan.unseeded.filter(|unseeded| !unseeded.only_while_loading);
        named.map(|order| order.values).or(all.map(|unseeded| unseeded.values))
    }
}
