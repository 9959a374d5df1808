//! A finding as a compiler would show it, with the guilty line underlined.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Element, Origin, Renderer, Snippet};

use super::shown_path;
use crate::trace::Site;
use crate::verdict::{Finding, Level, Mark};

/// Lines are never cut to fit: the part that is cut may be the guilty one.
const WIDTH: usize = 400;

/// A finding, or a draw that has changed since a baseline.
pub type Diagnostic = Finding<&'static str>;

pub fn render(finding: &Diagnostic) -> String {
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
                elements.push(Origin::path(path).line(site.line as usize).into());
                remarks.push(("note", format!("{site} {label}")));
            }
        }
    }
    remarks.extend(notes(finding));
    let note =
        |(name, text): (_, String)| Shown::NOTE.with_name(name).message(super::printable(&text));
    elements.extend(remarks.into_iter().map(|it| Element::from(note(it))));

    let title = level.primary_title(&finding.message).id(finding.code);
    Renderer::styled().term_width(WIDTH).render(&[title.elements(elements)])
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
    let mut notes = Vec::new();
    if finding.site.is_none() && finding.label.is_some() {
        let advice = "the line is unknown; a Rust renderer needs `debug = \"line-tables-only\"`";
        notes.push(("note", advice.to_owned()));
    }
    if !finding.called_from.is_empty() {
        let callers: Vec<_> = finding.called_from.iter().take(3).map(Site::to_string).collect();
        notes.push(("called from", callers.join(", from ")));
    }
    if let Some(op) = &finding.op {
        notes.extend(op.module.clone().map(|module| ("module", module)));
        notes.extend(op.cause.clone().map(|cause| ("cause", cause)));
    }
    notes.extend(finding.proof.clone().map(|proof| ("proof", proof)));
    notes.extend(finding.help.clone().map(|help| ("help", help)));
    notes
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_underline_covers_the_call_and_survives_any_column() {
        let line = "  é = f(torch.randn(size(x)), y) ";
        assert_eq!(&line[span(line, Some(10))], "torch.randn(size(x))");
        for column in [None, Some(0), Some(4), Some(999)] {
            assert_eq!(&line[span(line, column)], line.trim());
        }
        assert_eq!(span("  ", None), 0..0);
    }
}
