//! Files of tensors. Each tensor is either cut into pictures or kept whole as one frame.

mod archive;
mod gather;
mod layout;
mod npy;
mod pickle;
mod safetensors;
mod store;
mod torch;
mod view;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use self::archive::Archive;
use self::layout::Layout;
use self::store::Span;
pub use self::view::View;
use super::flaw::{Decoded, flaw};
use super::item::{Content, Sink};
use super::limits;
use crate::natural::Natural;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packing {
    Npy,
    Safetensors,
    /// `.npz`, or `torch.save`.
    Zip,
    /// `torch.save` before torch 1.6.
    OldTorch,
}

#[derive(Default)]
struct Contents {
    /// A tensor that is saved by itself has an empty name.
    tensors: Vec<(String, View)>,
    other_values: usize,
}

/// With more values than this, a file that has no tensor may hold frames as lists of numbers.
const MOST_SETTINGS: usize = 1000;

/// Smaller than this, a tensor among others is more likely a bank of filters than of pictures.
const LEAST_SIDE: usize = 8;

pub fn read(path: &Path, packing: Packing, sink: &mut Sink) -> Decoded<()> {
    let file = Span::whole(File::open(path)?)?;
    let Contents { mut tensors, other_values } = match packing {
        Packing::Npy => npy::read(&file)?,
        Packing::Safetensors => safetensors::read(&file)?,
        Packing::OldTorch => torch::read_old(&file)?,
        Packing::Zip => {
            let mut archive = Archive::open(file)?;
            let folder = archive.names.iter().find_map(|name| name.strip_suffix("/data.pkl"));
            match folder.map(str::to_owned) {
                Some(folder) => torch::read_zip(&folder, &mut archive)?,
                None => npy::read_zip(&mut archive)?,
            }
        }
    };
    if tensors.is_empty() {
        if other_values > MOST_SETTINGS {
            return Err(flaw!(
                "it has {other_values} values, and none in a tensor; save them as one"
            ));
        }
        sink.skip_file();
        return Ok(());
    }
    sink.skip_values(other_values);
    tensors.sort_by_cached_key(|(name, _)| (Natural::of(name), name.clone()));
    put(tensors, sink)
}

/// `docs/frames.md` states these rules. Stored hashes depend on them.
fn put(tensors: Vec<(String, View)>, sink: &mut Sink) -> Decoded<()> {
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
            let name: Option<Arc<str>> = (!name.is_empty()).then(|| name.into());
            let counts =
                (list.is_some() && run.len() > 1) || layout.as_ref().is_some_and(Layout::is_batch);
            next = if list.is_some() { next } else { 0.. };
            let mut put = |view| {
                sink.put(name.clone(), next.next().filter(|_| counts), Content::Stored(view))
            };
            let Some(layout) = layout else {
                put(view.clone())?;
                continue;
            };
            limits::frames(layout.frames())?;
            let view =
                if layout.frame(view, 0).is_scattered() { view.in_memory()? } else { view.clone() };
            (0..layout.frames()).try_for_each(|frame| put(layout.frame(&view, frame)))?;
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
