//! Checks that a video file is as long as it says. ffmpeg can take a cut-off one for a short one.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::super::flaw::{Decoded, Flaw, flaw};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Mp4,
    Matroska,
    Avi,
}

/// One of the parts that follow each other at the top level of a file.
struct Part {
    tag: [u8; 4],
    /// With its header; none if it was written before its length was known.
    length: Option<u64>,
}

impl Container {
    /// Naming it keeps ffmpeg from guessing, and so from following a playlist to other files.
    pub fn demuxer(self) -> &'static str {
        match self {
            Self::Mp4 => "mov",
            Self::Matroska => "matroska",
            Self::Avi => "avi",
        }
    }

    pub fn check_is_whole(self, path: &Path) -> Decoded<()> {
        let file = File::open(path)?;
        let end = file.metadata()?.len();
        let (mut at, mut tags) = (0, Vec::new());
        while at < end {
            let mut header = [0; 16];
            file.read_exact_at(&mut header[..(end - at).min(16) as usize], at)?;
            let Part { tag, length } = self.part(header);
            if tag == *b"moov" && tags.contains(&tag) {
                return Err(Flaw::joined());
            }
            tags.push(tag);
            let length = length.unwrap_or(end - at);
            if length > end - at || end - at < 5 {
                return Err(Flaw::cut_off());
            }
            if length < 5 {
                return Err(flaw!("it is damaged at byte {at}"));
            }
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
        if has_all { Ok(()) } else { Err(Flaw::cut_off()) }
    }

    fn part(self, header: [u8; 16]) -> Part {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte));
        let four = |at: usize| std::array::from_fn(|i| header[at + i]);
        match self {
            Self::Mp4 => Part {
                tag: four(4),
                length: match number(&header[..4]) {
                    0 => None,
                    1 => Some(number(&header[8..])),
                    length => Some(length),
                },
            },
            Self::Matroska => {
                // The leading zeros of an id or a size say how many more bytes it has.
                let id = (header[0].leading_zeros() as usize + 1).min(4);
                let size = (header[id].leading_zeros() as usize + 1).min(8);
                let unknown = (1 << (7 * size)) - 1;
                let length = number(&header[id..id + size]) & unknown;
                Part {
                    tag: four(0),
                    length: (length != unknown).then(|| length + (id + size) as u64),
                }
            }
            Self::Avi => {
                let length = Some(u32::from_le_bytes(four(4))).filter(|&it| it != u32::MAX);
                Part {
                    tag: four(0),
                    length: length.map(|it| 8 + u64::from(it).next_multiple_of(2)),
                }
            }
        }
    }
}
