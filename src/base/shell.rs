//! The words of a printed command, written so that a shell takes each for the text that it was.

use std::ffi::OsStr;
use std::path::Path;

/// One argument, quoted if it has to be.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    // A report shows neither a control character nor a byte that is no text, so those are spelled out.
    let text = word.to_str().filter(|text| !text.contains(char::is_control));
    match text.and_then(|text| shlex::try_quote(text).ok()) {
        Some(quoted) => quoted.into_owned(),
        None => format!("$'{}'", word.as_encoded_bytes().escape_ascii()),
    }
}

/// An option and its value, which is not taken for another option even if it begins with a dash.
pub fn shell_option(option: &str, value: impl AsRef<OsStr>) -> String {
    let joint = if starts_with_dash(value.as_ref()) { '=' } else { ' ' };
    format!("{option}{joint}{}", shell_word(value))
}

/// A path that stands alone, and is not taken for an option even if it begins with a dash.
pub fn shell_path(path: &Path) -> String {
    if starts_with_dash(path.as_os_str()) {
        return shell_word(Path::new(".").join(path));
    }
    shell_word(path)
}

fn starts_with_dash(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

#[cfg(test)]
#[path = "../../tests/unit/base/shell.rs"]
mod tests;
