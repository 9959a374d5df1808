//! Annotations for GitHub Actions, whose runner obeys some of the lines that a step prints.

use std::env;
use std::path::{Path, PathBuf};

use super::{Brief, Case, Diagnostic, printable};
use crate::error::Exit;
use crate::trace::Site;
use crate::verdict::Level;

pub fn is_running() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|it| it == "true")
}

/// The runner takes a line that begins with `::`, and `##[` anywhere, for a command. A file's name
/// or a renderer's log could hold either, so a word joiner goes between the two characters.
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

/// The same, in a way that leaves the value as it is.
pub fn defuse_json(line: &str) -> String {
    line.replace("##[", "#\\u0023[")
}

pub fn annotations(case: &Case) -> String {
    let report = match case {
        Ok(report) => report,
        Err(failure) => return command("error", &[("title", "seedprobe")], &failure.error),
    };
    let diagnostics = &report.diagnostics;
    let mut lines: String = diagnostics.iter().map(|it| annotation(report, it)).collect();
    let has_error = diagnostics.iter().any(|it| it.level == Level::Error);
    if report.exit != Exit::Passed && !has_error {
        let (word, sentence) = report.headline;
        let reasons = [&[format!("{}: {sentence}", report.name)], report.unmet].concat();
        lines +=
            &command("error", &[("title", &format!("seedprobe: {word}"))], &reasons.join("\n"));
    }
    lines
}

fn annotation(report: &Brief, finding: &Diagnostic) -> String {
    let level = match finding.level {
        // A fault that was expected must not mark a passing run as broken.
        Level::Error if report.exit != Exit::Passed => "error",
        Level::Error | Level::Warning => "warning",
        Level::Note => "notice",
    };
    let mut properties = Vec::new();
    let mut lines = vec![finding.message.clone()];
    if let Some(site) = finding.user_site.as_ref().or(finding.site.as_ref()) {
        properties.extend([("file", in_workspace(report, site)), ("line", site.line.to_string())]);
    }
    let marked = finding.site.iter().zip(&finding.label);
    lines.extend(marked.map(|(site, label)| format!("{site}: {label}")));
    lines.extend(finding.proof.iter().map(|proof| format!("proof: {proof}")));
    lines.extend(finding.help.iter().map(|help| format!("help: {help}")));
    properties.push(("title", format!("seedprobe: {}", finding.code)));
    let properties: Vec<_> = properties.iter().map(|(name, value)| (*name, &**value)).collect();
    command(level, &properties, &lines.join("\n"))
}

/// GitHub finds a line only by its path from the top of the repository.
fn in_workspace(report: &Brief, site: &Site) -> String {
    let file = Path::new(&report.working_dir).join(&site.file);
    let top = env::var_os("GITHUB_WORKSPACE").map(PathBuf::from);
    let mut tops = top.iter().flat_map(|top| top.canonicalize().into_iter().chain([top.clone()]));
    match tops.find_map(|top| file.strip_prefix(top).ok()) {
        Some(below) => below.display().to_string(),
        None => super::shown_path(Path::new(&site.file)),
    }
}

fn command(level: &str, properties: &[(&str, &str)], message: &str) -> String {
    let data =
        |text: &str| printable(&text.replace('%', "%25").replace('\r', "%0D")).replace('\n', "%0A");
    let property = |(name, value): &(&str, &str)| {
        format!("{name}={}", data(value).replace(':', "%3A").replace(',', "%2C"))
    };
    let properties: Vec<_> = properties.iter().map(property).collect();
    format!("::{level} {}::{}\n", properties.join(","), data(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_end_a_property_or_begin_another_command() {
        let line = command("error", &[("file", "a,line=1::b\n%0A")], "x\r\n::add-mask::y");
        assert_eq!(line, "::error file=a%2Cline=1%3A%3Ab%0A%250A::x%0D%0A::add-mask::y\n");
    }
}
