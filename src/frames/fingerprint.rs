//! All that judging keeps of a frame.

use super::frame::{Frame, Kind};
use super::hash::FrameHash;

#[derive(Clone, Copy, Debug)]
pub struct Fingerprint {
    pub hash: FrameHash,
    /// The hash with one kind of zero and one kind of NaN. Noise that is multiplied by zero leaves
    /// its signs behind, and that must not count as the seed reaching the frame.
    pub content: FrameHash,
    /// Height, width and channels.
    pub shape: [usize; 3],
    /// No value is finite.
    pub void: bool,
    /// One flat colour, or void.
    pub blank: bool,
    /// From YUV video, whose codec may spread a change in one frame to the others.
    pub lossy: bool,
}

impl Fingerprint {
    pub fn of(frame: &Frame) -> Self {
        let (hash, shape, scalar) = (frame.hash(), frame.form.grid(), frame.form.scalar);
        let plain = without_twins(frame);
        let bytes = &plain.as_ref().unwrap_or(frame).bytes;
        let mut pixels = bytes.chunks_exact(shape[2].max(1) * scalar.size());
        let first = pixels.next();
        let flat = pixels.len() > 0 && pixels.all(|pixel| Some(pixel) == first);
        let void = !frame.values_in_parts().flatten().any(f64::is_finite);
        Self {
            hash,
            content: plain.map_or(hash, |plain| plain.hash()),
            shape,
            void,
            blank: flat || void,
            lossy: frame.form.kind == Kind::Yuv,
        }
    }
}

/// None if it has neither a NaN nor a negative zero.
fn without_twins(frame: &Frame) -> Option<Frame> {
    let has_twin = |value: f64| value.is_nan() || (value == 0.0 && value.is_sign_negative());
    let values = || frame.values_in_parts().flatten();
    if !frame.form.scalar.is_float() || !values().any(has_twin) {
        return None;
    }
    let mut plain = frame.clone();
    let slots = plain.bytes.chunks_exact_mut(frame.form.scalar.size());
    for (slot, value) in slots.zip(values()).filter(|&(_, value)| has_twin(value)) {
        slot.fill(if value.is_nan() { 0xff } else { 0 });
    }
    Some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(values: &[f32]) -> Fingerprint {
        Fingerprint::of(&Frame::row(values))
    }

    #[test]
    fn sign_of_zero_and_payload_of_nan_change_the_hash_but_not_the_content() {
        let (one, other) = (row(&[1.0, 0.0, f32::NAN]), row(&[1.0, -0.0, -f32::NAN]));
        assert_ne!(one.hash, other.hash);
        assert_eq!(one.content, other.content);
        assert_ne!(one.content, row(&[1.0, 1e-45, f32::NAN]).content);
    }

    #[test]
    fn flat_and_nan_frames_are_blank_and_a_single_number_is_not() {
        assert!(Fingerprint::of(&Frame::pixels(&[[9, 0, 0]; 2])).blank);
        assert!(row(&[f32::NAN, f32::INFINITY]).blank);
        assert!(row(&[0.0, -0.0]).blank);
        assert!(!row(&[0.0, 0.1]).blank);
        assert!(!row(&[0.5]).blank);
    }
}
