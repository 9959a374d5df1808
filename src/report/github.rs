//! Annotations for GitHub Actions, whose runner obeys some of the lines that a step prints.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::diagnostic::Diagnostic;
use super::overview::{Case, Overview};
use super::text::printable;
use crate::base::{Exit, shown_path};
use crate::judge::Level;
use crate::protocol::Site;

/// Whether this is a step of a GitHub workflow.
pub fn is_running() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|it| it == "true")
}

/// Text that the runner will not obey. It takes a line that begins with `::`, and `##[` anywhere,
/// for a command; a file's name or a log could hold either, so a word joiner breaks them up.
pub fn defuse(text: &str) -> String {
    if !is_running() {
        return text.to_owned();
    }
    let plain = anstream::adapter::strip_str(text).to_string();
    let line = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", ":\u{2060}:", 1),
        false => line.to_owned(),
    };
    plain.split_inclusive(['\n', '\r']).map(line).collect::<String>().replace("##[", "#\u{2060}#[")
}

/// The same for a line of JSON, by an escape that leaves its value as it is.
pub fn defuse_json(line: &str) -> String {
    line.replace("##[", "#\\u0023[")
}

/// An annotation for each diagnostic, and one for a failure that none of them explains.
pub fn annotations(case: &Case) -> String {
    let report = match case {
        Ok(report) => report,
        Err(failure) => return command("error", &[("title", "seedprobe")], &failure.error),
    };
    let diagnostics = &report.diagnostics;
    let mut lines: String = diagnostics.iter().map(|it| annotation(report, it)).collect();
    let has_error = diagnostics.iter().any(|it| it.level == Level::Error);
    if report.exit != Exit::Passed && !has_error {
        let reasons = [&[format!("{}: {}", report.name, report.sentence)], report.unmet].concat();
        let title = format!("seedprobe: {}", report.word);
        lines += &command("error", &[("title", &title)], &reasons.join("\n"));
    }
    lines
}

/// Keeps a step's annotations within the ten of each level that GitHub shows.
#[derive(Default)]
pub struct Allowance {
    /// By level: how many were let through, and those that wait for the end.
    levels: BTreeMap<String, (usize, Vec<String>)>,
}

impl Allowance {
    const MOST: usize = 10;

    /// Those of `annotations` that there is surely room for.
    pub fn admit(&mut self, annotations: &str) -> String {
        let admitted = annotations.split_inclusive('\n').filter(|line| {
            let level = line.split([':', ' ']).find(|it| !it.is_empty()).unwrap_or_default();
            let (count, waiting) = self.levels.entry(level.to_owned()).or_default();
            *count += 1;
            waiting.extend((*count >= Self::MOST).then(|| (*line).to_owned()));
            *count < Self::MOST
        });
        admitted.collect()
    }

    /// The last annotation of each level, which stands for all that have waited.
    pub fn rest(&mut self) -> String {
        let joined = |(level, (_, waiting)): (String, (_, Vec<String>))| {
            if waiting.len() < 2 {
                return waiting.concat();
            }
            let each = waiting.iter().filter_map(|line| {
                let (properties, message) = line.split_once(' ')?.1.split_once("::")?;
                Some(format!("{properties}: {}", message.trim_end().split("%0A").next()?))
            });
            format!("::{level} title=seedprobe%3A {} more::{}\n", waiting.len(), each.format("%0A"))
        };
        std::mem::take(&mut self.levels).into_iter().map(joined).collect()
    }
}

fn annotation(report: &Overview, finding: &Diagnostic) -> String {
    let level = match finding.level {
        // A fault that was expected must not mark a passing run as broken.
        Level::Error if report.exit != Exit::Passed => "error",
        Level::Error | Level::Warning => "warning",
        Level::Note => "notice",
    };
    let mut properties = Vec::new();
    let mut lines = vec![finding.message.clone()];
    if let Some(site) = finding.user_site.as_ref().or(finding.site.as_ref())
        && site.line > 0
    {
        properties.extend([("file", in_workspace(report, site)), ("line", site.line.to_string())]);
    }
    let marked = finding.site.iter().zip(&finding.label);
    lines.extend(marked.map(|(site, label)| format!("{site}: {label}")));
    lines.extend(finding.proof.iter().map(|proof| format!("proof: {proof}")));
    lines.extend(finding.help.iter().map(|help| format!("help: {help}")));
    properties.push(("title", format!("seedprobe: {}", finding.code)));
    command(level, &properties, &lines.join("\n"))
}

/// A site's file from the top of the repository, the only path by which GitHub finds it.
fn in_workspace(report: &Overview, site: &Site) -> String {
    let file = Path::new(&report.working_dir).join(&site.file);
    let top = env::var_os("GITHUB_WORKSPACE").map(PathBuf::from);
    let mut tops = top.iter().flat_map(|top| top.canonicalize().into_iter().chain([top.clone()]));
    match tops.find_map(|top| file.strip_prefix(top).ok()) {
        Some(below) => below.display().to_string(),
        None => shown_path(Path::new(&site.file)),
    }
}

/// One line for the runner, with everything in it escaped.
fn command(level: &str, properties: &[(&str, impl AsRef<str>)], message: &str) -> String {
    let data =
        |text: &str| printable(&text.replace('%', "%25").replace('\r', "%0D")).replace('\n', "%0A");
    let property = |value: &str| data(value).replace(':', "%3A").replace(',', "%2C");
    let properties = properties.iter().map(|it| format!("{}={}", it.0, property(it.1.as_ref())));
    format!("::{level} {}::{}\n", properties.format(","), data(message))
}

#[cfg(test)]
#[path = "../../tests/unit/report/github.rs"]
mod tests;
