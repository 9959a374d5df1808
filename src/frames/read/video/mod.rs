//! Video, which ffmpeg decodes.

mod ffmpeg;
mod pixels;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use self::ffmpeg::{FfmpegProcess, VideoStream};
use super::{FrameData, ItemSender, ReadError, ReadResult};

/// Sends the frames of every video stream, in order. Sound and cover pictures are not frames.
pub(super) fn read(container: Container, as_rgb: bool, to: &mut ItemSender) -> ReadResult<()> {
    let path = &*to.source.path;
    container.check_is_whole(path)?;
    let (mut stream, mut streams) = (0, 1);
    while stream < streams {
        let mut ffmpeg = FfmpegProcess::start(VideoStream { path, container, as_rgb, stream })?;
        streams = ffmpeg.streams.len();
        let name = (stream > 0).then(|| format!("stream-{stream}").into());
        let mut count = 0;
        while let Some(frame) = ffmpeg.next_frame()? {
            to.send(name.clone(), Some(count), FrameData::Decoded(frame))?;
            count += 1;
        }
        ensure!(count > 0, "its video has no frames");
        stream += 1;
    }
    Ok(())
}

/// The fewest bytes that a part of a file can have.
const SHORTEST_PART: u64 = 5;

/// A kind of video file. Its name is that of ffmpeg's demuxer, and giving it keeps ffmpeg from
/// guessing, and so from following a playlist to other files.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Container {
    #[strum(serialize = "mov")]
    Mp4,
    Matroska,
    Avi,
}

impl Container {
    /// Checks that a file is as long as it says. ffmpeg can take a cut-off one for a short one.
    fn check_is_whole(self, path: &Path) -> ReadResult<()> {
        let file = File::open(path)?;
        let end = file.metadata()?.len();
        let (mut at, mut tags) = (0, Vec::new());
        while at < end {
            let mut header = [0; 16];
            file.read_exact_at(&mut header[..(end - at).min(16) as usize], at)?;
            let (tag, length) = self.part(header);
            ensure!(tag != *b"moov" || !tags.contains(&tag), ReadError::joined());
            tags.push(tag);
            let length = length.unwrap_or(end - at);
            ensure!(length.max(SHORTEST_PART) <= end - at, ReadError::cut_off());
            ensure!(length >= SHORTEST_PART, "it is damaged at byte {at}");
            at += length;
        }
        let has_all = match self {
            // Data follows the index of each fragment, and some index must be there.
            Self::Mp4 => {
                tags.contains(b"moov") && tags.contains(b"mdat") && tags.last() != Some(b"moof")
            }
            Self::Matroska => tags.len() > 1,
            Self::Avi => true,
        };
        if has_all { Ok(()) } else { Err(ReadError::cut_off()) }
    }

    /// The tag and the whole length of a part at the top level of a file. The length is none if the
    /// header was written before it was known.
    fn part(self, header: [u8; 16]) -> ([u8; 4], Option<u64>) {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte));
        let four = |at: usize| std::array::from_fn(|i| header[at + i]);
        match self {
            Self::Mp4 => match number(&header[..4]) {
                0 => (four(4), None),
                1 => (four(4), Some(number(&header[8..]))),
                length => (four(4), Some(length)),
            },
            Self::Matroska => {
                // The leading zeros of an id or a size say how many more bytes it has.
                let id = (header[0].leading_zeros() as usize + 1).min(4);
                let size = (header[id].leading_zeros() as usize + 1).min(8);
                let unknown = (1 << (7 * size)) - 1;
                let length = number(&header[id..id + size]) & unknown;
                (four(0), (length != unknown).then(|| length + (id + size) as u64))
            }
            Self::Avi => {
                let length = Some(u32::from_le_bytes(four(4))).filter(|&it| it != u32::MAX);
                (four(0), length.map(|it| 8 + u64::from(it).next_multiple_of(2)))
            }
        }
    }
}
