//! The texts that a PNG holds beside its picture.

use std::io::{BufRead, Seek};

/// Each text, after its keyword.
pub fn png_texts(file: impl BufRead + Seek) -> Result<Vec<(String, String)>, png::DecodingError> {
    let mut reader = png::Decoder::new(file).read_info()?;
    reader.finish()?;
    let info = reader.info();
    let plain = info.uncompressed_latin1_text.iter().map(|it| (&it.keyword, Ok(it.text.clone())));
    let compressed = info.compressed_latin1_text.iter().map(|it| (&it.keyword, it.get_text()));
    let wide = info.utf8_text.iter().map(|it| (&it.keyword, it.get_text()));
    plain
        .chain(compressed)
        .chain(wide)
        .map(|(keyword, text)| Ok((keyword.clone(), text?)))
        .collect()
}
