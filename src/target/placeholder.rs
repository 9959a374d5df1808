//! Text with `{seed}` and the like in it, which each trial fills in.

use std::ffi::OsString;

use crate::base::{Error, Result, unknown};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placeholder {
    Seed,
    /// A new, empty folder.
    Out,
    /// The filled copy of the template.
    Template,
    Device,
    /// The port of the server.
    Port,
}

const NAMES: [(&str, Placeholder); 5] = [
    ("{seed}", Placeholder::Seed),
    ("{out}", Placeholder::Out),
    ("{template}", Placeholder::Template),
    ("{device}", Placeholder::Device),
    ("{port}", Placeholder::Port),
];

/// A text, as its literal pieces, each with the placeholder that follows it.
#[derive(Clone, Debug)]
pub struct Pattern(Vec<(String, Option<Placeholder>)>);

impl Pattern {
    /// Only one word between braces is a placeholder, so JSON and a shell's `${NAME}` need no
    /// escapes. `{{word}}` stands for `{word}` itself.
    pub fn parse(mut rest: &str) -> Result<Self, String> {
        let (mut pieces, mut text) = (Vec::new(), String::new());
        while let Some(open) = rest.find('{') {
            text += &rest[..open];
            rest = &rest[open..];
            let escaped =
                braced_word(&rest[1..]).filter(|it| rest[1 + it.len()..].starts_with('}'));
            let (literal, length) = match (escaped, braced_word(rest)) {
                (Some(word), _) => (word, word.len() + 2),
                (_, Some(word)) if !text.ends_with('$') => {
                    let known = NAMES.iter().find(|(name, _)| *name == word).ok_or_else(|| {
                        let complaint = unknown("placeholder", word, &NAMES.map(|it| it.0));
                        format!("{complaint} (for the text itself, write `{{{word}}}`)")
                    })?;
                    pieces.push((std::mem::take(&mut text), Some(known.1)));
                    ("", word.len())
                }
                _ => ("{", 1),
            };
            text += literal;
            rest = &rest[length..];
        }
        pieces.push((text + rest, None));
        Ok(Self(pieces))
    }

    /// The text that parses as `text` itself.
    pub fn escape(mut text: &str) -> String {
        let mut escaped = String::new();
        while let Some(open) = text.find('{') {
            escaped += &text[..open];
            let word = braced_word(&text[open..]).filter(|_| !escaped.ends_with('$'));
            escaped += &word.map_or("{".to_owned(), |word| format!("{{{word}}}"));
            text = &text[open + word.map_or(1, str::len)..];
        }
        escaped + text
    }

    /// Parses each of the user's `texts`.
    pub fn parse_all(texts: &[String]) -> Result<Vec<Self>> {
        texts.iter().map(|text| Self::parse(text).map_err(Error::Input)).collect()
    }

    /// `{out}` alone.
    pub fn out() -> Self {
        Self(vec![(String::new(), Some(Placeholder::Out))])
    }

    pub fn texts<'a>(patterns: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        patterns.into_iter().map(Self::to_string).collect()
    }

    pub fn has(&self, wanted: Placeholder) -> bool {
        self.0.iter().any(|piece| piece.1 == Some(wanted))
    }

    pub fn fill(&self, value: &impl Fn(Placeholder) -> OsString) -> OsString {
        let pieces = self.0.iter().flat_map(|(text, then)| [Some(text.into()), then.map(value)]);
        pieces.flatten().collect()
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let name = |wanted| NAMES.iter().find(|it| it.1 == wanted).map_or("", |it| it.0).into();
        self.fill(&name).display().fmt(f)
    }
}

/// The `{word}` that `text` starts with, if it does.
fn braced_word(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('{')?;
    let length = inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
    let is_word = inner.starts_with(|c: char| c.is_ascii_alphabetic());
    (is_word && inner[length..].starts_with('}')).then(|| &text[..length + 2])
}
