//! TIFF: every page, in its own type.

use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingSampleType, Limits};
use tiff::tags::{Tag, Type};

use super::super::flaw::{Decoded, flaw};
use super::super::limits;
use super::{Emit, Reader, interleave, picture};
use crate::frames::frame::{Form, Frame, Kind};
use crate::frames::scalar::Scalar;

pub fn is_still(file: &mut Reader) -> Decoded<bool> {
    Ok(!Decoder::new(file)?.more_images())
}

pub fn decode(file: Reader, emit: Emit) -> Decoded<()> {
    let mut most = Limits::default();
    most.decoding_buffer_size = limits::PICTURE_BYTES;
    most.intermediate_buffer_size = limits::PICTURE_BYTES;
    let mut unexplained = file.get_ref().metadata()?.len();
    let mut decoder = Decoder::new(file)?.with_limits(most);
    loop {
        emit(None, page(&mut decoder)?)?;
        let (pixels, tags) = stored_lengths(&mut decoder)?;
        unexplained = unexplained.saturating_sub(pixels.saturating_add(tags));
        if decoder.more_images() {
            decoder.next_image()?;
        } else if unexplained >= pixels {
            // A stack may list only its first slice, and a second file may follow the first.
            return Err(flaw!(
                "it has more pictures than pages; save it as a plain multi-page TIFF"
            ));
        } else {
            return Ok(());
        }
    }
}

/// The bytes of a page's pixels, and at most those of its tags.
fn stored_lengths(decoder: &mut Decoder<Reader>) -> Decoded<(u64, u64)> {
    let counts = match decoder.find_tag_unsigned_vec::<u64>(Tag::StripByteCounts)? {
        Some(strips) => strips,
        None => decoder.get_tag_u64_vec(Tag::TileByteCounts)?,
    };
    let tags = decoder.image_ifd();
    let lengths = tags.directory().iter().map(|(tag, entry)| match entry.field_type() {
        _ if tag == Tag::ExifDirectory => 64 << 10,
        Type::BYTE | Type::ASCII | Type::UNDEFINED => entry.count().saturating_add(20),
        _ => entry.count().saturating_mul(8).saturating_add(12),
    });
    Ok((counts.into_iter().fold(0, u64::saturating_add), lengths.fold(64, u64::saturating_add)))
}

fn page(decoder: &mut Decoder<Reader>) -> Decoded<Frame> {
    let (width, height) = decoder.dimensions()?;
    let (width, height) = (width as usize, height as usize);
    let colour = decoder.colortype()?;
    let (bits, channels) = (usize::from(colour.bit_depth()), usize::from(colour.num_samples()));
    let shape = [height, width, channels];
    limits::picture(shape, bits.div_ceil(8))?;

    let unsupported = |what: &str| Err(flaw!("a TIFF with {what} is not supported"));
    if matches!(colour, ColorType::CMYK(_) | ColorType::CMYKA(_) | ColorType::Lab(_)) {
        return unsupported("CMYK or Lab colours");
    }
    // The decoder leaves such channels out, and a difference in them would go unseen.
    if decoder.find_tag_unsigned(Tag::SamplesPerPixel)?.unwrap_or(1) > channels {
        return unsupported("extra channels beside its colours");
    }
    const IMAGE_DEPTH: Tag = Tag::Unknown(32997);
    if decoder.find_tag_unsigned(IMAGE_DEPTH)?.unwrap_or(1_u64) > 1
        || decoder.find_tag(Tag::SubIfd)?.is_some()
    {
        return unsupported("volumes or pages within pages");
    }
    let layout = decoder.image_buffer_layout()?;
    let is_packed = matches!(colour, ColorType::Gray(1 | 2 | 4));
    let fits = |scalar: &Scalar| is_packed || scalar.size() * 8 == bits;
    let Some(scalar) = layout.sample_type.and_then(scalar_of).filter(fits) else {
        return unsupported(&format!("these {bits}-bit values"));
    };

    let mut bytes = vec![0; layout.complete_len];
    decoder.read_image_bytes(&mut bytes)?;
    if is_packed {
        bytes = unpack(&bytes, width, bits);
    } else if layout.planes > 1 {
        let planes: Vec<_> = bytes.chunks_exact(bytes.len() / layout.planes).collect();
        bytes = interleave(&planes, scalar.size());
    }
    if bytes.len() != height * width * channels * scalar.size() {
        return unsupported("this arrangement of channels");
    }
    Ok(match colour {
        ColorType::YCbCr(8 | 16) => Frame::new(Form::picture(Kind::Yuv, scalar, shape), bytes),
        _ => picture(scalar, shape, bytes),
    })
}

/// Stretches values of fewer than 8 bits to bytes, as a PNG decoder does.
fn unpack(bytes: &[u8], width: usize, bits: usize) -> Vec<u8> {
    let most = (1 << bits) - 1;
    let value = move |row: &[u8], x: usize| row[x * bits / 8] >> (8 - bits - x * bits % 8) & most;
    let rows = bytes.chunks_exact((width * bits).div_ceil(8));
    rows.flat_map(|row| (0..width).map(move |x| value(row, x) * (u8::MAX / most))).collect()
}

fn scalar_of(sample: DecodingSampleType) -> Option<Scalar> {
    Scalar::named(&format!("{sample:?}").to_lowercase())
}
