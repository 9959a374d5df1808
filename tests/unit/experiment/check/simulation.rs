//! Renders a wiring in memory, with a recorder that follows the protocol.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde_json::{Value, json};

use super::wiring::{FILE, Keeps, Kind, Mask, Stored, Wiring, Zero};
use crate::base::Result;
use crate::experiment::EvidenceSource;
use crate::frames::{Distance, Fingerprint, FrameHash};
use crate::judge::tests::invented::fingerprint;
use crate::protocol::Id;
use crate::trace::{Origin, SourceKey, Trace};
use crate::trial::{Level, Reuse, Spec, Subject, Trial, Turn, Undecoded};

const SET: Id = Id(2000);
const MEMORY: Id = Id(2001);
const READ: Id = Id(2002);
const STORED_FILE: &str = "/start.npy";

/// How far another value of a draw moves a frame.
const SIZE: f64 = 0.2;
const SIZE_OF_A_MARK: f64 = 0.002;

pub struct Simulator<'w> {
    wiring: &'w Wiring,
    entropy: u64,
    outputs: Vec<Vec<Picture>>,
    reuse: Reuse,
    process: Option<Process>,
    loads: usize,
}

/// One frame, as the sum of independent parts.
#[derive(Clone, Default, Hash, PartialEq)]
struct Picture {
    /// The value of each part by its name, and whether it is a mark.
    parts: Vec<(u64, u64, bool)>,
    caption: Option<u64>,
    kernel_noise: u64,
}

/// A loaded renderer.
#[derive(Default)]
struct Process {
    loading: Record,
    hash_seed: u64,
    trials: usize,
    /// The frames of each call so far.
    results: Vec<Vec<Picture>>,
    /// What the first call left of the last stream: its state, and its draws.
    kept: Option<(u64, Vec<Outcome>)>,
}

#[derive(Clone)]
struct Outcome {
    /// The stream's index, and the draw's within it.
    place: (usize, usize),
    value: u64,
    kind: Kind,
    reaches: Mask,
}

/// What has happened in a trial so far.
#[derive(Clone, Default)]
struct Record {
    events: Vec<Value>,
    /// By the index of a stream: its id, its state, and whether the system is seen to have seeded it.
    streams: HashMap<usize, (Id, u64, bool)>,
    outcomes: Vec<Outcome>,
    is_loading: bool,
}

fn mix(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The stream's index, and the draw's index within it.
pub fn place_of(key: SourceKey) -> (usize, usize) {
    (key.chain.0 as usize / 100, key.chain.0 as usize % 100)
}

/// The value that the spec gives a draw in place of its own. `is_covered` says whether its ends do.
fn replacement(
    spec: &Spec,
    key: SourceKey,
    state: u64,
    kind: Kind,
    is_covered: bool,
) -> Option<u64> {
    let at = |level: Level, is_unseeded: bool| match level.percentile() {
        Some(at) if !kind.is_large() || (kind == Kind::Dust && is_unseeded && at % 100 == 0) => {
            u64::MAX / 100 * u64::from(at)
        }
        _ if is_unseeded => mix((level.salt, key)),
        _ => mix((level.salt, state)),
    };
    let mut changes = spec.perturbation.iter().chain(&spec.held);
    if let Some(change) = changes.find(|it| it.sources.contains(&key)) {
        return Some(at(change.level, change.subject == Subject::Noise(Origin::Unseeded)));
    } else if spec.pins.holds(key) {
        return Some(mix(("pinned", spec.pins.salt, key)));
    }
    spec.ends.filter(|_| is_covered).map(|ends| at(ends.level, true))
}

/// What the agent would report of such a draw, beside the draw itself.
fn observations(kind: Kind, key: SourceKey, spec: &Spec, is_altered: bool) -> Vec<Value> {
    let SourceKey { stream, chain } = key;
    let fate = |fate| json!({"event": "parameter", "stream": stream, "chain": chain, "fate": fate});
    let choice = |points: Vec<u64>| json!({"event": "choice", "stream": stream, "chain": chain, "points": points});
    let change = spec.perturbation.as_ref().filter(|it| it.sources.contains(&key));
    let is_picked =
        change.map_or(is_altered && !spec.pins.holds(key), |it| it.level.percentile().is_some());
    match kind {
        Kind::Bare { is_applied: true }
            if change.is_some_and(|it| it.subject == Subject::Parameters) =>
        {
            vec![fate("bare"), fate("applied")]
        }
        Kind::Bare { .. } => vec![fate("bare")],
        Kind::Choice(options) | Kind::Second(options) if is_picked => {
            vec![choice((1..options - 1).map(|option| (100 * option + 50) / options).collect())]
        }
        Kind::Blink { .. } | Kind::SetupBlink | Kind::Joint if is_picked => {
            vec![choice(Vec::new())]
        }
        _ => Vec::new(),
    }
}

/// What a draw of this `value` comes to, after the outcome of the draw `before` it.
fn outcome_of(kind: Kind, value: u64, before: Option<u64>) -> u64 {
    let among = |options: u64| ((u128::from(value) * u128::from(options)) >> 64) as u64;
    match kind {
        Kind::Tensor | Kind::Mark | Kind::Weights | Kind::Bare { .. } | Kind::Setup => value,
        Kind::Choice(options) => among(options),
        Kind::Second(options) => u64::from(among(options) == 1),
        Kind::Blink { low: true } | Kind::Dust | Kind::SetupBlink => u64::from(among(20) == 0),
        Kind::Blink { low: false } => u64::from(among(20) == 19),
        Kind::Joint => u64::from(among(2) == 1 && before == Some(1)),
    }
}

fn chain(id: Id, role: &str, at_import: bool) -> Value {
    json!({"event": "chain", "id": id, "role": role, "at_import": at_import, "sites": []})
}

impl<'w> Simulator<'w> {
    pub fn new(wiring: &'w Wiring, entropy: u64, reuse: Reuse) -> Self {
        Self { wiring, entropy, outputs: Vec::new(), reuse, process: None, loads: 0 }
    }

    fn fresh_entropy(&mut self) -> u64 {
        self.entropy = mix(self.entropy);
        self.entropy
    }

    /// Seeds stream `index`. One that is seeded again in a trial has another id for each `call`.
    fn begin(&mut self, record: &mut Record, index: usize, seed: u64, call: usize) {
        let stream = &self.wiring.streams[index];
        let (origin, seed) = match (stream.base, seed, self.wiring.zero) {
            (Origin::Seeded, 0, Zero::NoSeed) => (Origin::Unseeded, 0),
            (Origin::Seeded, 0, Zero::Becomes(other)) => (Origin::Seeded, other),
            (origin, seed, _) => (origin, seed),
        };
        let base = match origin {
            Origin::Seeded => seed + 1,
            Origin::Fixed => 0,
            Origin::Unseeded => self.fresh_entropy(),
        };
        let first_of = |parent| record.outcomes.iter().find(|it| it.place == (parent, 0));
        let state = mix((index, base, stream.parent.map(|it| first_of(it).unwrap().value)));
        let other_line = if origin == stream.base { 0 } else { 500 };
        let (id, seeding) =
            (Id((index + other_line + 1000 * call) as u64), Id(1000 + index as u64));
        let entropy = self.wiring.shows_entropy && origin == Origin::Unseeded;
        let given = (origin == Origin::Seeded && stream.parent.is_none()).then_some(seed);
        record.events.push(chain(seeding, "noise", false));
        record.events.push(json!({"event": "stream", "id": id, "generator": index, "name": "g",
            "state": Id(state), "by": "renderer", "chain": seeding, "entropy": entropy, "seed": given,
            "process": Id(1)}));
        record.streams.insert(index, (id, state, entropy));
    }

    /// Makes the draws with these `numbers` from stream `index`.
    fn draw(
        &self,
        record: &mut Record,
        spec: &Spec,
        index: usize,
        seed: u64,
        numbers: Range<usize>,
    ) {
        let stream = &self.wiring.streams[index];
        let (id, state, entropy) = record.streams.get_mut(&index).unwrap();
        let branch = stream.branch.filter(|&(parity, _)| seed % 2 == parity).map(|it| it.1);
        let draws = stream.draws.iter().chain(&branch).enumerate();
        for (number, draw) in draws.filter(|it| numbers.contains(&it.0)) {
            let (kind, role) = (draw.kind, draw.kind.role());
            let key = SourceKey { stream: *id, chain: Id((index * 100 + number) as u64) };
            let is_left_alone =
                spec.ends.is_some_and(|it| it.only_while_loading) && !record.is_loading;
            let is_covered = *entropy && (role == "setup" || (role == "noise" && !is_left_alone));
            let other = replacement(spec, key, *state, kind, is_covered);
            let values = if kind.is_large() { 4096 } else { 1 };
            record.events.push(chain(key.chain, role, role == "setup"));
            record.events.push(json!({"event": "draw", "stream": id, "chain": key.chain, "op": "normal_",
                "values": values, "device": "cpu", "state": Id(*state), "altered": other.is_some()}));
            record.events.extend(observations(kind, key, spec, other.is_some()));
            *state = mix(*state);
            let before = record.outcomes.last().map(|it| it.value);
            let value = outcome_of(kind, other.unwrap_or(*state), before);
            record.outcomes.push(Outcome {
                place: (index, number),
                value,
                kind,
                reaches: draw.reaches,
            });
        }
    }

    /// How many draws stream `index` makes while loading. None if it begins in a call.
    fn loading_draws(&self, index: usize) -> Option<usize> {
        let count = self.wiring.loading_draws.min(self.wiring.streams[index].draws.len());
        self.wiring.begins_while_loading(index).then_some(count)
    }

    fn load(&mut self, spec: &Spec) -> Process {
        let mut loading = Record { is_loading: true, ..Record::default() };
        let hash_seed = spec.hash_seed.map_or_else(|| self.fresh_entropy(), u64::from);
        if self.reuse != Reuse::Attached {
            let (id, state) = (Id::HASH_SEED, Id(mix(hash_seed)));
            loading.events.extend([
                chain(id, "setup", false),
                json!({"event": "stream", "id": id, "generator": 99, "name": "hash", "state": state, "entropy": true}),
                json!({"event": "draw", "stream": id, "chain": id, "op": "hash", "values": 1024,
                    "device": "cpu", "state": state, "altered": false}),
            ]);
        }
        for index in 0..self.wiring.streams.len() {
            if let Some(count) = self.loading_draws(index) {
                self.begin(&mut loading, index, 0, 0);
                self.draw(&mut loading, spec, index, 0, 0..count);
            }
        }
        self.loads += 1;
        Process {
            loading: Record { is_loading: false, ..loading },
            hash_seed,
            ..Process::default()
        }
    }

    /// Reads the last stream's draws from their file, and returns whether that was there.
    fn read_stored(&self, record: &mut Record, spec: &Spec, index: usize) -> bool {
        if !spec.hidden_files.is_empty() {
            record.events.push(json!({"event": "missed", "path": STORED_FILE}));
            let is_written = self.wiring.stored == Some(Stored::Cache);
            record
                .events
                .extend(is_written.then(|| json!({"event": "withheld", "path": STORED_FILE})));
            return false;
        }
        record.events.extend([
            chain(READ, "noise", false),
            json!({"event": "read", "path": STORED_FILE, "chain": READ}),
            json!({"event": "optional", "path": STORED_FILE}),
        ]);
        for (number, draw) in self.wiring.streams[index].draws.iter().enumerate() {
            let (place, kind) = ((index, number), draw.kind);
            record.outcomes.push(Outcome { place, value: 7, kind, reaches: draw.reaches });
        }
        true
    }

    fn draw_all(
        &mut self,
        process: &mut Process,
        record: &mut Record,
        spec: &Spec,
        seed: u64,
        call: usize,
    ) {
        let wiring = self.wiring;
        for index in 0..wiring.streams.len() {
            let (loaded, before) = (self.loading_draws(index), record.outcomes.len());
            let may_keep = index + 1 == wiring.streams.len() && loaded.is_none();
            match (process.kept.clone().filter(|_| may_keep), wiring.keeps) {
                _ if may_keep
                    && wiring.stored.is_some()
                    && self.read_stored(record, spec, index) =>
                {
                    continue;
                }
                _ if may_keep && wiring.is_gated && record.outcomes[0].value != 1 => continue,
                (Some((_, outcomes)), Some(Keeps::Noise)) => {
                    record.outcomes.extend(outcomes);
                    continue;
                }
                (Some((state, _)), Some(Keeps::Generator)) => {
                    let met = json!({"event": "stream", "id": Id(999), "generator": index, "name": "g", "state": Id(state)});
                    record.events.extend((call == 0).then_some(met));
                    record.streams.entry(index).or_insert((Id(999), state, false));
                }
                _ if loaded.is_none() => self.begin(record, index, seed, call),
                _ => {}
            }
            self.draw(record, spec, index, seed, loaded.unwrap_or(0)..usize::MAX);
            if may_keep {
                process.kept = Some((record.streams[&index].1, record.outcomes[before..].to_vec()));
            }
        }
    }

    /// Goes through the set and takes the memory. Gives the name, the value and the reach of each.
    fn other_parts(
        &mut self,
        process: &Process,
        record: &mut Record,
        spec: &Spec,
    ) -> Vec<(u64, u64, Mask)> {
        let mut parts = Vec::from_iter(self.wiring.program.map(|reaches| (1, 0, reaches)));
        if let Some(reaches) = self.wiring.set {
            let order = mix(process.hash_seed) % 2;
            record.events.push(chain(SET, "noise", false));
            let event = json!({"event": "order", "chain": SET, "members": SET, "order": Id(order)});
            record
                .events
                .extend(spec.hash_seed.filter(|_| self.reuse != Reuse::Attached).map(|_| event));
            parts.push((SET.0, order, reaches));
        }
        if let Some(reaches) = self.wiring.memory {
            let ends = spec.ends.filter(|it| !it.only_while_loading);
            let filling =
                ends.map(|it| u64::from(it.level.salt % 2 == 1 && spec.zeroed_memory.is_empty()));
            record.events.push(chain(MEMORY, "noise", false));
            record.events.extend(ends.map(|_| json!({"event": "allocated", "chain": MEMORY})));
            parts.push((MEMORY.0, filling.unwrap_or(0), reaches));
        }
        parts
    }

    /// Makes a trial's call number `call`, from 0.
    fn call(
        &mut self,
        process: &mut Process,
        record: &mut Record,
        spec: &Spec,
        seed: u64,
        call: usize,
    ) -> Vec<Picture> {
        let wiring = self.wiring;
        record.events.push(json!({"event": "call"}));
        record.outcomes.clone_from(&process.loading.outcomes);
        self.draw_all(process, record, spec, seed, call);
        let others = self.other_parts(process, record, spec);
        let picture = |frame: usize| {
            let (has, calls) = (|mask: Mask| mask >> frame & 1 == 1, process.results.len());
            let drawn = record.outcomes.iter().filter(|it| has(it.reaches));
            let mut parts =
                Vec::from_iter(drawn.map(|it| (mix(it.place), it.value, it.kind == Kind::Mark)));
            parts.extend(others.iter().filter(|it| has(it.2)).map(|it| (it.0, it.1, false)));
            match wiring.keeps {
                Some(Keeps::Count { frames, from }) if has(frames) && calls >= from => {
                    parts.push((2, calls as u64, false));
                }
                Some(Keeps::Result(frames)) if has(frames) && calls > 0 => {
                    return process.results[0][frame].clone();
                }
                _ => {}
            }
            Picture { parts, caption: has(wiring.stamped).then_some(seed), kernel_noise: 0 }
        };
        let frames = Vec::from_iter((0..wiring.frames).map(picture));
        process.results.push(frames.clone());
        frames
    }

    fn run(&mut self, spec: &Spec) -> (Vec<Picture>, Record, Turn) {
        let mut process = self.process.take().unwrap_or_else(|| self.load(spec));
        let mut record = process.loading.clone();
        for index in (0..self.wiring.streams.len()).filter(|_| process.trials > 0) {
            if let Some((id, state, true)) = record.streams.get_mut(&index) {
                *state = self.fresh_entropy();
                record.events.push(json!({"event": "renewed", "stream": id, "state": Id(*state)}));
            }
        }
        let mut frames = Vec::new();
        for (call, seed) in spec.after.iter().chain([&spec.seed]).enumerate() {
            frames = self.call(&mut process, &mut record, spec, seed.0, call);
        }
        let unseen = json!({"event": "unseen", "what": "the program grain", "name": "grain"});
        record.events.extend(self.wiring.program.map(|_| unseen));
        let kept = json!({"event": "kept", "name": "STATE", "holder": "global", "library": false,
            "again": matches!(self.wiring.keeps, Some(Keeps::Count { .. } | Keeps::Generator))});
        record.events.extend(self.wiring.keeps.filter(|_| process.results.len() > 1).map(|_| kept));
        record.events.push(json!({"event": "end", "seconds": 0.0}));
        let turn = Turn { load: self.loads, earlier: process.trials, failed_later: false };
        process.trials += 1;
        self.process = Some(process).filter(|_| self.reuse != Reuse::Fresh);
        (frames, record, turn)
    }
}

fn hash_of(value: impl Hash) -> FrameHash {
    FrameHash(blake3::hash(&mix(value).to_le_bytes()))
}

impl EvidenceSource for Simulator<'_> {
    fn render(&mut self, spec: Spec, _: &[Spec]) -> Result<Trial> {
        assert!(self.outputs.len() < 200, "it does not end: {spec:?}");
        let (mut pictures, record, turn) = self.run(&spec);
        let blank = self.wiring.censors_one_in.is_some_and(|it| mix(&pictures).is_multiple_of(it));
        for (frame, picture) in pictures.iter_mut().enumerate() {
            if blank {
                *picture = Picture::default();
            } else if self.wiring.racy >> frame & 1 == 1 {
                picture.kernel_noise = self.fresh_entropy();
            }
        }
        let describe =
            |it| Fingerprint { hash: hash_of(it), content: hash_of(it), blank, ..fingerprint(0) };
        let frames =
            pictures.iter().filter(|_| spec.hidden_files.is_empty()).map(describe).collect();
        self.outputs.push(pictures);

        let in_file = record.outcomes.iter().filter(|it| it.reaches & FILE != 0);
        let hash = hash_of(Vec::from_iter(in_file.map(|it| it.value)));
        let file = Undecoded { name: "caption.txt".to_owned(), hash, is_opaque: false };
        let undecoded = Vec::from_iter(self.wiring.has_file.then_some(file));
        let events = String::from_iter(record.events.iter().map(|event| format!("{event}\n")));
        let trace = Trace::read(events.as_bytes()).unwrap();
        Ok(Trial { turn, undecoded, ..Trial::new(self.outputs.len(), spec, trace, frames, 0.0) })
    }

    fn reuse(&self) -> Reuse {
        self.reuse
    }

    fn restart(&mut self) {
        self.process.take_if(|_| self.reuse != Reuse::Attached);
    }

    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>> {
        let distance = |(a, b): (&Picture, &Picture)| {
            let in_one = |x: &Picture, y: &Picture| -> f64 {
                let own = x.parts.iter().filter(|it| !y.parts.contains(it));
                own.map(|it| if it.2 { SIZE_OF_A_MARK } else { SIZE }.powi(2) / 2.0).sum()
            };
            let apart = a.kernel_noise.abs_diff(b.kernel_noise) as f64 / u64::MAX as f64;
            let noise = 1e-7 * if self.wiring.has_scalar_noise { apart } else { apart.ceil() };
            match (in_one(a, b) + in_one(b, a)).sqrt() {
                0.0 if a.caption != b.caption => Distance { largest: 1.0, rms: 0.05, spread: 0.01 },
                rms => Distance { largest: 2.0 * rms + noise, rms: rms + noise, spread: 0.6 },
            }
        };
        Ok(self.outputs[one - 1].iter().zip(&self.outputs[other - 1]).map(distance).collect())
    }
}
