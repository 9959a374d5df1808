//! The kinds of file that ffmpeg reads, and whether one is whole.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;

use super::{ReadError, ReadResult};

/// More than one frame of 4K video in 16 bits.
const MOST_SEARCHED: u64 = 64 << 20;

/// The fewest bytes that a part of a file can have.
const SHORTEST_PART: u64 = 5;

/// A kind of file. Its name is that of ffmpeg's demuxer, and giving it keeps ffmpeg from
/// guessing, and so from following a playlist to other files.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Container {
    #[strum(serialize = "mov")]
    Mp4,
    Matroska,
    Avi,
    #[strum(serialize = "yuv4mpegpipe")]
    Y4m,
    MpegTs,
    #[strum(serialize = "tiff_pipe")]
    Tiff,
    Wav,
    Flac,
    Mp3,
    Aac,
    Ogg,
}

impl Container {
    /// Checks that a file is as long as it says. ffmpeg can take a cut-off one for a short one.
    pub fn check_is_whole(self, path: &Path) -> ReadResult<()> {
        let file = File::open(path)?;
        let end = file.metadata()?.len();
        let is_whole = match self {
            Self::Mp4 | Self::Matroska | Self::Avi => return self.check_parts(&file, end),
            Self::Wav => {
                let mut header = [0; 16];
                file.read_exact_at(&mut header, 0)?;
                // A writer that cannot go back leaves the length at or near its greatest, or at 0.
                let length = self.part(header).1.filter(|&it| it < i32::MAX as u64);
                length.is_none_or(|it| it <= end + 1)
            }
            Self::MpegTs => end.is_multiple_of(188) || end.is_multiple_of(192),
            Self::Y4m => has_whole_frames(&file, end)?,
            Self::Ogg => ends_in_last_page(&file, end)?,
            // These have no length that ffmpeg does not check itself.
            Self::Tiff | Self::Flac | Self::Mp3 | Self::Aac => true,
        };
        if is_whole { Ok(()) } else { Err(ReadError::cut_off()) }
    }

    fn check_parts(self, file: &File, end: u64) -> ReadResult<()> {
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
                (tags.contains(b"moov") || tags.contains(b"meta"))
                    && tags.contains(b"mdat")
                    && tags.last() != Some(b"moof")
            }
            Self::Matroska => tags.len() > 1,
            _ => true,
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
            _ => {
                let length = Some(u32::from_le_bytes(four(4))).filter(|&it| it != u32::MAX);
                (four(0), length.map(|it| 8 + u64::from(it).next_multiple_of(2)))
            }
        }
    }
}

/// Whether a y4m file ends with a whole frame. All its frames have one length, so the first two tell.
fn has_whole_frames(file: &File, end: u64) -> ReadResult<bool> {
    const MARK: &[u8] = b"FRAME\n";
    let mut start = vec![0; end.min(MOST_SEARCHED) as usize];
    file.read_exact_at(&mut start, 0)?;
    let mut marks = memmem::find_iter(&start, MARK).map(|it| it as u64);
    Ok(marks
        .next()
        .zip(marks.next())
        .is_none_or(|(first, second)| (end - first).is_multiple_of(second - first)))
}

/// Whether an Ogg file ends with a whole page that says that it is the last.
fn ends_in_last_page(file: &File, end: u64) -> ReadResult<bool> {
    const LONGEST_PAGE: u64 = 65_307;
    let mut tail = vec![0; end.min(LONGEST_PAGE) as usize];
    file.read_exact_at(&mut tail, end.saturating_sub(LONGEST_PAGE))?;
    let is_last = |page: &[u8]| {
        let sizes = page.get(27..27 + usize::from(*page.get(26)?))?;
        let length = 27 + sizes.len() + sizes.iter().map(|&it| usize::from(it)).sum::<usize>();
        (length == page.len() && page[5] & 4 != 0).then_some(())
    };
    Ok(memmem::find_iter(&tail, b"OggS").any(|at| is_last(&tail[at..]).is_some()))
}
