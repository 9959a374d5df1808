//! safetensors: the length of a JSON header, that header, and the values.

use safetensors::tensor::Metadata;

use super::{Encoding, File, ReadResult, Span, TensorFile, TensorView, limits};

pub fn read(file: File) -> ReadResult<TensorFile> {
    let (file, mut length) = (Span::whole(file)?, [0; 8]);
    file.read_at(&mut length, 0)?;
    let length = limits::header(u64::from_le_bytes(length))? as u64;
    let header: Metadata = serde_json::from_slice(&file.part(8, length)?.bytes()?)
        .map_err(|cause| error!("its header is damaged: {cause}"))?;
    let data = file.after(8 + length)?;
    ensure!(data.length <= header.data_len() as u64, "it has more data than its header describes");

    let mut contents = TensorFile::default();
    for name in header.offset_keys() {
        let Some(info) = header.info(&name) else { continue };
        let encoding = Encoding::named(&info.dtype.to_string().to_lowercase().replace('_', ""));
        let encoding = encoding
            .ok_or_else(|| error!("{name} has the type {}, which is not supported", info.dtype))?;
        let mut shape = info.shape.clone();
        // This format counts 4-bit values, where torch counts their pairs.
        shape.last_mut().filter(|_| info.dtype.bitsize() == 4).into_iter().for_each(|it| *it /= 2);
        let values = data.after(info.data_offsets.0 as u64)?;
        let view = TensorView::packed(&values, encoding, &shape, false)?;
        contents.tensors.push((name, view));
    }
    Ok(contents)
}
