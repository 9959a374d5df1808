//! Cuts a tensor into frames, whichever of the usual axis orders it has.

use super::frame::{Frame, Scalar};

#[derive(Clone, Copy, Debug)]
struct Axis {
    size: usize,
    stride: usize,
}

const UNIT: Axis = Axis { size: 1, stride: 0 };

#[derive(Debug)]
pub struct Layout {
    /// The axes that count frames, outermost first.
    outer: Vec<Axis>,
    /// Height, width and channels.
    inner: [Axis; 3],
}

impl Layout {
    pub fn of(shape: &[usize]) -> Self {
        let axis = |i: usize| Axis { size: shape[i], stride: shape[i + 1..].iter().product() };
        let mut outer: Vec<_> = (0..shape.len()).map(axis).collect();
        let channels = channel_axis(shape).map_or(UNIT, |index| outer.remove(index));
        let width = outer.pop().unwrap_or(UNIT);
        let height = outer.pop().unwrap_or(UNIT);
        Self { outer, inner: [height, width, channels] }
    }

    pub fn frames(&self) -> usize {
        let empty = self.inner.iter().any(|axis| axis.size == 0);
        if empty { 0 } else { self.outer.iter().map(|axis| axis.size).product() }
    }

    pub fn frame(&self, scalar: Scalar, tensor: &[u8], index: usize) -> Frame {
        let (mut start, mut rest) = (0, index);
        for axis in self.outer.iter().rev() {
            start += rest % axis.size * axis.stride;
            rest /= axis.size;
        }
        let shape = self.inner.map(|axis| axis.size);
        let size = scalar.size();
        let mut bytes = Vec::with_capacity(shape.iter().product::<usize>() * size);
        let [rows, columns, channels] =
            self.inner.map(|axis| (0..axis.size).map(move |i| i * axis.stride));
        for row in rows {
            for column in columns.clone() {
                for channel in channels.clone() {
                    let at = (start + row + column + channel) * size;
                    bytes.extend_from_slice(&tensor[at..at + size]);
                }
            }
        }
        Frame { scalar, shape, bytes }
    }
}

/// A tensor does not say which axis is colour, so this goes by size. Where two readings fit, it
/// takes `[N, C, H, W]`, so that a batch of three grey images stays three frames.
fn channel_axis(shape: &[usize]) -> Option<usize> {
    let rank = shape.len();
    let first = |candidates: &[usize], sizes: &[usize]| {
        candidates.iter().copied().find(|&axis| sizes.contains(&shape[axis]))
    };
    match rank {
        0..=2 => None,
        3 => first(&[0, 2], &[1, 3, 4]),
        4 => first(&[1, 3], &[1, 3, 4]).or(first(&[0], &[3])).or(Some(1)),
        _ => {
            let candidates = [rank - 3, rank - 1, rank - 4];
            first(&candidates, &[3]).or(first(&candidates, &[1, 4])).or(Some(rank - 3))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_axis_orders_give_the_expected_frames() {
        for (shape, frames, inner) in [
            (&[][..], 1, [1, 1, 1]),
            (&[9], 1, [1, 9, 1]),
            (&[6, 7], 1, [6, 7, 1]),
            (&[3, 6, 7], 1, [6, 7, 3]),
            (&[6, 7, 3], 1, [6, 7, 3]),
            (&[8, 6, 7], 8, [6, 7, 1]),
            (&[8, 3, 6, 7], 8, [6, 7, 3]),
            (&[3, 1, 6, 7], 3, [6, 7, 1]),
            (&[8, 6, 7, 3], 8, [6, 7, 3]),
            (&[3, 8, 6, 7], 8, [6, 7, 3]),
            (&[2, 16, 6, 7], 2, [6, 7, 16]),
            (&[2, 8, 3, 6, 7], 16, [6, 7, 3]),
            (&[2, 3, 4, 6, 7], 8, [6, 7, 3]),
            (&[2, 8, 6, 7, 3], 16, [6, 7, 3]),
            (&[8, 3, 0, 7], 0, [0, 7, 3]),
        ] {
            let layout = Layout::of(shape);
            assert_eq!(
                (layout.frames(), layout.inner.map(|a| a.size)),
                (frames, inner),
                "{shape:?}"
            );
        }
    }

    #[test]
    fn a_video_gives_the_same_frames_with_channels_first_or_last() {
        let (time, pixels) = (5, 2 * 2);
        let last: Vec<u8> = (0..time * pixels * 3).collect();
        let first: Vec<u8> =
            (0..3).flat_map(|c| (0..time * pixels).map(move |i| i * 3 + c)).collect();
        for index in 0..usize::from(time) {
            let one = Layout::of(&[1, 3, 5, 2, 2]).frame(Scalar::U8, &first, index);
            let other = Layout::of(&[5, 2, 2, 3]).frame(Scalar::U8, &last, index);
            assert_eq!(one.bytes, last[index * 12..][..12]);
            assert_eq!(one.hash(), other.hash());
        }
    }
}
