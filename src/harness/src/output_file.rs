//! Writes a renderer's frames as safetensors. A video may fill the memory, so it is never copied whole.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::{Map, json};
use tch::{Kind, Tensor};

use crate::error::{Result, refuse};

const MOST_BYTES_AT_ONCE: usize = 1 << 22;

/// The name that safetensors has for the type of a tensor's values.
pub fn type_name(tensor: &Tensor) -> Result<&'static str> {
    Ok(match tensor.f_kind() {
        Ok(Kind::Bool) => "BOOL",
        Ok(Kind::Uint8) => "U8",
        Ok(Kind::Int8) => "I8",
        Ok(Kind::Int16) => "I16",
        Ok(Kind::Int) => "I32",
        Ok(Kind::Int64) => "I64",
        Ok(Kind::Half) => "F16",
        Ok(Kind::BFloat16) => "BF16",
        Ok(Kind::Float) => "F32",
        Ok(Kind::Double) => "F64",
        _ => {
            return refuse(
                "the renderer returned a type that is no picture; convert it with `.float()`",
            );
        }
    })
}

/// Writes the tensors, which are named by their places.
pub fn write(tensors: &[Tensor], path: &Path) -> Result<()> {
    let (mut header, mut end) = (Map::new(), 0);
    for (place, tensor) in tensors.iter().enumerate() {
        let offsets = [end, end + size_of(tensor)];
        let entry =
            json!({"dtype": type_name(tensor)?, "shape": tensor.size(), "data_offsets": offsets});
        header.insert(place.to_string(), entry);
        end = offsets[1];
    }
    let header = serde_json::to_vec(&header)?;
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    tensors.iter().try_for_each(|tensor| write_values(tensor, &mut file))?;
    Ok(file.flush()?)
}

fn size_of(tensor: &Tensor) -> usize {
    tensor.numel() * tensor.kind().elt_size_in_bytes()
}

fn write_values(tensor: &Tensor, file: &mut impl Write) -> Result<()> {
    let size = size_of(tensor);
    if size <= MOST_BYTES_AT_ONCE {
        let mut bytes = vec![0; size];
        let part = tensor.f_contiguous()?;
        part.f_copy_data_u8(&mut bytes, tensor.numel())?;
        return Ok(file.write_all(&bytes)?);
    }
    let parts = match MOST_BYTES_AT_ONCE / (size / tensor.size()[0] as usize) {
        0 => tensor.f_unbind(0)?,
        rows => tensor.f_split(rows as i64, 0)?,
    };
    parts.iter().try_for_each(|part| write_values(part, file))
}

#[cfg(test)]
#[path = "../../../tests/harness/unit/output_file.rs"]
mod tests;
