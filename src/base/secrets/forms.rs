//! Finds the secrets that a text gives away by itself: by their form, or by the name before them.

use std::ops::Range;

use memchr::{memchr2_iter, memmem};

use super::SHORTEST;
use super::names::{Secrecy, has_mixed_case, is_no_word, secrecy_of};

/// How the tokens of well-known services begin.
const PREFIXES: [&str; 12] = [
    "hf_",
    "sk-",
    "r8_",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "AKIA",
    "AIza",
    "eyJ",
];
const SCHEMES: [&str; 3] = ["Bearer ", "bearer ", "Basic "];
/// These stand before a token too, but only after the name of a header.
const SCHEMES_OF_A_HEADER: [&str; 4] = ["Token ", "token ", "Key ", "ApiKey "];

/// How many letters and digits in a row make a token: after a prefix, and with nothing to tell it by.
const RUN_AFTER_A_PREFIX: usize = 12;
const RUN_BY_ITSELF: usize = 20;
const MOST_DIGITS_OF_A_NAME: usize = 3;
const LONGEST_NAME: usize = 64;
const LONGEST_VALUE: usize = 8192;

/// Where a text is from, which decides how much it must show before a part of it is hidden.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    /// An argument or a template, in which whatever has a secret's name is one.
    Setting,
    /// Source, a log or a report, in which `key=args.key` and `hf_hub_download` are no secrets.
    Output,
}

/// The places of the secrets in `text`, in no order.
pub fn find(text: &[u8], context: Context) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    if text.len() < SHORTEST {
        return places;
    }
    for separator in memchr2_iter(b'=', b':', text) {
        places.extend(login_after(text, separator));
        places.extend(named_values(text, separator, context));
    }
    for quote in memchr2_iter(b'"', b'\'', text) {
        places.extend(quoted_token(text, quote));
        // The name of a variable, and its default: `getenv("TOKEN", "VALUE")`.
        if text[quote + 1..].starts_with(b",")
            && text[..quote].last().is_some_and(u8::is_ascii_uppercase)
        {
            places.extend(named_values(text, quote + 1, Context::Output));
        }
    }
    for prefix in PREFIXES {
        let starts = memmem::find_iter(text, prefix);
        places.extend(starts.filter_map(|start| prefixed_token(text, start, prefix, context)));
    }
    for scheme in SCHEMES {
        let starts = memmem::find_iter(text, scheme).map(|start| start + scheme.len());
        let tokens = starts.map(|start| run_from(text, start, is_of_a_token));
        places.extend(tokens.filter(|token| is_no_word(&text[token.clone()])));
    }
    // What is hidden already stays as it is.
    places.retain(|place| place.len() >= SHORTEST && !matches!(text[place.start], b'*' | b'['));
    places
}

/// Whether a value begins as the token of a well-known service does.
pub fn has_prefix(value: &str) -> bool {
    PREFIXES.iter().any(|prefix| value.starts_with(prefix))
}

/// What stands before the `@` of a URL whose `://` begins at `colon`.
fn login_after(text: &[u8], colon: usize) -> Option<Range<usize>> {
    text[colon..].starts_with(b"://").then_some(())?;
    let authority = run_from(text, colon + 3, |byte| is_in_a_word(byte) && byte != b'/');
    let length = text[authority.clone()].iter().rposition(|&byte| byte == b'@')?;
    Some(authority.start..authority.start + length).filter(|_| text[authority.start] != b'{')
}

/// The value after `separator`, or the texts in it, if the name before that is a secret's.
fn named_values(text: &[u8], separator: usize, context: Context) -> Vec<Range<usize>> {
    let Some(name) = name_before(text, separator) else { return Vec::new() };
    let secrecy = secrecy_of(str::from_utf8(&text[name.clone()]).unwrap_or_default());
    if secrecy == Secrecy::None {
        return Vec::new();
    }
    let start = run_from(text, separator + 1, |byte| byte == b' ' || byte == b'\\').end;
    let (place, is_quoted) = value_from(text, start);
    let value = &text[place.clone()];
    let is_in_query = text[..name.start].ends_with(b"?") || text[..name.start].ends_with(b"&");
    let is_secret = match context {
        _ if value.starts_with(b"{") || value.starts_with(b"$") => false,
        Context::Setting => secrecy.makes_secret(value),
        Context::Output if is_in_query => secrecy.makes_secret(value),
        Context::Output if is_quoted => secrecy == Secrecy::Sure || is_no_word(value),
        Context::Output => is_no_word(value) && value.iter().all(|&byte| is_of_a_token(byte)),
    };
    let mut places = Vec::from_iter(is_secret.then_some(place));
    if !is_quoted {
        let texts = texts_in_expression(text, start).into_iter();
        places.extend(texts.filter(|inner| is_no_word(&text[inner.clone()])));
    }
    places
}

fn name_before(text: &[u8], separator: usize) -> Option<Range<usize>> {
    let first = separator.saturating_sub(LONGEST_NAME);
    let end =
        first + text[first..separator].iter().rposition(|byte| !b" \"'\\]".contains(byte))? + 1;
    let is_in_it = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let length = text[first..end].iter().rev().take_while(is_in_it).count();
    // Most separators in a log follow a number or a short word.
    (length >= 3 && !text[end - length].is_ascii_digit()).then_some(end - length..end)
}

/// The word or the quoted text that begins at `start`, and whether it is quoted.
fn value_from(text: &[u8], start: usize) -> (Range<usize>, bool) {
    // Python may have letters before the quotes, and three of those.
    let opening = run_from(text, start, |byte| b"rbfu".contains(&byte)).end.min(start + 2);
    let quote = text.get(opening).copied().filter(|byte| b"\"'".contains(byte));
    let mut start = quote.map_or(start, |quote| run_from(text, opening, |byte| byte == quote).end);
    let is_empty = quote.is_some() && start == opening + 2;
    let mut schemes = SCHEMES.iter().chain(&SCHEMES_OF_A_HEADER);
    start += schemes.find(|it| text[start..].starts_with(it.as_bytes())).map_or(0, |it| it.len());
    let place = match quote {
        Some(_) if is_empty => start..start,
        Some(quote) => run_from(text, start, |byte| ![quote, b'\\', b'\n'].contains(&byte)),
        None => run_from(text, start, |byte| is_in_a_word(byte) && !b"&,;)}".contains(&byte)),
    };
    (place, quote.is_some())
}

/// The quoted texts within the brackets of the expression at `start`, as in `("user", "password")`.
fn texts_in_expression(text: &[u8], start: usize) -> Vec<Range<usize>> {
    let line = run_from(text, start, |byte| byte != b'\n');
    let (mut texts, mut depth, mut at) = (Vec::new(), 0, start);
    while at < line.end {
        match text[at] {
            b'(' | b'[' => depth += 1,
            b')' | b']' if depth > 1 => depth -= 1,
            b')' | b']' => break,
            b' ' | b',' | b'"' | b'\'' if depth == 0 => break,
            quote @ (b'"' | b'\'') => {
                let inner = run_from(text, at + 1, |byte| ![quote, b'\n'].contains(&byte));
                at = inner.end;
                texts.push(inner);
            }
            _ => {}
        }
        at += 1;
    }
    texts
}

/// The text that follows `quote`, if it is one long and random word.
fn quoted_token(text: &[u8], quote: usize) -> Option<Range<usize>> {
    let place = run_from(text, quote + 1, |byte| is_of_a_token(byte) && !b"/.".contains(&byte));
    let is_closed = matches!(text.get(place.end), Some(b'"' | b'\'' | b'\\'));
    // The name of a class may have a digit or two.
    let is_random = |run: &[u8]| {
        let digits = run.iter().filter(|byte| byte.is_ascii_digit()).count();
        run.len() >= RUN_BY_ITSELF
            && is_no_word(run)
            && (digits > MOST_DIGITS_OF_A_NAME || has_mixed_case(run))
    };
    (is_closed && runs_in(&text[place.clone()]).any(is_random)).then_some(place)
}

fn prefixed_token(
    text: &[u8],
    start: usize,
    prefix: &str,
    context: Context,
) -> Option<Range<usize>> {
    let is_at_start = !text[..start].last().is_some_and(u8::is_ascii_alphanumeric);
    let is_in_it = |byte: u8| {
        byte.is_ascii_alphanumeric() || b"_-".contains(&byte) || (prefix == "eyJ" && byte == b'.')
    };
    let rest = run_from(text, start + prefix.len(), is_in_it);
    let has_long_run = runs_in(&text[rest.clone()]).any(|run| run.len() >= RUN_AFTER_A_PREFIX);
    let has_digit = text[rest.clone()].iter().any(u8::is_ascii_digit);
    let is_token = match prefix {
        // A JSON web token has three parts.
        "eyJ" => has_long_run && text[rest.clone()].contains(&b'.'),
        _ => has_long_run || (context == Context::Setting && has_digit),
    };
    (is_at_start && is_token).then_some(start..rest.end)
}

fn run_from(text: &[u8], start: usize, belongs: impl Fn(u8) -> bool) -> Range<usize> {
    let rest = text[start..].iter().take(LONGEST_VALUE);
    start..start + rest.take_while(|&&byte| belongs(byte)).count()
}

/// The rows of letters and digits in a text.
fn runs_in(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_alphanumeric())
}

fn is_in_a_word(byte: u8) -> bool {
    byte > b' ' && !b"\"'`<>\\".contains(&byte)
}

fn is_of_a_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-+/=.~%".contains(&byte)
}
