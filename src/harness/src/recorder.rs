//! Follows generators from state to state, writes the events, and says which draws to replace.

use std::collections::{HashMap, HashSet};
use std::thread::ThreadId;

use sha2::{Digest, Sha256};
use tch::Device;

use crate::chain::{Chains, Language};
use crate::device;
use crate::protocol::{
    Basis, Clock, Event, Events, Intervention, Pick, Seeder, Values, digest, now, number,
};
use crate::tap::{self, Kind};

/// A draw of up to this many values may be a choice, so it can be sent to a point in its range.
const MOST_VALUES_IN_A_CHOICE: u64 = 256;

/// Later draws from one call chain get ordinary values. Each pick costs about a thousand redraws,
/// and a loop that rejects the picked value must end.
const MOST_PICKS_IN_A_CHAIN: u64 = 256;

/// Of a weight, only this much is hashed: a model has gigabytes, which a checkpoint then replaces.
const BYTES_OF_A_WEIGHT: usize = 1 << 14;

/// A generator at one moment.
pub struct Snapshot {
    pub slot: u64,
    pub kind: Kind,
    pub device: Device,
    pub seed: u64,
    /// A digest; equal states draw equal numbers.
    pub state: String,
    /// Nothing was drawn since the last seeding.
    pub fresh: bool,
}

struct Tracked {
    number: usize,
    name: String,
    stream: String,
    state: String,
    /// How many seedings of the CPU's default generator had happened when this was last seen.
    global_seedings: usize,
}

#[derive(Clone)]
struct Seeding {
    seed: u64,
    by: Seeder,
    chain: Option<String>,
}

pub struct Recorder {
    events: Events,
    chains: Chains,
    interventions: HashMap<(String, Option<String>), Values>,
    tracked: HashMap<u64, Tracked>,
    generators: usize,
    drawing_threads: HashMap<usize, HashSet<ThreadId>>,
    occurrences: HashMap<(String, String), u64>,
    global_seedings: usize,
    last_global_seeding: Option<Seeding>,
    /// Who is credited with the next seeding.
    pub seeder: Seeder,
    /// Whether the values of draws are hashed.
    pub describes: bool,
    pub clock: Clock,
    main_thread: ThreadId,
}

impl Recorder {
    pub fn new(events: Events, language: Language, interventions: &[Intervention]) -> Self {
        let keyed = |it: &Intervention| ((it.stream.clone(), it.chain.clone()), it.values);
        Self {
            events,
            chains: Chains::new(language),
            interventions: interventions.iter().map(keyed).collect(),
            tracked: HashMap::new(),
            generators: 0,
            drawing_threads: HashMap::new(),
            occurrences: HashMap::new(),
            global_seedings: 0,
            last_global_seeding: None,
            seeder: Seeder::Renderer,
            describes: false,
            clock: Clock { loaded: now(), began: None },
            main_thread: std::thread::current().id(),
        }
    }

    pub fn intervenes(&self) -> bool {
        !self.interventions.is_empty()
    }

    pub fn chain(&mut self) -> String {
        self.chains.current(&self.events)
    }

    /// The renderer has tried to undo a flag.
    pub fn reset(&mut self, flag: &str) {
        let chain = &self.chain();
        if self.next_occurrence(flag, chain) == 0 {
            self.events.emit(&Event::Reset { flag, chain });
        }
    }

    /// Accounts for whatever happened to a generator since it was last seen.
    pub fn seen(&mut self, now: &Snapshot) {
        self.catch_up(now, "");
    }

    pub fn seeded(&mut self, before: &Snapshot, after: &Snapshot) {
        if self.tracked.contains_key(&before.slot) {
            self.seen(before);
        }
        let chain = match self.seeder {
            Seeder::Harness => None,
            Seeder::Renderer => Some(self.chains.current(&self.events)),
        };
        let seeding = Seeding { seed: after.seed, by: self.seeder, chain };
        if after.kind == Kind::Default && after.device == Device::Cpu {
            self.global_seedings += 1;
            self.last_global_seeding = Some(seeding.clone());
        }
        self.begin_stream(after, Some(seeding), "");
    }

    /// Records a draw, and returns the seed to redraw it from if the plan wants other values.
    pub fn drew(
        &mut self,
        before: &Snapshot,
        after: &Snapshot,
        op: &str,
        values: u64,
        noise: &[u8],
    ) -> Option<(u64, Pick)> {
        let chain = self.chains.current(&self.events);
        if before.kind == Kind::Stateless {
            // Each key is a generator of its own.
            self.tracked.remove(&before.slot);
        }
        self.catch_up(before, &chain);
        let tracked = self.tracked.get_mut(&before.slot)?;
        tracked.state.clone_from(&after.state);
        let stream = tracked.stream.clone();
        let thread = std::thread::current().id();
        let threads = self.drawing_threads.entry(tracked.number).or_default();
        if threads.insert(thread) && threads.len() == 2 {
            let message = &format!(
                "the order in which several threads draw from {} (try more --repeats)",
                tracked.name
            );
            self.events.emit(&Event::Untested { message });
        }
        let redraw = self.redraw(&stream, &chain, &before.state, values);
        if let Some(locator) = tap::locator() {
            locator.drew(&redraw.map_or(before.state.clone(), |(seed, _)| seed.to_string()));
        }
        if self.chains.makes_weights(&chain) {
            self.clock.loaded = now();
        } else {
            self.clock.began.get_or_insert_with(now);
        }
        self.events.emit(&Event::Draw {
            stream: &stream,
            chain: &chain,
            op,
            values,
            device: &device::name(before.device),
            state: &before.state,
            altered: redraw.is_some(),
            noise: self.hash_of(noise, &chain).as_deref(),
            aside: thread != self.main_thread,
        });
        redraw
    }

    /// SHA-256, because the agent must find the same with Python's standard library.
    fn hash_of(&self, noise: &[u8], chain: &str) -> Option<String> {
        let most = if self.chains.makes_weights(chain) { BYTES_OF_A_WEIGHT } else { usize::MAX };
        let hash = (!noise.is_empty()).then(|| Sha256::digest(&noise[..noise.len().min(most)]))?;
        Some(hash[..8].iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// Two generators exchanged states, so each one's stream goes on in the other's slot.
    pub fn swapped(&mut self, slot: u64, other_slot: u64) {
        if let [Some(one), Some(other)] = self.tracked.get_disjoint_mut([&slot, &other_slot]) {
            std::mem::swap(one, other);
        }
    }

    /// `place` tells apart generators that are first met at a draw, with no seeding to name them.
    fn catch_up(&mut self, now: &Snapshot, place: &str) {
        let mut known = self.tracked.get_mut(&now.slot);
        // A GPU's default generator cannot be wrapped, but `manual_seed` seeds it with the CPU's.
        let seeded_with_cpu = self.last_global_seeding.as_ref().filter(|seeding| {
            let missed = known.as_ref().is_none_or(|it| it.global_seedings < self.global_seedings);
            let gpu_default = now.kind == Kind::Default && now.device.is_cuda();
            gpu_default && missed && now.fresh && now.seed == seeding.seed
        });
        if let Some(known) = &mut known {
            known.global_seedings = self.global_seedings;
        }
        match (known, seeded_with_cpu) {
            (_, Some(seeding)) => self.begin_stream(now, Some(seeding.clone()), ""),
            (None, _) => {
                self.begin_stream(now, None, place);
                if !now.fresh {
                    self.events.emit(&Event::Gap { stream: &self.tracked[&now.slot].stream });
                }
            }
            (Some(known), _) if known.state == now.state => {}
            (Some(_), _) if now.fresh => {
                let unplaced = Seeding { seed: now.seed, by: Seeder::Renderer, chain: None };
                self.begin_stream(now, Some(unplaced), "");
            }
            (Some(known), _) => {
                known.state.clone_from(&now.state);
                self.events.emit(&Event::Gap { stream: &known.stream });
            }
        }
    }

    fn begin_stream(&mut self, now: &Snapshot, seeding: Option<Seeding>, place: &str) {
        let (number, name) = match self.tracked.remove(&now.slot) {
            Some(earlier) => (earlier.number, earlier.name),
            None => {
                self.generators += 1;
                (self.generators, generator_name(now))
            }
        };
        let place = match &seeding {
            Some(Seeding { chain: Some(chain), .. }) => format!("seeded at {chain}"),
            Some(Seeding { by: Seeder::Harness, .. }) => "seeded by the harness".to_owned(),
            Some(_) => "seeded".to_owned(),
            None => format!("met at {place}"),
        };
        let occurrence = self.next_occurrence(&name, &place).to_le_bytes();
        let stream = digest(&[name.as_bytes(), place.as_bytes(), &occurrence]);
        self.events.emit(&Event::Stream {
            id: &stream,
            generator: number,
            name: &name,
            state: &now.state,
            seed: (now.kind != Kind::Stateless).then_some(now.seed),
            by: seeding.as_ref().map(|seeding| seeding.by),
            chain: seeding.as_ref().and_then(|seeding| seeding.chain.as_deref()),
        });
        let (state, global_seedings) = (now.state.clone(), self.global_seedings);
        self.tracked.insert(now.slot, Tracked { number, name, stream, state, global_seedings });
    }

    fn redraw(&mut self, stream: &str, chain: &str, state: &str, size: u64) -> Option<(u64, Pick)> {
        let wanted = |chain| self.interventions.get(&(stream.to_owned(), chain)).copied();
        let values = wanted(Some(chain.to_owned())).or_else(|| wanted(None))?;
        let occurrence = self.next_occurrence(stream, chain);
        let salt = values.salt.to_le_bytes();
        let seed = match values.from {
            Basis::Key => {
                number(&[&salt, stream.as_bytes(), chain.as_bytes(), &occurrence.to_le_bytes()])
            }
            Basis::State => number(&[&salt, state.as_bytes()]),
        };
        let can_pick = size <= MOST_VALUES_IN_A_CHOICE
            && self.next_occurrence("picks", chain) < MOST_PICKS_IN_A_CHAIN;
        Some((seed, if can_pick { values.pick } else { Pick::Any }))
    }

    fn next_occurrence(&mut self, subject: &str, place: &str) -> u64 {
        let count = self.occurrences.entry((subject.to_owned(), place.to_owned())).or_default();
        *count += 1;
        *count - 1
    }
}

fn generator_name(generator: &Snapshot) -> String {
    let kind = match generator.kind {
        Kind::Default => "torch default",
        Kind::Explicit => "torch generator",
        Kind::Stateless => "torch stateless key",
    };
    format!("{kind} ({})", device::name(generator.device))
}

#[cfg(test)]
mod tests {
    //! CUDA's default generator is followed by its states alone, so these need no GPU.

    use serde_json::Value;

    use super::*;
    use crate::protocol::EVENTS_FILE;

    fn default_on(device: Device, seed: u64, offset: u64) -> Snapshot {
        Snapshot {
            slot: u64::from(device.is_cuda()),
            kind: Kind::Default,
            device,
            seed,
            state: format!("{seed}+{offset}"),
            fresh: offset == 0,
        }
    }

    fn gpu(seed: u64, offset: u64) -> Snapshot {
        default_on(Device::Cuda(0), seed, offset)
    }

    fn manual_seed(recorder: &mut Recorder, from: u64, to: u64) {
        recorder.seeded(&default_on(Device::Cpu, from, 0), &default_on(Device::Cpu, to, 0));
    }

    /// The GPU's events after it was first seen with seed 99.
    fn gpu_events(act: impl FnOnce(&mut Recorder)) -> Vec<Value> {
        let dir = tempfile::tempdir().unwrap();
        let events = Events::open(dir.path()).unwrap();
        let mut recorder = Recorder::new(events, Language::TorchScript, &[]);
        recorder.seen(&gpu(99, 0));
        act(&mut recorder);
        let text = std::fs::read_to_string(dir.path().join(EVENTS_FILE)).unwrap();
        let lines = text.lines().filter(|line| line.contains("cuda:0") || line.contains("gap"));
        lines.skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[test]
    fn gpu_default_is_credited_to_each_global_seeding_even_with_an_equal_seed() {
        let events = gpu_events(|recorder| {
            recorder.seeder = Seeder::Harness;
            manual_seed(recorder, 98, 42);
            recorder.seeder = Seeder::Renderer;
            recorder.seen(&gpu(42, 0));
            manual_seed(recorder, 42, 42);
            recorder.drew(&gpu(42, 0), &gpu(42, 4), "normal_", 64, &[]);
            recorder.drew(&gpu(42, 4), &gpu(42, 8), "normal_", 64, &[]);
        });
        assert_eq!(events.len(), 4);
        assert_eq!(events[0]["by"], "harness");
        assert_eq!(events[1]["by"], "renderer");
        assert!(events[1]["chain"].is_string());
        assert_eq!(events[2]["stream"], events[1]["id"]);
        assert_eq!(events[3]["stream"], events[1]["id"]);
    }

    #[test]
    fn gpu_default_seeded_alone_begins_a_stream_with_no_line() {
        let events = gpu_events(|recorder| {
            manual_seed(recorder, 98, 1234);
            recorder.drew(&gpu(7, 0), &gpu(7, 4), "normal_", 64, &[]);
        });
        assert_eq!(events[0]["seed"], 7);
        assert!(events[0]["chain"].is_null());
        assert_eq!(events[1]["stream"], events[0]["id"]);
    }

    #[test]
    fn a_generator_lent_to_the_gpu_default_keeps_its_own_stream_after_an_equal_global_seeding() {
        let own = Snapshot { slot: 2, kind: Kind::Explicit, ..gpu(42, 0) };
        let events = gpu_events(|recorder| {
            recorder.seeded(&own, &own);
            manual_seed(recorder, 98, 42);
            recorder.seen(&own);
            recorder.seen(&gpu(42, 0));
            recorder.swapped(2, 1);
            recorder.drew(&gpu(42, 0), &gpu(42, 4), "normal_", 64, &[]);
        });
        assert_eq!(events.len(), 3);
        assert_eq!(events[2]["stream"], events[0]["id"]);
    }

    #[test]
    fn generator_that_advanced_without_a_draw_is_a_gap() {
        let events = gpu_events(|recorder| recorder.seen(&gpu(99, 8)));
        assert_eq!(events.len(), 1);
        assert_eq!(events[0]["event"], "gap");
    }
}
