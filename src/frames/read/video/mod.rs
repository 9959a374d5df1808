//! Video and sound, which ffmpeg decodes.

mod container;
mod ffmpeg;
mod pixels;
mod viewing;

pub use self::container::Container;
use self::ffmpeg::{FfmpegProcess, Stream};
pub use self::viewing::Viewing;
use super::{FrameData, ItemSender, ReadError, ReadResult};

/// Sends the frames of every video stream, in order, and says how many sound tracks there are. A
/// cover picture is no frame.
pub(super) fn read(container: Container, as_rgb: bool, to: &mut ItemSender) -> ReadResult<usize> {
    let path = &*to.source.path;
    container.check_is_whole(path)?;
    let mut number = 0;
    loop {
        let mut ffmpeg = match FfmpegProcess::for_video(Stream { path, container, number }, as_rgb)
        {
            Err(error) if number == 0 && error.0 == ffmpeg::NO_SUCH_STREAM => return Ok(1),
            started => started?,
        };
        let name = (number > 0).then(|| format!("stream-{number}").into());
        let mut count = 0;
        while let Some(frame) = ffmpeg.next_frame()? {
            to.send(name.clone(), Some(count), FrameData::Decoded(frame))?;
            count += 1;
        }
        ensure!(count > 0, "its video has no frames");
        to.left_out.viewings.extend(ffmpeg.streams.get(number).map(|it| it.viewing.clone()));
        number += 1;
        if number >= ffmpeg.streams.len() {
            return Ok(ffmpeg.sound_tracks);
        }
    }
}

/// Sends each sound track as one frame. There are at least `tracks`.
pub(super) fn read_sound(
    container: Container,
    mut tracks: usize,
    to: &mut ItemSender,
) -> ReadResult<()> {
    let (path, mut number) = (&*to.source.path, 0);
    while number < tracks {
        let mut ffmpeg = FfmpegProcess::for_sound(Stream { path, container, number })?;
        let name =
            (!ffmpeg.streams.is_empty() || number > 0).then(|| format!("sound-{number}").into());
        to.send(name, None, FrameData::Decoded(ffmpeg.sound()?))?;
        (tracks, number) = (ffmpeg.sound_tracks, number + 1);
    }
    Ok(())
}
