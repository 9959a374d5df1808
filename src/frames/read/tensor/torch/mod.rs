//! `torch.save`: a pickle that names storages, and the bytes of each storage.

mod objects;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};

use self::objects::TensorSearch;
use super::pickle::{Node, NodeId, Pickle};
use super::{Archive, Encoding, ReadError, ReadResult, ScratchFile, Span, TensorFile};

pub fn read_zip(folder: &str, archive: &mut Archive) -> ReadResult<TensorFile> {
    let name = |rest: &str| format!("{folder}/{rest}");
    ensure!(
        !archive.has(&name("constants.pkl")),
        "it is a TorchScript model; probe it with `seedprobe check`, or save its state_dict"
    );
    let pickle = Pickle::read(&mut BufReader::new(archive.member(&name("data.pkl"))?))?;
    let is_big_endian =
        archive.has(&name("byteorder")) && *archive.member(&name("byteorder"))?.bytes()? == *b"big";
    let mut spans = HashMap::new();
    for key in Storage::all_in(&pickle).into_keys() {
        spans.insert(key, archive.member(&name(&format!("data/{key}")))?);
    }
    TensorSearch::run(&pickle, &spans, is_big_endian, &mut archive.scratch)
}

/// Reads what `pickle.dump` wrote.
pub fn read_pickle(file: Span) -> ReadResult<TensorFile> {
    let mut input = BufReader::new(file);
    let pickle = Pickle::read(&mut input)?;
    ensure!(input.fill_buf()?.is_empty(), ReadError::joined());
    TensorSearch::run(&pickle, &HashMap::new(), false, &mut ScratchFile::default())
}

pub fn read_old(file: File) -> ReadResult<TensorFile> {
    read_old_span(Span::whole(file)?)
}

/// Reads the format before torch 1.6: five pickles, of which the fourth is the object and the fifth
/// lists the storages that follow. A plain pickle holds each storage as such a file.
fn read_old_span(file: Span) -> ReadResult<TensorFile> {
    let mut input = BufReader::new(file.clone());
    for _ in 0..3 {
        Pickle::read(&mut input)?;
    }
    let (pickle, order) = (Pickle::read(&mut input)?, Pickle::read(&mut input)?);
    let (storages, mut spans) = (Storage::all_in(&pickle), HashMap::new());
    let unread = input.get_ref().length + input.buffer().len() as u64;
    let mut rest = file.after(file.length - unread)?;
    for &key in order.items(order.root).unwrap_or_default() {
        let storage = order.text(key).and_then(|key| storages.get(key));
        let storage = storage.ok_or_else(|| error!("its list of storages is damaged"))?;
        let mut count = [0; 8];
        rest.read_at(&mut count, 0)?;
        let size = encoding(storage.class)?.size();
        let length = u64::from_le_bytes(count).saturating_mul(size as u64);
        spans.insert(storage.key, rest.part(8, length)?);
        rest = rest.after(8 + length)?;
    }
    ensure!(rest.length == 0, ReadError::joined());
    TensorSearch::run(&pickle, &spans, false, &mut ScratchFile::default())
}

/// A block of values that the pickle refers to by its key.
struct Storage<'a> {
    key: &'a str,
    class: &'a str,
}

impl<'a> Storage<'a> {
    /// The storage that a node refers to as `("storage", class, key, device, length)`, if it does.
    fn at(pickle: &'a Pickle, id: NodeId) -> Option<Self> {
        let Node::Persistent(reference) = pickle.nodes[id] else { return None };
        let &[kind, class, key, ..] = pickle.items(reference)? else { return None };
        let storage = Self { key: pickle.text(key)?, class: pickle.text(class)? };
        (pickle.text(kind)? == "storage").then_some(storage)
    }

    fn all_in(pickle: &'a Pickle) -> BTreeMap<&'a str, Self> {
        let storages = (0..pickle.nodes.len()).filter_map(|id| Self::at(pickle, id));
        storages.map(|storage| (storage.key, storage)).collect()
    }
}

/// The encoding that a class of storage names, or a dtype that is too new to have a class.
fn encoding(global: &str) -> ReadResult<Encoding> {
    let name = match global.rsplit('.').next().unwrap_or(global) {
        "BoolStorage" => "bool",
        "ByteStorage" | "UntypedStorage" => "u8",
        "CharStorage" => "i8",
        "ShortStorage" => "i16",
        "IntStorage" => "i32",
        "LongStorage" => "i64",
        "HalfStorage" => "f16",
        "BFloat16Storage" => "bf16",
        "FloatStorage" => "f32",
        "DoubleStorage" => "f64",
        "ComplexFloatStorage" => "c64",
        "ComplexDoubleStorage" => "c128",
        "complex32" => "c32",
        "uint16" => "u16",
        "uint32" => "u32",
        "uint64" => "u64",
        "float8_e4m3fn" => "f8e4m3",
        "float8_e5m2" => "f8e5m2",
        "float8_e4m3fnuz" => "f8e4m3fnuz",
        "float8_e5m2fnuz" => "f8e5m2fnuz",
        "float8_e8m0fnu" => "f8e8m0",
        "float4_e2m1fn_x2" => "f4",
        _ => "",
    };
    Encoding::named(name).ok_or_else(|| error!("the type {global} is not supported"))
}
