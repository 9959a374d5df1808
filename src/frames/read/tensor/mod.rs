//! Files of tensors. Each tensor is either cut into pictures or kept whole as one frame.

mod gather;
pub mod npy;
mod pickle;
pub mod safetensors;
mod store;
pub mod torch;
mod view;

use std::fs::File;

pub use self::store::Span;
use self::store::{Archive, ScratchFile};
use self::view::Encoding;
pub use self::view::TensorView;
use super::{FrameData, ItemSender, ReadError, ReadResult, limits};
use crate::base::Natural;

/// A function that finds the tensors in a file of one format.
pub type ReadTensors = fn(File) -> ReadResult<TensorFile>;

/// What a file of tensors holds.
#[derive(Default)]
pub struct TensorFile {
    /// Each tensor and its name, which is empty if it was saved by itself.
    tensors: Vec<(String, TensorView)>,
    other_values: usize,
}

/// The most values that a file with no tensor may have. More may be frames as lists of numbers.
const MOST_SETTINGS: usize = 1000;

/// The least side of a picture in a tensor among others. Smaller ones are more likely filters.
const LEAST_SIDE: usize = 8;

/// Reads a zip file, which is either from `torch.save` or an `.npz`.
pub fn read_zip(file: File) -> ReadResult<TensorFile> {
    let mut archive = Archive::open(file)?;
    let folder = archive.names.iter().find_map(|name| name.strip_suffix("/data.pkl"));
    match folder.map(str::to_owned) {
        Some(folder) => torch::read_zip(&folder, &mut archive),
        None => npy::read_zip(&mut archive),
    }
}

/// Sends the frames of a file of tensors. One that has only other values is a side file.
pub(super) fn read(read_file: ReadTensors, sender: &mut ItemSender) -> ReadResult<()> {
    let TensorFile { mut tensors, other_values } = read_file(File::open(&sender.source.path)?)?;
    if tensors.is_empty() {
        if other_values > MOST_SETTINGS {
            bail!("it has {other_values} values, and none in a tensor; save them as one");
        }
        sender.left_out.files.push(sender.source.path.to_path_buf());
        return Ok(());
    }
    sender.left_out.values += other_values;
    tensors.sort_by_cached_key(|(name, _)| (Natural::of(name), name.clone()));
    send_frames(tensors, sender)
}

/// Sends each tensor, whole or as pictures. `docs/frames.md` states these rules, and stored hashes
/// depend on them.
fn send_frames(tensors: Vec<(String, TensorView)>, sender: &mut ItemSender) -> ReadResult<()> {
    let is_checkpoint =
        tensors.iter().any(|(name, _)| name.ends_with("weight") || name.ends_with("bias"));
    let is_alone = tensors.iter().filter(|(_, view)| view.form.shape.len() >= 2).count() == 1;
    let in_one_list = |a: &(String, _), b: &(String, _)| {
        list_of(&a.0).is_some() && list_of(&a.0) == list_of(&b.0)
    };
    for run in tensors.chunk_by(in_one_list) {
        let numbered =
            run.iter().zip(0..).all(|((name, _), i)| name.is_empty() || item_of(name) == Some(i));
        let list = list_of(&run[0].0).filter(|_| numbered && !is_checkpoint);
        let mut next = 0..;
        for (name, view) in run {
            let name = list.unwrap_or(name);
            let layout = Layout::of(&view.form.shape).filter(|layout| {
                let is_large = layout.shape()[..2].iter().all(|&side| side >= LEAST_SIDE);
                !is_checkpoint && (name.is_empty() || is_alone || is_large)
            });
            let name = (!name.is_empty()).then(|| name.into());
            let is_batch = layout.as_ref().is_some_and(|it| !it.outer.is_empty());
            let counts = (list.is_some() && run.len() > 1) || is_batch;
            next = if list.is_some() { next } else { 0.. };
            let mut send = |view| {
                sender.send(name.clone(), next.next().filter(|_| counts), FrameData::Stored(view))
            };
            let Some(layout) = layout else {
                send(view.clone())?;
                continue;
            };
            limits::frames(layout.frames())?;
            let view =
                if layout.frame(view, 0).is_scattered() { view.in_memory()? } else { view.clone() };
            (0..layout.frames()).try_for_each(|frame| send(layout.frame(&view, frame)))?;
        }
    }
    Ok(())
}

/// The list that a name such as `frames.3`, `3` or numpy's `arr_3` would be an item of.
fn list_of(name: &str) -> Option<&str> {
    let is_item = name.is_empty() || item_of(name).is_some();
    is_item.then(|| name.rsplit_once('.').map_or("", |(list, _)| list))
}

fn item_of(name: &str) -> Option<usize> {
    name.rsplit('.').next()?.trim_start_matches("arr_").parse().ok()
}

/// The meaning of each axis of a tensor.
struct Layout {
    sizes: Vec<usize>,
    /// The axes that count frames, outermost first.
    outer: Vec<usize>,
    /// The axes of height, width and, if there is more than one, channels.
    inner: Vec<usize>,
}

impl Layout {
    /// The layout of a shape. None if it is empty, or has too few axes to hold a picture.
    fn of(shape: &[usize]) -> Option<Self> {
        let mut outer: Vec<_> = (0..shape.len()).collect();
        let channels = channel_axis(shape).map(|axis| outer.remove(axis));
        let (width, height) = (outer.pop()?, outer.pop()?);
        let inner = [height, width].into_iter().chain(channels.filter(|&axis| shape[axis] > 1));
        (!shape.contains(&0)).then(|| Self { sizes: shape.to_vec(), outer, inner: inner.collect() })
    }

    fn shape(&self) -> Vec<usize> {
        self.inner.iter().map(|&axis| self.sizes[axis]).collect()
    }

    fn frames(&self) -> usize {
        self.outer.iter().map(|&axis| self.sizes[axis]).product()
    }

    fn frame(&self, tensor: &TensorView, mut index: usize) -> TensorView {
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
#[path = "../../../../tests/unit/frames/tensor/mod.rs"]
mod tests;
