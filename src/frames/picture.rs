//! Draws a frame for people to look at. Nothing is judged from these pictures.

use image::{Rgb, RgbImage};
use serde::{Deserialize, Serialize};

use super::{Form, Frame, FrameKind, Scalar, Sound};

/// The least and the greatest finite value.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Extent {
    pub low: f64,
    pub high: f64,
}

impl Default for Extent {
    fn default() -> Self {
        Self { low: f64::INFINITY, high: f64::NEG_INFINITY }
    }
}

impl Extent {
    pub fn of(values: &[f64]) -> Self {
        let finite = values.iter().filter(|value| value.is_finite());
        finite.fold(Self::default(), |all, &value| all.join(Self { low: value, high: value }))
    }

    pub fn in_frame(frame: &Frame) -> Self {
        if frame.form.scalar == Scalar::U8 && !frame.bytes.is_empty() {
            return Self::in_bytes(&frame.bytes);
        }
        frame.values_in_parts().map(|part| Self::of(&part)).fold(Self::default(), Self::join)
    }

    /// The extent of one or more 8-bit values.
    pub(super) fn in_bytes(bytes: &[u8]) -> Self {
        let low = bytes.iter().copied().fold(u8::MAX, u8::min).into();
        Self { low, high: bytes.iter().copied().fold(0, u8::max).into() }
    }

    pub fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// The values of black and white: a customary pair if the values nearly fit one.
    pub(super) fn black_and_white(self, form: &Form) -> (f64, f64) {
        let fits = |&(black, white): &(f64, f64)| {
            let slack = (white - black) / 10.0;
            self.low >= black - slack && self.high <= white + slack
        };
        match form.scalar.white() {
            _ if form.kind == FrameKind::Tensor => (self.low, self.high),
            _ if form.is_sound() => (-1.0, 1.0),
            Some(white) => (0.0, white),
            _ => [(0.0, 1.0), (-1.0, 1.0)].into_iter().find(fits).unwrap_or((self.low, self.high)),
        }
    }
}

/// Draws the first three channels as colour, or the first as grey. NaN and infinity are magenta.
/// A sound is drawn as its waveform.
pub fn draw(frame: &Frame, extent: Extent) -> RgbImage {
    if let Some(sound) = Sound::of(frame) {
        return sound.waveform();
    }
    let [height, width, channels] = frame.form.grid();
    if (frame.form.kind, frame.form.scalar, channels) == (FrameKind::Picture, Scalar::U8, 3)
        && let Some(as_it_is) = RgbImage::from_raw(width as u32, height as u32, frame.bytes.clone())
    {
        return as_it_is;
    }
    let (black, white) = extent.black_and_white(&frame.form);
    let values = frame.values();
    RgbImage::from_fn(width as u32, height as u32, |x, y| {
        let pixel = &values[(y as usize * width + x as usize) * channels..][..channels];
        let colour = pixel.first_chunk().copied().unwrap_or([pixel[0]; 3]);
        let colour =
            if frame.form.kind == FrameKind::Yuv { from_yuv(colour, white) } else { colour };
        if colour.iter().all(|value| value.is_finite()) {
            // The cast clamps, and is much faster than `round`.
            Rgb(colour.map(|value| ((value - black) / (white - black) * 255.0 + 0.5) as u8))
        } else {
            Rgb([255, 0, 255])
        }
    })
}

/// Converts to RGB by BT.601 in its limited range, which is what untagged video has.
fn from_yuv([y, u, v]: [f64; 3], white: f64) -> [f64; 3] {
    let (y, u, v) = (1.164 * (y - white / 16.0), u - white / 2.0, v - white / 2.0);
    [y + 1.596 * v, y - 0.392 * u - 0.813 * v, y + 2.017 * u]
}
