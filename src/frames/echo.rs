//! Tells a text that only repeats its seed from one that the seed has changed.

use itertools::{EitherOrBoth, Itertools};

use super::Frame;
use crate::base::Seed;

/// Whether two texts are the same but for numbers that are as far apart as their `seeds` are.
pub fn differ_only_in_the_seed(frames: [&Frame; 2], seeds: [Seed; 2]) -> bool {
    let [ours, theirs] = frames.map(|frame| {
        frame.bytes.chunk_by(|byte, next| byte.is_ascii_digit() == next.is_ascii_digit())
    });
    let offset = |digits: &[u8], seed: Seed| {
        let number: u64 = str::from_utf8(digits).ok()?.parse().ok()?;
        Some(number.wrapping_sub(seed.0))
    };
    let is_same_but_for_the_seed = |pieces| match pieces {
        EitherOrBoth::Both(ours, theirs) if ours == theirs => true,
        EitherOrBoth::Both(ours, theirs) => {
            offset(ours, seeds[0]).is_some_and(|own| Some(own) == offset(theirs, seeds[1]))
        }
        _ => false,
    };
    frames.iter().all(|frame| frame.form.is_text())
        && ours.zip_longest(theirs).all(is_same_but_for_the_seed)
}
