//! A hash listing: what `seedprobe hash` prints, and `seedprobe diff` reads back.

mod json;
mod text;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[cfg(test)]
pub use self::json::Json;
pub use self::text::word;
use crate::encoding::decode;
use crate::error::{Error, OnFile, Result};
use crate::frames::{Form, FrameHash, HASH_VERSION, Input, Item, Label};
use crate::report::{counted, shown_path};

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub hash: FrameHash,
    pub form: Form,
    pub label: Label,
}

#[derive(Debug, PartialEq)]
pub struct Listing {
    /// Never empty.
    pub entries: Vec<Entry>,
    pub skipped: Skipped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub files: usize,
    /// Strings and numbers that were saved among tensors.
    pub values: usize,
}

/// The cause of a failure to read a listing.
type Parsed<T> = std::result::Result<T, String>;

impl Listing {
    /// `hash` gives each frame's form and hash, and whatever else the caller wants to keep of it.
    pub fn of<T: Send>(
        input: &Input,
        hash: impl Fn(Item) -> Result<(Form, FrameHash, T)> + Sync,
    ) -> Result<(Self, Vec<T>)> {
        let (found, left_out) = input.map(|_, item| {
            let label = item.label.clone();
            hash(item).map(|(form, hash, more)| (Entry { hash, form, label }, more))
        })?;
        left_out.files.iter().for_each(|file| tracing::info!(file = ?shown_path(file), "skipped"));
        let (entries, more): (Vec<_>, _) = found.into_iter().unzip();
        if entries.iter().all(|entry| entry.form.is_empty()) {
            let cause =
                if entries.is_empty() { "no picture or tensor" } else { "only empty tensors" };
            return Err(Error::Input(format!("no frames in {}: it holds {cause}", input.name())));
        }
        let skipped = Skipped { files: left_out.files.len(), values: left_out.values };
        Ok((Self { entries, skipped }, more))
    }

    /// None if `path` is something else, which may hold frames. A pipe can only be a listing.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        let Some(kind) = path.metadata().ok().filter(|it| !it.is_dir()) else { return Ok(None) };
        let mut file = File::open(path).on_file("read", path)?;
        let mut bytes = Vec::new();
        (&mut file).take(64).read_to_end(&mut bytes).on_file("read", path)?;
        let start = decode(&bytes);
        let (is_text, is_json) = (text::fits(&start), json::fits(&start));
        if !is_text && !is_json {
            let no_listing = Err("it is a pipe, and what came through it is not a hash listing");
            return if kind.is_file() { Ok(None) } else { no_listing.on_file("read", path) };
        }
        file.read_to_end(&mut bytes).on_file("read", path)?;
        let parse = if is_text { text::parse } else { json::parse };
        let listing = parse(&decode(&bytes)).and_then(|listing| {
            let has_values = listing.entries.iter().any(|entry| !entry.form.is_empty());
            if has_values { Ok(Some(listing)) } else { Err("it lists no frames".to_owned()) }
        });
        listing.on_file("read the listing", path)
    }
}

impl Skipped {
    /// None if nothing was.
    pub fn in_words(self) -> Option<String> {
        let files = (self.files > 0).then(|| counted(self.files, "side file"));
        let values = (self.values > 0).then(|| counted(self.values, "non-tensor value"));
        let parts: Vec<_> = files.into_iter().chain(values).collect();
        (!parts.is_empty()).then(|| format!("skipped {}", parts.join(" and ")))
    }
}

fn check_version(version: &str) -> Parsed<()> {
    match version.parse() {
        Ok(HASH_VERSION) => Ok(()),
        Ok(other) => Err(format!(
            "it has version {other}, and this seedprobe knows {HASH_VERSION}; upgrade it"
        )),
        Err(_) => Err("its version is not a whole number on a line of its own".to_owned()),
    }
}

fn entry(hash: &str, type_name: &str, shape: Vec<usize>, label: Label) -> Parsed<Entry> {
    let hash = blake3::Hash::from_hex(hash).map_err(|_| format!("{hash} is not a hash"))?;
    let form = Form::named(type_name, shape);
    let form =
        form.ok_or_else(|| format!("the type {type_name} is unknown, or its shape is absurd"))?;
    Ok(Entry { hash: FrameHash(hash), form, label })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::damage;

    /// Version 1, as users hold it. These texts must never be edited.
    const STORED: &str = include_str!("../../tests/fixtures/stored/hashes-1.txt");
    const STORED_JSON: &str = include_str!("../../tests/fixtures/stored/hashes-1.json");

    #[test]
    fn a_stored_listing_opens_whole() {
        assert_eq!(text::parse(STORED).unwrap().to_string(), STORED);
        assert_eq!(json::parse(STORED_JSON), text::parse(STORED));
    }

    fn listing() -> impl Strategy<Value = Listing> {
        let name = "(?s)[ \"#\\[\\]0-9a\\\\]{0,4}|.{0,6}";
        let label = (name, prop::option::of(name), prop::option::of(0..99_usize));
        let entry =
            (label, prop::sample::select(vec![vec![], vec![4, 6], vec![2, 3, 4, 5]]), any::<u8>());
        let entry = entry.prop_map(|((file, name, index), shape, seed)| {
            let label = Label { file: file.into(), name: name.map(Into::into), index };
            super::entry(&blake3::hash(&[seed]).to_hex(), "bf16", shape, label).unwrap()
        });
        (prop::collection::vec(entry, 1..4), 0..3_usize, 0..3_usize).prop_map(
            |(entries, files, values)| Listing { entries, skipped: Skipped { files, values } },
        )
    }

    proptest! {
        #![proptest_config(damage::seeded())]

        #[test]
        fn a_listing_reads_back_whatever_its_names(listing in listing()) {
            prop_assert_eq!(&text::parse(&listing.to_string()).unwrap(), &listing);
            prop_assert_eq!(json::parse(&serde_json::to_string(&listing).unwrap()).unwrap(), listing);
        }

        #[test]
        fn a_damaged_listing_never_loses_a_frame(bytes in damage::any_of(STORED.into()), json in damage::any_of(STORED_JSON.into())) {
            let count = text::parse(STORED).unwrap().entries.len();
            for listing in [text::parse(&decode(&bytes)), json::parse(&decode(&json))].iter().flatten() {
                prop_assert_eq!(listing.entries.len(), count);
            }
        }

        #[test]
        fn a_listing_that_is_cut_off_never_reads_as_a_shorter_one(listing in listing()) {
            let text = listing.to_string();
            for (end, _) in text.char_indices() {
                prop_assert!(text::parse(&text[..end]).is_err() || text::parse(&text[..end]).unwrap().entries == listing.entries);
            }
        }
    }
}
