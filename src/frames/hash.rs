//! A frame's hash, which `docs/frames.md` defines.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;
use std::io::{self, BufRead, Read};

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::frame::{Form, Frame};

/// Stored hashes stay valid for as long as this does not change.
pub const HASH_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameHash(pub blake3::Hash);

impl fmt::Display for FrameHash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0.to_hex())
    }
}

impl Serialize for FrameHash {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FrameHash {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let hash = blake3::Hash::from_hex(String::deserialize(from)?);
        hash.map(Self).map_err(|_| serde::de::Error::custom("a hash is 64 hexadecimal digits"))
    }
}

impl JsonSchema for FrameHash {
    fn schema_name() -> Cow<'static, str> {
        "FrameHash".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9a-f]{64}$"})
    }
}

fn header(form: &Form) -> String {
    format!("frame {HASH_VERSION} {form}\n")
}

impl Frame {
    pub fn hash(&self) -> FrameHash {
        let mut hasher = blake3::Hasher::new();
        FrameHash(hasher.update(header(&self.form).as_bytes()).update(&self.bytes).finalize())
    }

    /// Writes just what is hashed.
    pub fn write_to(&self, mut file: impl io::Write) -> io::Result<()> {
        file.write_all(header(&self.form).as_bytes())?;
        file.write_all(&self.bytes)
    }

    /// None unless `file` has what `write_to` wrote for a frame of this hash.
    pub fn read_from(mut file: impl io::BufRead, hash: FrameHash) -> Option<Self> {
        let mut line = String::new();
        file.by_ref().take(1024).read_line(&mut line).ok()?;
        let (type_name, shape) = line.trim_end().splitn(3, ' ').nth(2)?.split_once(' ')?;
        let sizes = shape.split('x').filter(|_| shape != "scalar").map(|size| size.parse().ok());
        let form = Form::named(type_name, sizes.collect::<Option<_>>()?)?;
        let length = form.shape.iter().product::<usize>().checked_mul(form.scalar.size())?;
        let mut bytes = Vec::new();
        file.take(length as u64).read_to_end(&mut bytes).ok()?;
        Some(Self { form, bytes }).filter(|it| it.bytes.len() == length && it.hash() == hash)
    }
}

/// Hashes `length` bytes of values on every core, without holding them all. `read` fills a buffer
/// from an offset into the values.
pub fn in_pieces(
    form: &Form,
    length: u64,
    read: impl Fn(&mut [u8], u64) -> io::Result<()> + Sync,
) -> io::Result<FrameHash> {
    let header = header(form);
    let tree = Tree { header: header.as_bytes(), read };
    let length = length + header.len() as u64;
    if length <= LEAF {
        return Ok(FrameHash(tree.leaf(0, length)?.finalize()));
    }
    let (left, right) = tree.halves(0, length)?;
    Ok(FrameHash(hazmat::merge_subtrees_root(&left, &right, Mode::Hash)))
}

/// Small enough to be hashed from the cache that reading it has just filled.
const LEAF: u64 = 128 << 10;

/// BLAKE3's own tree, over the header and then the values.
struct Tree<'a, R> {
    header: &'a [u8],
    read: R,
}

impl<R: Fn(&mut [u8], u64) -> io::Result<()> + Sync> Tree<'_, R> {
    fn halves(&self, start: u64, length: u64) -> io::Result<(ChainingValue, ChainingValue)> {
        let split = hazmat::left_subtree_len(length);
        let (left, right) =
            rayon::join(|| self.node(start, split), || self.node(start + split, length - split));
        Ok((left?, right?))
    }

    fn node(&self, start: u64, length: u64) -> io::Result<ChainingValue> {
        if length <= LEAF {
            return Ok(self.leaf(start, length)?.finalize_non_root());
        }
        let (left, right) = self.halves(start, length)?;
        Ok(hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash))
    }

    fn leaf(&self, start: u64, length: u64) -> io::Result<blake3::Hasher> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; LEAF as usize]));
        BUFFER.with_borrow_mut(|buffer| {
            let buffer = &mut buffer[..length as usize];
            let header = if start == 0 { self.header } else { &[] };
            let (head, values) = buffer.split_at_mut(header.len());
            head.copy_from_slice(header);
            (self.read)(values, start.saturating_sub(self.header.len() as u64))?;
            let mut hasher = blake3::Hasher::new();
            hasher.set_input_offset(start).update(buffer);
            Ok(hasher)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::frame::Kind;
    use super::super::scalar::Scalar;
    use super::*;

    #[test]
    fn hash_is_blake3_of_the_documented_header_and_the_values() {
        assert_eq!(Frame::pixels(&[[7], [9]]).hash().0, blake3::hash(b"frame 1 u8 1x2\n\x07\x09"));
    }

    #[test]
    fn hashing_in_pieces_gives_the_same_hash_on_both_sides_of_each_boundary() {
        let leaf = LEAF as usize;
        for length in
            [0, 1].into_iter().chain([1, 2, 5].into_iter().flat_map(|n| n * leaf - 20..n * leaf))
        {
            let form = Form { kind: Kind::Tensor, scalar: Scalar::U8, shape: vec![length] };
            let frame = Frame::new(form, (0..length).map(|i| (i % 251) as u8).collect());
            let pieces = in_pieces(&frame.form, length as u64, |buffer, at| {
                buffer.copy_from_slice(&frame.bytes[at as usize..][..buffer.len()]);
                Ok(())
            });
            assert_eq!(pieces.unwrap(), frame.hash(), "{length}");
        }
    }
}
