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
use super::flaw::Decoded;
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
        sink.skip_file();
        return Ok(());
    }
    sink.skip_values(other_values);
    tensors.sort_by_cached_key(|(name, _)| (Natural::of(name), name.clone()));
    put(tensors, sink)
}

/// `docs/frames.md` states these rules. Stored hashes depend on them.
fn put(tensors: Vec<(String, View)>, sink: &mut Sink) -> Decoded<()> {
    let names = || tensors.iter().map(|(name, _)| name);
    let is_list = names().enumerate().all(|(i, name)| name.is_empty() || *name == i.to_string());
    let is_checkpoint = names().any(|name| name.ends_with("weight") || name.ends_with("bias"));
    let is_alone = tensors.iter().filter(|(_, view)| view.form.shape.len() >= 2).count() == 1;
    let (in_a_row, mut next) = (is_list && tensors.len() > 1, 0);

    for (name, view) in tensors {
        let layout = Layout::of(&view.form.shape).filter(|layout| {
            let is_large = layout.shape()[..2].iter().all(|&side| side >= LEAST_SIDE);
            !is_checkpoint && (is_list || is_alone || is_large)
        });
        let name: Option<Arc<str>> = (!is_list).then(|| name.into());
        let Some(layout) = layout else {
            sink.put(name, in_a_row.then_some(next), Content::Stored(view))?;
            next += 1;
            continue;
        };
        limits::frames(layout.frames())?;
        let view = if layout.frame(&view, 0).is_scattered() { view.in_memory()? } else { view };
        for frame in 0..layout.frames() {
            let index = if in_a_row { Some(next) } else { layout.is_batch().then_some(frame) };
            sink.put(name.clone(), index, Content::Stored(layout.frame(&view, frame)))?;
            next += 1;
        }
    }
    Ok(())
}
