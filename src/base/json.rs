//! The JSON files of a run directory, each of which names its schema.

use std::fs;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{OnFile, Result};

/// The version of every JSON result. Fields may be added without changing it.
pub const SCHEMA: u32 = 1;

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut text = serde_json::to_vec_pretty(value).on_file("write", path)?;
    text.push(b'\n');
    fs::write(path, text).on_file("write", path)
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
