//! The JSON files of a run directory, each of which names its schema, and JSON as Python writes it.

use std::fs;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{OnFile, Result};
use super::secrets;

/// The version of every JSON result. Fields may be added without changing it.
pub const SCHEMA: u32 = 1;

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut text = serde_json::to_vec_pretty(value).on_file("write", path)?;
    text.push(b'\n');
    fs::write(path, text).on_file("write", path)
}

/// Writes a file that people may share, with its secrets hidden.
pub fn write_report(path: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).on_file("write", path)?;
    fs::write(path, secrets::hide_in_json(&text) + "\n").on_file("write", path)
}

/// Reads a file whose `schema` is known. That is checked first, so a newer file is not called damaged.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).on_file("read", path)?;
    let damaged = |cause: serde_json::Error| format!("it is damaged: {cause}");
    let value = serde_json::from_slice::<serde_json::Value>(&bytes).map_err(damaged);
    let parsed = value.and_then(|value| match value["schema"].as_u64() {
        Some(schema) if schema == u64::from(SCHEMA) => T::deserialize(value).map_err(damaged),
        Some(other) => {
            Err(format!("it has schema {other}, and this seedprobe knows {SCHEMA}; upgrade it"))
        }
        None => Err("seedprobe did not write it".to_owned()),
    });
    parsed.on_file("read", path)
}

/// Parses JSON that may have a bare `NaN` or `Infinity` in it. Each becomes a string.
pub fn from_pythons_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    let is_no_json = |word: &str| ["NaN", "Infinity", "-Infinity"].contains(&word);
    serde_json::from_str(&with_bare_words_quoted(text, is_no_json))
}

/// Puts quotes around each number or bare word that `is_chosen`.
pub fn with_bare_words_quoted(text: &str, is_chosen: fn(&str) -> bool) -> String {
    let (mut quoted, mut word) = (String::with_capacity(text.len()), String::new());
    let (mut in_string, mut is_escaped) = (false, false);
    for letter in text.chars().chain([' ']) {
        if !in_string && !letter.is_whitespace() && !"{}[]:,\"".contains(letter) {
            word.push(letter);
            continue;
        }
        let quote = if !word.is_empty() && is_chosen(&word) { "\"" } else { "" };
        quoted.extend([quote, &std::mem::take(&mut word), quote]);
        quoted.push(letter);
        in_string ^= letter == '"' && !is_escaped;
        is_escaped = in_string && letter == '\\' && !is_escaped;
    }
    quoted
}
