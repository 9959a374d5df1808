//! The changes to a file, as a unified diff and as the lines that a report shows.

use std::ops::Range;
use std::path::Path;

use imara_diff::{Algorithm, Diff, InternedInput};

use crate::base::secrets;
use crate::judge::LineChange;

const CONTEXT: usize = 3;

/// The lines of two texts with their endings, and the ranges in which they differ.
struct Comparison<'t> {
    before: Vec<&'t str>,
    after: Vec<&'t str>,
    changes: Vec<[Range<usize>; 2]>,
}

impl<'t> Comparison<'t> {
    fn new(before: &'t str, after: &'t str) -> Self {
        let [before, after] =
            [before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let mut input = InternedInput::default();
        input.update_before(before.iter().copied());
        input.update_after(after.iter().copied());
        let wide = |range: Range<u32>| range.start as usize..range.end as usize;
        let diff = Diff::compute(Algorithm::Myers, &input);
        let changes = diff.hunks().map(|hunk| [wide(hunk.before), wide(hunk.after)]).collect();
        Self { before, after, changes }
    }

    /// One hunk, for changes that are near each other.
    fn hunk(&self, changes: &[[Range<usize>; 2]]) -> String {
        let (first, last) = (&changes[0], &changes[changes.len() - 1]);
        let (above, below) =
            (first[0].start.min(CONTEXT), CONTEXT.min(self.before.len() - last[0].end));
        let span = |side: usize| {
            let start = first[side].start - above;
            format!("{},{}", start + 1, last[side].end + below - start)
        };
        let mut text = format!("@@ -{} +{} @@\n", span(0), span(1));
        let mut done = first[0].start - above;
        for [old, new] in changes {
            text += &marked(' ', &self.before[done..old.start]);
            text += &marked('-', &self.before[old.clone()]);
            text += &marked('+', &self.after[new.clone()]);
            done = old.end;
        }
        text + &marked(' ', &self.before[done..done + below])
    }
}

fn marked(mark: char, lines: &[&str]) -> String {
    let line = |line: &&str| match line.ends_with('\n') {
        true => format!("{mark}{line}"),
        false => format!("{mark}{line}\n\\ No newline at end of file\n"),
    };
    lines.iter().map(line).collect()
}

pub fn unified(path: &Path, before: &str, after: &str) -> Vec<u8> {
    let comparison = Comparison::new(before, after);
    let hunks = comparison.changes.chunk_by(|one, next| next[0].start - one[0].end <= 2 * CONTEXT);
    let hunks = String::from_iter(hunks.map(|changes| comparison.hunk(changes)));
    format!("--- {}\n+++ {}\n{hunks}", header_name("a", path), header_name("b", path)).into_bytes()
}

/// A path as both `patch` and git read it: plain, or else quoted as in C.
fn header_name(side: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    let spelled = bytes.iter().map(|&byte| match is_plain(byte) || byte == b' ' {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    });
    let name = format!("{side}/{}", String::from_iter(spelled));
    if bytes.iter().copied().all(is_plain) { name } else { format!("\"{name}\"") }
}

pub fn line_changes(file: &str, before: &str, after: &str) -> Vec<LineChange> {
    let comparison = Comparison::new(before, after);
    let shown = |lines: &[&str]| {
        Vec::from_iter(
            lines.iter().map(|line| secrets::star_out_source(line.trim_end().to_owned())),
        )
    };
    let change = |[old, new]: &[Range<usize>; 2]| LineChange {
        file: file.to_owned(),
        line: old.start as u32 + 1,
        before: shown(&comparison.before[old.clone()]),
        after: shown(&comparison.after[new.clone()]),
    };
    comparison.changes.iter().map(change).collect()
}
