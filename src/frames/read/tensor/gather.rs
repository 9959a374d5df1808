//! Copies strided values into the order of their shape.

use itertools::Itertools;
use multiversion::multiversion;

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub size: usize,
    /// How many values lie from one index to the next.
    pub stride: usize,
}

/// How many values lie from the first to the last, both included.
pub fn reach(axes: &[Axis]) -> usize {
    if axes.iter().any(|axis| axis.size == 0) {
        return 0;
    }
    let steps = axes.iter().map(|axis| (axis.size - 1).saturating_mul(axis.stride));
    steps.fold(1, usize::saturating_add)
}

pub fn is_in_order(axes: &[Axis]) -> bool {
    reach(axes) == 0 || matches!(merged(axes)[..], [] | [Axis { stride: 1, .. }])
}

/// The last axis, if each step along it leads to a plane that is in order.
pub fn plane_axis(axes: &[Axis]) -> Option<Axis> {
    match merged(axes)[..] {
        [Axis { stride: 1, .. }, planes] if reach(axes) > 0 => Some(planes),
        _ => None,
    }
}

/// The fewest axes that visit the same values in the same order.
fn merged(axes: &[Axis]) -> Vec<Axis> {
    let join = |outer: Axis, inner: Axis| {
        let is_next = outer.stride == inner.size.saturating_mul(inner.stride);
        is_next.then(|| Axis { size: outer.size * inner.size, ..inner }).ok_or((outer, inner))
    };
    axes.iter().copied().filter(|axis| axis.size != 1).coalesce(join).collect()
}

/// Copies values of `size` bytes from where `axes` put them into a buffer with no gaps.
pub fn gather(from: &[u8], axes: &[Axis], size: usize, to: &mut [u8]) {
    fn sized<const N: usize>(from: &[u8], axes: &[Axis], to: &mut [u8]) {
        copy(from.as_chunks::<N>().0, axes, to.as_chunks_mut().0);
    }
    let axes = merged(axes);
    match size {
        1 => sized::<1>(from, &axes, to),
        2 => sized::<2>(from, &axes, to),
        4 => sized::<4>(from, &axes, to),
        _ => sized::<8>(from, &axes, to),
    }
}

fn copy<T: Copy>(from: &[T], axes: &[Axis], to: &mut [T]) {
    match *axes {
        [] => to[0] = from[0],
        [Axis { size, stride: 1 }] => to.copy_from_slice(&from[..size]),
        [Axis { stride, .. }] => {
            to.iter_mut().enumerate().for_each(|(i, it)| *it = from[i * stride])
        }
        // Planes of colour, as torch keeps pictures, are worth a loop that the compiler can unroll.
        [Axis { stride: 1, .. }, Axis { size: 3, stride }] => planes::<T, 3>(from, stride, to),
        [Axis { stride: 1, .. }, Axis { size: 4, stride }] => planes::<T, 4>(from, stride, to),
        [outer, ref inner @ ..] => {
            for (index, part) in to.chunks_exact_mut(to.len() / outer.size).enumerate() {
                copy(&from[index * outer.stride..], inner, part);
            }
        }
    }
}

/// The compiler turns this loop into shuffles of vectors, which are twice as fast with AVX2.
#[multiversion(targets("x86_64+avx2"))]
fn planes<T: Copy, const CHANNELS: usize>(from: &[T], stride: usize, to: &mut [T]) {
    let pixels = to.as_chunks_mut::<CHANNELS>().0;
    let mut planes = [from; CHANNELS];
    for (channel, plane) in planes.iter_mut().enumerate() {
        *plane = &from[channel * stride..][..pixels.len()];
    }
    for index in 0..pixels.len() {
        for channel in 0..CHANNELS {
            pixels[index][channel] = planes[channel][index];
        }
    }
}
