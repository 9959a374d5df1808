//! Finds the secrets that a text gives away by itself: by their form, or by the name before them.

use std::ops::Range;

use memchr::{memchr2_iter, memmem};

use super::SHORTEST;
use super::names::{Secrecy, secrecy_of};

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

/// How many letters and digits in a row make a token: after a prefix, and with nothing to tell it by.
const RUN_AFTER_A_PREFIX: usize = 12;
const RUN_BY_ITSELF: usize = 20;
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
        places.extend(named_value(text, separator, context));
    }
    for quote in memchr2_iter(b'"', b'\'', text) {
        places.extend(quoted_token(text, quote));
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

/// The value after the `=` or the `:` at `separator`, if the name before that is a secret's.
fn named_value(text: &[u8], separator: usize, context: Context) -> Option<Range<usize>> {
    let is_padding = |byte: &u8| b" \"'\\]".contains(byte);
    let head = &text[separator.saturating_sub(LONGEST_NAME)..separator];
    let head = &head[..head.iter().rposition(|byte| !is_padding(byte))? + 1];
    let is_in_a_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let name_start = head.iter().rposition(|byte| !is_in_a_name(byte)).map_or(0, |at| at + 1);
    // Most separators in a log follow a number or a short word.
    let name = head.get(name_start..).filter(|name| name.len() >= 3)?;
    let secrecy = secrecy_of(str::from_utf8(name).ok()?);
    if secrecy == Secrecy::None {
        return None;
    }
    let is_in_query = head[..name_start].ends_with(b"?") || head[..name_start].ends_with(b"&");
    let mut start = run_from(text, separator + 1, |byte| byte == b' ' || byte == b'\\').end;
    let quote = text.get(start).copied().filter(|byte| b"\"'".contains(byte));
    start += usize::from(quote.is_some());
    let scheme = SCHEMES.iter().find(|scheme| text[start..].starts_with(scheme.as_bytes()));
    start += scheme.map_or(0, |scheme| scheme.len());
    let place = match quote {
        Some(quote) => run_from(text, start, |byte| ![quote, b'\\', b'\n'].contains(&byte)),
        None => run_from(text, start, |byte| is_in_a_word(byte) && !b"&,;)}".contains(&byte)),
    };
    let value = &text[place.clone()];
    let is_secret = match context {
        _ if value.starts_with(b"{") || value.starts_with(b"$") => false,
        Context::Setting => true,
        Context::Output if is_in_query => true,
        Context::Output if quote.is_some() => secrecy == Secrecy::Sure || is_no_word(value),
        Context::Output => is_no_word(value) && value.iter().all(|&byte| is_of_a_token(byte)),
    };
    is_secret.then_some(place)
}

/// The text that follows `quote`, if it is one long and random word.
fn quoted_token(text: &[u8], quote: usize) -> Option<Range<usize>> {
    let place = run_from(text, quote + 1, |byte| is_of_a_token(byte) && !b"/.".contains(&byte));
    let is_closed = matches!(text.get(place.end), Some(b'"' | b'\'' | b'\\'));
    let is_random = |run: &[u8]| run.len() >= RUN_BY_ITSELF && is_no_word(run);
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

/// Whether a value is unlike a word, a name and a number: it mixes digits or cases into its letters.
fn is_no_word(value: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| value.iter().filter(|byte| test(byte)).count();
    let (capitals, small) = (count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
    let has_digit = count(u8::is_ascii_digit) > 0;
    let is_mixed = capitals.min(small) * 4 > value.len();
    !value.contains(&b' ') && capitals + small > 0 && (has_digit || is_mixed)
}

fn is_in_a_word(byte: u8) -> bool {
    byte > b' ' && !b"\"'`<>\\".contains(&byte)
}

fn is_of_a_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-+/=.~%".contains(&byte)
}
