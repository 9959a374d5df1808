//! Takes away and gives back the channels that a picture can do without: an opaque alpha, and
//! three colours that are all one grey.

use std::borrow::Cow;

use super::frame::{Form, Frame, Kind};

pub fn narrow(mut frame: Frame) -> Frame {
    if frame.form.has_optional_channels() {
        let [height, width, channels] = frame.form.grid();
        let (bytes, may_be_grey) = (&mut frame.bytes, frame.form.kind == Kind::Picture);
        let channels = match frame.form.scalar.size() {
            1 => narrow_samples::<1>(bytes, channels, may_be_grey),
            _ => narrow_samples::<2>(bytes, channels, may_be_grey),
        };
        frame.form = Form::picture(frame.form.kind, frame.form.scalar, [height, width, channels]);
    }
    frame
}

/// Returns how many channels are left. A sample has `N` bytes.
fn narrow_samples<const N: usize>(bytes: &mut Vec<u8>, mut channels: usize, grey: bool) -> usize {
    if channels == 4 && pixels::<N, 4>(bytes).iter().all(|pixel| pixel[3] == [u8::MAX; N]) {
        keep_first::<N, 4, 3>(bytes);
        channels = 3;
    }
    if channels == 3 && grey && pixels::<N, 3>(bytes).iter().all(|[r, g, b]| r == g && g == b) {
        keep_first::<N, 3, 1>(bytes);
        channels = 1;
    }
    channels
}

fn pixels<const N: usize, const CHANNELS: usize>(bytes: &[u8]) -> &[[[u8; N]; CHANNELS]] {
    bytes.as_chunks().0.as_chunks().0
}

fn keep_first<const N: usize, const FROM: usize, const TO: usize>(bytes: &mut Vec<u8>) {
    let count = bytes.len() / (N * FROM);
    for pixel in 0..count {
        bytes.copy_within(pixel * N * FROM..pixel * N * FROM + N * TO, pixel * N * TO);
    }
    bytes.truncate(count * N * TO);
}

/// The frame with as many channels as `other` has, if that is more.
pub fn widen<'a>(frame: &'a Frame, other: &Form) -> Cow<'a, Frame> {
    let ([height, width, from], [.., to]) = (frame.form.grid(), other.grid());
    if from >= to {
        return Cow::Borrowed(frame);
    }
    let bytes = spread(&frame.bytes, frame.form.scalar.size(), from, to);
    let form = Form::picture(frame.form.kind, frame.form.scalar, [height, width, to]);
    Cow::Owned(Frame { form, bytes })
}

/// Turns grey, grey with alpha, or colour into colour (`to` 3) or colour with alpha (`to` 4).
pub fn spread(bytes: &[u8], size: usize, from: usize, to: usize) -> Vec<u8> {
    let mut wider = vec![u8::MAX; bytes.len() / from * to];
    for (old, new) in bytes.chunks_exact(size * from).zip(wider.chunks_exact_mut(size * to)) {
        if from >= 3 {
            new[..old.len()].copy_from_slice(old);
            continue;
        }
        let (grey, alpha) = old.split_at(size);
        let (colours, rest) = new.split_at_mut(3 * size);
        colours.chunks_exact_mut(size).for_each(|colour| colour.copy_from_slice(grey));
        rest[..alpha.len()].copy_from_slice(alpha);
    }
    wider
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_channel_goes_only_if_it_says_nothing_in_every_pixel() {
        assert_eq!(Frame::pixels(&[[1, 2, 3, 255], [4, 4, 4, 255]]).bytes, [1, 2, 3, 4, 4, 4]);
        assert_eq!(Frame::pixels(&[[1, 1, 1, 255], [4, 4, 4, 255]]).bytes, [1, 4]);
        assert_eq!(Frame::pixels(&[[1, 1, 1, 255], [4, 4, 4, 254]]).form.shape, [1, 2, 4]);
    }

    #[test]
    fn widening_undoes_narrowing() {
        let grey = Frame::pixels(&[[1], [4]]);
        let clear = Frame::pixels(&[[0; 4]; 2]);
        assert_eq!(widen(&grey, &clear.form).bytes, [1, 1, 1, 255, 4, 4, 4, 255]);
        assert_eq!(spread(&[7, 9], 1, 2, 4), [7, 7, 7, 9]);
    }
}
