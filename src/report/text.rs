//! The pieces that reports are written with: styles, paragraphs, tables and safe text.

use std::fmt::{self, Display};

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use serde::Serialize;
use textwrap::core::display_width;

use crate::base::{Exit, counted, secrets};
use crate::frames::{Difference, Likeness};
use crate::trace::Platform;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

/// How many names a list gives before it says how many more there are: in a note, and in the one
/// sentence of an answer.
pub const MOST_NAMED: usize = 4;
pub const MOST_IN_A_SENTENCE: usize = 3;

/// Text from a renderer or a file name, with no secret in it and nothing that a terminal would obey.
pub fn printable(text: &str) -> String {
    let plain = anstream::adapter::strip_str(text).to_string();
    secrets::hide(&plain).replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// A word in the colour of an exit code.
pub fn coloured(exit: Exit, word: &str) -> String {
    let colour = match exit {
        Exit::Passed => AnsiColor::Green,
        Exit::Inconclusive => AnsiColor::Yellow,
        _ => AnsiColor::Red,
    };
    let style = colour.on_default().bold();
    format!("{style}{word}{style:#}")
}

/// `PASS`, `FAIL` or `INCONCLUSIVE`.
pub fn status(exit: Exit) -> &'static str {
    match exit {
        Exit::Passed => "PASS",
        Exit::Inconclusive => "INCONCLUSIVE",
        _ => "FAIL",
    }
}

/// The status, and then the answer in a word unless that is the same.
pub fn title(exit: Exit, word: &str) -> String {
    let status = status(exit);
    if status.eq_ignore_ascii_case(word) { status.to_owned() } else { format!("{status} {word}") }
}

/// The first line of a report.
pub fn answer(exit: Exit, word: &str, sentence: &str) -> String {
    format!("{}: {}\n", coloured(exit, &title(exit, word)), printable(sentence))
}

/// The last line of a report. `work` is a count, such as `4 renders`.
pub fn footer(work: &str, platform: &Platform, seconds: f64, run_dir: &str) -> String {
    footer_with_loads(work, platform, seconds, None, run_dir)
}

/// The same, with how often the renderer was loaded, if it was.
pub fn footer_with_loads(
    work: &str,
    platform: &Platform,
    seconds: f64,
    loads: Option<usize>,
    run_dir: &str,
) -> String {
    let loads = prefixed("; ", loads.filter(|&it| it > 0).map(|it| counted(it, "load")));
    printable(&format!("{work} on {platform} in {seconds:.1} s{loads}; evidence in {run_dir}"))
}

/// Notes that stand as a paragraph of their own.
pub fn note_lines(notes: &[String]) -> String {
    notes.iter().map(|it| format!("{DIM}note:{DIM:#} {}\n", printable(it))).collect()
}

/// Dimmed notes, and the footer under them.
pub fn closing(notes: &[String], footer: &str) -> String {
    let notes = notes.iter().map(|it| format!("{DIM}note: {}{DIM:#}\n", printable(it)));
    notes.collect::<String>() + footer + "\n"
}

/// The parts that are not empty, with a blank line between them. Each ends its own last line.
pub fn paragraphs(parts: &[&dyn Display]) -> String {
    parts.iter().map(ToString::to_string).filter(|it| !it.is_empty()).join("\n")
}

/// A value after its prefix, or nothing at all without the value.
pub fn prefixed(prefix: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!("{prefix}{value}")).unwrap_or_default()
}

/// A text that stands for `count` rows.
pub fn times(text: &str, count: usize) -> String {
    if count == 1 || text.is_empty() { text.to_owned() } else { format!("{text} (x{count})") }
}

pub fn psnr(difference: &Difference) -> String {
    difference.psnr.map_or("-".to_owned(), |psnr| format!("{psnr:.1} dB"))
}

pub fn likeness(difference: &Difference) -> String {
    let not_finite = counted(difference.not_finite, "value");
    match difference.looks_like {
        Likeness::EqualValues => "equal numbers".to_owned(),
        Likeness::Rounding => "rounding".to_owned(),
        Likeness::Noise => "noise".to_owned(),
        Likeness::Content => "content".to_owned(),
        Likeness::NotFinite => format!("NaN or infinity in {not_finite}"),
    }
}

/// Rows of text, for a terminal or a page. A heading that starts with `>` aligns to the right.
#[derive(Serialize)]
pub struct Table {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Table {
    Table {
        headings: headings.map(String::from).into(),
        rows: rows.into_iter().map_into().collect(),
    }
}

/// Indented, and without its empty columns. A table with no rows is not shown.
impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut lines = vec![String::new(); self.rows.len() + 1];
        for (column, heading) in self.headings.iter().enumerate() {
            let mut cells = vec![heading.trim_start_matches('>').to_owned()];
            cells.extend(self.rows.iter().map(|row| printable(&row[column])));
            if cells[1..].iter().all(String::is_empty) {
                continue;
            }
            let width = cells.iter().map(|cell| display_width(cell)).max().unwrap_or(0);
            for (line, cell) in lines.iter_mut().zip(cells) {
                let padding = " ".repeat(width - display_width(&cell));
                *line += &if heading.starts_with('>') { padding + &cell } else { cell + &padding };
                *line += "  ";
            }
        }
        let [heading, rows @ ..] = &lines[..] else { return Ok(()) };
        if !rows.is_empty() {
            writeln!(f, "  {DIM}{}{DIM:#}", heading.trim_end())?;
        }
        rows.iter().try_for_each(|row| writeln!(f, "  {}", row.trim_end()))
    }
}
