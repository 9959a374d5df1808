//! numpy's `.npy`, and `.npz`, which is a zip file of them.

use super::super::flaw::{Decoded, flaw};
use super::super::format::KNOWN;
use super::super::limits;
use super::Contents;
use super::archive::Archive;
use super::store::Span;
use super::view::{Encoding, View};

/// `numpy.save` can be called many times on one open file.
pub fn read(file: &Span) -> Decoded<Contents> {
    let (mut contents, mut rest) = (Contents::default(), file.clone());
    while rest.length > 0 {
        let Some((view, after)) = array(&rest)? else {
            return Err(flaw!("it holds text, not numbers"));
        };
        contents.tensors.push((String::new(), view));
        rest = after;
    }
    Ok(contents)
}

pub fn read_zip(archive: &mut Archive) -> Decoded<Contents> {
    let mut contents = Contents::default();
    for member in archive.names.clone() {
        let Some(name) = member.strip_suffix(".npy") else {
            return Err(flaw!("it is a zip file of other things than arrays; unpack it. {KNOWN}"));
        };
        match array(&archive.member(&member)?).map_err(|cause| flaw!("in {name}: {cause}"))? {
            Some((view, _)) => contents.tensors.push((name.to_owned(), view)),
            None => contents.other_values += 1,
        }
    }
    Ok(contents)
}

/// The array at the start of `file`, and what follows it. None for an array of strings.
fn array(file: &Span) -> Decoded<Option<(View, Span)>> {
    let mut start = [0; 12];
    file.read_at(&mut start, 0)?;
    let (at, length) = match start.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[2 | 3, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => return Err(flaw!("it has bytes that are not a known kind of npy array")),
    };
    let header = file.part(at, limits::header(length.into())? as u64)?;
    let text = String::from_utf8_lossy(&header.bytes()?).replace('"', "'").replace(' ', "");
    let field = |key: &str, open: &str, close: char| {
        Some(text.split_once(&format!("'{key}':{open}"))?.1.split_once(close)?.0)
    };
    if text.contains("'descr':[") {
        return Err(flaw!("arrays with named fields are not supported"));
    }
    let damaged = || flaw!("its header is damaged");
    let code = field("descr", "'", '\'').ok_or_else(damaged)?;
    let sizes = field("shape", "(", ')').ok_or_else(damaged)?.split_terminator(',');
    let shape: Result<Vec<usize>, _> =
        sizes.map(|size| size.trim_end_matches('L').parse()).collect();
    let is_fortran = match field("fortran_order", "", 'e') {
        Some("Tru") => true,
        Some("Fals") => false,
        _ => return Err(damaged()),
    };

    let Some(encoding) = encoding(code)? else { return Ok(None) };
    let data = file.after(at + header.length)?;
    let view = View::packed(&data, encoding, &shape.map_err(|_| damaged())?, is_fortran)?;
    let rest = data.after(view.stored_length())?;
    Ok(Some((view, rest)))
}

/// Reads a type such as `<f4`. None for strings.
pub fn encoding(code: &str) -> Decoded<Option<Encoding>> {
    let (kind, size) = code.trim_start_matches(['<', '>', '|', '=']).split_at_checked(1).unzip();
    let bits = size.and_then(|size| size.parse::<u16>().ok()).map(|bytes| u32::from(bytes) * 8);
    let encoding = match (kind, bits) {
        (Some("U" | "S"), _) => return Ok(None),
        (Some("O"), _) => {
            return Err(flaw!("it holds Python objects, which only running its code could load"));
        }
        (Some("b"), Some(8)) => Encoding::named("bool"),
        (Some(kind), Some(bits)) => Encoding::named(&format!("{kind}{bits}")),
        _ => None,
    };
    let mut encoding = encoding.ok_or_else(|| flaw!("the numpy type {code} is not supported"))?;
    encoding.is_big_endian = code.starts_with('>');
    Ok(Some(encoding))
}
