//! Keeps tokens and passwords out of the one part of a report that a renderer writes: its log.

use std::cmp::Reverse;

const NAMES: [&str; 8] =
    ["token", "secret", "passw", "key", "auth", "credential", "cookie", "signature"];
const PREFIXES: [&str; 5] = ["hf_", "sk-", "r8_", "ghp_", "github_pat_"];

/// Anything shorter would also hide innocent words.
const SHORTEST: usize = 6;

/// Longest first, since one may hold another.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Secrets")
    }
}

impl Secrets {
    /// `words` is a command line, and `named` has variables and `--arg` values.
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
            found.extend(
                piece.split_once('@').filter(|_| before.starts_with("//")).map(|it| it.0.into()),
            );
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_however_they_were_passed() {
        let words = [
            "--api-key",
            "first-1",
            "--token=second-2",
            "Authorization: Bearer third-3",
            "https://me:fourth-4@host/v1?key=fifth-5&size=123456",
            "hf_sixth6",
            "-u",
            "me:eighth-8",
            "--password",
            "ninth of nine",
            "--prompt",
            "a red disc",
        ];
        let named =
            [("HF_TOKEN", "seventh-7"), ("HOME", "/home/me")].map(|(a, b)| (a.into(), b.into()));
        let secrets = Secrets::among(&words.map(String::from), named.into_iter());
        let log = "first-1 second-2 third-3 fourth-4 fifth-5 hf_sixth6 seventh-7 me:eighth-8 ninth of nine 123456 /home/me disc";
        assert_eq!(secrets.hide(log), "[hidden] ".repeat(9) + "123456 /home/me disc");
    }
}
