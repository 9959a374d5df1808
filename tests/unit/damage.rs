//! For property tests: the ways in which a stored file goes wrong, and a seed for choosing them.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// The same cases on every run. `PROPTEST_CASES` sets how many.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Loses something: the end, a stretch of bytes, or whole lines. Or has a stretch turned to zeros.
pub fn losses(whole: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    (any::<Index>(), 1..200_usize, 0..4).prop_map(move |(start, length, kind)| {
        let mut bytes = whole.clone();
        let start = start.index(bytes.len());
        let end = (start + length).min(bytes.len());
        let line_of = |at| whole[..at].iter().rposition(|&it| it == b'\n').map_or(0, |it| it + 1);
        match kind {
            0 => bytes.truncate(start),
            1 => drop(bytes.drain(start..end)),
            2 => drop(bytes.drain(line_of(start)..line_of(end))),
            _ => bytes[start..end].fill(0),
        }
        bytes
    })
}

/// Any loss, or up to three stretches replaced with what parsers trip on.
pub fn any_of(whole: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let words =
        "\n \r\n \" ' [ ] { } = , . - # \\ 0 -1 1e999 nan 18446744073709551616 é \u{feff} x";
    let word = select(Vec::from_iter(words.split(' '))).prop_map(|it| it.as_bytes().to_vec());
    let patch = (
        any::<Index>(),
        0..8_usize,
        prop_oneof![3 => word, 1 => any::<[u8; 2]>().prop_map(Vec::from)],
    );
    let original = whole.clone();
    let patched = prop::collection::vec(patch, 1..4).prop_map(move |patches| {
        let mut bytes = original.clone();
        for (start, length, new) in patches {
            let start = start.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), new);
        }
        bytes
    });
    prop_oneof![losses(whole), patched]
}
