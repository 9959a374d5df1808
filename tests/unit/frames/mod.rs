//! The tests of what `frames` exports, and small frames for other tests to work on.

mod channels;
mod distance;
mod fingerprint;
mod picture;
mod scalar;
mod set;

pub use super::listing::ListingJson;
use super::*;

impl Frame {
    pub fn row(values: &[f32]) -> Self {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self::new(Form::picture(FrameKind::Picture, Scalar::F32, [1, values.len(), 1]), bytes)
    }

    pub fn pixels<const CHANNELS: usize>(pixels: &[[u8; CHANNELS]]) -> Self {
        let form = Form::picture(FrameKind::Picture, Scalar::U8, [1, pixels.len(), CHANNELS]);
        Self::new(form, pixels.concat())
    }
}
