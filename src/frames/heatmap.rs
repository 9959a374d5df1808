//! Draws where two frames differ.

use image::{Rgb, RgbImage};

use super::channels::widen;
use super::frame::{Frame, Kind};
use super::picture::Extent;

/// From the least difference to the frame's largest. The first is bright enough to be seen alone.
const RAMP: [[f32; 3]; 4] =
    [[130.0, 40.0, 190.0], [225.0, 50.0, 90.0], [255.0, 150.0, 30.0], [255.0, 250.0, 170.0]];
const NOT_FINITE: Rgb<u8> = Rgb([0, 255, 255]);
const OUTLINE: Rgb<u8> = Rgb([255, 255, 255]);

#[derive(Clone, Copy, Default)]
struct Cell {
    /// Infinite where only one frame is a number.
    gap: f64,
    shade: f64,
}

/// The first frame in dark grey, under the differences in colour. The shapes must agree. A
/// small frame is enlarged to about the least side, and a large one is pooled down to the most.
pub fn heat_map(one: &Frame, other: &Frame, [least_side, most_side]: [usize; 2]) -> RgbImage {
    let (cells, columns) = cells(&widen(one, &other.form), &widen(other, &one.form), most_side);
    let rows = cells.len() / columns;
    let largest = Extent::of(&Vec::from_iter(cells.iter().map(|cell| cell.gap))).high;
    let shades = Extent::of(&Vec::from_iter(cells.iter().map(|cell| cell.shade)));
    let zoom = least_side.div_ceil(rows.max(columns));
    let cell = |x: u32, y: u32| cells[y as usize / zoom * columns + x as usize / zoom];
    let mut map =
        RgbImage::from_fn((columns * zoom) as u32, (rows * zoom) as u32, |x, y| match cell(x, y) {
            Cell { gap: 0.0, shade } => {
                Rgb([15 + (55.0 * (shade - shades.low) / (shades.high - shades.low)) as u8; 3])
            }
            Cell { gap: f64::INFINITY, .. } => NOT_FINITE,
            Cell { gap, .. } => colour((gap / largest) as f32),
        });
    let spots = map.enumerate_pixels().map(|(x, y, _)| (x, y));
    let spots: Vec<_> =
        spots.filter(|&(x, y)| cell(x, y).gap > 0.0).take(MOST_OUTLINED + 1).collect();
    if zoom == 1 && spots.len() <= MOST_OUTLINED {
        outline(&mut map, &spots, |x, y| cell(x, y).gap == 0.0);
    }
    map
}

/// The cells by row, and how many are in a row. A tensor is laid out as a square, in its own order.
fn cells(one: &Frame, other: &Frame, most_side: usize) -> (Vec<Cell>, usize) {
    let count = one.bytes.len() / one.form.scalar.size();
    let [height, width, channels] = match (one.form.kind, &one.form.shape[..]) {
        (Kind::Tensor, [] | [_] | [_, _, _, ..]) => {
            let side = count.isqrt().max(1);
            [count.div_ceil(side), side, 1]
        }
        _ => one.form.grid(),
    };
    let (down, across) = (height.div_ceil(most_side), width.div_ceil(most_side));
    let columns = width.div_ceil(across);
    let mut cells = vec![Cell::default(); height.div_ceil(down) * columns];
    let [ones, others] = [one, other].map(|frame| {
        let scalar = frame.form.scalar;
        frame.bytes.chunks(width * channels * scalar.size()).map(move |row| scalar.decode(row))
    });
    for (y, (left, right)) in ones.zip(others).enumerate() {
        for (x, (a, b)) in left.chunks(channels).zip(right.chunks(channels)).enumerate() {
            let cell = &mut cells[y / down * columns + x / across];
            cell.gap = a.iter().zip(b).map(|(&a, &b)| gap(a, b)).fold(cell.gap, f64::max);
            let shown = if one.form.kind == Kind::Yuv { 1 } else { channels.min(3) };
            cell.shade = a[..shown].iter().sum();
        }
    }
    (cells, columns)
}

fn gap(a: f64, b: f64) -> f64 {
    if a == b || (a.is_nan() && b.is_nan()) { 0.0 } else { (a - b).abs().min(f64::INFINITY) }
}

fn colour(share: f32) -> Rgb<u8> {
    let place = share * (RAMP.len() - 1) as f32;
    let below = (place as usize).min(RAMP.len() - 2);
    let (from, to, along) = (RAMP[below], RAMP[below + 1], place - below as f32);
    Rgb(std::array::from_fn(|i| (from[i] + (to[i] - from[i]) * along) as u8))
}

/// Fewer differing pixels than this are too easy to miss, and get a box each.
const MOST_OUTLINED: usize = 32;

fn outline(map: &mut RgbImage, spots: &[(u32, u32)], is_free: impl Fn(u32, u32) -> bool) {
    const REACH: u32 = 8;
    for (x, y, pixel) in map.enumerate_pixels_mut() {
        let nearest = spots.iter().map(|spot| spot.0.abs_diff(x).max(spot.1.abs_diff(y))).min();
        if nearest == Some(REACH) && is_free(x, y) {
            *pixel = OUTLINE;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_grey_and_the_others_take_the_colour_of_their_difference() {
        let map =
            heat_map(&Frame::row(&[0.0; 4]), &Frame::row(&[0.0, 1e-9, 1.0, f32::NAN]), [256, 2048]);
        assert_eq!(map.dimensions(), (256, 64));
        let colours = [0, 64, 128, 192].map(|x| *map.get_pixel(x, 0));
        assert_eq!(colours, [Rgb([15; 3]), colour(0.0), colour(1.0), NOT_FINITE]);
    }

    #[test]
    fn one_changed_value_survives_the_pooling_of_a_large_frame() {
        let mut values = vec![0.0; 10_000];
        let before = Frame::row(&values);
        values[5003] = 1.0;
        let map = heat_map(&before, &Frame::row(&values), [256, 2048]);
        assert_eq!((map.width(), *map.get_pixel(1000, 0)), (2000, colour(1.0)));
        assert_eq!(*map.get_pixel(1008, 0), OUTLINE);
    }
}
