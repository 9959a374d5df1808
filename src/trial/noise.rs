//! The values of single draws: those that a trial kept, and those that are lent to another.

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::{RunDir, Trial};
use crate::base::{OnFile, Result};
use crate::frames::Scalar;

/// The values of one draw.
#[derive(Clone, Debug, PartialEq)]
pub struct Noise {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Noise {
    pub fn scalar(&self) -> Option<Scalar> {
        self.dtype.to_string().to_lowercase().replace('_', "").parse().ok()
    }

    /// Whether a draw that gave these values could be given `other` in their place.
    pub fn can_take(&self, other: &Self) -> bool {
        let is_float = |it: &Self| it.scalar().is_some_and(Scalar::is_float);
        let count = |it: &Self| it.shape.iter().product::<usize>();
        let axes = |it: &Self| it.shape.iter().copied().filter(|&size| size != 1).collect_vec();
        // The values of axes that have changed places would reach other pixels.
        let is_permuted =
            axes(self) != axes(other) && axes(self).iter().sorted().eq(axes(other).iter().sorted());
        (self.dtype == other.dtype || is_float(self) && is_float(other))
            && count(self) == count(other)
            && !is_permuted
    }

    /// Whether the values are equal, or those of one type are the other's, rounded.
    pub fn equals(&self, other: &Self) -> bool {
        if self.dtype == other.dtype {
            return self.bytes == other.bytes;
        }
        let Some((ours, theirs)) = self.scalar().zip(other.scalar()) else { return false };
        let epsilon = ours.epsilon().unwrap_or(0.0).max(theirs.epsilon().unwrap_or(0.0));
        let mut pairs = ours.decode(&self.bytes).into_iter().zip(theirs.decode(&other.bytes));
        pairs.all(|(a, b)| (a - b).abs() <= epsilon * a.abs().max(epsilon))
    }

    /// How many bytes in a row belong to one item, where these values serve a batch of `items` and
    /// an item alone draws them in the shape `alone`.
    fn run_of_an_item(&self, items: usize, alone: &[usize]) -> usize {
        let is_alike = self.shape.len() == alone.len();
        let shared = self.shape.iter().zip(alone).take_while(|(a, b)| is_alike && a == b);
        let runs = shared.map(|it| it.0).product::<usize>() * items;
        (self.bytes.len() / runs.max(1)).max(1)
    }

    /// The part that goes to one item.
    pub fn row(&self, item: usize, items: usize, alone: &[usize]) -> Self {
        let runs = self.bytes.chunks(self.run_of_an_item(items, alone));
        let bytes = runs.skip(item).step_by(items).flatten().copied().collect();
        Self { dtype: self.dtype, shape: alone.to_vec(), bytes }
    }

    /// These values with that item's part in the place of every other's.
    pub fn with_row_repeated(&self, item: usize, items: usize, alone: &[usize]) -> Self {
        let run = self.run_of_an_item(items, alone);
        let runs = self.bytes.chunks(run).skip(item).step_by(items);
        Self { bytes: runs.flat_map(|it| it.repeat(items)).collect(), ..self.clone() }
    }

    /// `count` values from place `start` on, of draws that are laid end to end.
    pub fn span(draws: &[Self], start: usize, count: usize) -> Option<Self> {
        let dtype = draws.iter().map(|it| it.dtype).all_equal_value().ok()?;
        let (size, all) = (draws[0].scalar()?.size(), draws.iter().flat_map(|it| &it.bytes));
        let bytes = all.skip(start * size).take(count * size).copied().collect_vec();
        (bytes.len() == count * size).then(|| Self { dtype, shape: vec![count], bytes })
    }
}

/// The files of a run that hold such values. They are large, and are discarded as it ends.
pub struct NoiseFiles<'a> {
    dir: &'a RunDir,
    /// How many folders of loans there are.
    loans: Cell<usize>,
}

impl<'a> NoiseFiles<'a> {
    pub fn new(dir: &'a RunDir) -> Self {
        Self { dir, loans: Cell::new(0) }
    }

    /// The values of the trial's draw at this place, if its recorder kept them.
    pub fn values(&self, trial: &Trial, draw: usize) -> Option<Noise> {
        let file = fs::read(self.kept(trial.number).join(file_name(trial, draw))).ok()?;
        let tensors = SafeTensors::deserialize(&file).ok()?;
        let (_, view) = tensors.iter().next()?;
        Some(Noise {
            dtype: view.dtype(),
            shape: view.shape().to_vec(),
            bytes: view.data().to_vec(),
        })
    }

    /// Writes the values that draws of `trial` are to get in a later render, and gives the number
    /// for its spec. Of two loans to one draw, the later holds.
    pub fn lend(
        &self,
        trial: &Trial,
        loans: impl Iterator<Item = (usize, Noise)>,
    ) -> Result<usize> {
        self.loans.set(self.loans.get() + 1);
        let folder = self.dir.loans().join(self.loans.get().to_string());
        fs::create_dir_all(&folder).on_file("create", &folder)?;
        for (draw, Noise { dtype, shape, bytes }) in loans {
            let path = folder.join(file_name(trial, draw));
            let view = TensorView::new(dtype, shape, &bytes).on_file("write", &path)?;
            let file = safetensors::serialize([("0", view)], None).on_file("write", &path)?;
            fs::write(&path, file).on_file("write", &path)?;
        }
        Ok(self.loans.get())
    }

    fn kept(&self, trial: usize) -> PathBuf {
        self.dir.trial(trial).join("noise")
    }

    pub fn discard(self) {
        let kept = self.dir.trials().into_iter().map(|(number, _)| self.kept(number));
        kept.chain([self.dir.loans()]).for_each(|folder| drop(fs::remove_dir_all(folder)));
    }
}

fn file_name(trial: &Trial, draw: usize) -> String {
    let draw = &trial.trace.draws[draw];
    let key = trial.trace.sources[draw.source].key;
    format!("{}-{}-{}", key.stream, key.chain, draw.occurrence)
}

#[cfg(test)]
#[path = "../../tests/unit/trial/noise.rs"]
mod tests;
