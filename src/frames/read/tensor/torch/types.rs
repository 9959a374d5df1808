//! How a pickle from torch refers to a storage, and names the type of its values.

use std::collections::BTreeMap;

use super::super::super::flaw::{Decoded, flaw};
use super::super::pickle::{Id, Node, Pickle};
use super::super::view::Encoding;

pub struct Storage<'a> {
    pub key: &'a str,
    class: &'a str,
}

impl<'a> Storage<'a> {
    /// From `("storage", class, key, device, length)`.
    pub fn at(pickle: &'a Pickle, id: Id) -> Option<Self> {
        let Node::Persistent(reference) = pickle.nodes[id] else { return None };
        let &[kind, class, key, ..] = pickle.items(reference)? else { return None };
        let storage = Self { key: pickle.text(key)?, class: pickle.text(class)? };
        (pickle.text(kind)? == "storage").then_some(storage)
    }

    pub fn all_in(pickle: &'a Pickle) -> BTreeMap<&'a str, Self> {
        let storages = (0..pickle.nodes.len()).filter_map(|id| Self::at(pickle, id));
        storages.map(|storage| (storage.key, storage)).collect()
    }

    pub fn encoding(&self) -> Decoded<Encoding> {
        encoding(self.class)
    }
}

/// Of a class of storage, or of a dtype that is too new to have one.
pub fn encoding(global: &str) -> Decoded<Encoding> {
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
        _ => "",
    };
    Encoding::named(name).ok_or_else(|| flaw!("the type {global} is not supported"))
}
