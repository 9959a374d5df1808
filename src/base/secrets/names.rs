//! Tells from the name of an option, a variable or a key, and from its value, whether that is a secret.

/// Each of these makes a name a secret's, wherever it stands in it.
const SURE: &str = "passw passphrase secret credential authoriz apikey api_key api-key access_token \
    api_token auth_token hf_token private_key access_key";
/// So does each of these at a name's end, though renderers use them for other things too.
const LIKELY: [&str; 5] = ["token", "key", "auth", "cookie", "signature"];
const LIKELY_AS_A_WORD: [&str; 6] = ["sig", "pass", "pat", "sas", "jwt", "dsn"];
/// The words that make a token a tokeniser's, or a key a table's, as in `eos_token` and `sort_key`.
const OF_A_RENDERER: &str = "bos eos pad unk sep mask placeholder initializer trigger instance class \
    max sort cache dict state column forward";
const INNOCENT: &str = "tokeni keyframe keypoint keyword keyboard monkey author";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrecy {
    None,
    /// As `key_color` and `eos_token` have.
    Faint,
    Likely,
    Sure,
}

impl Secrecy {
    /// Whether a setting with a name of this secrecy, and this value, is a secret.
    pub fn makes_secret(self, value: &[u8]) -> bool {
        self > Self::Faint || (self == Self::Faint && is_no_word(value))
    }
}

/// The secrecy of a name, or the highest among several that have spaces between them.
pub fn secrecy_of(names: &str) -> Secrecy {
    names.to_lowercase().split(' ').map(secrecy_of_one).max().unwrap_or(Secrecy::None)
}

fn secrecy_of_one(name: &str) -> Secrecy {
    if SURE.split(' ').any(|part| name.contains(part)) {
        return Secrecy::Sure;
    }
    let is_likely = |word: &str| {
        let has_part = LIKELY.iter().any(|part| word.contains(part));
        let is_innocent = || INNOCENT.split(' ').any(|start| word.starts_with(start));
        (has_part && !is_innocent()) || LIKELY_AS_A_WORD.contains(&word)
    };
    let words = name.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
    if !words.clone().any(is_likely) {
        return Secrecy::None;
    }
    let is_renderers = words.clone().any(|word| OF_A_RENDERER.split(' ').any(|it| it == word));
    let ends_so = words.clone().next_back().is_some_and(|last| is_likely(last) && last != "tokens");
    if ends_so && !is_renderers { Secrecy::Likely } else { Secrecy::Faint }
}

/// Whether a value is unlike a word, a name and a number: it mixes digits or cases into its letters.
pub fn is_no_word(value: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| value.iter().any(test);
    !value.contains(&b' ')
        && has(u8::is_ascii_alphabetic)
        && (has(u8::is_ascii_digit) || has_mixed_case(value))
}

/// Whether over a quarter of a value is capitals, and over a quarter small letters.
pub fn has_mixed_case(value: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| value.iter().filter(|byte| test(byte)).count();
    count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase)) * 4 > value.len()
}
