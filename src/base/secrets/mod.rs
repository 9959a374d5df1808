//! Hides tokens and passwords. Every report, baseline, log and message passes through here before
//! it is written.
//!
//! A secret is found in two ways: by its form or by the name before it, wherever it stands; and by
//! its value, once that has been learnt from what the renderer is given.

mod forms;
mod given;
mod names;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use memchr::memmem;

use self::forms::Context;
pub use self::given::{learn_file, learn_named, learn_text, learn_words};

/// What stands for a secret in a report.
pub const HIDDEN: &str = "[hidden]";

/// The least length of a secret. Hiding a shorter one would also hide innocent words.
const SHORTEST: usize = 6;
/// A shorter secret is hidden only where it stands alone, since it may be part of a hash or a word.
const SHORTEST_WITHIN_A_WORD: usize = 16;

/// The values that have been learnt. They are the process's, so that no writer can lack them.
static KNOWN: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

fn remember(secret: &str) {
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST);
    // Python doubles a backslash as it prints a list or an error.
    let spellings = lines.flat_map(|line| [line.to_owned(), line.replace('\\', r"\\")]);
    KNOWN.write().unwrap_or_else(PoisonError::into_inner).extend(spellings);
}

/// The places of the secrets in `text`, in order, with no two that touch.
fn find(text: &[u8]) -> Vec<Range<usize>> {
    let mut places = forms::find(text, Context::Output);
    for secret in KNOWN.read().unwrap_or_else(PoisonError::into_inner).iter() {
        if secret.len() > text.len() {
            continue;
        }
        let found = memmem::find_iter(text, secret).map(|start| start..start + secret.len());
        let is_long = secret.len() >= SHORTEST_WITHIN_A_WORD;
        places.extend(found.filter(|place| is_long || stands_alone(text, place)));
    }
    places.sort_by_key(|place| place.start);
    places.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    places
}

fn stands_alone(text: &[u8], place: &Range<usize>) -> bool {
    let before = &text[..place.start];
    // The end of an escape, such as `%20`, `\n` or a colour, is no part of a word.
    let follows_escape =
        matches!(before, [.., b'%', _, _] | [.., b'\\', _] | [.., b'0'..=b'9', b'm']);
    let is_open_before = follows_escape || !before.last().is_some_and(u8::is_ascii_alphanumeric);
    is_open_before && !text.get(place.end).is_some_and(u8::is_ascii_alphanumeric)
}

/// The text with [`HIDDEN`] for each secret.
pub fn hide(text: &str) -> Cow<'_, str> {
    match hide_in_bytes(text.as_bytes()) {
        Cow::Borrowed(_) => Cow::Borrowed(text),
        Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

pub fn hide_in_bytes(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut clean, mut copied) = (Vec::new(), 0);
    for place in find(text) {
        clean.extend([&text[copied..place.start], HIDDEN.as_bytes()].concat());
        copied = place.end;
    }
    if clean.is_empty() {
        return Cow::Borrowed(text);
    }
    clean.extend(&text[copied..]);
    Cow::Owned(clean)
}

/// Writes stars over each secret, for text whose length or columns must stay. Says if it had any.
pub fn star_out(text: &mut [u8]) -> bool {
    let places = find(text);
    places.iter().for_each(|place| text[place.clone()].fill(b'*'));
    !places.is_empty()
}

/// A line of source with stars over its secrets, which are known from then on.
pub fn star_out_source(line: String) -> String {
    given::learn_forms(&line, Context::Output);
    let mut bytes = line.into_bytes();
    star_out(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// JSON with [`HIDDEN`] for the secrets in its texts. Its keys and its numbers stay as they are.
pub fn hide_in_json(json: &str) -> String {
    with_texts_changed(json, |text| hide(text).into_owned())
}

/// The same with stars.
pub fn star_out_json(json: &str) -> String {
    with_texts_changed(json, |text| star_out_source(text.to_owned()))
}

fn with_texts_changed(json: &str, change: impl Fn(&str) -> String) -> String {
    let (mut changed, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(start) = rest.find('"') {
        changed += &rest[..start];
        let mut texts = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
        let Some(Ok(text)) = texts.next() else { return changed + &change(&rest[start..]) };
        let (written, after) = rest[start..].split_at(texts.byte_offset());
        let is_key = after.starts_with(':');
        match (!is_key).then(|| change(&text)).filter(|clean| *clean != text) {
            Some(clean) => changed += &serde_json::Value::String(clean).to_string(),
            None => changed += written,
        }
        rest = after;
    }
    changed + rest
}

/// A stream that hides the secrets in each write, which must be of whole lines.
pub struct Hiding<W>(pub W);

impl<W: Write> Write for Hiding<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(&hide_in_bytes(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/base/secrets.rs"]
mod tests;
