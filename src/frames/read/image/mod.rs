//! Picture files, still or animated.

pub mod exr;
pub mod gif;
pub mod jpeg;
pub mod png;
pub mod simple;
pub mod tiff;

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::{FrameData, ItemSender, ReadError, ReadResult, limits};
use crate::frames::frame::spread;
use crate::frames::{Form, Frame, FrameKind, Scalar};

/// The functions that read one format.
#[derive(Clone, Copy)]
pub struct ImageFormat {
    /// Whether a file is one plain picture. It may refuse the file, so it always runs first.
    pub is_still: fn(&mut Reader) -> ReadResult<bool>,
    pub decode: fn(Reader, Emit) -> ReadResult<()>,
    pub is_png: bool,
}

type Reader = BufReader<File>;

/// A function that takes each picture of a file, with its name if the file has named parts.
type Emit<'a> = &'a mut dyn FnMut(Option<String>, Frame) -> ReadResult<()>;

/// Sends each picture of a file. A still one is left to be decoded later, on any core.
pub(super) fn read(format: ImageFormat, sender: &mut ItemSender) -> ReadResult<()> {
    let mut reader = BufReader::new(File::open(&sender.source.path)?);
    if (format.is_still)(&mut reader)? {
        return sender.send(None, None, FrameData::Still(format));
    }
    reader.rewind()?;
    let mut count = 0;
    (format.decode)(reader, &mut |name, frame| {
        let index = name.is_none().then_some(count);
        count += 1;
        sender.send(name.map(Into::into), index, FrameData::Decoded(frame))
    })?;
    if count == 0 { Err(error!("it holds no picture")) } else { Ok(()) }
}

/// Decodes a file that has one picture.
pub fn still(path: &Path, format: ImageFormat) -> ReadResult<Frame> {
    let mut only = None;
    let reader = BufReader::with_capacity(64 << 10, File::open(path)?);
    (format.decode)(reader, &mut |_, frame| match only.replace(frame) {
        Some(_) => Err(error!("it changed while it was being read")),
        None => Ok(()),
    })?;
    only.ok_or_else(|| error!("it holds no picture"))
}

/// A frame of little-endian values, where a second channel is the alpha of a grey picture.
pub(super) fn picture(scalar: Scalar, shape: [usize; 3], bytes: Vec<u8>) -> Frame {
    let [height, width, channels] = shape;
    let form = |channels| Form::picture(FrameKind::Picture, scalar, [height, width, channels]);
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
pub(super) fn interleave(planes: &[&[u8]], value_size: usize) -> Vec<u8> {
    let mut pixels = vec![0; planes.iter().map(|plane| plane.len()).sum()];
    for (channel, plane) in planes.iter().enumerate() {
        let places = pixels.chunks_exact_mut(value_size).skip(channel).step_by(planes.len());
        places.zip(plane.chunks_exact(value_size)).for_each(|(to, from)| to.copy_from_slice(from));
    }
    pixels
}

/// Refuses a file if what follows its picture begins with `signature`.
fn refuse_more_pictures(rest: impl Read, signature: &[u8]) -> ReadResult<()> {
    let mut next = Vec::new();
    rest.take(signature.len() as u64).read_to_end(&mut next)?;
    if next == signature { Err(ReadError::joined()) } else { Ok(()) }
}

/// Refuses a file that has `mark`, the start of a second file, anywhere after its first byte. This
/// is for formats whose decoder does not say where it stopped.
fn refuse_second_start(file: &mut Reader, mark: &[u8]) -> ReadResult<()> {
    let mut window = Vec::new();
    file.seek(SeekFrom::Start(1))?;
    while file.take(1 << 16).read_to_end(&mut window)? > 0 {
        ensure!(memchr::memmem::find(&window, mark).is_none(), ReadError::joined());
        window.drain(..window.len().saturating_sub(mark.len()));
    }
    Ok(file.rewind()?)
}
