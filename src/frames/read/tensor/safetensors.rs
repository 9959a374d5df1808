//! safetensors: the length of a JSON header, that header, and the values.

use safetensors::tensor::Metadata;

use super::super::flaw::{Decoded, flaw};
use super::super::limits;
use super::Contents;
use super::store::Span;
use super::view::{Encoding, View};

pub fn read(file: &Span) -> Decoded<Contents> {
    let mut length = [0; 8];
    file.read_at(&mut length, 0)?;
    let length = limits::header(u64::from_le_bytes(length))? as u64;
    let header = file.part(8, length)?;
    let header: Metadata = serde_json::from_slice(&header.bytes()?)
        .map_err(|cause| flaw!("its header is damaged: {cause}"))?;
    let data = file.after(8 + length)?;
    if data.length > header.data_len() as u64 {
        return Err(flaw!("it has more data than its header describes"));
    }

    let mut contents = Contents::default();
    for name in header.offset_keys() {
        let Some(info) = header.info(&name) else { continue };
        let encoding = Encoding::named(&info.dtype.to_string().to_lowercase().replace('_', ""));
        let encoding = encoding
            .ok_or_else(|| flaw!("{name} has the type {}, which is not supported", info.dtype))?;
        limits::tensor(&info.shape, encoding.size())?;
        let values = data.after(info.data_offsets.0 as u64)?;
        let view = View::packed(&values, encoding, &info.shape, false)?;
        contents.tensors.push((name, view));
    }
    Ok(contents)
}
