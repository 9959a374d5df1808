//! The frames in a safetensors file, which is what the harness writes.

use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use safetensors::{Dtype, SafeTensors};

use super::distance::Distance;
use super::frame::{Fingerprint, Frame, Scalar};
use super::layout::Layout;
use super::picture;
use crate::error::{OnFile, Result};

pub struct TensorFile {
    bytes: Vec<u8>,
    tensors: Vec<Tensor>,
    /// For each frame, its tensor and its place in that tensor.
    frames: Vec<(usize, usize)>,
}

struct Tensor {
    scalar: Scalar,
    layout: Layout,
    data: Range<usize>,
}

impl TensorFile {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).on_file("read", path)?;
        let (header, metadata) = SafeTensors::read_metadata(&bytes).on_file("decode", path)?;
        let data = size_of::<u64>() + header;
        let mut named: Vec<_> = metadata.tensors().into_iter().collect();
        named.sort_by(|a, b| alphanumeric_sort::compare_str(&a.0, &b.0));
        // A seed or a list of time steps that is returned beside the pictures must not vouch for them.
        if named.iter().any(|(_, info)| info.shape.len() >= 2) {
            named.retain(|(_, info)| info.shape.len() >= 2);
        }
        let mut tensors = Vec::new();
        for (_, info) in named {
            tensors.push(Tensor {
                scalar: scalar(info.dtype).on_file("decode", path)?,
                layout: Layout::of(&info.shape),
                data: data + info.data_offsets.0..data + info.data_offsets.1,
            });
        }
        let places = |(t, it): (usize, &Tensor)| (0..it.layout.frames()).map(move |i| (t, i));
        let frames = tensors.iter().enumerate().flat_map(places).collect();
        Ok(Self { bytes, tensors, frames })
    }

    fn frame(&self, index: usize) -> Option<Frame> {
        let &(tensor, place) = self.frames.get(index)?;
        let Tensor { scalar, layout, data } = &self.tensors[tensor];
        Some(layout.frame(*scalar, &self.bytes[data.clone()], place))
    }

    fn all(&self) -> impl ParallelIterator<Item = (usize, Frame)> {
        (0..self.frames.len()).into_par_iter().filter_map(|i| Some((i, self.frame(i)?)))
    }

    pub fn fingerprints(&self) -> Vec<Fingerprint> {
        self.all().map(|(_, frame)| frame.fingerprint()).collect()
    }

    /// Writes `0000.png` and so on, all on one scale of brightness.
    pub fn save_pictures(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder).on_file("create", folder)?;
        let extents = self.all().map(|(_, frame)| picture::Extent::of(&frame.values()));
        let extent = extents.reduce(picture::Extent::default, picture::Extent::join);
        self.all().try_for_each(|(index, frame)| {
            let path = folder.join(format!("{index:04}.png"));
            picture::draw(&frame, extent).save(&path).on_file("write", &path)
        })
    }

    /// One distance for each frame that either file has.
    pub fn distances(&self, other: &Self) -> Vec<Distance> {
        let distance = |index| match (self.frame(index), other.frame(index)) {
            (Some(one), Some(other)) => Distance::between(&one, &other),
            _ => Distance::UNRELATED,
        };
        (0..self.frames.len().max(other.frames.len())).into_par_iter().map(distance).collect()
    }
}

fn scalar(dtype: Dtype) -> std::result::Result<Scalar, String> {
    Ok(match dtype {
        Dtype::BOOL => Scalar::Bool,
        Dtype::U8 => Scalar::U8,
        Dtype::I8 => Scalar::I8,
        Dtype::I16 => Scalar::I16,
        Dtype::I32 => Scalar::I32,
        Dtype::I64 => Scalar::I64,
        Dtype::F16 => Scalar::F16,
        Dtype::BF16 => Scalar::Bf16,
        Dtype::F32 => Scalar::F32,
        Dtype::F64 => Scalar::F64,
        other => return Err(format!("tensors of type {other} are not supported")),
    })
}
