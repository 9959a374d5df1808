//! What became of `--patch`, and edits in words.

use std::path::Path;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::Report;
use super::text::{BOLD, printable};
use crate::base::{Error, counted, from_here, shell_option, shell_word, shown_path};
use crate::judge::{Finding, Level, LineChange, Verdict};
use crate::patch::Patch;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PatchReport {
    /// Whether the renderer passed with the patch loaded. Only then is the file written.
    pub is_proved: bool,
    /// Null if the Python package was given no path.
    pub file: Option<String>,
    /// A sentence whose wording may change.
    pub summary: String,
    /// The command that applies it.
    pub command: Option<String>,
    /// The verdict with the patch, if it is proved.
    pub verdict: Option<Verdict>,
    pub changes: Vec<LineChange>,
    /// How many renders its finished checks took.
    pub renders: usize,
}

impl PatchReport {
    pub fn proved(file: Option<&Path>, patch: &Patch, report: &Report, renders: usize) -> Self {
        let name = file.map_or("`result.patch`".to_owned(), shown_path);
        let (verdict, cost) = (report.verdict, counted(renders, "render"));
        let mut summary =
            format!("{name} is proved: with it the check passes as {verdict} ({cost})");
        let warnings = report.findings.iter().filter(|finding| finding.level == Level::Warning);
        for code in warnings.map(|finding| finding.code).dedup() {
            summary += &format!(", with the warning `{code}`");
        }
        if patch.changes_library() {
            summary += ". It changes an installed package, so send it to that package's makers too";
        }
        let folder = patch.folder();
        let is_here = Path::new(".").canonicalize().is_ok_and(|here| here == folder);
        let place = if is_here {
            String::new()
        } else {
            format!(" {}", shell_option("-d", from_here(&folder)))
        };
        // Without this option, `patch` would take a carriage return for a part of the diff's own lines.
        let binary =
            if patch.sources().any(|(_, text)| text.contains('\r')) { " --binary" } else { "" };
        let command = file.map(|file| format!("patch -p1{binary}{place} < {}", shell_word(file)));
        let (file, changes) = (file.map(shown_path), patch.line_changes());
        Self { is_proved: true, file, summary, command, verdict: Some(verdict), changes, renders }
    }

    pub fn withheld(file: Option<&Path>, reason: String, renders: usize) -> Self {
        let summary = match file.filter(|file| file.is_file()) {
            Some(file) => format!("none, and {} is as it was: {reason}", shown_path(file)),
            None => format!("none: {reason}"),
        };
        let file = file.map(shown_path);
        Self {
            is_proved: false,
            file,
            summary,
            command: None,
            verdict: None,
            changes: Vec::new(),
            renders,
        }
    }

    /// Why the check of a patched renderer proves no patch.
    pub fn shortfall(report: &Report, findings: &[Finding]) -> String {
        let found = match findings.first() {
            Some(finding) => format!("there is `{}`: {}", finding.code, finding.in_a_sentence()),
            None => format!("the verdict is {}: {}", report.verdict, report.summary),
        };
        format!("the likely edit was tried, and {found}; evidence in {}", report.run_dir)
    }

    /// The same for a check that ended in an error. Of a log that it quotes, only the last line is kept.
    pub fn failure(error: &Error) -> String {
        let text = error.to_string();
        match text.lines().collect_vec()[..] {
            [first, log, .., last] => {
                let (last, log) = (last.trim_start_matches([' ', '|']), log.trim_end_matches(':'));
                format!("the likely edit was tried, and {first}: {last}; see {log}")
            }
            _ => format!("the likely edit was tried, and {}", text.lines().join(" ")),
        }
    }

    pub fn for_terminal(&self) -> String {
        let mut text = format!("{BOLD}patch:{BOLD:#} {}\n", printable(&self.summary));
        for line in in_words(&self.changes).lines() {
            text += &format!("  {}\n", printable(line));
        }
        text + &self.command.iter().map(|it| format!("to apply it: {}\n", printable(it))).join("")
    }
}

/// Each place, and under it the lines that go and those that come, without their common indentation.
pub fn in_words(changes: &[LineChange]) -> String {
    let one = |LineChange { file, line, before, after }: &LineChange| {
        let lead = |line: &String| line.len() - line.trim_start_matches([' ', '\t']).len();
        let common =
            before.iter().chain(after).filter(|it| !it.is_empty()).map(lead).min().unwrap_or(0);
        let marked =
            |mark, line: &String| format!("\n{mark} {}", line.get(common..).unwrap_or_default());
        let lines =
            before.iter().map(|it| marked('-', it)).chain(after.iter().map(|it| marked('+', it)));
        format!("{file}:{line}{}", String::from_iter(lines))
    };
    changes.iter().map(one).join("\n")
}
