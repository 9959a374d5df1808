//! Folds events into a trace.

use std::cmp::Reverse;
use std::io::{self, BufRead};

use super::event::Event;
use super::{Draw, Environment, Fate, Id, Role, Source, SourceKey, Stream, Trace};

impl Trace {
    /// A line that makes no sense marks the trace as damaged, and a damaged trace never passes.
    pub fn read(events: impl BufRead) -> io::Result<Self> {
        let mut trace = Self::default();
        trace.read_more(events)?;
        trace.settle_weights();
        Ok(trace)
    }

    pub fn read_more(&mut self, events: impl BufRead) -> io::Result<()> {
        for line in events.split(b'\n') {
            let added = serde_json::from_slice(&line?).ok().and_then(|event| self.add(event));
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

    fn add(&mut self, event: Event) -> Option<()> {
        match event {
            Event::Hello { protocol, recorder } => {
                self.recorder = Some((protocol, recorder));
                self.unfinished += 1;
            }
            Event::Environment(environment) => self.add_environment(environment),
            Event::Rank { process, rank } => drop(self.ranks.insert(process, rank)),
            Event::Read(read) => self.reads.push(read),
            Event::Unseen { what, name } => drop(self.unseen.insert(what, name)),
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
            Event::Shared { chain } => self.shared_draws.push(chain),
            Event::Optimiser {} => self.trains = true,
            Event::Time {} => self.reads_time = true,
            Event::Abandoned { name } => drop(self.abandoned.insert(name)),
            Event::Call {} => self.calls += 1,
            Event::Chain(chain) => drop(self.chains.insert(chain.id, chain)),
            Event::Stream { id, generator, name, state, seed, by, chain, process, entropy } => {
                if self.stream_index.contains_key(&id) {
                    return None;
                }
                self.stream_index.insert(id, self.streams.len());
                let (position, call) = (self.draws.len() as u64, self.calls);
                // Each process counts its own generators, and the hash seed is not one of them.
                let next = self.generators.len() as u64 + 1;
                let generator = if id == Id::HASH_SEED {
                    0
                } else {
                    *self.generators.entry((process, generator)).or_insert(next)
                };
                let stream = Stream {
                    id,
                    generator,
                    name,
                    state,
                    seed,
                    by,
                    chain,
                    process,
                    entropy,
                    position,
                    call,
                };
                self.streams.push(stream);
            }
            Event::Draw {
                stream,
                chain,
                op,
                values,
                device,
                state,
                altered,
                noise,
                head,
                aside,
            } => {
                self.stream(stream)?;
                let noise = noise.unwrap_or_else(|| state.with(&op));
                let role = self.chains.get(&chain)?.role;
                let key = SourceKey { stream, chain };
                let index = *self.source_index.entry(key).or_insert(self.sources.len());
                if index == self.sources.len() {
                    self.sources.push(Source {
                        key,
                        op,
                        device,
                        role,
                        draws: 0,
                        values: 0,
                        fewest: values,
                        state,
                        position: self.draws.len() as u64,
                        call: self.calls,
                        altered,
                        fates: Default::default(),
                        middle: None,
                        adopted: 0,
                    });
                }
                let source = &mut self.sources[index];
                source.draws += 1;
                source.values = source.values.saturating_add(values);
                source.fewest = source.fewest.min(values);
                source.call = self.calls;
                source.altered &= altered;
                self.draws.push(Draw { source: index, values, noise, head, aside });
            }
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
        }
        self.environment = Some(one);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::damage;
    use crate::trace::Origins;

    const EVENTS: &str = r#"{"event":"stream","id":"a","generator":1,"name":"g","state":"1"}
{"event":"chain","id":"c","role":"noise","sites":[]}
{"event":"draw","stream":"a","chain":"c","op":"normal_","values":300,"device":"cpu","state":"1","altered":false}
{"event":"draw","stream":"a","chain":"c","op":"normal_","values":1,"device":"cpu","state":"2","altered":false}
{"event":"end","seconds":0.5}"#;

    #[test]
    fn draws_from_one_place_fold_into_one_source() {
        let trace = Trace::read(EVENTS.as_bytes()).unwrap();
        assert!(trace.is_whole());
        let [source] = &trace.sources[..] else { panic!("{:?}", trace.sources) };
        assert_eq!((source.draws, source.values, source.fewest), (2, 301, 1));
    }

    #[test]
    fn a_trace_cut_anywhere_is_not_whole() {
        for length in 0..EVENTS.len() {
            assert!(!Trace::read(&EVENTS.as_bytes()[..length]).unwrap().is_whole(), "{length}");
        }
    }

    #[test]
    fn a_draw_from_an_unknown_stream_damages_the_trace() {
        let without_stream = EVENTS.split_once('\n').unwrap().1;
        assert!(!Trace::read(without_stream.as_bytes()).unwrap().is_whole());
    }

    const STORED: &[u8] = include_bytes!("../../tests/fixtures/stored/events-1.jsonl");

    /// All that a pass rests on.
    fn counts(trace: &Trace) -> [usize; 5] {
        let Trace { streams, draws, gaps, unseen, reads, .. } = trace;
        [streams.len(), draws.len(), gaps.len(), unseen.len(), reads.len()]
    }

    proptest! {
        #![proptest_config(damage::seeded())]

        #[test]
        fn a_record_that_has_lost_an_event_is_not_whole(bytes in damage::losses(STORED.into())) {
            let (trace, whole) = (Trace::read(&*bytes).unwrap(), Trace::read(STORED).unwrap());
            prop_assert!(whole.is_whole());
            prop_assert!(!trace.is_whole() || counts(&trace) == counts(&whole));
        }

        #[test]
        fn whatever_is_read_can_be_compared(bytes in damage::any_of(STORED.into())) {
            let trace = Trace::read(&*bytes).unwrap();
            let origins = Origins::compare(&[&trace, &trace], &Trace::read(STORED).unwrap());
            for source in &trace.sources {
                prop_assert!(origins.get(trace.stream_of(source).id).is_some());
                prop_assert_eq!(trace.chain_of(source).id, source.key.chain);
            }
        }
    }
}
