//! Learns the secrets among all that a renderer is given, so that they are hidden wherever it prints
//! them.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::forms::{self, Context};
use super::names::{Secrecy, secrecy_of};
use super::{SHORTEST_WITHIN_A_WORD, remember};

/// The endings of the scripts and settings that are searched, and the most bytes of one.
const SEARCHED: [&str; 9] = ["py", "sh", "yaml", "yml", "json", "toml", "ini", "cfg", "env"];
const MOST_BYTES: u64 = 256 << 10;

/// Learns from the words of a command that runs in `folder`, and from the files that they name.
pub fn learn_words(words: &[String], folder: &Path) {
    for (option, value) in words.iter().tuple_windows() {
        let is_login = ["-u", "--user"].contains(&&**option) && value.contains(':');
        if is_login {
            learn_login(value);
        } else if option.starts_with('-') && !option.contains('=') && !value.starts_with('-') {
            learn_named(option, value, folder);
        }
    }
    for word in words {
        match word.split_once('=').filter(|(name, _)| !name.contains([' ', '/', '{'])) {
            Some((name, value)) => {
                learn_named(name, value, folder);
                learn_file(&folder.join(value));
            }
            None => learn_named("", word, folder),
        }
        learn_file(&folder.join(word));
        // A word may be a whole command, for a shell.
        if let Some(inner) = shlex::split(word).filter(|inner| inner.len() > 1) {
            learn_words(&inner, folder);
        }
    }
}

/// Learns from the value of an option, an argument or a variable.
pub fn learn_named(name: &str, value: &str, folder: &Path) {
    // The place of a key is not the key, and reports must be able to name it.
    if !value.is_empty() && folder.join(value).exists() {
        return;
    }
    let start = value.find(['{', '[']);
    match start.and_then(|start| serde_json::from_str(&value[start..]).ok()) {
        Some(json) => learn_json(name, &json, folder),
        None if secrecy_of(name).makes_secret(value.as_bytes()) || is_one_token(value) => {
            remember(value);
            learn_forms(value, Context::Setting);
        }
        None => learn_text(value),
    }
}

fn is_one_token(value: &str) -> bool {
    forms::has_prefix(value) && !value.contains([' ', '/'])
}

/// Learns from a text of settings, such as a template.
pub fn learn_text(text: &str) {
    learn_forms(text, Context::Setting);
    // In YAML, a list or a long text stands on the indented lines below its name.
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let Some(name) = line.trim_end_matches([' ', '|', '>', '-']).strip_suffix(':') else {
            continue;
        };
        let secrecy = secrecy_of(name.trim());
        let is_below = |next: &&str| indent(next) > indent(line) && secrecy > Secrecy::None;
        while let Some(item) = lines.next_if(is_below) {
            let value =
                item.rsplit(": ").next().unwrap_or(item).trim_matches([' ', '-', '"', '\'']);
            if secrecy.makes_secret(value.as_bytes()) && !value.starts_with('{') {
                remember(value);
            }
        }
    }
}

/// Learns from a script or a file of settings, whose values a traceback or a log may repeat.
pub fn learn_file(path: &Path) {
    let is_searched =
        path.extension().is_some_and(|ending| SEARCHED.iter().any(|it| ending == *it));
    let is_small = path.metadata().is_ok_and(|found| found.is_file() && found.len() <= MOST_BYTES);
    if is_searched
        && is_small
        && let Ok(text) = fs::read_to_string(path)
    {
        learn_forms(&text, Context::Output);
    }
}

pub(super) fn learn_forms(text: &str, context: Context) {
    for place in forms::find(text.as_bytes(), context) {
        let Some(secret) = text.get(place.clone()) else { continue };
        if text[..place.start].ends_with("://") {
            learn_login(secret);
        } else {
            remember(secret);
        }
    }
}

/// Learns from `TOKEN` or `USER:PASSWORD`. A user's name is in every path, but may be a token too.
fn learn_login(login: &str) {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let is_name = user.len() < SHORTEST_WITHIN_A_WORD && user.chars().all(char::is_alphabetic);
    if !is_name {
        remember(user);
    }
    if !password.is_empty() {
        remember(password);
        remember(login);
    }
}

/// Learns from each text in `value`, under the names of all the keys that lead to it.
fn learn_json(name: &str, value: &Value, folder: &Path) {
    match value {
        Value::String(text) => learn_named(name, text, folder),
        Value::Array(items) => items.iter().for_each(|item| learn_json(name, item, folder)),
        Value::Object(fields) => {
            for (key, field) in fields {
                learn_json(&format!("{name} {key}"), field, folder);
            }
        }
        _ => {}
    }
}
