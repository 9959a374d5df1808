//! A finding with its lines of source, for the page.

use serde::Serialize;

use super::super::{Diagnostic, diagnostic};
use crate::trace::Site;
use crate::verdict::Level;

#[derive(Serialize)]
pub struct Shown {
    code: &'static str,
    level: Level,
    message: String,
    lines: Vec<Line>,
    notes: Vec<(&'static str, String)>,
}

#[derive(Serialize)]
struct Line {
    place: String,
    number: u32,
    /// What comes before the call, the call, and what follows it.
    parts: Option<[String; 3]>,
    label: String,
}

impl Shown {
    pub fn of(finding: &Diagnostic) -> Self {
        let line = |(site, label): (&Site, &str)| Line {
            place: site.to_string(),
            number: site.line,
            parts: site.text.as_ref().map(|text| {
                let call = diagnostic::span(text, site.column);
                [text[..call.start].trim_start(), &text[call.clone()], &text[call.end..]]
                    .map(String::from)
            }),
            label: label.to_owned(),
        };
        Self {
            code: finding.code,
            level: finding.level,
            message: finding.message.clone(),
            lines: diagnostic::marks(finding).into_iter().map(line).collect(),
            notes: diagnostic::notes(finding),
        }
    }
}
