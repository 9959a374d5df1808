//! Which axes of a tensor are a picture's, and which count pictures.

use std::fmt;
use std::str::FromStr;

use super::TensorView;

/// What the user says that the axes mean: a letter for each, as in `NCHW`.
#[derive(Clone, Debug)]
pub struct Axes(String);

impl FromStr for Axes {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let letters = text.to_uppercase().replace([',', ' ', '[', ']'], "");
        let counts = ['H', 'W', 'C'].map(|it| letters.matches(it).count());
        match letters.chars().all(|it| it.is_ascii_alphabetic()) && matches!(counts, [1, 1, 0 | 1])
        {
            true => Ok(Self(letters)),
            false => {
                Err("write a letter for each axis, with one H, one W and at most one C, as in NCHW")
            }
        }
    }
}

impl fmt::Display for Axes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Axes {
    /// The layout of a tensor that has this many axes, and some values.
    pub(super) fn layout_of(&self, shape: &[usize]) -> Option<Layout> {
        (shape.len() == self.0.len() && !shape.contains(&0)).then(|| {
            let channels = self.0.find('C').filter(|&axis| shape[axis] > 1);
            let inner = [self.0.find('H'), self.0.find('W'), channels].into_iter().flatten();
            let outer = self.0.match_indices(|it| !"HWC".contains(it)).map(|it| it.0);
            Layout { sizes: shape.to_vec(), outer: outer.collect(), inner: inner.collect() }
        })
    }
}

/// The meaning of each axis of a tensor.
pub struct Layout {
    sizes: Vec<usize>,
    /// The axes that count frames, outermost first.
    pub outer: Vec<usize>,
    /// The axes of height, width and, if there is more than one, channels.
    inner: Vec<usize>,
}

impl Layout {
    /// The layout of a shape. None if it is empty, or has too few axes to hold a picture.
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

    pub fn frames(&self) -> usize {
        self.outer.iter().map(|&axis| self.sizes[axis]).product()
    }

    pub fn frame(&self, tensor: &TensorView, mut index: usize) -> TensorView {
        let place = self.outer.iter().rev().map(|&axis| {
            let along = index % self.sizes[axis];
            index /= self.sizes[axis];
            (axis, along)
        });
        tensor.picture(place, &self.inner)
    }
}

/// The axis of colour, going by size, since a tensor does not say. Where two readings fit, it takes
/// `[N, C, H, W]`, so that a batch of three grey images stays three frames.
pub fn channel_axis(shape: &[usize]) -> Option<usize> {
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
