//! GIF. Its frames are composed as ffmpeg composes them; the `image` crate knows no background colour.

use gif::{ColorOutput, DecodeOptions, Decoder, DisposalMethod};

use super::{Emit, ReadResult, Reader, limits, picture, refuse_second_start};
use crate::frames::Scalar;

type Pixel = [u8; 4];

/// The one value of every transparent pixel, since a GIF gives none of them a colour.
const CLEAR: Pixel = [0; 4];

pub fn decode(mut file: Reader, emit: Emit) -> ReadResult<()> {
    refuse_second_start(&mut file, b"\0;GIF8")?;
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::RGBA);
    let mut decoder = options.read_info(file)?;
    let (height, width) = (usize::from(decoder.height()), usize::from(decoder.width()));
    limits::picture([height, width, 4], 1)?;

    let background = background_colour(&decoder).unwrap_or(CLEAR);
    let mut canvas = Vec::new();
    while let Some(frame) = decoder.next_frame_info()?.cloned() {
        // A frame may claim to be larger than its screen.
        limits::picture([frame.height.max(1).into(), frame.width.max(1).into(), 4], 1)?;
        let mut patch = vec![0; decoder.buffer_size()];
        decoder.read_into_buffer(&mut patch)?;

        // A frame with a transparent colour lies on nothing, and any other on the background colour.
        let ground = if frame.transparent.is_some() { CLEAR } else { background };
        canvas.resize(height * width, ground);
        let mut shown = canvas.clone();
        for (place, pixel) in on_screen(&frame, patch.as_chunks().0, height, width) {
            if pixel[3] != 0 {
                shown[place] = pixel;
            }
            match frame.dispose {
                DisposalMethod::Any | DisposalMethod::Keep => canvas[place] = shown[place],
                DisposalMethod::Background => canvas[place] = ground,
                DisposalMethod::Previous => {}
            }
        }
        emit(None, picture(Scalar::U8, [height, width, 4], shown.into_flattened()))?;
    }
    Ok(())
}

fn background_colour(decoder: &Decoder<Reader>) -> Option<Pixel> {
    let &[red, green, blue] = decoder.global_palette()?.as_chunks().0.get(decoder.bg_color()?)?;
    Some([red, green, blue, u8::MAX])
}

/// Those of a frame's `pixels` that lie on the screen, each with its place there.
fn on_screen(
    frame: &gif::Frame,
    pixels: &[Pixel],
    height: usize,
    width: usize,
) -> impl Iterator<Item = (usize, Pixel)> {
    let rows = pixels.chunks_exact(frame.width.max(1).into());
    let left = usize::from(frame.left);
    (frame.top.into()..height).zip(rows).flat_map(move |(y, row)| {
        (left..width).zip(row).map(move |(x, &pixel)| (y * width + x, pixel))
    })
}
