//! The values in a command, and the placeholders that take their places.

use std::ops::Range;

use crate::target::Pattern;

/// A value that a command is given: a whole word, or what follows an `=` in one.
#[derive(Clone)]
pub struct Value<'a> {
    pub text: &'a str,
    /// The option or the key before it, if any.
    pub name: &'a str,
    word: usize,
    start: usize,
}

impl Value<'_> {
    /// Its name, or else its place in the command.
    pub fn in_words(&self) -> String {
        match self.name {
            "" => format!("argument {} (`{}`)", self.word, self.text),
            name => format!("`{name}`"),
        }
    }
}

pub struct Words<'a> {
    typed: &'a [String],
    /// A word's number, a part of it, and the pattern that stands for that part.
    replaced: Vec<(usize, Range<usize>, String)>,
}

impl<'a> Words<'a> {
    pub fn new(typed: &'a [String]) -> Self {
        Self { typed, replaced: Vec::new() }
    }

    pub fn values(&self) -> Vec<Value<'a>> {
        let mut values = Vec::new();
        for (word, whole) in self.typed.iter().enumerate().skip(1) {
            let before = &self.typed[word - 1];
            let option = if before.starts_with('-') && !before.contains('=') { before } else { "" };
            values.push(match whole.split_once('=').filter(|it| !it.0.contains([' ', '/'])) {
                Some((name, text)) => Value { text, name, word, start: name.len() + 1 },
                None => Value { text: whole, name: option, word, start: 0 },
            });
        }
        values
    }

    /// Each run of digits that stands alone in a value, as in `42`, `-s42` and `{"seed": 42}`.
    pub fn numbers(&self) -> Vec<Value<'a>> {
        let is_part = |it: char| it.is_alphanumeric() || "_./".contains(it);
        let mut numbers = Vec::new();
        for value in self.values() {
            let is_short_option = value.start == 0
                && value.text.starts_with('-')
                && value.text.get(1..2).is_some_and(|it| it.starts_with(char::is_alphabetic));
            let skipped = if is_short_option { 2 } else { 0 };
            let (mut name, mut at) =
                (if is_short_option { &value.text[..2] } else { value.name }, skipped);
            for piece in value.text[skipped..].split_inclusive(|it| !is_part(it)) {
                let text = piece.trim_end_matches(|it| !is_part(it));
                // A negative seed asks many programs for a random one.
                let is_negative = value.text[..at].ends_with('-');
                if text.parse::<u64>().is_ok() && !is_negative {
                    numbers.push(Value { text, name, start: value.start + at, ..value });
                } else if text.parse::<u64>().is_ok() && at == 1 {
                    numbers.push(Value { text: &value.text[..=text.len()], name, ..value });
                } else if !text.is_empty() {
                    name = text;
                }
                at += piece.len();
            }
        }
        numbers
    }

    pub fn replace(&mut self, value: &Value, pattern: String) {
        self.replaced.push((value.word, value.start..value.start + value.text.len(), pattern));
    }

    pub fn into_patterns(mut self) -> Vec<String> {
        self.replaced.sort_by_key(|it| it.1.start);
        let pattern = |(number, word): (usize, &String)| {
            let (mut pattern, mut at) = (String::new(), 0);
            for (_, part, placeholder) in self.replaced.iter().filter(|it| it.0 == number) {
                if at <= part.start {
                    pattern += &(Pattern::escape(&word[at..part.start]) + placeholder);
                    at = part.end;
                }
            }
            pattern + &Pattern::escape(&word[at..])
        };
        self.typed
            .iter()
            .enumerate()
            .map(|it| if it.0 == 0 { it.1.clone() } else { pattern(it) })
            .collect()
    }
}
