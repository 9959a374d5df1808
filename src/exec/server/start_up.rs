//! The record of a server's start-up, which each of its trials begins with.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::base::{OnFile, Result};
use crate::protocol::{Event, Id, Stream};

#[derive(Default)]
pub struct StartUp {
    events: Vec<u8>,
    unseeded: Vec<Stream>,
}

impl StartUp {
    /// Reads the events in `path`. Workers that load alike begin the same streams, and the first
    /// stands for all.
    pub fn read(path: &Path) -> Result<Self> {
        let all = if path.exists() { fs::read(path).on_file("read", path)? } else { Vec::new() };
        let (mut record, mut streams) = (Self::default(), HashSet::new());
        for line in all.split_inclusive(|&it| it == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Event::Clock(_) | Event::End { .. } | Event::Hello { .. }) => continue,
                Ok(Event::Stream(stream)) if !streams.insert(stream.id) => continue,
                Ok(Event::Stream(it)) if it.entropy && it.id != Id::HASH_SEED => {
                    record.unseeded.push(it)
                }
                _ => {}
            }
            record.events.extend(line);
        }
        Ok(record)
    }

    pub fn add(&mut self, event: &Value) {
        self.events.extend(format!("{event}\n").bytes());
    }

    /// The events for a trial after `earlier` others. An origin is told by comparing states, so an
    /// unseeded stream gets another in each, as it would in a new process.
    pub fn events_for(&self, earlier: usize) -> Vec<u8> {
        let renewed = self.unseeded.iter().filter(|_| earlier > 0).map(|Stream { id, state, .. }| {
            let event = json!({"event": "renewed", "stream": id, "state": state.with(&earlier.to_string())});
            format!("{event}\n")
        });
        [&self.events, renewed.collect::<String>().as_bytes()].concat()
    }
}
