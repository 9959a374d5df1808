//! A hash listing: what `seedprobe hash` prints, and `seedprobe diff` reads back.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::frame::FormJson;
use super::read::Item;
use super::{Form, FrameHash, HASH_VERSION, Input, Label, Viewing};
use crate::base::{OnFile, Result, SCHEMA, bail, counted, decode, shown_path};

/// How the text form begins. The version follows.
const HEADER: &str = "# seedprobe hash ";

#[derive(Debug, PartialEq)]
pub struct ListingEntry {
    pub hash: FrameHash,
    pub form: Form,
    pub label: Label,
}

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    /// Never empty once it is read.
    pub entries: Vec<ListingEntry>,
    pub skipped: Skipped,
    /// None if it has a sound, or is a saved listing that does not say.
    pub silence: Option<Silence>,
    /// How its videos are to be shown. A saved listing does not say.
    pub viewings: Vec<Viewing>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub files: usize,
    /// Strings and numbers that were saved among tensors.
    pub values: usize,
}

/// The way in which an input has no sound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Silence {
    /// It has only pictures or tensors, which have no room for a sound track.
    NoSound,
    SilentVideo,
}

impl Silence {
    const ALL: [Self; 2] = [Self::NoSound, Self::SilentVideo];

    fn in_words(self) -> &'static str {
        match self {
            Self::NoSound => "no sound",
            Self::SilentVideo => "silent video",
        }
    }
}

impl Listing {
    /// Lists an input. `hash` gives each frame's form and hash, and whatever else is to be kept.
    pub fn of<T: Send>(
        input: &Input,
        hash: impl Fn(Item) -> Result<(Form, FrameHash, T)> + Sync,
    ) -> Result<(Self, Vec<T>)> {
        let (found, left_out) = input.map(|_, item| {
            let label = item.label.clone();
            hash(item).map(|(form, hash, more)| (ListingEntry { hash, form, label }, more))
        })?;
        Self::of_found(input, found, left_out)
    }

    /// The same for frames that have been hashed already.
    pub(super) fn of_found<T>(
        input: &Input,
        found: Vec<(ListingEntry, T)>,
        left_out: super::read::LeftOut,
    ) -> Result<(Self, Vec<T>)> {
        left_out.files.iter().for_each(|file| tracing::info!(file = ?shown_path(file), "skipped"));
        let settings = settings_among(found.iter().map(|it| &it.0));
        let frames = found.into_iter().zip(&settings).filter(|it| !it.1).map(|it| it.0);
        let (entries, more): (Vec<_>, _) = frames.unzip();
        if entries.iter().all(|entry| entry.form.is_empty()) {
            let cause =
                if entries.is_empty() { "no picture or tensor" } else { "only empty tensors" };
            bail!("no frames in {}: it holds {cause}", input.name);
        }
        let skipped = Skipped {
            files: left_out.files.len(),
            values: left_out.values + settings.len() - entries.len(),
        };
        let has_sound = entries.iter().any(|entry| entry.form.is_sound());
        let silence = if input.may_have_sound() { Silence::SilentVideo } else { Silence::NoSound };
        let silence = (!has_sound).then_some(silence);
        Ok((Self { entries, skipped, silence, viewings: left_out.viewings }, more))
    }

    /// Reads a saved listing. None if `path` is something else; a pipe can only be a listing.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        let Some(kind) = path.metadata().ok().filter(|it| !it.is_dir()) else { return Ok(None) };
        let mut file = File::open(path).on_file("read", path)?;
        let mut bytes = Vec::new();
        (&mut file).take(64).read_to_end(&mut bytes).on_file("read", path)?;
        let start = decode(&bytes);
        let is_text = start.trim_start().starts_with(HEADER);
        // A safetensors file may begin with the byte of `{`, but has a zero among the next few.
        let is_json = start.trim_start().starts_with('{') && !start.contains('\0');
        if !is_text && !is_json {
            let no_listing = Err("it is a pipe, and what came through it is not a hash listing");
            return if kind.is_file() { Ok(None) } else { no_listing.on_file("read", path) };
        }
        file.read_to_end(&mut bytes).on_file("read", path)?;
        let parse = if is_text { parse_text } else { parse_json };
        let listing = parse(&decode(&bytes)).and_then(|mut listing| {
            let mut settings = settings_among(listing.entries.iter()).into_iter();
            listing.skipped.values +=
                listing.entries.extract_if(.., |_| settings.next() == Some(true)).count();
            let has_values = listing.entries.iter().any(|entry| !entry.form.is_empty());
            if has_values { Ok(Some(listing)) } else { Err("it lists no frames".to_owned()) }
        });
        listing.on_file("read the listing", path)
    }
}

/// For each entry, whether it is a single number in a file of pictures, such as a rate, and so no frame.
fn settings_among<'a>(entries: impl Iterator<Item = &'a ListingEntry> + Clone) -> Vec<bool> {
    let is_weight = |it: &ListingEntry| {
        it.label.name.as_deref().is_some_and(|it| it.ends_with("weight") || it.ends_with("bias"))
    };
    let files = |test: &dyn Fn(&ListingEntry) -> bool| -> HashSet<_> {
        entries.clone().filter(|it| test(it)).map(|it| &it.label.file).collect()
    };
    // A saved listing gives a checkpoint's matrices the shapes of pictures.
    let of_pictures = &files(&|it| it.form.is_picture()) - &files(&is_weight);
    entries
        .clone()
        .map(|it| it.form.shape.is_empty() && of_pictures.contains(&it.label.file))
        .collect()
}

impl Skipped {
    /// What was skipped, in words. None if nothing was.
    pub fn in_words(self) -> Option<String> {
        let kinds = [(self.files, "side file"), (self.values, "non-tensor value")];
        let parts = kinds.iter().filter(|it| it.0 > 0).map(|it| counted(it.0, it.1)).join(" and ");
        (!parts.is_empty()).then(|| format!("skipped {parts}"))
    }
}

fn check_version(version: &str) -> Result<(), String> {
    let version = version.parse().or(Err("its version is not a whole number on a line of its own"));
    check_is_known("version", version?, HASH_VERSION)
}

fn check_is_known(what: &str, found: u32, known: u32) -> Result<(), String> {
    let unknown = || format!("it has {what} {found}, and this seedprobe knows {known}; upgrade it");
    if found == known { Ok(()) } else { Err(unknown()) }
}

fn entry(
    hash: &str,
    type_name: &str,
    shape: Vec<usize>,
    label: Label,
) -> Result<ListingEntry, String> {
    let hash = blake3::Hash::from_hex(hash).map_err(|_| format!("{hash} is not a hash"))?;
    let form = Form::named(type_name, shape);
    let form =
        form.ok_or_else(|| format!("the type {type_name} is unknown, or its shape is absurd"))?;
    Ok(ListingEntry { hash: FrameHash(hash), form, label })
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{HEADER}{HASH_VERSION}")?;
        let widest =
            |of: fn(&ListingEntry) -> usize| self.entries.iter().map(of).max().unwrap_or(0);
        let types = widest(|entry| entry.form.type_name().len());
        let shapes = widest(|entry| entry.form.shape_name().len());
        for ListingEntry { hash, form, label } in &self.entries {
            let (type_name, shape) = (form.type_name(), form.shape_name());
            writeln!(f, "{hash}  {type_name:types$}  {shape:shapes$}  {label}")?;
        }
        let mut totals = vec![counted(self.entries.len(), "frame")];
        totals.extend(self.silence.map(|silence| silence.in_words().to_owned()));
        totals.extend(self.skipped.in_words());
        writeln!(f, "# {}", totals.join("; "))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&word(&self.file))?;
        self.name.iter().try_for_each(|name| write!(f, " {}", word(name)))?;
        self.index.iter().try_for_each(|index| write!(f, " [{index}]"))
    }
}

/// The name itself where that reads as one word, and otherwise a JSON string.
pub fn word(name: &str) -> Cow<'_, str> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control();
    if !name.is_empty() && !name.starts_with(['"', '[']) && !name.contains(is_odd) {
        return name.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c != ' ' && is_odd(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>()).into()
}

/// Reads the text form: a line for each frame, between a version and a count.
fn parse_text(text: &str) -> Result<Listing, String> {
    let lines = text.lines().map(str::trim).zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.is_empty());
    let header = lines.next().and_then(|(line, _)| line.strip_prefix(HEADER));
    check_version(header.ok_or("its first line is missing")?)?;

    let (mut entries, mut ending) = (Vec::new(), None);
    for (line, number) in lines {
        let at_line = |cause: &str| format!("line {number}: {cause}");
        match line.strip_prefix('#') {
            Some(_) if line.starts_with(HEADER) => return Err(at_line("a second listing begins")),
            Some(comment) => ending = totals(comment).or(ending),
            None => entries.push(parse_entry(line).map_err(|cause| at_line(&cause))?),
        }
    }
    let Totals { count, skipped, silence } =
        ending.ok_or("it is cut off: the last line, which counts the frames, is missing")?;
    if count != entries.len() {
        let frames = counted(entries.len(), "frame");
        return Err(format!("it has {frames}, but its last line says {count}"));
    }
    Ok(Listing { entries, skipped, silence, viewings: Vec::new() })
}

/// What the last line of the text form says.
struct Totals {
    count: usize,
    skipped: Skipped,
    silence: Option<Silence>,
}

/// Reads `8 frames; no sound; skipped 2 side files and 1 non-tensor value`.
fn totals(comment: &str) -> Option<Totals> {
    let words: Vec<_> = comment.split_whitespace().collect();
    let count = |words: &[&str], noun| {
        words.windows(2).find(|pair| pair[1].starts_with(noun))?[0].parse().ok()
    };
    let [files, values] = ["side", "non-tensor"].map(|noun| count(&words, noun).unwrap_or(0));
    let silence = Silence::ALL.into_iter().find(|silence| comment.contains(silence.in_words()));
    let skipped = Skipped { files, values };
    Some(Totals { count: count(words.get(..2)?, "frame")?, skipped, silence })
}

fn parse_entry(mut line: &str) -> Result<ListingEntry, String> {
    let (mut words, mut index) = (Vec::new(), None);
    while !line.is_empty() && index.is_none() {
        let mut end = line.find(char::is_whitespace).unwrap_or(line.len());
        if line.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(line).into_iter::<String>();
            words.push(strings.next().and_then(|it| it.ok()).ok_or("a quoted name is damaged")?);
            end = strings.byte_offset();
        } else if let Some(number) = line[..end].strip_prefix('[') {
            let number = number.strip_suffix(']').and_then(|digits| digits.parse().ok());
            index = Some(number.ok_or("a frame's index is damaged")?);
        } else {
            words.push(line[..end].to_owned());
        }
        line = line[end..].trim_start();
    }
    match &words[..] {
        [hash, type_name, shape, file, name @ ..] if name.len() <= 1 && line.is_empty() => {
            let name = name.first().map(|name| name.as_str().into());
            let shape =
                Form::parse_shape(shape).ok_or_else(|| format!("{shape} is not a shape"))?;
            entry(hash, type_name, shape, Label { file: file.as_str().into(), name, index })
        }
        _ => Err("expected a hash, a type, a shape and a file".to_owned()),
    }
}

/// The result of `hash`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListingJson {
    schema: u32,
    hash_version: u32,
    frames: Vec<String>,
    details: Vec<Detail>,
    skipped: Skipped,
    /// Absent if there is a sound, and from listings that were saved before this was stated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    silence: Option<Silence>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Detail {
    #[serde(flatten)]
    label: Label,
    #[serde(flatten)]
    form: FormJson,
}

impl Serialize for Listing {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let detail =
            |it: &ListingEntry| Detail { label: it.label.clone(), form: it.form.clone().into() };
        let json = ListingJson {
            schema: SCHEMA,
            hash_version: HASH_VERSION,
            frames: self.entries.iter().map(|entry| entry.hash.to_string()).collect(),
            details: self.entries.iter().map(detail).collect(),
            skipped: self.skipped,
            silence: self.silence,
        };
        json.serialize(to)
    }
}

/// Reads the JSON form: the hashes under `frames`, and the rest of each under `details`.
fn parse_json(text: &str) -> Result<Listing, String> {
    let value: serde_json::Value = serde_json::from_str(text).map_err(|cause| match cause {
        _ if cause.is_eof() => "it is cut off".to_owned(),
        _ => format!("its JSON is damaged: {cause}"),
    })?;
    let version =
        value.get("hash_version").ok_or("this JSON is not what `seedprobe hash` prints")?;
    check_version(&version.to_string())?;
    let json = ListingJson::deserialize(value).map_err(|cause| cause.to_string())?;
    check_is_known("schema", json.schema, SCHEMA)?;
    if json.frames.len() != json.details.len() {
        return Err("its `frames` and its `details` differ in length".to_owned());
    }
    let pairs = json.frames.iter().zip(json.details);
    let entries = pairs.map(|(hash, it)| entry(hash, &it.form.r#type, it.form.shape, it.label));
    Ok(Listing {
        entries: entries.try_collect()?,
        skipped: json.skipped,
        silence: json.silence,
        viewings: Vec::new(),
    })
}

#[cfg(test)]
#[path = "../../tests/unit/frames/listing.rs"]
mod tests;
