//! Files of tensors. Each tensor is either cut into pictures or kept whole as one frame.

mod gather;
mod layout;
pub mod npy;
mod pickle;
pub mod safetensors;
mod store;
pub mod torch;
mod view;

use std::fs::File;

use itertools::Itertools;

pub use self::layout::Axes;
use self::layout::Layout;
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

impl TensorFile {
    /// Adds what one of its parts holds, under that part's name.
    fn add(&mut self, name: &str, part: Self) {
        let within = |own: String| [name, &own].iter().filter(|it| !it.is_empty()).join(".");
        self.tensors.extend(part.tensors.into_iter().map(|(own, view)| (within(own), view)));
        self.other_values += part.other_values;
    }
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

/// Sends the frames of a file of tensors. One that has only other values is a side file. Says
/// whether any has the `axes`.
pub(super) fn read(
    read_file: ReadTensors,
    axes: Option<&Axes>,
    sender: &mut ItemSender,
) -> ReadResult<bool> {
    let TensorFile { mut tensors, other_values } = read_file(File::open(&sender.source.path)?)?;
    if tensors.is_empty() {
        if other_values > MOST_SETTINGS {
            bail!("it has {other_values} values, and none in a tensor; save them as one");
        }
        sender.left_out.files.push(sender.source.path.to_path_buf());
        return Ok(false);
    }
    sender.left_out.values += other_values;
    tensors.sort_by_cached_key(|(name, _)| (Natural::of(name), name.clone()));
    let fit = axes
        .is_some_and(|axes| tensors.iter().any(|it| axes.layout_of(&it.1.form.shape).is_some()));
    send_frames(tensors, axes, sender).map(|()| fit)
}

/// Sends each tensor, whole or as pictures. `docs/contributing/frames.md` states these rules, and
/// stored hashes depend on them.
fn send_frames(
    tensors: Vec<(String, TensorView)>,
    axes: Option<&Axes>,
    sender: &mut ItemSender,
) -> ReadResult<()> {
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
            let layout = axes.and_then(|it| it.layout_of(&view.form.shape)).or(layout);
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

#[cfg(test)]
#[path = "../../../../tests/unit/frames/tensor/mod.rs"]
mod tests;
