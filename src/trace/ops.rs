//! Compares two runs' records of every op, in memory that does not grow with them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::protocol::{Match, OpCall};

const RECORD_BYTES: u64 = 24;

/// How many ops of one run are looked for in the other at a time.
const CHUNK: usize = 1 << 18;

/// The first op at which two runs differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Divergence {
    pub suspect: OpCall,
    /// Its place among the first run's ops, from 0, and how many those are.
    pub index: u64,
    pub total: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct Record {
    /// Digests of the op's name and of its inputs.
    call: (u64, u64),
    outputs: u64,
}

/// Reads the next record. A process that was killed may leave half of its last one.
fn next(file: &mut impl Read) -> io::Result<Option<Record>> {
    let mut words = [[0; 8]; 3];
    match file.read_exact(words.as_flattened_mut()) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        other => other?,
    }
    let [op, inputs, outputs] = words.map(u64::from_le_bytes);
    Ok(Some(Record { call: (op, inputs), outputs }))
}

impl Divergence {
    /// Compares two folders that have a file for each process. An op that is to blame wins over a
    /// parting that no op explains, since one rank's race reaches the others from outside.
    pub fn between(one: &Path, other: &Path) -> io::Result<Option<Self>> {
        let mut found = Vec::new();
        for entry in one.read_dir().into_iter().flatten() {
            let (path, name) = entry.map(|it| (it.path(), it.file_name()))?;
            let Ok(theirs) = File::open(other.join(&name)) else { continue };
            let (ours, total) = (File::open(&path)?, path.metadata()?.len() / RECORD_BYTES);
            let first = first(BufReader::new(ours), BufReader::new(theirs), CHUNK)?;
            found.extend(first.map(|(index, op, by)| {
                let process = name.to_string_lossy().into_owned();
                Self { suspect: OpCall { process, op, by }, index, total }
            }));
        }
        let rank = |it: &Self| {
            (matches!(it.suspect.by, Match::Index(_)), it.index, it.suspect.process.clone())
        };
        Ok(found.into_iter().min_by_key(rank))
    }
}

/// The first op of `ours` that `theirs` called with the same inputs and got other outputs from.
/// Failing that, the op at which the two part.
fn first<R: Read + Seek>(
    mut ours: R,
    mut theirs: R,
    chunk: usize,
) -> io::Result<Option<(u64, u64, Match)>> {
    let mut shared = 0;
    let parting = loop {
        match (next(&mut ours)?, next(&mut theirs)?) {
            (Some(a), Some(b)) if a == b => shared += 1,
            (Some(a), Some(b)) if a.call == b.call => {
                return Ok(Some((shared, a.call.0, Match::Inputs(a.call.1))));
            }
            (Some(a), Some(_)) => break a.call.0,
            _ => return Ok(None),
        }
    };

    // One run may have ops that the other lacks, so from here on they are paired by their inputs.
    let start = SeekFrom::Start(shared * RECORD_BYTES);
    ours.seek(start)?;
    let mut index = shared;
    loop {
        let mut calls = HashMap::new();
        while let Some(record) = if calls.len() < chunk { next(&mut ours)? } else { None } {
            calls.entry(record.call).or_insert((index, record.outputs));
            index += 1;
        }
        if calls.is_empty() {
            return Ok(Some((shared, parting, Match::Index(shared))));
        }
        theirs.seek(start)?;
        let mut earliest = None;
        while let Some(Record { call, outputs }) = next(&mut theirs)? {
            let unequal = calls.get(&call).filter(|ours| ours.1 != outputs);
            earliest = earliest.into_iter().chain(unequal.map(|ours| (ours.0, call))).min();
        }
        if let Some((index, (op, inputs))) = earliest {
            return Ok(Some((index, op, Match::Inputs(inputs))));
        }
    }
}

#[cfg(test)]
#[path = "../../tests/unit/trace/ops.rs"]
mod tests;
