//! One decoded frame and its hash.

use std::fmt;

use half::{bf16, f16};
use serde::Serialize;

/// The type of a frame's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool,
    U8,
    I8,
    I16,
    I32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Scalar {
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Part of every hash, so these must never change.
    fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// Decodes little-endian values.
    pub fn decode(self, bytes: &[u8]) -> Vec<f64> {
        fn each<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|&chunk| value(chunk)).collect()
        }
        match self {
            Self::Bool | Self::U8 => each(bytes, |b| u8::from_le_bytes(b).into()),
            Self::I8 => each(bytes, |b| i8::from_le_bytes(b).into()),
            Self::I16 => each(bytes, |b| i16::from_le_bytes(b).into()),
            Self::I32 => each(bytes, |b| i32::from_le_bytes(b).into()),
            Self::I64 => each(bytes, |b| i64::from_le_bytes(b) as f64),
            Self::F16 => each(bytes, |b| f16::from_le_bytes(b).into()),
            Self::Bf16 => each(bytes, |b| bf16::from_le_bytes(b).into()),
            Self::F32 => each(bytes, |b| f32::from_le_bytes(b).into()),
            Self::F64 => each(bytes, f64::from_le_bytes),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub scalar: Scalar,
    /// Height, width and channels.
    pub shape: [usize; 3],
    /// Little-endian values in the order of `shape`; never empty.
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// All that judging keeps of a frame.
#[derive(Clone, Copy, Debug)]
pub struct Fingerprint {
    pub hash: FrameHash,
    /// The hash with one kind of zero and one kind of NaN. Noise that is multiplied by zero leaves
    /// its signs behind, and that must not count as the seed reaching the frame.
    pub content: FrameHash,
    pub shape: [usize; 3],
    /// No value is finite.
    pub void: bool,
    /// One flat colour, or void.
    pub blank: bool,
}

impl Frame {
    pub fn values(&self) -> Vec<f64> {
        self.scalar.decode(&self.bytes)
    }

    /// `docs/formats.md` defines this hash.
    pub fn hash(&self) -> FrameHash {
        let [height, width, channels] = self.shape;
        let header = format!("frame 1 {} {height}x{width}x{channels}\n", self.scalar.name());
        FrameHash(blake3::Hasher::new().update(header.as_bytes()).update(&self.bytes).finalize())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let values = self.values();
        let hash = self.hash();
        let has_twin = |value: &f64| value.is_nan() || (*value == 0.0 && value.is_sign_negative());
        let content = if values.iter().any(has_twin) {
            let mut plain = self.clone();
            let slots = plain.bytes.chunks_exact_mut(self.scalar.size());
            for (slot, value) in slots.zip(&values).filter(|(_, value)| has_twin(value)) {
                slot.fill(if value.is_nan() { 0xff } else { 0 });
            }
            plain.hash()
        } else {
            hash
        };
        let (first, rest) = values.split_at(self.shape[2]);
        let flat = !rest.is_empty() && rest.chunks_exact(first.len()).all(|pixel| pixel == first);
        let void = !values.iter().any(|value| value.is_finite());
        Fingerprint { hash, content, shape: self.shape, void, blank: flat || void }
    }

    #[cfg(test)]
    pub fn row(values: &[f32]) -> Self {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self { scalar: Scalar::F32, shape: [1, values.len(), 1], bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hash_is_blake3_of_the_documented_header_and_the_values() {
        let frame = Frame { scalar: Scalar::U8, shape: [1, 2, 1], bytes: vec![7, 9] };
        assert_eq!(frame.hash().0, blake3::hash(b"frame 1 u8 1x2x1\n\x07\x09"));
    }

    #[test]
    fn sign_of_zero_and_payload_of_nan_change_the_hash_but_not_the_content() {
        let one = Frame::row(&[1.0, 0.0, f32::NAN]).fingerprint();
        let other = Frame::row(&[1.0, -0.0, -f32::NAN]).fingerprint();
        assert_ne!(one.hash, other.hash);
        assert_eq!(one.content, other.content);
        assert_ne!(one.content, Frame::row(&[1.0, 1e-45, f32::NAN]).fingerprint().content);
    }

    #[test]
    fn flat_and_nan_frames_are_blank_and_a_single_number_is_not() {
        let red = Frame { scalar: Scalar::U8, shape: [1, 2, 3], bytes: vec![9, 0, 0, 9, 0, 0] };
        assert!(red.fingerprint().blank);
        assert!(Frame::row(&[f32::NAN, f32::INFINITY]).fingerprint().blank);
        assert!(!Frame::row(&[0.0, 0.1]).fingerprint().blank);
        assert!(!Frame::row(&[0.5]).fingerprint().blank);
    }
}
