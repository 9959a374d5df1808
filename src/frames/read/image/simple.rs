//! WebP, GIF and BMP, which the `image` crate reads just as they are needed.

use std::io::{Read, Seek};

use image::codecs::bmp::BmpDecoder;
use image::codecs::gif::GifDecoder;
use image::codecs::webp::WebPDecoder;
use image::{AnimationDecoder, ImageDecoder};

use super::super::flaw::{Decoded, Flaw};
use super::super::limits;
use super::{Emit, Reader, picture};
use crate::frames::scalar::Scalar;

pub fn is_still_webp(file: &mut Reader) -> Decoded<bool> {
    // The decoder makes up what is missing from the end of a lossy picture.
    let mut header = [[0; 4]; 2];
    file.read_exact(header.as_flattened_mut())?;
    if file.get_ref().metadata()?.len() < 8 + u64::from(u32::from_le_bytes(header[1])) {
        return Err(Flaw::cut_off());
    }
    file.rewind()?;
    Ok(!WebPDecoder::new(file)?.has_animation())
}

pub fn decode_webp(file: Reader, emit: Emit) -> Decoded<()> {
    let decoder = WebPDecoder::new(file)?;
    if decoder.has_animation() { animation(decoder, emit) } else { one(decoder, emit) }
}

pub fn decode_gif(file: Reader, emit: Emit) -> Decoded<()> {
    let mut decoder = GifDecoder::new(file)?;
    // A frame may claim to be larger than its screen.
    let mut most = image::Limits::no_limits();
    most.max_alloc = Some(3 * limits::PICTURE_BYTES as u64);
    decoder.set_limits(most)?;
    animation(decoder, emit)
}

pub fn decode_bmp(mut file: Reader, emit: Emit) -> Decoded<()> {
    // The decoder has a limit of its own, which it does not state.
    let mut header = [0; 26];
    file.read_exact(&mut header)?;
    if let ([length, width, height], _) = header[14..].as_chunks()
        && u32::from_le_bytes(*length) >= 40
    {
        let side = |bytes: &[u8; 4]| i32::from_le_bytes(*bytes).unsigned_abs() as usize;
        limits::picture([side(height), side(width), 3], 1)?;
    }
    file.rewind()?;
    one(BmpDecoder::new(file)?, emit)
}

fn one(decoder: impl ImageDecoder, emit: Emit) -> Decoded<()> {
    let (width, height) = decoder.dimensions();
    let shape = [height as usize, width as usize, decoder.color_type().channel_count().into()];
    let mut bytes = vec![0; limits::picture(shape, 1)?];
    decoder.read_image(&mut bytes)?;
    emit(None, picture(Scalar::U8, shape, bytes))
}

fn animation<'a>(decoder: impl ImageDecoder + AnimationDecoder<'a>, emit: Emit) -> Decoded<()> {
    let (width, height) = decoder.dimensions();
    let shape = [height as usize, width as usize, 4];
    limits::picture(shape, 1)?;
    for frame in decoder.into_frames() {
        emit(None, picture(Scalar::U8, shape, frame?.into_buffer().into_raw()))?;
    }
    Ok(())
}
