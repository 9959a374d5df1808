//! A finding as a compiler would show it, with the guilty line underlined.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Element, Origin, Renderer, Snippet};
use itertools::Itertools;

use super::patch::in_words;
use super::text::{BOLD, prefixed, printable};
use crate::base::shown_path;
use crate::judge::{Finding, Level, Mark};
use crate::protocol::Site;

/// Lines are never cut to fit: the part that is cut may be the guilty one.
const WIDTH: usize = 400;

/// A finding, or a draw that has changed since a baseline.
pub type Diagnostic = Finding<&'static str>;

/// How many of the lines that led to the guilty one are named.
const MOST_CALLERS: usize = 3;

const LIKELY_EDIT: &str = "likely edit (untested)";

/// A paragraph for each.
pub fn render_all(findings: impl IntoIterator<Item = Diagnostic>) -> String {
    findings.into_iter().map(|it| render(&it) + "\n").join("\n")
}

fn render(finding: &Diagnostic) -> String {
    use annotate_snippets::Level as Shown;
    let level = match finding.level {
        Level::Error => Shown::ERROR,
        Level::Warning => Shown::WARNING,
        Level::Note => Shown::NOTE,
    };
    let mut elements: Vec<Element> = Vec::new();
    let mut remarks = Vec::new();
    for (place, (site, label)) in marks(finding).into_iter().enumerate() {
        let is_guilty = place == 0 && finding.site.is_some();
        let kind = if is_guilty { AnnotationKind::Primary } else { AnnotationKind::Context };
        let path = shown_path(Path::new(&site.file));
        match &site.text {
            Some(text) => {
                let mark = kind.span(span(text, site.column)).label(label);
                let line = Snippet::source(text).line_start(site.line as usize).path(path);
                elements.push(line.annotation(mark).into());
            }
            None => {
                let origin = Origin::path(path);
                elements.push(
                    if site.line == 0 { origin } else { origin.line(site.line as usize) }.into(),
                );
                remarks.push(("note", format!("{site} {label}")));
            }
        }
    }
    remarks.extend(notes(finding));
    let edit = remarks.pop_if(|(heading, _)| *heading == LIKELY_EDIT);
    let note = |(name, text): (_, String)| Shown::NOTE.with_name(name).message(printable(&text));
    elements.extend(remarks.into_iter().map(|it| Element::from(note(it))));

    let title = level.primary_title(&finding.message).id(finding.code);
    let text = Renderer::styled().term_width(WIDTH).render(&[title.elements(elements)]);
    // The renderer would indent its lines by the width of the heading.
    let Some((heading, lines)) = edit else { return text };
    let gutter = text.lines().last().map_or(0, |last| printable(last).find('=').unwrap_or(2));
    let lead = " ".repeat(gutter);
    let lines = printable(&lines).replace('\n', &format!("\n{lead}  "));
    format!("{text}\n{lead}= {BOLD}{heading}{BOLD:#}: {lines}")
}

/// The lines to show, each with what happens there. The guilty one is first.
pub fn marks(finding: &Diagnostic) -> Vec<(&Site, &str)> {
    let label = finding.label.as_deref().unwrap_or_default();
    let is_unmarked = |site: &&Site| finding.related.iter().all(|mark| mark.site != **site);
    let own = finding.user_site.iter().filter(is_unmarked).map(|site| (site, "from here"));
    let related = finding.related.iter().map(|Mark { site, label }| (site, &**label));
    finding.site.iter().map(|site| (site, label)).chain(own).chain(related).collect()
}

/// What follows the lines, each with its heading.
pub fn notes(finding: &Diagnostic) -> Vec<(&'static str, String)> {
    let no_line = "the line is unknown; a Rust renderer needs `debug = \"line-tables-only\"`";
    let no_source =
        "for the line, build it with `-g`, or in Rust with `debug = \"line-tables-only\"`";
    let (near, far) = finding.called_from.split_at(finding.called_from.len().min(MOST_CALLERS));
    let own = far.iter().find(|it| !it.library).filter(|_| near.iter().all(|it| it.library));
    let callers = near.iter().join(", from ") + &prefixed(", ..., from ", own);
    let notes = [
        ("note", (finding.site.is_none() && finding.label.is_some()).then(|| no_line.to_owned())),
        ("note", finding.site.iter().any(|site| site.line == 0).then(|| no_source.to_owned())),
        ("in", finding.node.as_ref().map(ToString::to_string)),
        ("called from", (!callers.is_empty()).then_some(callers)),
        ("module", finding.op.as_ref().and_then(|op| op.module.clone())),
        ("cause", finding.op.as_ref().and_then(|op| op.cause.clone())),
        ("proof", finding.proof.clone()),
        ("help", finding.help.clone()),
        (LIKELY_EDIT, Some(in_words(&finding.likely_edit)).filter(|it| !it.is_empty())),
    ];
    notes.into_iter().filter_map(|(heading, text)| Some((heading, text?))).collect()
}

/// The call that starts at `column`, up to its closing bracket; without a column, the whole line.
pub fn span(line: &str, column: Option<u32>) -> Range<usize> {
    let end = line.trim_end().len();
    let at = column.and_then(|column| (column as usize).checked_sub(1));
    let Some(start) = at.filter(|&start| start < end && line.is_char_boundary(start)) else {
        return end - line.trim().len()..end;
    };
    let mut depth = 0;
    for (offset, byte) in line.bytes().enumerate().skip(start) {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        if byte == b')' && depth <= 0 {
            return start..offset + 1;
        }
    }
    start..end
}
