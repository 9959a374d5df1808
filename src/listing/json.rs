//! A listing as JSON: the hashes under `frames`, and the rest of each under `details`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Listing, Parsed, Skipped, check_version, entry};
use crate::frames::{HASH_VERSION, Label};
use crate::report::SCHEMA;

/// The result of `hash`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Json {
    schema: u32,
    hash_version: u32,
    frames: Vec<String>,
    details: Vec<Detail>,
    skipped: Skipped,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Detail {
    #[serde(flatten)]
    label: Label,
    r#type: String,
    shape: Vec<usize>,
}

impl Serialize for Listing {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let details = self.entries.iter().map(|entry| Detail {
            label: entry.label.clone(),
            r#type: entry.form.type_name().to_owned(),
            shape: entry.form.shape.clone(),
        });
        let json = Json {
            schema: SCHEMA,
            hash_version: HASH_VERSION,
            frames: self.entries.iter().map(|entry| entry.hash.to_string()).collect(),
            details: details.collect(),
            skipped: self.skipped,
        };
        json.serialize(to)
    }
}

/// A safetensors file may begin with the byte of `{`, but has a zero among the next few.
pub fn fits(start: &str) -> bool {
    start.trim_start().starts_with('{') && !start.contains('\0')
}

pub fn parse(text: &str) -> Parsed<Listing> {
    let value: serde_json::Value = serde_json::from_str(text).map_err(|cause| {
        if cause.is_eof() {
            "it is cut off".to_owned()
        } else {
            format!("its JSON is damaged: {cause}")
        }
    })?;
    let version =
        value.get("hash_version").ok_or("this JSON is not what `seedprobe hash` prints")?;
    check_version(&version.to_string())?;
    let json = Json::deserialize(value).map_err(|cause| cause.to_string())?;
    if json.schema != SCHEMA {
        return Err(format!(
            "it has schema {}, and this seedprobe knows {SCHEMA}; upgrade it",
            json.schema
        ));
    }
    if json.frames.len() != json.details.len() {
        return Err("its `frames` and its `details` differ in length".to_owned());
    }
    let entries = json
        .frames
        .iter()
        .zip(json.details)
        .map(|(hash, detail)| entry(hash, &detail.r#type, detail.shape, detail.label));
    Ok(Listing { entries: entries.collect::<Parsed<_>>()?, skipped: json.skipped })
}
