//! PNG, and its animations. The `image` crate composes those only in 8 bits.

use png::{BitDepth, BlendOp, Decoder, DisposeOp, FrameControl, Limits, Transformations};

use super::{Emit, ReadResult, Reader, limits, picture, refuse_more_pictures};
use crate::frames::Scalar;
use crate::frames::frame::spread;

fn open(file: &mut Reader) -> ReadResult<png::Reader<&mut Reader>> {
    let mut decoder = Decoder::new_with_limits(file, Limits { bytes: limits::PICTURE_BYTES });
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info()?;
    limits::picture([header.height as usize, header.width as usize, 1], 1)?;
    Ok(decoder.read_info()?)
}

pub fn is_still(file: &mut Reader) -> ReadResult<bool> {
    Ok(open(file)?.info().animation_control.is_none())
}

pub fn decode(mut file: Reader, emit: Emit) -> ReadResult<()> {
    let mut png = open(&mut file)?;
    let (colour, depth) = png.output_color_type();
    let scalar = if depth == BitDepth::Sixteen { Scalar::U16 } else { Scalar::U8 };
    let (height, width) = (png.info().height as usize, png.info().width as usize);
    let shape = [height, width, colour.samples()];
    let length = limits::picture(shape, scalar.size())?;
    let next = |png: &mut png::Reader<_>| -> ReadResult<Vec<u8>> {
        let mut bytes = vec![0; length];
        let used = png.next_frame(&mut bytes)?.buffer_size();
        bytes.truncate(used);
        if scalar == Scalar::U16 {
            bytes.as_chunks_mut::<2>().0.iter_mut().for_each(|value| value.reverse());
        }
        Ok(bytes)
    };

    let animation = png.info().animation_control;
    // The picture for viewers that do not animate counts too, where it is not the first frame.
    if animation.is_none() || png.info().frame_control.is_none() {
        emit(None, picture(scalar, shape, next(&mut png)?))?;
    }
    if let Some(animation) = animation {
        let shape = [height, width, 4];
        limits::picture(shape, scalar.size())?;
        // A picture with no alpha cannot be transparent, so it is cleared to black.
        let clear =
            spread(&vec![0; colour.samples() * scalar.size()], scalar.size(), colour.samples(), 4);
        let bytes = clear.repeat(height * width);
        let mut canvas = Canvas { bytes, clear, width, size: scalar.size() };
        for number in 0..animation.num_frames {
            let patch = spread(&next(&mut png)?, scalar.size(), colour.samples(), 4);
            let mut control = png.info().frame_control.unwrap_or_default();
            // The first frame lies over nothing, and keeps the colours of its transparent pixels.
            if number == 0 {
                control.blend_op = BlendOp::Source;
            }
            emit(None, picture(scalar, shape, canvas.show(&patch, &control)))?;
        }
    }
    png.finish()?;
    refuse_more_pictures(file, b"\x89PNG")
}

/// The RGBA picture that an animation's frames are drawn on, with `size` bytes to a value.
struct Canvas {
    bytes: Vec<u8>,
    /// The pixel that a cleared region is filled with.
    clear: Vec<u8>,
    width: usize,
    size: usize,
}

impl Canvas {
    /// Returns the frame that the patch makes, and leaves the canvas ready for the next.
    fn show(&mut self, patch: &[u8], control: &FrameControl) -> Vec<u8> {
        let pixel = 4 * self.size;
        let length = control.width as usize * pixel;
        let mut shown = self.bytes.clone();
        for (y, new) in patch.chunks_exact(length).enumerate() {
            let start = (control.y_offset as usize + y) * self.width + control.x_offset as usize;
            let place = start * pixel..start * pixel + length;
            let row = &mut shown[place.clone()];
            match control.blend_op {
                BlendOp::Source => row.copy_from_slice(new),
                BlendOp::Over => {
                    let pairs = row.chunks_exact_mut(pixel).zip(new.chunks_exact(pixel));
                    pairs.for_each(|(below, above)| blend(below, above, self.size));
                }
            }
            match control.dispose_op {
                DisposeOp::None => self.bytes[place].copy_from_slice(row),
                DisposeOp::Background => {
                    self.bytes[place].copy_from_slice(&self.clear.repeat(control.width as usize));
                }
                DisposeOp::Previous => {}
            }
        }
        shown
    }
}

/// Draws one pixel over another. The standard leaves rounding open, and this rounds as ffmpeg does:
/// the alpha to the nearest value, and a colour too unless it lies over a translucent one.
fn blend(below: &mut [u8], above: &[u8], size: usize) {
    let values = |pixel: &[u8]| -> [u64; 4] {
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |n, &byte| n << 8 | u64::from(byte));
        std::array::from_fn(|i| number(&pixel[i * size..][..size]))
    };
    let (under, over, opaque) = (values(below), values(above), (1 << (8 * size)) - 1);
    if over[3] == 0 {
        return;
    }
    let (top, bottom) = (over[3] * opaque, under[3] * (opaque - over[3]));
    let alpha = (top + bottom + opaque / 2) / opaque;
    let divisor = alpha * opaque;
    let rounding = if under[3] == opaque { divisor / 2 } else { 0 };
    for (i, place) in below.chunks_exact_mut(size).enumerate() {
        let value = match i {
            3 => alpha,
            _ => ((over[i] * top + under[i] * bottom + rounding) / divisor).min(opaque),
        };
        place.copy_from_slice(&value.to_le_bytes()[..size]);
    }
}

#[cfg(test)]
#[path = "../../../../tests/unit/frames/png.rs"]
mod tests;
