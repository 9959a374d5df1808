//! TIFF: every page, in its own type.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use tiff::ColorType;
use tiff::decoder::{Decoder, Limits};
use tiff::tags::{Tag, Type};

use super::{Emit, ReadResult, Reader, interleave, limits, picture};
use crate::frames::{Form, Frame, FrameKind, Scalar};

pub fn is_still(file: &mut Reader) -> ReadResult<bool> {
    Ok(!Decoder::new(file)?.more_images())
}

/// Whether a file is a TIFF of one page with a palette, which only ffmpeg can look up.
pub fn has_palette(path: &Path) -> bool {
    const PALETTE: u16 = 3;
    let decoder = File::open(path).ok().and_then(|it| Decoder::new(BufReader::new(it)).ok());
    decoder.is_some_and(|mut it| {
        !it.more_images()
            && it.get_tag_unsigned(Tag::PhotometricInterpretation).ok() == Some(PALETTE)
    })
}

pub fn decode(file: Reader, emit: Emit) -> ReadResult<()> {
    let mut most = Limits::default();
    most.decoding_buffer_size = limits::PICTURE_BYTES;
    most.intermediate_buffer_size = limits::PICTURE_BYTES;
    let mut unexplained = file.get_ref().metadata()?.len();
    let mut decoder = Decoder::new(file)?.with_limits(most);
    loop {
        emit(None, page(&mut decoder)?)?;
        let (pixels, tags) = stored_lengths(&mut decoder)?;
        unexplained = unexplained.saturating_sub(pixels.saturating_add(tags));
        if !decoder.more_images() {
            // A stack may list only its first slice, and a second file may follow the first.
            let advice = "save it as a plain multi-page TIFF";
            ensure!(unexplained < pixels, "it has more pictures than pages; {advice}");
            return Ok(());
        }
        decoder.next_image()?;
    }
}

/// How many bytes a page's pixels take in the file, and how many its tags take at most.
fn stored_lengths(decoder: &mut Decoder<Reader>) -> ReadResult<(u64, u64)> {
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

fn page(decoder: &mut Decoder<Reader>) -> ReadResult<Frame> {
    let (width, height) = decoder.dimensions()?;
    let (width, height) = (width as usize, height as usize);
    let colour = decoder.colortype()?;
    let (bits, channels) = (usize::from(colour.bit_depth()), usize::from(colour.num_samples()));
    let shape = [height, width, channels];
    limits::picture(shape, bits.div_ceil(8))?;

    let unsupported = |what: &str| error!("a TIFF with {what} is not supported");
    ensure!(
        !matches!(colour, ColorType::CMYKA(_) | ColorType::Lab(_)),
        unsupported("Lab colours, or inks with alpha")
    );
    // The decoder leaves such channels out, and a difference in them would go unseen.
    let samples = decoder.find_tag_unsigned(Tag::SamplesPerPixel)?.unwrap_or(1);
    ensure!(channels >= samples, unsupported("extra channels beside its colours"));
    const IMAGE_DEPTH: Tag = Tag::Unknown(32997);
    let is_flat = decoder.find_tag_unsigned(IMAGE_DEPTH)?.unwrap_or(1_u64) <= 1
        && decoder.find_tag(Tag::SubIfd)?.is_none();
    ensure!(is_flat, unsupported("volumes or pages within pages"));
    let layout = decoder.image_buffer_layout()?;
    let is_packed = matches!(colour, ColorType::Gray(1 | 2 | 4));
    let fits = |scalar: &Scalar| is_packed || scalar.size() * 8 == bits;
    let scalar = layout.sample_type.and_then(|it| format!("{it:?}").to_lowercase().parse().ok());
    let scalar =
        scalar.filter(fits).ok_or_else(|| unsupported(&format!("these {bits}-bit values")))?;

    let mut bytes = vec![0; layout.complete_len];
    decoder.read_image_bytes(&mut bytes)?;
    if is_packed {
        bytes = unpack(&bytes, width, bits);
    } else if layout.planes > 1 {
        let planes: Vec<_> = bytes.chunks_exact(bytes.len() / layout.planes).collect();
        bytes = interleave(&planes, scalar.size());
    }
    let length = height * width * channels * scalar.size();
    ensure!(bytes.len() == length, unsupported("this arrangement of channels"));
    Ok(match colour {
        ColorType::YCbCr(8 | 16) => Frame::new(Form::picture(FrameKind::Yuv, scalar, shape), bytes),
        ColorType::CMYK(_) => from_inks(scalar, shape, bytes),
        _ => picture(scalar, shape, bytes),
    })
}

/// With no black, the three inks are just the colours' opposites. With black, no RGB would tell all
/// mixtures apart, so the four are kept.
fn from_inks(scalar: Scalar, [height, width, _]: [usize; 3], bytes: Vec<u8>) -> Frame {
    let pixels = || bytes.chunks_exact(4 * scalar.size()).map(|it| it.split_at(3 * scalar.size()));
    if scalar.white().is_some() && pixels().flat_map(|it| it.1).all(|&black| black == 0) {
        return picture(
            scalar,
            [height, width, 3],
            pixels().flat_map(|it| it.0).map(|ink| !ink).collect(),
        );
    }
    Frame::new(Form::picture(FrameKind::Picture, scalar, [height, width, 4]), bytes)
}

/// Stretches values of fewer than 8 bits to bytes, as a PNG decoder does.
fn unpack(bytes: &[u8], width: usize, bits: usize) -> Vec<u8> {
    let most = (1 << bits) - 1;
    let value = move |row: &[u8], x: usize| row[x * bits / 8] >> (8 - bits - x * bits % 8) & most;
    let rows = bytes.chunks_exact((width * bits).div_ceil(8));
    rows.flat_map(|row| (0..width).map(move |x| value(row, x) * (u8::MAX / most))).collect()
}
