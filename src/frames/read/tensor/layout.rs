//! Cuts a tensor into frames, whichever of the usual axis orders it has.

use super::view::View;

/// The meaning of each axis of a tensor.
#[derive(Debug)]
pub struct Layout {
    sizes: Vec<usize>,
    /// The axes that count frames, outermost first.
    outer: Vec<usize>,
    /// The axes of height, width and, if there is more than one, channels.
    inner: Vec<usize>,
}

impl Layout {
    /// None for a tensor that is empty, or has too few axes to hold a picture.
    pub fn of(shape: &[usize]) -> Option<Self> {
        let mut outer: Vec<_> = (0..shape.len()).collect();
        let channels = channel_axis(shape).map(|axis| outer.remove(axis));
        let (width, height) = (outer.pop()?, outer.pop()?);
        let inner = [height, width].into_iter().chain(channels.filter(|&axis| shape[axis] > 1));
        (!shape.contains(&0)).then(|| Self { sizes: shape.to_vec(), outer, inner: inner.collect() })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.inner.iter().map(|&axis| self.sizes[axis]).collect()
    }

    pub fn is_batch(&self) -> bool {
        !self.outer.is_empty()
    }

    pub fn frames(&self) -> usize {
        self.outer.iter().map(|&axis| self.sizes[axis]).product()
    }

    pub fn frame(&self, tensor: &View, mut index: usize) -> View {
        let place = self.outer.iter().rev().map(|&axis| {
            let along = index % self.sizes[axis];
            index /= self.sizes[axis];
            (axis, along)
        });
        tensor.picture(place, &self.inner)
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
    use super::super::store::Span;
    use super::super::view::Encoding;
    use super::*;

    #[test]
    fn usual_axis_orders_give_the_expected_frames() {
        for (shape, frames, inner) in [
            (&[6, 7][..], 1, &[6, 7][..]),
            (&[3, 6, 7], 1, &[6, 7, 3]),
            (&[6, 7, 3], 1, &[6, 7, 3]),
            (&[8, 6, 7], 8, &[6, 7]),
            (&[8, 3, 6, 7], 8, &[6, 7, 3]),
            (&[3, 1, 6, 7], 3, &[6, 7]),
            (&[8, 6, 7, 3], 8, &[6, 7, 3]),
            (&[3, 8, 6, 7], 8, &[6, 7, 3]),
            (&[2, 16, 6, 7], 2, &[6, 7, 16]),
            (&[2, 8, 3, 6, 7], 16, &[6, 7, 3]),
            (&[2, 3, 4, 6, 7], 8, &[6, 7, 3]),
            (&[2, 8, 6, 7, 3], 16, &[6, 7, 3]),
        ] {
            let layout = Layout::of(shape).unwrap();
            assert_eq!((layout.frames(), &layout.shape()[..]), (frames, inner), "{shape:?}");
        }
        assert!([&[][..], &[9], &[8, 3, 0, 7]].into_iter().all(|it| Layout::of(it).is_none()));
    }

    #[test]
    fn a_video_gives_the_same_frames_with_channels_first_or_last() {
        let (time, pixels) = (5, 2 * 2);
        let last: Vec<u8> = (0..time * pixels * 3).collect();
        let first = (0..3).flat_map(|c| (0..time * pixels).map(move |i| i * 3 + c)).collect();
        let frame = |bytes: &Vec<u8>, shape: &[usize], index| {
            let encoding = Encoding::named("u8").unwrap();
            let tensor = View::packed(&Span::of(bytes.clone()), encoding, shape, false).unwrap();
            Layout::of(shape).unwrap().frame(&tensor, index).load().unwrap()
        };
        for index in 0..usize::from(time) {
            let one = frame(&first, &[1, 3, 5, 2, 2], index);
            assert_eq!(one.bytes, last[index * 12..][..12]);
            assert_eq!(one.hash(), frame(&last, &[5, 2, 2, 3], index).hash());
        }
    }
}
