//! Cuts a CSV file into lines of cells, without the lines that only lay it out.

use csv::{ReaderBuilder, Trim};

/// What stands above and below a table that was copied from Markdown.
const FENCE: &str = "```";

pub struct Line {
    /// Counted from 1.
    pub number: usize,
    pub cells: Vec<String>,
}

/// The lines that hold anything, all of one length, and the separator of their cells.
pub fn split(whole: &str) -> Result<(Vec<Line>, u8), String> {
    let whole = whole.trim_end_matches(['\n', '\r']).trim_end_matches(FENCE);
    let text = without_preamble(whole);
    let separator = separator(text);
    let mut reader = ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(Trim::All).delimiter(separator);
    let mut lines: Vec<Line> = Vec::new();
    let (mut number, mut counted_to) = (1, 0);
    for record in reader.from_reader(text.as_bytes()).into_records() {
        let record = record.map_err(|cause| cause.to_string())?;
        // The reader puts a record's start before the line breaks that lead up to it.
        let offset = record.position().map_or(0, |position| position.byte() as usize);
        let rest = text.get(offset..).unwrap_or_default().trim_start_matches(['\n', '\r']);
        let start = whole.len() - rest.len();
        number += line_breaks(&whole[counted_to..start]);
        counted_to = start;

        let cells = Vec::from_iter(record.iter().map(unquoted));
        let width = lines.first().map_or(cells.len(), |first| first.cells.len());
        // pandas writes a missing value in a file of one column as `""`.
        let is_missing_value = width == 1 && !lines.is_empty() && rest.starts_with('"');
        if cells.iter().all(String::is_empty) && !is_missing_value {
            continue;
        }
        if cells.len() != width {
            return Err(format!(
                "line {number} has another number of fields than line {}, which must name the columns",
                lines[0].number
            ));
        }
        lines.push(Line { number, cells });
    }
    Ok((lines, separator))
}

/// The text from its heading on. Further down, a line that starts with `#` is a spreadsheet's error,
/// and no comment.
fn without_preamble(text: &str) -> &str {
    // Excel may name its separator on a line of its own.
    let mut text =
        text.trim_start().strip_prefix("sep=").and_then(|rest| rest.get(1..)).unwrap_or(text);
    while let Some((line, rest)) = text.split_once(['\n', '\r']) {
        if !line.trim().is_empty()
            && !line.trim_start().starts_with('#')
            && !line.starts_with(FENCE)
        {
            break;
        }
        text = rest;
    }
    text
}

/// The first of tab, semicolon and comma that the first line has outside quotes.
fn separator(text: &str) -> u8 {
    let first = text.split(['\n', '\r']).next().unwrap_or_default();
    let unquoted: String = first.split('"').step_by(2).collect();
    let is_used = |&separator: &u8| unquoted.contains(char::from(separator));
    [b'\t', b';', b','].into_iter().find(is_used).unwrap_or(b';')
}

/// A cell without the quotes that the reader leaves if a space comes before them.
fn unquoted(cell: &str) -> String {
    let within = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    within.unwrap_or(cell).trim().to_owned()
}

fn line_breaks(text: &str) -> usize {
    text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}
