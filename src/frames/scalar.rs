//! The types that a frame's values can have.

use half::{bf16, f16};

/// The type of one value. Its name in lower case is part of every hash, and must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Scalar {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    /// In the upper half of a byte.
    F4,
    F8E4M3,
    F8E4M3Fnuz,
    F8E5M2,
    F8E5M2Fnuz,
    F8E8M0,
    F16,
    Bf16,
    F32,
    F64,
}

use Scalar::*;

impl Scalar {
    /// How many bytes one value takes.
    pub fn size(self) -> usize {
        match self {
            Bool | U8 | I8 | F4 | F8E4M3 | F8E4M3Fnuz | F8E5M2 | F8E5M2Fnuz | F8E8M0 => 1,
            U16 | I16 | F16 | Bf16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 => 8,
        }
    }

    /// The gap between 1 and the next value, for a floating-point type.
    pub fn epsilon(self) -> Option<f64> {
        let fraction_bits = match self {
            F8E8M0 => 0,
            F4 => 1,
            F8E5M2 | F8E5M2Fnuz => 2,
            F8E4M3 | F8E4M3Fnuz => 3,
            Bf16 => 7,
            F16 => 10,
            F32 => 23,
            F64 => 52,
            _ => return None,
        };
        Some(0.5_f64.powi(fraction_bits))
    }

    pub fn is_float(self) -> bool {
        self.epsilon().is_some()
    }

    /// The value of white, for the types that picture files use.
    pub fn white(self) -> Option<f64> {
        match self {
            U8 => Some(u8::MAX.into()),
            U16 => Some(u16::MAX.into()),
            _ => None,
        }
    }

    /// Decodes little-endian values. 64-bit integers are rounded: see `steps_between`.
    pub fn decode(self, bytes: &[u8]) -> Vec<f64> {
        fn each<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|&chunk| value(chunk)).collect()
        }
        match self {
            Bool | U8 => each(bytes, |b| u8::from_le_bytes(b).into()),
            I8 => each(bytes, |b| i8::from_le_bytes(b).into()),
            U16 => each(bytes, |b| u16::from_le_bytes(b).into()),
            I16 => each(bytes, |b| i16::from_le_bytes(b).into()),
            U32 => each(bytes, |b| u32::from_le_bytes(b).into()),
            I32 => each(bytes, |b| i32::from_le_bytes(b).into()),
            U64 => each(bytes, |b| u64::from_le_bytes(b) as f64),
            I64 => each(bytes, |b| i64::from_le_bytes(b) as f64),
            F8E4M3 => each(bytes, |[b]| from_e4m3(b)),
            F8E5M2 => each(bytes, |[b]| f16::from_le_bytes([0, b]).into()),
            F4 => each(bytes, |[b]| from_small_float(b, 2, 1)),
            F8E4M3Fnuz => {
                each(bytes, |[b]| if b == 0x80 { f64::NAN } else { from_small_float(b, 4, 8) })
            }
            F8E5M2Fnuz => {
                each(bytes, |[b]| if b == 0x80 { f64::NAN } else { from_small_float(b, 5, 16) })
            }
            F8E8M0 => {
                each(bytes, |[b]| if b == 0xff { f64::NAN } else { 2_f64.powi(i32::from(b) - 127) })
            }
            F16 => each(bytes, |b| f16::from_le_bytes(b).into()),
            Bf16 => each(bytes, |b| bf16::from_le_bytes(b).into()),
            F32 => each(bytes, |b| f32::from_le_bytes(b).into()),
            F64 => each(bytes, f64::from_le_bytes),
        }
    }

    /// How many values of this type lie from one to the other, exactly: for floats, the ULPs.
    pub fn steps_between(self, one: &[u8], other: &[u8]) -> u64 {
        let rank = |bytes: &[u8]| {
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | i128::from(byte));
            let sign = bits & 1 << (8 * bytes.len() - 1);
            match self {
                I8 | I16 | I32 | I64 => bits - 2 * sign,
                F8E8M0 => bits,
                _ if self.is_float() && sign != 0 => sign - bits,
                _ => bits,
            }
        };
        rank(one).abs_diff(rank(other)) as u64 >> if self == F4 { 4 } else { 0 }
    }
}

/// Decodes the 8-bit float with no infinity, which torch calls `float8_e4m3fn`.
fn from_e4m3(byte: u8) -> f64 {
    if byte & 0x7f == 0x7f {
        return f64::NAN;
    }
    from_small_float(byte, 4, 7)
}

/// Decodes a sign, an exponent of `exponent_bits` with its `bias`, and a fraction in the other bits.
fn from_small_float(byte: u8, exponent_bits: u8, bias: i32) -> f64 {
    let steps = 1 << (7 - exponent_bits);
    let (exponent, fraction) =
        (i32::from((byte & 0x7f) / steps), f64::from(byte % steps) / f64::from(steps));
    let size = (f64::from(exponent.min(1)) + fraction) * 2_f64.powi(exponent.max(1) - bias);
    if byte & 0x80 == 0 { size } else { -size }
}
