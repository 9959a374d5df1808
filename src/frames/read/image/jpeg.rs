//! JPEG and MPO. A decoder fills in what a cut-off file lacks, so its end is checked first.

use std::io::{Read, Seek};

use memchr::memmem;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Emit, ReadError, ReadResult, Reader, limits, picture, refuse_more_pictures};
use crate::frames::Scalar;

/// How a file says that further pictures follow its first, as a stereo pair's does.
const MANY_PICTURES: &[u8] = b"MPF\0";
const START: &[u8] = b"\xff\xd8\xff";
/// How far into a file that mark is sought. Only metadata comes before it.
const HEAD_BYTES: u64 = 256 << 10;

pub fn is_still(file: &mut Reader) -> ReadResult<bool> {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head)?;
    let is_segment = |at: usize| at >= 4 && head[at - 4..at - 2] == [0xff, 0xe2];
    Ok(!memmem::find_iter(&head, MANY_PICTURES).any(is_segment))
}

pub fn decode(mut file: Reader, emit: Emit) -> ReadResult<()> {
    let (has_more, mut bytes) = (!is_still(&mut file)?, Vec::new());
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    let mut rest = &bytes[..];
    loop {
        let (first, after) = rest.split_at(end_of_picture(rest).ok_or_else(ReadError::cut_off)?);
        decode_one(first, emit)?;
        match memmem::find(after, START) {
            Some(start) if has_more => rest = &after[start..],
            _ => return refuse_more_pictures(after, START),
        }
    }
}

fn decode_one(bytes: &[u8], emit: Emit) -> ReadResult<()> {
    // The standard leaves rounding open, so a hash must not depend on which SIMD routines run.
    let options = DecoderOptions::new_safe()
        .set_strict_mode(true)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers()?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let shape = [height, width, decoder.output_colorspace().map_or(3, |it| it.num_components())];
    let mut pixels = vec![0; limits::picture(shape, 1)?];
    decoder.decode_into(&mut pixels)?;
    emit(None, picture(Scalar::U8, shape, pixels))
}

/// The offset just past the end-of-image marker. Segments are stepped over, since an embedded
/// thumbnail has such a marker too.
fn end_of_picture(bytes: &[u8]) -> Option<usize> {
    let mut at = 2;
    loop {
        at += bytes.get(at..)?.iter().position(|&byte| byte == 0xff)? + 1;
        match *bytes.get(at)? {
            0xd9 => return Some(at + 1),
            // Stuffing, restarts and padding have no length.
            0x00 | 0x01 | 0xd0..=0xd8 | 0xff => {}
            _ => at += 1 + usize::from(u16::from_be_bytes(*bytes.get(at + 1..)?.first_chunk()?)),
        }
    }
}
