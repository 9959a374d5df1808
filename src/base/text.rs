//! Paths, counts and numbers as people read them, and text as editors save it.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use encoding_rs::UTF_8;

/// A path as it is shown: relative to the working directory if it lies below it.
pub fn shown_path(path: &Path) -> String {
    from_here(path).display().to_string()
}

/// The part of `path` below the working directory, or all of it if it lies elsewhere.
pub fn from_here(path: &Path) -> &Path {
    static HERE: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());
    relative_to(&HERE, path)
}

/// The part of `path` below `folder`, or all of it if it lies elsewhere.
pub fn relative_to<'a>(folder: &Path, path: &'a Path) -> &'a Path {
    let is_below = |rest: &&Path| matches!(rest.components().next(), Some(Component::Normal(_)));
    path.strip_prefix(folder).ok().filter(is_below).unwrap_or(path)
}

pub fn base_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// The first few, and how many more there are.
pub fn listed(items: impl IntoIterator<Item: ToString>, most: usize) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    match items.split_at_checked(most) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

/// A number that is not negative, to three significant digits or as a whole number.
pub fn figure(number: f64) -> String {
    let rounded = format!("{number:.2e}").parse().unwrap_or(number);
    match number {
        0.0 => "0".to_owned(),
        100.0..100_000.0 => format!("{number:.0}"),
        0.001..100.0 => format!("{rounded}"),
        _ => format!("{rounded:e}"),
    }
}

pub fn signed(number: f64) -> String {
    format!("{}{}", if number < 0.0 { "-" } else { "" }, figure(number.abs()))
}

/// A text with its line breaks escaped, so that no part of it can pass for a line of a file.
pub fn one_line(text: &str) -> String {
    text.replace('\n', "\\n").replace('\r', "\\r")
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark. Bytes that make no text become U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.into_owned()
}

/// The same for a file in which every character counts, so that such bytes are an error.
pub fn decode_whole(bytes: &[u8]) -> Result<String, &'static str> {
    let (text, _, has_errors) = UTF_8.decode(bytes);
    (!has_errors).then(|| text.into_owned()).ok_or("it is not UTF-8 text; save it again as UTF-8")
}

/// Parses a `--tolerance`.
pub fn amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    amount.ok_or("expected a number that is not negative, such as 2 or 1e-5")
}
