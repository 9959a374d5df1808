//! Keeps tokens and passwords out of the one part of a report that a renderer writes: its log.

use std::cmp::Reverse;

const NAMES: [&str; 8] =
    ["token", "secret", "passw", "key", "auth", "credential", "cookie", "signature"];
const PREFIXES: [&str; 5] = ["hf_", "sk-", "r8_", "ghp_", "github_pat_"];

/// The least length of a secret. Hiding a shorter one would also hide innocent words.
const SHORTEST: usize = 6;

/// The texts to hide, longest first, since one may hold another. It has no `Debug`, on purpose.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Finds the secrets in the `words` of a command line, and among `named` variables and
    /// arguments.
    pub fn among(words: &[String], named: impl Iterator<Item = (String, String)>) -> Self {
        let is_secret = |name: &str| NAMES.iter().any(|it| name.to_lowercase().contains(it));
        let mut found: Vec<_> = named.filter(|(name, _)| is_secret(name)).map(|it| it.1).collect();
        for (option, value) in words.iter().zip(words.iter().skip(1)) {
            let is_login = ["-u", "--user"].contains(&&**option) && value.contains(':');
            let is_bare_option = option.starts_with('-') && !option.contains('=');
            if is_login || (is_bare_option && is_secret(option) && !value.starts_with('-')) {
                found.push(value.clone());
            }
        }
        // A word may be a header, a URL, some JSON or a whole shell command.
        let pieces = words
            .iter()
            .flat_map(|word| word.split(|c: char| c.is_whitespace() || "=:?&\"',{}".contains(c)));
        let pieces = pieces.filter(|it| !["", "bearer", "basic"].contains(&&*it.to_lowercase()));
        let mut before = "";
        for piece in pieces {
            let is_named = is_secret(before) && !piece.starts_with('-');
            if is_named || PREFIXES.iter().any(|prefix| piece.starts_with(prefix)) {
                found.push(piece.to_owned());
            }
            // The password in `scheme://user:password@host`.
            let login = piece.split_once('@').filter(|_| before.starts_with("//"));
            found.extend(login.map(|it| it.0.into()));
            before = piece;
        }
        found.retain(|secret| secret.len() >= SHORTEST);
        found.sort_by_key(|secret| Reverse(secret.len()));
        Self(found)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }
}
