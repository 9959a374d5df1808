//! A thumbnail of a frame, by which it is recognised after lossy compression or rounding.

use super::frame::{Frame, Kind};
use super::scalar::Scalar;

const SIDE: usize = 8;

/// The mean value in each cell of a coarse grid.
pub struct Sketch(Box<[f32; SIDE * SIDE]>);

impl Sketch {
    /// None for a tensor, which is known by its name.
    pub fn of(frame: &Frame) -> Option<Self> {
        if frame.form.kind == Kind::Tensor {
            return None;
        }
        let [height, width, channels] = frame.form.grid();
        let scalar = frame.form.scalar;
        let row_length = width * channels * scalar.size();
        let mut sums = [0.0; SIDE * SIDE];
        for (y, row) in frame.bytes.chunks_exact(row_length).enumerate() {
            let cells = row.chunks(width.div_ceil(SIDE) * channels * scalar.size());
            for (sum, cell) in sums[y * SIDE / height * SIDE..].iter_mut().zip(cells) {
                *sum += match scalar {
                    Scalar::U8 => cell.iter().map(|&value| u64::from(value)).sum::<u64>() as f64,
                    _ => scalar.decode(cell).iter().filter(|value| value.is_finite()).sum(),
                };
            }
        }
        let cell_size = (height * width * channels) as f64 / sums.len() as f64;
        Some(Self(Box::new(sums.map(|sum| (sum / cell_size) as f32))))
    }

    pub fn distance(&self, other: &Self) -> f32 {
        self.0.iter().zip(other.0.iter()).map(|(a, b)| (a - b).abs()).sum()
    }
}
