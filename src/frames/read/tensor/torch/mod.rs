//! `torch.save`: a pickle that names storages, and the bytes of each storage.

mod objects;
mod types;

use std::collections::HashMap;
use std::io::{BufReader, Seek};

use self::objects::Search;
use self::types::Storage;
use super::super::flaw::{Decoded, Flaw, flaw};
use super::Contents;
use super::archive::Archive;
use super::pickle::Pickle;
use super::store::{Scratch, Span};

pub fn read_zip(folder: &str, archive: &mut Archive) -> Decoded<Contents> {
    let name = |rest: &str| format!("{folder}/{rest}");
    if archive.has(&name("constants.pkl")) {
        return Err(flaw!(
            "it is a TorchScript model; probe it with `seedprobe check`, or save its state_dict"
        ));
    }
    let pickle = Pickle::read(&mut BufReader::new(archive.member(&name("data.pkl"))?.reader()))?;
    let is_big_endian =
        archive.has(&name("byteorder")) && *archive.member(&name("byteorder"))?.bytes()? == *b"big";
    let mut spans = HashMap::new();
    for key in Storage::all_in(&pickle).into_keys() {
        spans.insert(key, archive.member(&name(&format!("data/{key}")))?);
    }
    Search::run(&pickle, &spans, is_big_endian, &mut archive.scratch)
}

/// Five pickles, of which the fourth is the object and the fifth lists the storages that follow.
pub fn read_old(file: &Span) -> Decoded<Contents> {
    let mut input = BufReader::new(file.reader());
    for _ in 0..3 {
        Pickle::read(&mut input)?;
    }
    let (pickle, order) = (Pickle::read(&mut input)?, Pickle::read(&mut input)?);
    let (storages, mut spans) = (Storage::all_in(&pickle), HashMap::new());
    let mut rest = file.after(input.stream_position()?)?;
    for &key in order.items(order.root).unwrap_or_default() {
        let storage = order.text(key).and_then(|key| storages.get(key));
        let storage = storage.ok_or_else(|| flaw!("its list of storages is damaged"))?;
        let mut count = [0; 8];
        rest.read_at(&mut count, 0)?;
        let length = u64::from_le_bytes(count).saturating_mul(storage.encoding()?.size() as u64);
        spans.insert(storage.key, rest.part(8, length)?);
        rest = rest.after(8 + length)?;
    }
    if rest.length > 0 {
        return Err(Flaw::joined());
    }
    Search::run(&pickle, &spans, false, &mut Scratch::default())
}
