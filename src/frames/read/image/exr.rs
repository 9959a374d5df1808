//! OpenEXR. The colours are one frame, and each other channel, such as depth, is a named one.

use std::io::Read;

use exr::meta::MetaData;
use exr::prelude::{AnyChannel, FlatSamples, ReadChannels, ReadLayers};

use super::{Emit, ReadResult, Reader, interleave, limits, picture, refuse_second_start};
use crate::frames::Scalar;

/// Whether the file is one plain picture. It also checks the size, so it must precede `decode`.
pub fn is_still(file: &mut Reader) -> ReadResult<bool> {
    let meta = MetaData::read_from_buffered(file, false)?;
    let channels: usize = meta.headers.iter().map(|it| it.channels.list.len()).sum();
    for header in &meta.headers {
        limits::picture([header.layer_size.height(), header.layer_size.width(), channels], 4)?;
    }
    let [header] = &meta.headers[..] else { return Ok(false) };
    let channels = &header.channels;
    let names: Vec<_> = channels.list.iter().map(|channel| channel.name.to_string()).collect();
    let is_plain = names == ["Y"] || names == ["B", "G", "R"] || names == ["A", "B", "G", "R"];
    Ok(is_plain && channels.uniform_sample_type.is_some())
}

pub fn decode(mut file: Reader, emit: Emit) -> ReadResult<()> {
    let mut start = [0; 12];
    file.read_exact(&mut start)?;
    refuse_second_start(&mut file, &start)?;
    let reader = exr::prelude::read().no_deep_data().largest_resolution_level().all_channels();
    let image = reader.all_layers().all_attributes().pedantic().non_parallel().from_buffered(file);
    let layers = image?.layer_data;
    for layer in &layers {
        let part = layer.attributes.layer_name.as_ref().filter(|_| layers.len() > 1);
        let part = part.map(ToString::to_string);
        let (height, width) = (layer.size.height(), layer.size.width());
        let mut others: Vec<_> = layer.channel_data.list.iter().map(Plane::of).collect();
        let is_whole = |plane: &Plane| plane.bytes.len() == height * width * plane.scalar.size();
        ensure!(others.iter().all(is_whole), "an EXR with subsampled channels is not supported");
        let colours = take_colours(&mut others);
        if let Some(scalar) = colours.first().map(|plane| plane.scalar) {
            let planes: Vec<_> = colours.iter().map(|plane| &plane.bytes[..]).collect();
            let bytes = interleave(&planes, scalar.size());
            emit(part.clone(), picture(scalar, [height, width, planes.len()], bytes))?;
        }
        for Plane { name, scalar, bytes } in others {
            let name = part.as_ref().map_or(name.clone(), |part| format!("{part}.{name}"));
            emit(Some(name), picture(scalar, [height, width, 1], bytes))?;
        }
    }
    Ok(())
}

/// The values of one channel.
struct Plane {
    name: String,
    scalar: Scalar,
    bytes: Vec<u8>,
}

impl Plane {
    fn of(channel: &AnyChannel<FlatSamples>) -> Self {
        fn bytes<T: Copy, const N: usize>(values: &[T], each: impl Fn(T) -> [u8; N]) -> Vec<u8> {
            values.iter().copied().flat_map(each).collect()
        }
        let (scalar, bytes) = match &channel.sample_data {
            FlatSamples::F16(values) => (Scalar::F16, bytes(values, half::f16::to_le_bytes)),
            FlatSamples::F32(values) => (Scalar::F32, bytes(values, f32::to_le_bytes)),
            FlatSamples::U32(values) => (Scalar::U32, bytes(values, u32::to_le_bytes)),
        };
        Self { name: channel.name.to_string(), scalar, bytes }
    }
}

/// Removes the first set of colour channels that is all there, and all of one type.
fn take_colours(planes: &mut Vec<Plane>) -> Vec<Plane> {
    let sets: [&[&str]; 3] = [&["R", "G", "B", "A"], &["R", "G", "B"], &["Y"]];
    let fits = |set: &&[&str]| {
        let found: Vec<_> = planes.iter().filter(|plane| set.contains(&&*plane.name)).collect();
        found.len() == set.len() && found.iter().all(|plane| plane.scalar == found[0].scalar)
    };
    let set = sets.into_iter().find(fits).unwrap_or_default();
    let mut colours: Vec<_> = planes.extract_if(.., |plane| set.contains(&&*plane.name)).collect();
    colours.sort_by_key(|plane| set.iter().position(|name| *name == plane.name));
    colours
}
