//! numpy's `.npy`, and `.npz`, which is a zip file of them.

use super::{Archive, Encoding, ReadResult, Span, TensorFile, TensorView, limits, torch};
use crate::frames::read::format::KNOWN;

/// Reads every array in a file, since `numpy.save` can be called many times on one that is open.
pub fn arrays(mut file: Span) -> ReadResult<TensorFile> {
    let mut contents = TensorFile::default();
    while file.length > 0 {
        match array(&mut file)? {
            Array::Numbers(view) => contents.tensors.push((String::new(), view)),
            Array::Objects(found) => contents.add("", found),
            Array::Text => bail!("it holds text, not numbers"),
        }
    }
    Ok(contents)
}

pub fn read_zip(archive: &mut Archive) -> ReadResult<TensorFile> {
    let mut contents = TensorFile::default();
    for member in archive.names.clone() {
        let Some(name) = member.strip_suffix(".npy") else {
            bail!("it is a zip file of other things than arrays; unpack it. {KNOWN}");
        };
        match array(&mut archive.member(&member)?).map_err(|cause| error!("in {name}: {cause}"))? {
            Array::Numbers(view) => contents.tensors.push((name.to_owned(), view)),
            Array::Objects(found) => contents.add(name, found),
            Array::Text => contents.other_values += 1,
        }
    }
    Ok(contents)
}

enum Array {
    Numbers(TensorView),
    /// What its pickle holds.
    Objects(TensorFile),
    Text,
}

/// Takes an array off the front of `file`.
fn array(file: &mut Span) -> ReadResult<Array> {
    let mut start = [0; 12];
    file.read_at(&mut start, 0)?;
    let (at, length) = match start.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[2 | 3, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => bail!("it has bytes that are not a known kind of npy array"),
    };
    let header = file.part(at, limits::header(length.into())? as u64)?;
    let text = String::from_utf8_lossy(&header.bytes()?).replace('"', "'").replace(' ', "");
    let field = |key: &str, open: &str, close: char| {
        Some(text.split_once(&format!("'{key}':{open}"))?.1.split_once(close)?.0)
    };
    ensure!(!text.contains("'descr':["), "arrays with named fields are not supported");
    let damaged = || error!("its header is damaged");
    let code = field("descr", "'", '\'').ok_or_else(damaged)?;
    let sizes = field("shape", "(", ')').ok_or_else(damaged)?.split_terminator(',');
    let shape: Result<Vec<usize>, _> =
        sizes.map(|size| size.trim_end_matches('L').parse()).collect();
    let is_fortran = match field("fortran_order", "", 'e') {
        Some("Tru") => true,
        Some("Fals") => false,
        _ => return Err(damaged()),
    };

    let data = file.after(at + header.length)?;
    if code.contains('O') {
        *file = data.after(data.length)?;
        return torch::read_pickle(data).map(Array::Objects);
    }
    let Some(encoding) = encoding(code)? else { return Ok(Array::Text) };
    let view = TensorView::packed(&data, encoding, &shape.map_err(|_| damaged())?, is_fortran)?;
    *file = data.after(view.span.length)?;
    Ok(Array::Numbers(view))
}

/// Reads a type such as `<f4`. None for strings.
pub fn encoding(code: &str) -> ReadResult<Option<Encoding>> {
    let (kind, size) = code.trim_start_matches(['<', '>', '|', '=']).split_at_checked(1).unzip();
    let bits = size.and_then(|size| size.parse::<u16>().ok()).map(|bytes| u32::from(bytes) * 8);
    let encoding = match (kind, bits) {
        (Some("U" | "S"), _) => return Ok(None),
        (Some("b"), Some(8)) => Encoding::named("bool"),
        (Some(kind), Some(bits)) => Encoding::named(&format!("{kind}{bits}")),
        _ => None,
    };
    let mut encoding = encoding.ok_or_else(|| error!("the numpy type {code} is not supported"))?;
    encoding.is_big_endian = code.starts_with('>');
    Ok(Some(encoding))
}
