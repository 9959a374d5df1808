//! Follows generators from state to state, writes the events, and says which draws to replace.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::thread::ThreadId;

use sha2::{Digest, Sha256};
use tch::{Device, Tensor};

use crate::chain::{Chains, Language};
use crate::device;
use crate::noise_files::NoiseFiles;
use crate::protocol::{Clock, DrawEvent, Event, Events, Id, Plan, Seeder, Stream, digest, now};
use crate::replacements::{Draw, DrawCounts, Redraw, Replacements};
use crate::tap::GeneratorKind;

/// How much of a weight is hashed. A model has gigabytes of them, which a checkpoint then replaces.
const BYTES_OF_A_WEIGHT: usize = 1 << 14;

/// A generator at one moment.
pub struct GeneratorState {
    /// The generator's address, which identifies it within a session.
    pub slot: u64,
    pub kind: GeneratorKind,
    pub device: Device,
    pub seed: u64,
    /// A digest of its state. Equal states draw equal numbers.
    pub state: Id,
    /// Whether nothing was drawn since the last seeding.
    pub fresh: bool,
}

/// A generator as it was last seen, and the stream that it is in.
#[derive(Clone)]
struct Tracked {
    number: u64,
    name: String,
    stream: Id,
    state: Id,
    /// How many seedings of the CPU's default generator had happened when this was last seen.
    global_seedings: usize,
    /// Whether its stream is from the system's entropy, and whether it has been given more unseen.
    is_entropy: bool,
    is_renewed: bool,
}

#[derive(Clone, Copy)]
struct Seeding {
    seed: u64,
    by: Seeder,
    chain: Option<Id>,
}

/// The generators that have been seen, and what their streams' ids are counted from.
#[derive(Clone, Default)]
pub struct Streams {
    tracked: HashMap<u64, Tracked>,
    generators: u64,
    occurrences: HashMap<(String, String), u64>,
    draw_counts: DrawCounts,
    global_seedings: usize,
    last_global_seeding: Option<Seeding>,
}

impl Streams {
    /// The slots of the generators whose state is not from the system's entropy.
    pub fn steady_slots(&self) -> impl Iterator<Item = u64> {
        self.tracked.iter().filter(|it| !it.1.is_entropy).map(|it| *it.0)
    }

    /// The seed that the default generators were last given.
    pub fn global_seed(&self) -> Option<u64> {
        self.last_global_seeding.map(|seeding| seeding.seed)
    }

    /// These streams for a later trial, before which the unseeded ones got new entropy.
    pub fn renewed(&self) -> Self {
        let mut streams = self.clone();
        streams.tracked.values_mut().for_each(|it| it.is_renewed = it.is_entropy);
        streams
    }
}

/// What a session knows of its generators, streams and call chains.
pub struct Recorder {
    events: Arc<Events>,
    chains: Chains,
    replacements: Replacements,
    pub streams: Streams,
    /// The slot and the seed of each explicit generator that was first met as it is when new.
    pub never_seeded: Vec<(u64, u64)>,
    drawing_threads: HashMap<u64, HashSet<ThreadId>>,
    /// Who is credited with the next seeding.
    pub seeder: Seeder,
    /// Whether the values of draws are hashed.
    pub hashes_noise: bool,
    pub noise_files: NoiseFiles,
    latest_draw: Option<(Id, Id)>,
    pub clock: Clock,
    main_thread: ThreadId,
}

impl Recorder {
    pub fn new(events: Arc<Events>, language: Language, plan: &Plan) -> Self {
        Self {
            noise_files: NoiseFiles::new(plan, &events.folder),
            latest_draw: None,
            events,
            chains: Chains::new(language),
            replacements: Replacements::new(plan),
            streams: Streams::default(),
            never_seeded: Vec::new(),
            drawing_threads: HashMap::new(),
            seeder: Seeder::Renderer,
            hashes_noise: plan.describe,
            clock: Clock { loaded: now(), began: None, ended: 0.0 },
            main_thread: std::thread::current().id(),
        }
    }

    /// Whether the next draw from the generator in `slot` may be replaced.
    pub fn may_redraw(&self, slot: u64, kind: GeneratorKind) -> bool {
        let known = self.streams.tracked.get(&slot);
        let is_entropy = known.map_or(kind == GeneratorKind::Default, |it| it.is_entropy);
        self.replacements.may_cover(is_entropy)
    }

    /// Notes that the renderer is called now, which ends the loading.
    pub fn note_call(&mut self) {
        self.clock.began = Some(now());
        self.replacements.is_loading = false;
    }

    pub fn chain(&mut self) -> Id {
        self.chains.current(&self.events)
    }

    /// Reports that the renderer tried to turn a flag off, once for each call chain.
    pub fn reset(&mut self, flag: &str) {
        let chain = self.chain();
        if self.next_occurrence(flag, &chain.to_string()) == 0 {
            self.events.emit(Event::Reset { flag: flag.to_owned(), chain: Some(chain) });
        }
    }

    /// Accounts for whatever happened to a generator since it was last seen.
    pub fn seen(&mut self, now: &GeneratorState) {
        self.catch_up(now, None);
    }

    /// Records a seeding, which begins a stream.
    pub fn seeded(&mut self, before: &GeneratorState, after: &GeneratorState) {
        if self.streams.tracked.contains_key(&before.slot) {
            self.seen(before);
        }
        let chain = (self.seeder == Seeder::Renderer).then(|| self.chain());
        let seeding = Seeding { seed: after.seed, by: self.seeder, chain };
        if after.kind == GeneratorKind::Default && after.device == Device::Cpu {
            self.streams.global_seedings += 1;
            self.streams.last_global_seeding = Some(seeding);
        }
        self.begin_stream(after, Some(seeding), None);
    }

    /// Records a draw, and says how to redraw it if the plan wants other values.
    pub fn record_draw(
        &mut self,
        before: &GeneratorState,
        after: &GeneratorState,
        op: &str,
        values: u64,
        noise: &[u8],
    ) -> Option<Redraw> {
        let chain = self.chain();
        if before.kind == GeneratorKind::Stateless {
            // Each key is a generator of its own.
            self.streams.tracked.remove(&before.slot);
        }
        self.catch_up(before, Some(chain));
        let tracked = self.streams.tracked.get_mut(&before.slot)?;
        tracked.state = after.state;
        let (stream, is_entropy) = (tracked.stream, tracked.is_entropy);
        self.latest_draw = Some((stream, chain));
        let thread = std::thread::current().id();
        let threads = self.drawing_threads.entry(tracked.number).or_default();
        if threads.insert(thread) && threads.len() == 2 {
            let message = format!(
                "the order in which several threads draw from {} (try more --repeats)",
                tracked.name
            );
            self.events.emit(Event::Untested { message });
        }
        let is_weight = self.chains.makes_weights(chain);
        let draw = Draw { stream, chain, state: before.state, size: values, is_entropy, is_weight };
        let redraw = self.replacements.redraw(&draw, &mut self.streams.draw_counts);
        if is_weight {
            self.clock.loaded = now();
        } else {
            self.clock.began.get_or_insert_with(now);
        }
        self.events.emit(Event::Draw(DrawEvent {
            stream,
            chain,
            op: op.to_owned(),
            values,
            device: device::name(before.device),
            state: before.state,
            altered: redraw.is_some(),
            noise: self.hash_of(noise, chain),
            head: None,
            aside: thread != self.main_thread,
        }));
        redraw
    }

    /// Keeps the values of the latest draw, and replaces them with any that are lent to it. An op
    /// with several results, such as attention with dropout, mixes data into its noise and has none.
    pub fn exchange(&mut self, drawn: Option<&mut Tensor>) {
        let Some((stream, chain)) = self.latest_draw.take() else { return };
        let source = format!("{stream}-{chain}");
        let name = format!("{source}-{}", self.next_occurrence("file", &source));
        let is_weight = self.chains.makes_weights(chain);
        if let Some(Err(error)) = drawn.map(|it| self.noise_files.exchange(&name, is_weight, it)) {
            let what = format!("a draw whose values could not be kept or replaced ({error})");
            self.events.emit(Event::unseen(what));
        }
    }

    /// The hash of a draw's values. It is SHA-256, which the agent finds in Python's standard
    /// library.
    fn hash_of(&self, noise: &[u8], chain: Id) -> Option<Id> {
        let most = if self.chains.makes_weights(chain) { BYTES_OF_A_WEIGHT } else { usize::MAX };
        let hash = (!noise.is_empty()).then(|| Sha256::digest(&noise[..noise.len().min(most)]))?;
        Some(Id(u64::from_be_bytes(*hash.first_chunk()?)))
    }

    /// Notes that two generators exchanged states, so that each stream goes on in the other's slot.
    pub fn swapped(&mut self, slot: u64, other_slot: u64) {
        if let [Some(one), Some(other)] =
            self.streams.tracked.get_disjoint_mut([&slot, &other_slot])
        {
            std::mem::swap(one, other);
        }
    }

    /// Reports a seeding or a gap if a generator is not as it was last seen. `place` tells apart
    /// generators that are first met at a draw, with no seeding to name them.
    fn catch_up(&mut self, now: &GeneratorState, place: Option<Id>) {
        let mut known = self.streams.tracked.get_mut(&now.slot);
        // A GPU's default generator cannot be wrapped, but `manual_seed` seeds it with the CPU's.
        let seeded_with_cpu = self.streams.last_global_seeding.filter(|seeding| {
            let missed =
                known.as_ref().is_none_or(|it| it.global_seedings < self.streams.global_seedings);
            let gpu_default = now.kind == GeneratorKind::Default && now.device.is_cuda();
            gpu_default && missed && now.fresh && now.seed == seeding.seed
        });
        if let Some(known) = &mut known {
            known.global_seedings = self.streams.global_seedings;
        }
        match (known, seeded_with_cpu) {
            (_, Some(seeding)) => self.begin_stream(now, Some(seeding), None),
            (None, _) => {
                self.begin_stream(now, None, place);
                if !now.fresh {
                    self.events.emit(Event::Gap { stream: self.streams.tracked[&now.slot].stream });
                } else if now.kind == GeneratorKind::Explicit {
                    self.never_seeded.push((now.slot, now.seed));
                }
            }
            (Some(known), _) if known.is_renewed => {
                (known.state, known.is_renewed) = (now.state, false);
                self.events.emit(Event::Renewed { stream: known.stream, state: now.state });
            }
            (Some(known), _) if known.state == now.state => {}
            (Some(_), _) if now.fresh => {
                let unplaced = Seeding { seed: now.seed, by: Seeder::Renderer, chain: None };
                self.begin_stream(now, Some(unplaced), None);
            }
            (Some(known), _) => {
                known.state = now.state;
                self.events.emit(Event::Gap { stream: known.stream });
            }
        }
    }

    fn begin_stream(&mut self, now: &GeneratorState, seeding: Option<Seeding>, place: Option<Id>) {
        let (number, name) = match self.streams.tracked.remove(&now.slot) {
            Some(earlier) => (earlier.number, earlier.name),
            None => {
                self.streams.generators += 1;
                (self.streams.generators, generator_name(now))
            }
        };
        let place = match seeding {
            Some(Seeding { chain: Some(chain), .. }) => format!("seeded at {chain}"),
            Some(Seeding { by: Seeder::Harness, .. }) => "seeded by the harness".to_owned(),
            Some(_) => "seeded".to_owned(),
            None => format!("met at {}", place.map(String::from).unwrap_or_default()),
        };
        let occurrence = self.next_occurrence(&name, &place).to_le_bytes();
        let stream = digest(&[name.as_bytes(), place.as_bytes(), &occurrence]);
        let is_entropy = seeding.is_none() && now.kind == GeneratorKind::Default;
        self.events.emit(Event::Stream(Stream {
            id: stream,
            generator: number,
            name: name.clone(),
            state: now.state,
            seed: (now.kind != GeneratorKind::Stateless).then_some(now.seed),
            by: seeding.map(|seeding| seeding.by),
            chain: seeding.and_then(|seeding| seeding.chain),
            entropy: is_entropy,
            ..Stream::default()
        }));
        let (state, global_seedings) = (now.state, self.streams.global_seedings);
        let is_renewed = false;
        let tracked =
            Tracked { number, name, stream, state, global_seedings, is_entropy, is_renewed };
        self.streams.tracked.insert(now.slot, tracked);
    }

    fn next_occurrence(&mut self, subject: &str, place: &str) -> u64 {
        let count =
            self.streams.occurrences.entry((subject.to_owned(), place.to_owned())).or_default();
        *count += 1;
        *count - 1
    }
}

fn generator_name(generator: &GeneratorState) -> String {
    let kind = match generator.kind {
        GeneratorKind::Default => "torch default",
        GeneratorKind::Explicit => "torch generator",
        GeneratorKind::Stateless => "torch stateless key",
    };
    format!("{kind} ({})", device::name(generator.device))
}

#[cfg(test)]
#[path = "../../../tests/harness/unit/recorder.rs"]
mod tests;
