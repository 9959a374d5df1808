use super::*;
use crate::frames::{FrameKind, Scalar};

#[test]
fn hash_is_blake3_of_the_documented_header_and_the_values() {
    assert_eq!(Frame::pixels(&[[7], [9]]).hash().0, blake3::hash(b"frame 1 u8 1x2\n\x07\x09"));
}

#[test]
fn hashing_in_pieces_gives_the_same_hash_on_both_sides_of_each_boundary() {
    let leaf = LEAF_BYTES as usize;
    for length in
        [0, 1].into_iter().chain([1, 2, 5].into_iter().flat_map(|n| n * leaf - 20..n * leaf))
    {
        let form = Form { kind: FrameKind::Tensor, scalar: Scalar::U8, shape: vec![length] };
        let frame = Frame::new(form, (0..length).map(|i| (i % 251) as u8).collect());
        let pieces = in_pieces(&frame.form, length as u64, |buffer, at| {
            buffer.copy_from_slice(&frame.bytes[at as usize..][..buffer.len()]);
            Ok(())
        });
        assert_eq!(pieces.unwrap(), frame.hash(), "{length}");
    }
}
