//! Picture files, still or animated.

mod exr;
mod jpeg;
mod png;
mod simple;
mod tiff;

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::flaw::{Decoded, Flaw, flaw};
use super::item::{Content, Sink};
use crate::frames::channels::spread;
use crate::frames::frame::{Form, Frame, Kind};
use crate::frames::scalar::Scalar;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    Png,
    Jpeg,
    Webp,
    Gif,
    Tiff,
    Bmp,
    Exr,
}

type Reader = BufReader<File>;

/// Takes each picture of a file, with its name if the file has named parts.
type Emit<'a> = &'a mut dyn FnMut(Option<String>, Frame) -> Decoded<()>;

pub fn read(path: &Path, codec: Codec, sink: &mut Sink) -> Decoded<()> {
    let mut reader = BufReader::new(File::open(path)?);
    let is_still = match codec {
        Codec::Jpeg | Codec::Bmp => true,
        Codec::Gif => false,
        Codec::Png => png::is_still(&mut reader)?,
        Codec::Webp => simple::is_still_webp(&mut reader)?,
        Codec::Tiff => tiff::is_still(&mut reader)?,
        Codec::Exr => exr::is_still(&mut reader)?,
    };
    if is_still {
        return sink.put(None, None, Content::Still(codec));
    }
    reader.rewind()?;
    let mut count = 0;
    decode(reader, codec, &mut |name, frame| {
        let index = name.is_none().then_some(count);
        count += 1;
        sink.put(name.map(Into::into), index, Content::Decoded(frame))
    })?;
    if count == 0 { Err(flaw!("it holds no picture")) } else { Ok(()) }
}

pub fn still(path: &Path, codec: Codec) -> Decoded<Frame> {
    let mut only = None;
    let reader = BufReader::with_capacity(64 << 10, File::open(path)?);
    decode(reader, codec, &mut |_, frame| match only.replace(frame) {
        Some(_) => Err(flaw!("it changed while it was being read")),
        None => Ok(()),
    })?;
    only.ok_or_else(|| flaw!("it holds no picture"))
}

fn decode(reader: Reader, codec: Codec, emit: Emit) -> Decoded<()> {
    match codec {
        Codec::Png => png::decode(reader, emit),
        Codec::Jpeg => jpeg::decode(reader, emit),
        Codec::Webp => simple::decode_webp(reader, emit),
        Codec::Gif => simple::decode_gif(reader, emit),
        Codec::Bmp => simple::decode_bmp(reader, emit),
        Codec::Tiff => tiff::decode(reader, emit),
        Codec::Exr => exr::decode(reader, emit),
    }
}

/// A frame of little-endian values, where a second channel is the alpha of a grey picture.
fn picture(scalar: Scalar, shape: [usize; 3], bytes: Vec<u8>) -> Frame {
    let [height, width, channels] = shape;
    let form = |channels| Form::picture(Kind::Picture, scalar, [height, width, channels]);
    let pixels = || bytes.chunks_exact(channels * scalar.size());
    let alpha_at = 3 * scalar.size();
    match channels {
        2 if scalar.white().is_some() => Frame::new(form(4), spread(&bytes, scalar.size(), 2, 4)),
        4 if scalar.is_float() && pixels().all(|it| scalar.decode(&it[alpha_at..]) == [1.0]) => {
            Frame::new(form(3), pixels().flat_map(|it| &it[..alpha_at]).copied().collect())
        }
        _ => Frame::new(form(channels), bytes),
    }
}

/// Puts planes of one channel each together, pixel by pixel.
fn interleave(planes: &[&[u8]], value_size: usize) -> Vec<u8> {
    let mut pixels = vec![0; planes.iter().map(|plane| plane.len()).sum()];
    for (channel, plane) in planes.iter().enumerate() {
        let places = pixels.chunks_exact_mut(value_size).skip(channel).step_by(planes.len());
        places.zip(plane.chunks_exact(value_size)).for_each(|(to, from)| to.copy_from_slice(from));
    }
    pixels
}

fn refuse_more_pictures(rest: impl Read, signature: &[u8]) -> Decoded<()> {
    let mut next = Vec::new();
    rest.take(signature.len() as u64).read_to_end(&mut next)?;
    if next == signature { Err(Flaw::joined()) } else { Ok(()) }
}

/// For a format whose decoder does not say where it stopped. `mark` begins a second file.
fn refuse_second_start(file: &mut Reader, mark: &[u8]) -> Decoded<()> {
    let mut window = Vec::new();
    file.seek(SeekFrom::Start(1))?;
    while file.take(1 << 16).read_to_end(&mut window)? > 0 {
        if memchr::memmem::find(&window, mark).is_some() {
            return Err(Flaw::joined());
        }
        window.drain(..window.len().saturating_sub(mark.len()));
    }
    Ok(file.rewind()?)
}
