//! Renderers with known wiring, rendered in memory by a recorder that follows the protocol.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde_json::{Value, json};

use crate::base::Result;
use crate::experiment::EvidenceSource;
use crate::frames::{Distance, Fingerprint, FrameHash};
use crate::judge::Verdict;
use crate::protocol::{Id, Pick};
use crate::trace::{Origin, SourceKey, Trace};
use crate::trial::{Reuse, Spec, Subject, Trial, Turn};

/// A set of frames, one to a bit.
pub type Mask = u8;

#[derive(Clone, Debug, Default)]
pub struct Wiring {
    pub frames: usize,
    pub streams: Vec<WiredStream>,
    /// Frames that show the seed with no draw between.
    pub stamped: Mask,
    /// Frames with a kernel's noise in them.
    pub racy: Mask,
    /// That noise is one number, as a clock's is, so two renders can be close by luck.
    pub has_scalar_noise: bool,
    /// The renderer starts a program that cannot be watched, which adds fixed noise to these frames.
    pub program: Option<Mask>,
    /// A safety checker blanks one output in this many.
    pub censors_one_in: Option<u64>,
    /// This many of the first streams begin while loading, if the seed has no part in them.
    pub loading_streams: usize,
    /// How many draws each of those makes while loading.
    pub loading_draws: usize,
    /// Whether the recorder can tell that the system seeded an unseeded stream, and not the clock.
    pub shows_entropy: bool,
    pub keeps: Option<Keeps>,
}

/// What the renderer keeps from one call to the next.
#[derive(Clone, Copy, Debug)]
pub enum Keeps {
    /// These frames show the count of the calls, once that has reached `from`.
    Count { frames: Mask, from: usize },
    /// These frames are the first call's, whatever is drawn.
    Result(Mask),
    /// The last stream's draws are made in the first call alone.
    Noise,
    /// The last stream is seeded in the first call alone.
    Generator,
}

#[derive(Clone, Debug)]
pub struct WiredStream {
    /// What is mixed into the stream's seed: the seed, a constant, or the system's entropy.
    pub base: Origin,
    /// An earlier stream, whose first draw is mixed in too.
    pub parent: Option<usize>,
    /// Never empty.
    pub draws: Vec<WiredDraw>,
    /// A last draw that only seeds of this parity make.
    pub branch: Option<(u64, WiredDraw)>,
}

#[derive(Clone, Copy, Debug)]
pub struct WiredDraw {
    pub kind: Kind,
    pub reaches: Mask,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Tensor,
    /// A layer's parameter.
    Weights,
    /// A parameter of the renderer's own, which it applies to data or else starts from.
    Bare {
        is_applied: bool,
    },
    /// Made by a library as it is imported.
    Setup,
    Choice(u64),
    /// A choice among this many, of which only the second does anything.
    Second(u64),
    /// Happens for the lowest or the highest 5% of values.
    Blink {
        low: bool,
    },
}

/// What a value depends on.
#[derive(Clone, Copy, Default)]
pub struct Causes {
    pub seed: bool,
    pub fixed: bool,
    pub unseeded: bool,
}

impl Wiring {
    pub fn causes_of_stream(&self, index: usize) -> Causes {
        let stream = &self.streams[index];
        let inherited = stream.parent.map(|parent| self.causes_of_stream(parent));
        match stream.base {
            // Entropy drowns whatever is mixed with it.
            Origin::Unseeded => Causes { unseeded: true, ..Causes::default() },
            Origin::Seeded => Causes { seed: true, ..inherited.unwrap_or_default() },
            Origin::Fixed => inherited.unwrap_or(Causes { fixed: true, ..Causes::default() }),
        }
    }

    pub fn begins_while_loading(&self, index: usize) -> bool {
        let WiredStream { base, parent, .. } = self.streams[index];
        let is_ready = |parent| self.loading_draws > 0 && self.begins_while_loading(parent);
        index < self.loading_streams && base != Origin::Seeded && parent.is_none_or(is_ready)
    }

    /// Whether a draw that every seed makes reaches the frame, with such causes and of such a kind.
    pub fn is_reached(&self, frame: usize, by: impl Fn(Causes, Kind) -> bool) -> bool {
        self.streams.iter().enumerate().any(|(index, stream)| {
            let mut reaching = stream.draws.iter().filter(|draw| draw.reaches >> frame & 1 == 1);
            reaching.any(|draw| by(self.causes_of_stream(index), draw.kind))
        })
    }

    /// The right answer, read off the wiring.
    pub fn verdict_of(&self, frame: usize) -> Verdict {
        let has = |mask: Mask| mask >> frame & 1 == 1;
        let mut all = Causes { seed: has(self.stamped), ..Causes::default() };
        for (index, stream) in self.streams.iter().enumerate() {
            let in_branch = stream.branch.is_some_and(|(_, draw)| has(draw.reaches));
            if in_branch || stream.draws.iter().any(|draw| has(draw.reaches)) {
                let causes = self.causes_of_stream(index);
                all.seed |= causes.seed || in_branch;
                let is_noise = |draw: &WiredDraw| has(draw.reaches) && !draw.kind.is_weights();
                all.fixed |= causes.fixed && (in_branch || stream.draws.iter().any(is_noise));
                all.unseeded |= causes.unseeded;
            }
        }
        match all {
            _ if has(self.racy) => Verdict::Nondeterministic,
            Causes { seed: true, unseeded: true, .. } => Verdict::SeedLeaky,
            Causes { seed: true, .. } => Verdict::SeedSensitive,
            Causes { fixed: false, unseeded: false, .. } if self.program.is_some() => {
                Verdict::Inconclusive
            }
            Causes { fixed: false, unseeded: false, .. } => Verdict::Deterministic,
            Causes { .. } => Verdict::SeedIgnored,
        }
    }
}

pub struct Simulator<'w> {
    wiring: &'w Wiring,
    entropy: u64,
    /// Each trial's frames: what the draws made of them, and the kernel's noise.
    outputs: Vec<Vec<(u64, u64)>>,
    reuse: Reuse,
    process: Option<Process>,
    loads: usize,
}

/// A loaded renderer.
#[derive(Default)]
struct Process {
    loading: Record,
    trials: usize,
    /// The frames of each call so far.
    results: Vec<Vec<u64>>,
    /// What the first call left of the last stream: its state, and its draws.
    kept: Option<(u64, Vec<Outcome>)>,
}

/// What a draw gave, and the frames that it reaches.
type Outcome = (SourceKey, u64, Mask);

/// What has happened in a trial so far.
#[derive(Clone, Default)]
struct Record {
    events: Vec<Value>,
    /// By the index of a stream: its id and its state.
    streams: HashMap<usize, (Id, u64)>,
    outcomes: Vec<Outcome>,
}

fn mix(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The stream's index, and the draw's index within it.
pub fn place_of(key: SourceKey) -> (usize, usize) {
    (key.stream.0 as usize, key.chain.0 as usize % 100)
}

/// The value that the spec gives a draw in place of its own.
fn replacement(spec: &Spec, key: SourceKey, state: u64, kind: Kind) -> Option<u64> {
    let held = spec.held.iter().filter(|_| spec.holds_steady_draws());
    if let Some(change) = spec.perturbation.iter().chain(held).find(|it| it.sources.contains(&key))
    {
        return Some(match change.pick {
            Pick::EachValue(at) | Pick::WholeDraw(at) if !kind.is_large() => {
                u64::MAX / 100 * u64::from(at)
            }
            _ if change.subject == Subject::Noise(Origin::Unseeded) => {
                mix(("perturbed", change.salt, key))
            }
            _ => mix(("perturbed", change.salt, state)),
        });
    }
    let pins = &spec.pins;
    let pinned = pins.holds(key.stream) || pins.draws.contains(&(key.stream, Some(key.chain)));
    pinned.then(|| mix(("pinned", pins.salt, key)))
}

impl Kind {
    pub fn is_weights(self) -> bool {
        matches!(self, Self::Weights | Self::Bare { is_applied: true })
    }

    pub fn is_large(self) -> bool {
        matches!(self, Self::Tensor | Self::Weights | Self::Bare { .. } | Self::Setup)
    }

    pub fn role(self) -> &'static str {
        match self {
            Self::Weights | Self::Bare { .. } => "weights",
            Self::Setup => "setup",
            _ => "noise",
        }
    }

    /// What the agent would report of such a draw, beside the draw itself.
    fn observations(self, key: SourceKey, spec: &Spec) -> Vec<Value> {
        let SourceKey { stream, chain } = key;
        let fate =
            |fate| json!({"event": "parameter", "stream": stream, "chain": chain, "fate": fate});
        let choice = |points: Vec<u64>| json!({"event": "choice", "stream": stream, "chain": chain, "points": points});
        let change = spec.perturbation.as_ref().filter(|it| it.sources.contains(&key));
        let is_picked = change.is_some_and(|it| it.pick != Pick::Any);
        match self {
            Self::Bare { is_applied: true }
                if change.is_some_and(|it| it.subject == Subject::Parameters) =>
            {
                vec![fate("bare"), fate("applied")]
            }
            Self::Bare { .. } => vec![fate("bare")],
            Self::Choice(options) | Self::Second(options) if is_picked => {
                vec![choice((1..options - 1).map(|option| (100 * option + 50) / options).collect())]
            }
            Self::Blink { .. } if is_picked => vec![choice(Vec::new())],
            _ => Vec::new(),
        }
    }

    fn outcome(self, value: u64) -> u64 {
        let among = |options: u64| ((u128::from(value) * u128::from(options)) >> 64) as u64;
        match self {
            Self::Tensor | Self::Weights | Self::Bare { .. } | Self::Setup => value,
            Self::Choice(options) => among(options),
            Self::Second(options) => u64::from(among(options) == 1),
            Self::Blink { low } => u64::from(among(20) == if low { 0 } else { 19 }),
        }
    }
}

impl<'w> Simulator<'w> {
    pub fn new(wiring: &'w Wiring, entropy: u64) -> Self {
        Self { wiring, entropy, outputs: Vec::new(), reuse: Reuse::Fresh, process: None, loads: 0 }
    }

    pub fn warm(wiring: &'w Wiring, entropy: u64) -> Self {
        Self { reuse: Reuse::Warm, ..Self::new(wiring, entropy) }
    }

    fn fresh_entropy(&mut self) -> u64 {
        self.entropy = mix(self.entropy);
        self.entropy
    }

    /// Seeds stream `index`. One that is seeded again in a trial has another id for each `call`.
    fn begin(&mut self, record: &mut Record, index: usize, seed: u64, call: usize) {
        let stream = &self.wiring.streams[index];
        let base = match stream.base {
            Origin::Seeded => seed,
            Origin::Fixed => 0,
            Origin::Unseeded => self.fresh_entropy(),
        };
        let first_of = |parent| record.outcomes.iter().find(|it| place_of(it.0) == (parent, 0));
        let state = mix((index, base, stream.parent.map(|it| first_of(it).unwrap().1)));
        let (id, seeding) = (Id((index + 1000 * call) as u64), Id(1000 + index as u64));
        let entropy = self.wiring.shows_entropy && stream.base == Origin::Unseeded;
        record.events.push(json!({"event": "chain", "id": seeding, "role": "noise", "sites": []}));
        record.events.push(json!({"event": "stream", "id": id, "generator": index, "name": "g",
            "state": Id(state), "by": "renderer", "chain": seeding, "entropy": entropy}));
        record.streams.insert(index, (id, state));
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
        let (stream, (id, state)) =
            (&self.wiring.streams[index], record.streams.get_mut(&index).unwrap());
        let branch = stream.branch.filter(|&(parity, _)| seed % 2 == parity).map(|it| it.1);
        let draws = stream.draws.iter().chain(&branch).enumerate();
        for (number, draw) in draws.filter(|it| numbers.contains(&it.0)) {
            let key = SourceKey { stream: *id, chain: Id((index * 100 + number) as u64) };
            let other = replacement(spec, key, *state, draw.kind);
            let (values, role) = (if draw.kind.is_large() { 4096 } else { 1 }, draw.kind.role());
            record
                .events
                .push(json!({"event": "chain", "id": key.chain, "role": role, "sites": []}));
            record.events.push(json!({"event": "draw", "stream": id, "chain": key.chain, "op": "normal_",
                "values": values, "device": "cpu", "state": Id(*state), "altered": other.is_some()}));
            record.events.extend(draw.kind.observations(key, spec));
            *state = mix(*state);
            let outcome = draw.kind.outcome(other.unwrap_or(*state));
            record.outcomes.push((
                SourceKey { stream: Id(index as u64), ..key },
                outcome,
                draw.reaches,
            ));
        }
    }

    /// How many draws stream `index` makes while loading. None if it begins in a call.
    fn loading_draws(&self, index: usize) -> Option<usize> {
        let count = self.wiring.loading_draws.min(self.wiring.streams[index].draws.len());
        self.wiring.begins_while_loading(index).then_some(count)
    }

    fn load(&mut self, spec: &Spec) -> Process {
        let mut loading = Record::default();
        for index in 0..self.wiring.streams.len() {
            if let Some(count) = self.loading_draws(index) {
                self.begin(&mut loading, index, 0, 0);
                self.draw(&mut loading, spec, index, 0, 0..count);
            }
        }
        self.loads += 1;
        Process { loading, ..Process::default() }
    }

    /// Makes a trial's call number `call`, from 0, and returns each frame's value.
    fn call(
        &mut self,
        process: &mut Process,
        record: &mut Record,
        spec: &Spec,
        seed: u64,
        call: usize,
    ) -> Vec<u64> {
        let wiring = self.wiring;
        record.events.push(json!({"event": "call"}));
        record.outcomes.clone_from(&process.loading.outcomes);
        for index in 0..wiring.streams.len() {
            let (loaded, before) = (self.loading_draws(index), record.outcomes.len());
            let may_keep = index + 1 == wiring.streams.len() && loaded.is_none();
            match (process.kept.clone().filter(|_| may_keep), wiring.keeps) {
                (Some((_, outcomes)), Some(Keeps::Noise)) => {
                    record.outcomes.extend(outcomes);
                    continue;
                }
                (Some((state, _)), Some(Keeps::Generator)) => {
                    let met = json!({"event": "stream", "id": Id(999), "generator": index, "name": "g", "state": Id(state)});
                    record.events.extend((call == 0).then_some(met));
                    record.streams.entry(index).or_insert((Id(999), state));
                }
                _ if loaded.is_none() => self.begin(record, index, seed, call),
                _ => {}
            }
            self.draw(record, spec, index, seed, loaded.unwrap_or(0)..usize::MAX);
            if may_keep {
                process.kept = Some((record.streams[&index].1, record.outcomes[before..].to_vec()));
            }
        }
        let value_of = |frame: usize| {
            let (has, calls) = (|mask: Mask| mask >> frame & 1 == 1, process.results.len());
            let drawn = Vec::from_iter(record.outcomes.iter().filter(|it| has(it.2)));
            let value = mix((has(wiring.stamped).then_some(seed), drawn, wiring.program.map(has)));
            match wiring.keeps {
                Some(Keeps::Count { frames, from }) if has(frames) && calls >= from => {
                    mix((value, calls))
                }
                Some(Keeps::Result(frames)) if has(frames) && calls > 0 => {
                    process.results[0][frame]
                }
                _ => value,
            }
        };
        let frames = Vec::from_iter((0..wiring.frames).map(value_of));
        process.results.push(frames.clone());
        frames
    }

    /// Makes a trial, and returns each frame's value, the events and the trial's turn.
    fn run(&mut self, spec: &Spec) -> (Vec<u64>, String, Turn) {
        let mut process = self.process.take().unwrap_or_else(|| self.load(spec));
        let mut record = process.loading.clone();
        for (index, stream) in self.wiring.streams.iter().enumerate() {
            let is_renewed = self.wiring.shows_entropy && stream.base == Origin::Unseeded;
            if let Some((id, state)) =
                record.streams.get_mut(&index).filter(|_| is_renewed && process.trials > 0)
            {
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
        record.events.push(json!({"event": "end", "seconds": 0.0}));
        let turn = Turn { load: self.loads, earlier: process.trials, failed_later: false };
        process.trials += 1;
        self.process = Some(process).filter(|_| self.reuse != Reuse::Fresh);
        (frames, record.events.iter().map(|event| format!("{event}\n")).collect(), turn)
    }
}

impl EvidenceSource for Simulator<'_> {
    fn render(&mut self, spec: Spec, _: &[Spec]) -> Result<Trial> {
        let (values, events, turn) = self.run(&spec);
        let blank = self.wiring.censors_one_in.is_some_and(|it| mix(&values).is_multiple_of(it));
        let mut output = Vec::new();
        for (frame, value) in values.into_iter().enumerate() {
            let noise = if self.wiring.racy >> frame & 1 == 1 { self.fresh_entropy() } else { 0 };
            output.push(if blank { (1, 0) } else { (value, noise) });
        }
        let fingerprint = |frame| {
            let hash = FrameHash(blake3::hash(&mix(frame).to_le_bytes()));
            Fingerprint {
                hash,
                content: hash,
                shape: [1; 3],
                non_finite: false,
                blank,
                is_sound: false,
                lossy: false,
            }
        };
        let frames = output.iter().map(fingerprint).collect();
        self.outputs.push(output);
        let trace = Trace::read(events.as_bytes()).unwrap();
        Ok(Trial { turn, ..Trial::new(self.outputs.len(), spec, trace, frames, 0.0) })
    }

    fn reuse(&self) -> Reuse {
        self.reuse
    }

    fn restart(&mut self) {
        self.process = None;
    }

    fn distances(&mut self, one: usize, other: usize) -> Result<Vec<Distance>> {
        let distance = |(a, b): (&(u64, u64), &(u64, u64))| {
            let apart = a.1.abs_diff(b.1) as f64 / u64::MAX as f64;
            let noise = if self.wiring.has_scalar_noise { apart } else { apart.ceil() };
            let size = if a.0 != b.0 { 0.5 } else { noise * 1e-7 };
            Distance { largest: size, rms: size }
        };
        Ok(self.outputs[one - 1].iter().zip(&self.outputs[other - 1]).map(distance).collect())
    }
}
