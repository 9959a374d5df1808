//! Folds events into a trace.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::io::{self, BufRead};

use super::{Draw, Source, SourceKey, Stream, Trace};
use crate::protocol::{Chain, DrawEvent, Environment, Event, Fate, Id, Role};

impl Trace {
    /// Reads a trace. A line that makes no sense damages it, and then it never passes.
    pub fn read(events: impl BufRead) -> io::Result<Self> {
        let mut trace = Self::default();
        trace.read_more(events)?;
        trace.settle_weights();
        Ok(trace)
    }

    pub fn read_more(&mut self, events: impl BufRead) -> io::Result<()> {
        for line in events.split(b'\n') {
            let added = parse(&line?).ok().and_then(|event| self.add(event));
            self.damaged |= added.is_none();
            self.lines += 1;
        }
        Ok(())
    }

    /// A source is weights once every one of its draws has ended in a parameter.
    fn settle_weights(&mut self) {
        for source in self.sources.iter_mut().filter(|it| it.adopted >= it.draws) {
            source.role = Role::Weights;
        }
        for draw in self.draws.iter_mut().filter(|it| self.sources[it.source].role == Role::Weights)
        {
            draw.noise = draw.head.unwrap_or(draw.noise);
        }
    }

    fn source_mut(&mut self, stream: Id, chain: Id) -> Option<&mut Source> {
        self.sources.get_mut(*self.source_index.get(&SourceKey { stream, chain })?)
    }

    /// Adds an event. None if it contradicts the earlier ones.
    fn add(&mut self, event: Event) -> Option<()> {
        match event {
            Event::Hello { protocol, recorder } => {
                self.recorder = Some((protocol, recorder));
                self.unfinished += 1;
            }
            Event::Environment(environment) => self.add_environment(environment),
            Event::Ran { op } => drop(self.noted_ops.insert(op)),
            Event::Rank { process, rank } => drop(self.ranks.insert(process, rank)),
            Event::Read(read) => self.reads.push(read),
            Event::Consulted { path } => drop(self.consulted.insert(path)),
            Event::Appended { path } => drop(self.appended.insert(path)),
            Event::Optional { path } => drop(self.optional_files.insert(path)),
            Event::Missed { path } => self.missed_files.push((path, self.draws.len() as u64)),
            Event::Withheld { path } => self.withheld.extend(path),
            Event::Allocated { chain } => {
                self.chain(chain)?;
                self.allocations.entry(chain).or_insert(self.calls);
            }
            Event::Wrote { name, path } => {
                self.writes.push((name, self.draws.len()));
                self.written.extend(path);
            }
            Event::Unseen { what, name, drew, lacks_agent } => {
                self.seen_to_draw.extend(name.clone().filter(|_| drew));
                self.has_python_without_agent |= lacks_agent;
                self.unseen.insert(what, name);
            }
            Event::Process { pid, program } => self.recorders.push((pid, program)),
            Event::Program { path, name } => self.programs.push((path, name)),
            Event::Parameter { stream, chain, fate } => {
                let source = self.source_mut(stream, chain)?;
                source.adopted += u64::from(fate == Fate::Adopted);
                source.fates.insert(fate);
            }
            Event::Choice { stream, chain, points, banded } => {
                let middle = self.source_mut(stream, chain)?.middle.get_or_insert_default();
                middle.points.extend(points.into_iter().filter(|&it| it < 100));
                middle.banded |= banded;
            }
            Event::Order(order) => self.set_orders.push(order),
            Event::Reorders { hash_seeds } => self.reordering_seeds.extend(hash_seeds),
            Event::Shared { chain } => self.shared_draws.push(chain),
            Event::Raised { chain } => self.raised = Some(chain),
            Event::Workers { count } => self.workers = count,
            Event::Overlap {} => self.has_overlap = true,
            Event::Seeds { inputs, unvaried, values } => {
                self.seed_values = values;
                (self.seed_inputs, self.unvaried_nodes) = (inputs, unvaried);
            }
            Event::Overwrote(write) => self.input_writes.push(write),
            Event::Encoded(encoding) => self.encodings.push(encoding),
            Event::Optimiser {} => self.trains = true,
            Event::Time { chain } => {
                self.reads_time = true;
                self.clock_readings.extend(chain);
            }
            Event::Timed(seeding) => self.timed_seedings.push(seeding),
            Event::Renamed { old, new } => self.renamed.push((old, new)),
            Event::Untried { what, name } => drop(self.untried.insert(what, name)),
            Event::Abandoned { name } => drop(self.abandoned.insert(name)),
            Event::Call { .. } => self.calls += 1,
            Event::Chain(chain) => drop(self.chains.insert(chain.id, chain)),
            Event::Stream(stream) => self.add_stream(stream)?,
            Event::Renewed { stream, state } => {
                self.streams[*self.stream_index.get(&stream)?].state = state;
            }
            Event::Unrewindable {} => self.is_unrewindable = true,
            Event::Kept(kept) => self.kept.push(kept),
            Event::Draw(draw) => self.add_draw(draw)?,
            Event::Gap { stream } => self.gaps.push(self.stream(stream)?.id),
            Event::Reset { flag, chain } => self.resets.push((flag, chain)),
            Event::Op(op) => self.op = Some(op),
            Event::Clock(one) => self.clock = Some(self.clock.map_or(one, |it| it.join(one))),
            Event::Untested { message } => self.untested.push(message),
            Event::Refused { message } => self.refusal = Some(message),
            Event::End { seconds, lines } => {
                self.damaged |= self.lines < lines;
                self.seconds = Some(self.seconds.unwrap_or(0.0) + seconds);
                self.unfinished = self.unfinished.saturating_sub(1);
            }
        }
        Some(())
    }

    fn add_stream(&mut self, stream: Stream) -> Option<()> {
        let Entry::Vacant(index) = self.stream_index.entry(stream.id) else { return None };
        index.insert(self.streams.len());
        // Each process counts its own generators, and the hash seed is not one of them.
        let next = self.generators.len() as u64 + 1;
        let generator = match stream.id {
            Id::HASH_SEED => 0,
            _ => *self.generators.entry((stream.process, stream.generator)).or_insert(next),
        };
        let (position, call) = (self.draws.len() as u64, self.calls);
        self.streams.push(Stream { generator, position, call, ..stream });
        Some(())
    }

    fn add_draw(&mut self, draw: DrawEvent) -> Option<()> {
        let DrawEvent { stream, chain, values, state, altered, head, aside, .. } = draw;
        self.stream(stream)?;
        let noise = draw.noise.unwrap_or_else(|| state.with(&draw.op));
        let key = SourceKey { stream, chain };
        let &Chain { role, at_import, .. } = self.chain(chain)?;
        let index = *self.source_index.entry(key).or_insert(self.sources.len());
        if index == self.sources.len() {
            let (op, device, position) = (draw.op, draw.device, self.draws.len() as u64);
            let first = Source { key, op, device, role, state, position, ..Source::default() };
            self.sources.push(Source { fewest: values, altered, at_import, ..first });
        }
        let source = &mut self.sources[index];
        let occurrence = source.draws;
        source.draws += 1;
        source.values = source.values.saturating_add(values);
        source.fewest = source.fewest.min(values);
        source.call = self.calls;
        source.altered &= altered;
        self.draws.push(Draw { source: index, values, noise, state, occurrence, head, aside });
        Some(())
    }

    /// Keeps the process that says most about the render, in whichever order they end, and the
    /// packages of all.
    fn add_environment(&mut self, mut one: Environment) {
        if let Some(mut other) = self.environment.take() {
            let weight = |it: &Environment| {
                let rank = (it.device != "cpu", it.torch.is_some(), !it.child);
                (rank, Reverse(it.device.clone()), it.threads, it.settings.clone())
            };
            if weight(&one) < weight(&other) {
                std::mem::swap(&mut one, &mut other);
            }
            other.packages.append(&mut one.packages);
            one.packages = other.packages;
            one.modules.append(&mut other.modules);
            one.package_files.append(&mut other.package_files);
        }
        self.environment = Some(one);
    }
}

/// An event. serde buffers a line to find its tag, which draws, by far the most lines, are spared.
fn parse(line: &[u8]) -> serde_json::Result<Event> {
    if line.starts_with(br#"{"event": "draw","#) || line.starts_with(br#"{"event":"draw","#) {
        return serde_json::from_slice(line).map(Event::Draw);
    }
    serde_json::from_slice(line)
}

#[cfg(test)]
#[path = "../../tests/unit/trace/read.rs"]
mod tests;
