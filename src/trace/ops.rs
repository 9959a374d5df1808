//! Compares two runs' records of every op, in memory that does not grow with them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use serde::Serialize;

const RECORD_BYTES: usize = 24;

/// How many ops of one run are looked for in the other at a time.
const CHUNK: usize = 1 << 18;

/// One call of an op in one process, as a recorder can find it again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Suspect {
    pub process: String,
    /// A digest of its name.
    pub op: u64,
    pub by: Match,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Match {
    /// The digest of the inputs, which gave different outputs.
    Inputs(u64),
    /// Its place among the ops. There the runs part, though every earlier op agreed.
    Index(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Divergence {
    pub suspect: Suspect,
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

struct Records<R>(R);

impl<R: Read + Seek> Records<R> {
    /// A process that was killed may leave half of its last record.
    fn next(&mut self) -> io::Result<Option<Record>> {
        let mut words = [[0; 8]; 3];
        match self.0.read_exact(words.as_flattened_mut()) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            other => other?,
        }
        let [op, inputs, outputs] = words.map(u64::from_le_bytes);
        Ok(Some(Record { call: (op, inputs), outputs }))
    }

    fn go_to(&mut self, index: u64) -> io::Result<()> {
        self.0.seek(SeekFrom::Start(index * RECORD_BYTES as u64)).map(drop)
    }
}

impl Divergence {
    /// Each folder has a file for each process. An op that is to blame wins over a parting that
    /// no op explains, since one rank's race reaches the others from outside.
    pub fn between(one: &Path, other: &Path) -> io::Result<Option<Self>> {
        let mut found = Vec::new();
        for entry in one.read_dir().into_iter().flatten() {
            let (path, name) = entry.map(|it| (it.path(), it.file_name()))?;
            let Ok(theirs) = File::open(other.join(&name)) else { continue };
            let (ours, total) = (File::open(&path)?, path.metadata()?.len() / RECORD_BYTES as u64);
            let first = first(BufReader::new(ours), BufReader::new(theirs), CHUNK)?;
            found.extend(first.map(|(index, op, by)| {
                let process = name.to_string_lossy().into_owned();
                Self { suspect: Suspect { process, op, by }, index, total }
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
    ours: R,
    theirs: R,
    chunk: usize,
) -> io::Result<Option<(u64, u64, Match)>> {
    let (mut ours, mut theirs) = (Records(ours), Records(theirs));
    let mut shared = 0;
    let parting = loop {
        match (ours.next()?, theirs.next()?) {
            (Some(a), Some(b)) if a == b => shared += 1,
            (Some(a), Some(b)) if a.call == b.call => {
                return Ok(Some((shared, a.call.0, Match::Inputs(a.call.1))));
            }
            (Some(a), Some(_)) => break a.call.0,
            _ => return Ok(None),
        }
    };

    // One run may have ops that the other lacks, so from here on they are paired by their inputs.
    ours.go_to(shared)?;
    let mut index = shared;
    loop {
        let mut calls = HashMap::new();
        while let Some(record) = if calls.len() < chunk { ours.next()? } else { None } {
            calls.entry(record.call).or_insert((index, record.outputs));
            index += 1;
        }
        if calls.is_empty() {
            return Ok(Some((shared, parting, Match::Index(shared))));
        }
        theirs.go_to(shared)?;
        let mut earliest = None;
        while let Some(Record { call, outputs }) = theirs.next()? {
            let unequal = calls.get(&call).filter(|ours| ours.1 != outputs);
            earliest = earliest.into_iter().chain(unequal.map(|ours| (ours.0, call))).min();
        }
        if let Some((index, (op, inputs))) = earliest {
            return Ok(Some((index, op, Match::Inputs(inputs))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(ours: &[[u64; 3]], theirs: &[[u64; 3]]) -> Option<(u64, u64, Match)> {
        let file = |records: &[[u64; 3]]| {
            let whole = records.as_flattened().iter().flat_map(|word| word.to_le_bytes());
            io::Cursor::new(Vec::from_iter(whole.chain([7; 5])))
        };
        let answers = [1, 2, 100].map(|chunk| first(file(ours), file(theirs), chunk).unwrap());
        assert!(answers.iter().all(|it| *it == answers[0]), "{answers:?}");
        answers[0]
    }

    #[test]
    fn the_first_op_with_equal_inputs_and_unequal_outputs_is_blamed() {
        let ours = [[1, 1, 1], [2, 2, 2], [3, 3, 3]];
        assert_eq!(
            compare(&ours, &[[1, 1, 1], [2, 2, 9], [3, 3, 8]]),
            Some((1, 2, Match::Inputs(2)))
        );
        assert_eq!(compare(&ours, &ours[..2]), None);
    }

    #[test]
    fn ops_that_only_one_run_has_hide_nothing() {
        let short = [[1, 1, 1], [2, 2, 2], [3, 3, 3], [4, 4, 4]];
        let long = [[1, 1, 1], [7, 7, 7], [8, 8, 8], [2, 2, 2], [3, 3, 9], [4, 4, 5]];
        assert_eq!(compare(&short, &long), Some((2, 3, Match::Inputs(3))));
        assert_eq!(compare(&long, &short), Some((4, 3, Match::Inputs(3))));
    }

    #[test]
    fn values_from_outside_are_met_where_they_enter() {
        let found = compare(&[[1, 1, 1], [2, 2, 2], [3, 3, 3]], &[[1, 1, 1], [2, 5, 6], [3, 7, 8]]);
        assert_eq!(found, Some((1, 2, Match::Index(1))));
    }
}
