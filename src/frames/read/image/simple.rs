//! WebP, BMP, TGA and the PPM family, through the `image` crate.

use std::io::{Read, Seek, SeekFrom};

use image::codecs::bmp::BmpDecoder;
use image::codecs::pnm::PnmDecoder;
use image::codecs::tga::TgaDecoder;
use image::codecs::webp::WebPDecoder;
use image::{AnimationDecoder, ImageDecoder};

use super::{Emit, ReadError, ReadResult, Reader, limits, picture, refuse_more_pictures};
use crate::frames::Scalar;

pub fn is_still_webp(file: &mut Reader) -> ReadResult<bool> {
    // The decoder makes up what is missing from the end of a lossy picture.
    let mut header = [[0; 4]; 2];
    file.read_exact(header.as_flattened_mut())?;
    let end = 8 + u64::from(u32::from_le_bytes(header[1]));
    ensure!(file.get_ref().metadata()?.len() >= end, ReadError::cut_off());
    file.seek(SeekFrom::Start(end))?;
    refuse_more_pictures(&mut *file, b"RIFF")?;
    file.rewind()?;
    Ok(!WebPDecoder::new(file)?.has_animation())
}

pub fn decode_webp(file: Reader, emit: Emit) -> ReadResult<()> {
    let decoder = WebPDecoder::new(file)?;
    if decoder.has_animation() { animation(decoder, emit) } else { still(decoder, emit) }
}

pub fn decode_bmp(mut file: Reader, emit: Emit) -> ReadResult<()> {
    let mut header = [0; 34];
    file.read_exact(&mut header)?;
    let field = |at: usize| i32::from_le_bytes(std::array::from_fn(|i| header[at + i]));
    file.seek(SeekFrom::Start(field(2).max(2) as u64))?;
    refuse_more_pictures(&mut file, b"BM")?;
    if field(14) >= 40 {
        // The decoder has a limit of its own, which it does not state.
        let [height, width] = [22, 18].map(|at| field(at).unsigned_abs() as usize);
        limits::picture([height, width, 3], 1)?;
        // The decoder takes the fourth byte for padding, where Pillow and ffmpeg keep alpha in it.
        if (header[28], field(30)) == (32, 0) {
            let mut bytes = vec![0; limits::picture([height, width, 4], 1)?];
            file.seek(SeekFrom::Start(field(10) as u64))?;
            file.read_exact(&mut bytes)?;
            let bytes = from_bgra(&bytes, width, field(22) > 0);
            return emit(None, picture(Scalar::U8, [height, width, 4], bytes));
        }
    }
    file.rewind()?;
    still(BmpDecoder::new(file)?, emit)
}

pub fn decode_pnm(mut file: Reader, emit: Emit) -> ReadResult<()> {
    still(PnmDecoder::new(&mut file)?, emit)?;
    refuse_more_pictures(file, b"P")
}

pub fn decode_tga(file: Reader, emit: Emit) -> ReadResult<()> {
    still(TgaDecoder::new(file)?, emit)
}

fn from_bgra(bytes: &[u8], width: usize, is_bottom_up: bool) -> Vec<u8> {
    let pixels = bytes.as_chunks().0;
    let padding = if pixels.iter().all(|&[_, _, _, alpha]| alpha == 0) { u8::MAX } else { 0 };
    let mut rows: Vec<_> = pixels.chunks_exact(width).collect();
    if is_bottom_up {
        rows.reverse();
    }
    rows.into_iter().flatten().flat_map(|&[b, g, r, alpha]| [r, g, b, alpha | padding]).collect()
}

fn still(decoder: impl ImageDecoder, emit: Emit) -> ReadResult<()> {
    let (width, height) = decoder.dimensions();
    let shape = [height as usize, width as usize, decoder.color_type().channel_count().into()];
    let is_wide = usize::from(decoder.color_type().bytes_per_pixel()) > shape[2];
    let scalar = if is_wide { Scalar::U16 } else { Scalar::U8 };
    let mut bytes = vec![0; limits::picture(shape, scalar.size())?];
    decoder.read_image(&mut bytes)?;
    emit(None, picture(scalar, shape, bytes))
}

fn animation<'a>(decoder: impl ImageDecoder + AnimationDecoder<'a>, emit: Emit) -> ReadResult<()> {
    let (width, height) = decoder.dimensions();
    let shape = [height as usize, width as usize, 4];
    limits::picture(shape, 1)?;
    for frame in decoder.into_frames() {
        emit(None, picture(Scalar::U8, shape, frame?.into_buffer().into_raw()))?;
    }
    Ok(())
}
