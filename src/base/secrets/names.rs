//! Tells from the name of an option, a variable or a key whether its value is a secret.

/// Each of these makes a name a secret's, wherever it stands in it.
const SURE: [&str; 14] = [
    "passw",
    "passphrase",
    "secret",
    "credential",
    "authoriz",
    "apikey",
    "api_key",
    "api-key",
    "access_token",
    "api_token",
    "auth_token",
    "hf_token",
    "private_key",
    "access_key",
];
/// So does each of these, though renderers use them for other things too.
const LIKELY: [&str; 5] = ["token", "key", "auth", "cookie", "signature"];
const LIKELY_AS_A_WORD: [&str; 6] = ["sig", "pass", "pat", "sas", "jwt", "dsn"];
const INNOCENT: [&str; 10] = [
    "tokeni",
    "tokens",
    "keyframe",
    "key_frame",
    "keypoint",
    "keyword",
    "keyboard",
    "monkey",
    "author",
    "forward_pass",
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Secrecy {
    None,
    Likely,
    Sure,
}

pub fn secrecy_of(name: &str) -> Secrecy {
    let name = name.to_lowercase();
    if SURE.iter().any(|part| name.contains(part)) {
        return Secrecy::Sure;
    }
    let rest = INNOCENT.iter().fold(name, |rest, innocent| rest.replace(innocent, " "));
    let mut words = rest.split(|letter: char| !letter.is_alphanumeric());
    let is_likely = LIKELY.iter().any(|part| rest.contains(part))
        || words.any(|word| LIKELY_AS_A_WORD.contains(&word));
    if is_likely { Secrecy::Likely } else { Secrecy::None }
}
