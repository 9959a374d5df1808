//! Notes what a reply that is text may hide.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::base::{one_line, secrets};
use crate::exec::written_files::STDOUT_FILE;

/// How much of a reply is searched for these words, and quoted.
const START: usize = 120;
const WORDS_OF_AN_ERROR: [&str; 8] =
    ["error", "exception", "fail", "not found", "not allowed", "detail", "invalid", "unauthorized"];

/// The events for what the client printed in `folder`. An error message is the same for every seed,
/// so it would pass for a deterministic frame.
pub fn events(folder: &Path) -> Vec<Value> {
    let Ok(text) = fs::read_to_string(folder.join(STDOUT_FILE)) else { return Vec::new() };
    let message =
        "any picture within the reply, which is compared as text (have the client decode it)";
    let mut events = vec![json!({"event": "untested", "message": message})];
    let start: String = secrets::hide(&text).chars().take(START).collect();
    if WORDS_OF_AN_ERROR.iter().any(|word| start.to_lowercase().contains(word)) {
        let what =
            format!("a render whose reply reads like an error (`{}`)", one_line(start.trim()));
        events.push(json!({"event": "unseen", "what": what, "name": "reply"}));
    }
    events
}
