//! Keeps tokens and passwords out of reports, baselines and the logs that a run keeps.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;
use serde_json::Value;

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
        let (mut found, mut words) = (Vec::new(), words.to_vec());
        for (name, value) in named {
            // A prompt is not taken apart: any word after `monkey` would count as a key.
            words.extend(
                (value.starts_with(['{', '[']) || value.contains("://")).then(|| value.clone()),
            );
            found.extend(
                (is_secret(&name) || PREFIXES.iter().any(|it| value.starts_with(it)))
                    .then_some(value),
            );
        }
        for word in &words {
            let json =
                word.find(['{', '[']).and_then(|start| serde_json::from_str(&word[start..]).ok());
            json.iter().for_each(|it| find_in_json(it, false, &mut found));
        }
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

    /// Writes stars over each secret in a file. It keeps its length, since it may still be written to.
    pub fn blot_out(&self, path: &Path) -> io::Result<()> {
        let text = fs::read(path)?;
        for secret in &self.0 {
            for start in memmem::find_iter(&text, secret) {
                File::options()
                    .write(true)
                    .open(path)?
                    .write_all_at(&vec![b'*'; secret.len()], start as u64)?;
            }
        }
        Ok(())
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }
}

fn is_secret(name: &str) -> bool {
    NAMES.iter().any(|it| name.to_lowercase().contains(it))
}

/// Adds each text that lies, at any depth, under a key with a secret's name.
fn find_in_json(value: &Value, is_under_one: bool, found: &mut Vec<String>) {
    match value {
        Value::String(text) if is_under_one => found.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|it| find_in_json(it, is_under_one, found)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, it)| find_in_json(it, is_under_one || is_secret(key), found)),
        _ => {}
    }
}
