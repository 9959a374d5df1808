//! A frame's hash, which `docs/contributing/frames.md` defines, and its fingerprint.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, BufRead, Read};

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Form, Frame};

/// The version of what is hashed. Stored hashes stay valid for as long as it does not change.
pub const HASH_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("pattern" = "^[0-9a-f]{64}$"))]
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

impl TryFrom<String> for FrameHash {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        blake3::Hash::from_hex(text).map(Self).or(Err("a hash is 64 hexadecimal digits"))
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

    /// Reads what `write_to` wrote. None if it is damaged, or has another hash.
    pub fn read_from(mut file: impl io::BufRead, hash: FrameHash) -> Option<Self> {
        let mut line = String::new();
        file.by_ref().take(1024).read_line(&mut line).ok()?;
        let (type_name, shape) = line.trim_end().splitn(3, ' ').nth(2)?.split_once(' ')?;
        let form = Form::named(type_name, Form::parse_shape(shape)?)?;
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
    let tree = HashTree { header: header.as_bytes(), read };
    let length = length + header.len() as u64;
    if length <= LEAF_BYTES {
        return Ok(FrameHash(tree.leaf(0, length)?.finalize()));
    }
    let (left, right) = tree.halves(0, length)?;
    Ok(FrameHash(hazmat::merge_subtrees_root(&left, &right, Mode::Hash)))
}

/// The most that is hashed in one piece: little enough to still be in the cache once it is read.
const LEAF_BYTES: u64 = 128 << 10;

/// BLAKE3's own tree, over the header and then the values.
struct HashTree<'a, R> {
    header: &'a [u8],
    read: R,
}

impl<R: Fn(&mut [u8], u64) -> io::Result<()> + Sync> HashTree<'_, R> {
    /// The chaining values of a node's two children.
    fn halves(&self, start: u64, length: u64) -> io::Result<(ChainingValue, ChainingValue)> {
        let node = |start, length| -> io::Result<_> {
            if length <= LEAF_BYTES {
                return Ok(self.leaf(start, length)?.finalize_non_root());
            }
            let (left, right) = self.halves(start, length)?;
            Ok(hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash))
        };
        let cut = hazmat::left_subtree_len(length);
        let (left, right) = rayon::join(|| node(start, cut), || node(start + cut, length - cut));
        Ok((left?, right?))
    }

    fn leaf(&self, start: u64, length: u64) -> io::Result<blake3::Hasher> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; LEAF_BYTES as usize]));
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

/// The hashes and the few properties of a frame that judging needs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    pub hash: FrameHash,
    /// The hash with one kind of zero and one kind of NaN. Noise that is multiplied by zero leaves
    /// its signs behind, and that must not count as the seed reaching the frame.
    pub content: FrameHash,
    /// Height, width and channels.
    pub shape: [usize; 3],
    /// Whether no value is finite.
    pub non_finite: bool,
    /// Whether it is one flat colour, or has no finite value.
    pub blank: bool,
    pub is_text: bool,
    pub is_sound: bool,
}

impl Fingerprint {
    pub fn of(frame: &Frame) -> Self {
        let (hash, shape, scalar) = (frame.hash(), frame.form.grid(), frame.form.scalar);
        let plain = with_one_zero_and_nan(frame);
        let bytes = &plain.as_ref().unwrap_or(frame).bytes;
        let mut pixels = bytes.chunks_exact(shape[2].max(1) * scalar.size());
        let first = pixels.next();
        let flat = pixels.len() > 0 && pixels.all(|pixel| Some(pixel) == first);
        let non_finite = !frame.values_in_parts().flatten().any(f64::is_finite);
        Self {
            hash,
            content: plain.map_or(hash, |plain| plain.hash()),
            shape,
            non_finite,
            blank: flat || non_finite,
            is_text: frame.form.is_text(),
            is_sound: frame.form.is_sound(),
        }
    }
}

/// A copy in which every zero is positive and every NaN has the same bits. None if it has neither a
/// NaN nor a negative zero.
fn with_one_zero_and_nan(frame: &Frame) -> Option<Frame> {
    let is_ambiguous = |value: f64| value.is_nan() || (value == 0.0 && value.is_sign_negative());
    let values = || frame.values_in_parts().flatten();
    if !frame.form.scalar.is_float() || !values().any(is_ambiguous) {
        return None;
    }
    let mut plain = frame.clone();
    let slots = plain.bytes.chunks_exact_mut(frame.form.scalar.size());
    for (slot, value) in slots.zip(values()).filter(|&(_, value)| is_ambiguous(value)) {
        slot.fill(if value.is_nan() { 0xff } else { 0 });
    }
    Some(plain)
}

#[cfg(test)]
#[path = "../../tests/unit/frames/hash.rs"]
mod tests;
