//! Paths, counts and tables as people read them.

use std::fmt::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anstyle::Style;
use textwrap::core::display_width;

use crate::frames::{Difference, Likeness};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

/// Relative to the working directory if it lies below it.
pub fn shown_path(path: &Path) -> String {
    static HERE: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_dir().ok());
    let below = HERE.as_ref().and_then(|here| path.strip_prefix(here).ok());
    let below = below.filter(|rest| matches!(rest.components().next(), Some(Component::Normal(_))));
    below.unwrap_or(path).display().to_string()
}

pub fn base_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// Text from a renderer or a file name, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    let plain = anstream::adapter::strip_str(text).to_string();
    plain.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// The first few, and how many more there are.
pub fn listed(items: &[String], most: usize) -> String {
    match items.split_at_checked(most) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

/// A number that is not negative, to three significant digits or as a whole number.
pub fn figure(number: f64) -> String {
    let rounded = format!("{number:.2e}").parse().unwrap_or(number);
    match number {
        0.0 => "0".to_owned(),
        100.0..100_000.0 => format!("{number:.0}"),
        0.001..100.0 => format!("{rounded}"),
        _ => format!("{rounded:e}"),
    }
}

pub fn signed(number: f64) -> String {
    format!("{}{}", if number < 0.0 { "-" } else { "" }, figure(number.abs()))
}

pub fn likeness(difference: &Difference) -> String {
    match difference.looks_like {
        Likeness::EqualValues => "equal numbers".to_owned(),
        Likeness::Rounding => "rounding".to_owned(),
        Likeness::Noise => "noise".to_owned(),
        Likeness::Content => "content".to_owned(),
        Likeness::NotFinite => {
            format!("NaN or infinity in {}", counted(difference.not_finite, "value"))
        }
    }
}

/// An indented table, less its empty columns. A heading that starts with `>` aligns to the right.
pub fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> String {
    let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|it| printable(it))).collect();
    let lines = || std::iter::once(&titles).chain(&rows);
    let widths: [usize; N] =
        std::array::from_fn(|i| lines().map(|row| display_width(&row[i])).max().unwrap_or(0));
    let mut out = String::new();
    for (index, row) in lines().enumerate() {
        let cells = (0..N).filter(|&i| rows.iter().any(|row| !row[i].is_empty())).map(|i| {
            let (cell, padding) = (&row[i], " ".repeat(widths[i] - display_width(&row[i])));
            if headings[i].starts_with('>') { padding + cell } else { format!("{cell}{padding}") }
        });
        let line = cells.collect::<Vec<_>>().join("  ");
        let style = if index == 0 { DIM } else { Style::new() };
        let _ = writeln!(out, "  {style}{}{style:#}", line.trim_end());
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_keeps_three_digits_and_is_never_rounded_to_zero() {
        let figures = [0.0, 2.0, 0.123456, 65535.0, 1.1920929e-7, 3e9].map(figure);
        assert_eq!(figures, ["0", "2", "0.123", "65535", "1.19e-7", "3e9"]);
    }

    #[test]
    fn escape_sequences_do_not_reach_the_terminal() {
        assert_eq!(printable("a\u{1b}[2Jb\rc\né"), "ab\u{fffd}c\né");
    }
}
