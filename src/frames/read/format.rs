//! Tells what a file is. Its first bytes decide, and its name says whether failing to read it
//! would lose frames.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::archives::is_archive_or_document;
use super::image::{ImageFormat, exr, gif, jpeg, png, simple, tiff};
use super::tensor::{self, ReadTensors, Span, npy, safetensors, torch};
use super::video::Container;
use super::{ReadError, ReadResult};

/// How a file is read.
#[derive(Clone, Copy)]
pub enum Format {
    Image(ImageFormat),
    Video(Container),
    Sound(Container),
    Tensors(ReadTensors),
}

/// The formats that are read, for error messages.
pub const KNOWN: &str = "seedprobe reads PNG, JPEG, WebP, GIF, TIFF, BMP, EXR, AVIF, PPM, TGA, \
    mp4, mov, mkv, webm, avi, y4m, MPEG-TS, WAV, FLAC, MP3, Ogg, npy, npz, safetensors, pickles \
    and torch.save files";

/// The endings of files that should hold frames, and so are never skipped.
const FRAME_ENDINGS: &str = "png apng jpg jpeg mpo webp gif tif tiff bmp exr avif pbm pgm ppm pnm \
    pam mp4 m4v mov mkv webm avi y4m m2ts wav flac mp3 m4a aac ogg opus npy npz safetensors pt pth ckpt";

/// The endings of pictures, video and sound that are not read. Skipping one would lose frames.
const UNREAD_ENDINGS: &str = "pfm hdr xpm yuv raw rgb heic heif jxl jp2 j2k qoi dds dpx psd dng \
    flv wmv mpg mpeg mxf h264 h265 hevc ivf aif aiff wma";

/// The endings that say nothing of a file's contents, which may begin like text and still be frames.
const VAGUE_ENDINGS: &str = "svg bin dat";

/// The endings of logs, configs and the like. Any other text is skipped as well.
const SIDE_ENDINGS: &str =
    "txt log out err json jsonl yaml yml toml ini cfg csv md html xml pyc db sqlite wandb";

/// What becomes of a file that neither its first bytes nor its name explain.
#[derive(Clone, Copy, PartialEq)]
pub enum UnknownFiles {
    /// It may hold frames, and nothing else would look at it.
    Refuse,
    /// It is a side file, whose bytes the caller hashes.
    Skip,
}

/// A file's format. None for a side file.
pub fn identify(path: &Path, unknown: UnknownFiles) -> ReadResult<Option<Format>> {
    let start = start_of(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz");
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let among = |endings: &str| endings.split(' ').any(|it| it == ending);
    let by_name = among(SIDE_ENDINGS) || name.contains(".tfevents.");
    if !among(FRAME_ENDINGS) && is_archive_or_document(path, &start) {
        return Ok(None);
    }
    let is_side =
        unknown == UnknownFiles::Skip || (!among(VAGUE_ENDINGS) && (by_name || is_text(&start)));
    match by_content(&start).or_else(|| by_ending(ending, &start)) {
        Some(Format::Video(_) | Format::Sound(_)) if by_name => Ok(None),
        Some(Format::Image(_))
            if matches!(start[..], [b'I' | b'M', ..]) && tiff::has_palette(path) =>
        {
            Ok(Some(Format::Video(Container::Tiff)))
        }
        // ffmpeg reads these only in part.
        Some(format) if !among("heic heif") => Ok(Some(format)),
        _ if among(FRAME_ENDINGS) => Err(misnamed(ending, &start)),
        _ if is_side && !among(UNREAD_ENDINGS) => Ok(None),
        _ => {
            Err(error!("its format is unknown; {KNOWN}. A glob can choose among a folder's files"))
        }
    }
}

/// The first bytes of a file, which are enough to tell its format.
fn start_of(path: &Path) -> std::io::Result<Vec<u8>> {
    const LENGTH: usize = 512;
    let mut start = Vec::with_capacity(LENGTH);
    File::open(path)?.take(LENGTH as u64).read_to_end(&mut start)?;
    Ok(start)
}

pub fn is_side_file(path: &Path) -> bool {
    matches!(identify(path, UnknownFiles::Refuse), Ok(None))
}

pub fn is_text_file(path: &Path) -> bool {
    path.is_file() && start_of(path).is_ok_and(|start| is_text(&start))
}

fn misnamed(ending: &str, start: &[u8]) -> ReadError {
    match start {
        [] => error!("it is empty"),
        _ if start.starts_with(b"version https://git-lfs") => {
            error!("it is a Git LFS pointer; run `git lfs pull`")
        }
        _ if start.len() < 18 => ReadError::cut_off(),
        _ => error!("it is called .{ending}, but its format is unknown; {KNOWN}"),
    }
}

/// The format whose signature a file begins with, and the functions that read it.
fn by_content(start: &[u8]) -> Option<Format> {
    let has = |at: usize, mark: &[u8]| start.get(at..).is_some_and(|rest| rest.starts_with(mark));
    let any = |at: usize, marks: &[&[u8]]| marks.iter().any(|mark| has(at, mark));
    let is_png = has(0, b"\x89PNG\r\n\x1a\n");
    let image = |is_still, decode| Format::Image(ImageFormat { is_still, decode, is_png });
    let is_mp4 = any(4, &[b"ftyp", b"moov", b"mdat", b"wide"]) && !is_text(start);
    let signatures = [
        (is_png, image(png::is_still, png::decode)),
        (has(0, b"\xff\xd8\xff"), image(jpeg::is_still, jpeg::decode)),
        (has(0, b"RIFF") && has(8, b"WEBP"), image(simple::is_still_webp, simple::decode_webp)),
        (any(0, &[b"GIF87a", b"GIF89a"]), image(|_| Ok(false), gif::decode)),
        (any(0, &[b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"]), image(tiff::is_still, tiff::decode)),
        (has(0, b"BM") && has(15, b"\0\0\0"), image(|_| Ok(true), simple::decode_bmp)),
        (has(0, b"v/1\x01"), image(exr::is_still, exr::decode)),
        (has(0, b"\x93NUMPY"), Format::Tensors(|file| npy::arrays(Span::whole(file)?))),
        (any(0, &[b"PK\x03\x04", b"PK\x05\x06"]), Format::Tensors(tensor::read_zip)),
        (has(0, b"\x80") && has_torch_magic(start), Format::Tensors(torch::read_old)),
        (has(7, b"\0{"), Format::Tensors(safetensors::read)),
        (
            any(0, &[b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"]),
            Format::Tensors(|file| torch::read_pickle(Span::whole(file)?)),
        ),
        (has(0, b"\x1a\x45\xdf\xa3"), Format::Video(Container::Matroska)),
        (has(0, b"RIFF") && has(8, b"AVI "), Format::Video(Container::Avi)),
        (is_mp4, Format::Video(Container::Mp4)),
        (has(0, b"YUV4MPEG2 "), Format::Video(Container::Y4m)),
        // Each packet begins with this byte. Those of a camera's files have a time before them.
        (
            [[0, 188, 376], [4, 196, 388]].iter().any(|it| it.iter().all(|&at| has(at, b"G")))
                && !is_text(start),
            Format::Video(Container::MpegTs),
        ),
        (any(0, &[b"RIFF", b"RF64"]) && has(8, b"WAVE"), Format::Sound(Container::Wav)),
        (has(0, b"fLaC") && !is_text(start), Format::Sound(Container::Flac)),
        (has(0, b"OggS\0"), Format::Video(Container::Ogg)),
    ];
    signatures.into_iter().find_map(|(fits, format)| fits.then_some(format))
}

/// The formats whose first bytes could as well begin another file.
fn by_ending(ending: &str, start: &[u8]) -> Option<Format> {
    let image =
        |decode| Format::Image(ImageFormat { is_still: |_| Ok(true), decode, is_png: false });
    match (ending, start) {
        ("pbm" | "pgm" | "ppm" | "pnm" | "pam", [b'P', b'1'..=b'7', ..]) => {
            Some(image(simple::decode_pnm))
        }
        ("tga", _) => Some(image(simple::decode_tga)),
        ("mp3", [b'I', b'D', b'3', ..] | [0xff, ..]) => Some(Format::Sound(Container::Mp3)),
        ("aac", [b'I', b'D', b'3', ..] | [0xff, ..]) => Some(Format::Sound(Container::Aac)),
        ("flac", [b'I', b'D', b'3', ..]) => Some(Format::Sound(Container::Flac)),
        _ => None,
    }
}

/// Whether it begins with the number that `torch.save` pickled first before it used zip files.
fn has_torch_magic(start: &[u8]) -> bool {
    let magic = &0x1950_a86a_20f9_469c_fc6c_u128.to_le_bytes()[..10];
    start.windows(magic.len()).take(16).any(|bytes| bytes == magic)
}

fn is_text(start: &[u8]) -> bool {
    // A character that the end of `start` splits is no fault.
    let is_utf8 = str::from_utf8(start).map_or_else(|it| it.error_len().is_none(), |_| true);
    let is_utf16 = start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff");
    is_utf16 || (is_utf8 && !start.contains(&0))
}
