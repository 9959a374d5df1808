//! Text as editors and shells save it.

/// UTF-8, with or without a byte-order mark, or UTF-16 with one.
pub fn decode(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(rest.as_chunks().0.iter().copied().map(unit)))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

/// The same, for a file in which every character counts.
pub fn decode_whole(bytes: &[u8]) -> Result<String, &'static str> {
    let is_wide = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let is_text = is_wide || std::str::from_utf8(bytes).is_ok();
    is_text.then(|| decode(bytes)).ok_or("it is not UTF-8 text; save it again as UTF-8")
}
