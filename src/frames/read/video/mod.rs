//! Video, which ffmpeg decodes.

mod container;
mod ffmpeg;
mod log;
mod pixels;

use std::path::Path;

pub use self::container::Container;
use self::ffmpeg::{Decoding, Request};
use super::flaw::{Decoded, flaw};
use super::item::{Content, Sink};

/// The colours in which YUV video is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Colour {
    /// As the codec decodes them, which is the same on every machine.
    Own,
    /// As ffmpeg converts them, which depends on its release and on the CPU.
    Rgb,
}

/// Every video stream, in order. Sound and cover pictures are not frames.
pub fn read(path: &Path, container: Container, colour: Colour, sink: &mut Sink) -> Decoded<()> {
    container.check_is_whole(path)?;
    let (mut stream, mut streams) = (0, 1);
    while stream < streams {
        let mut decoding = Decoding::start(Request { path, container, colour, stream })?;
        streams = decoding.streams();
        let name = (stream > 0).then(|| format!("stream-{stream}").into());
        let mut count = 0;
        while let Some(frame) = decoding.next_frame()? {
            sink.put(name.clone(), Some(count), Content::Decoded(frame))?;
            count += 1;
        }
        if count == 0 {
            return Err(flaw!("its video has no frames"));
        }
        stream += 1;
    }
    Ok(())
}
