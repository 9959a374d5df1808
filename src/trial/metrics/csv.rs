//! Metrics in CSV: a row of names above rows of values, or a name and a value on each row.

use ::csv::{ReaderBuilder, Trim};
use itertools::Itertools;

use super::{Reading, Row};

pub fn rows(text: &str) -> Result<Vec<Row>, String> {
    // Excel may name its separator on a line of its own.
    let mut text =
        text.strip_prefix("sep=").and_then(|rest| rest.get(1..)).unwrap_or(text).trim_start();
    // Further down, a line that starts so is a spreadsheet's error, and no comment.
    while let Some((_, rest)) = text.strip_prefix('#').and_then(|it| it.split_once(['\n', '\r'])) {
        text = rest.trim_start();
    }
    let separator = separator(text);
    let mut reader = ReaderBuilder::new();
    reader.has_headers(false).trim(Trim::All).delimiter(separator);
    let records = reader.from_reader(text.as_bytes()).into_records();
    let table = records.map(|record| Ok(record?.iter().map(str::to_owned).collect()));
    let table: Vec<Vec<String>> = table.try_collect().map_err(|cause: ::csv::Error| {
        let line = cause.position().map_or(1, ::csv::Position::line);
        format!("line {line} has another number of fields than the first")
    })?;
    let Some((names, below)) = table.split_first() else { return Ok(Vec::new()) };
    let value = |text: &String| reading(text, separator);

    if let [_, second] = &names[..] {
        let labels = || below.iter().map(|row| &row[0]);
        let are_names = labels().all_unique()
            && labels().all(|it| !it.is_empty() && !value(it).is_meant_as_number());
        let has_heading = !value(second).is_meant_as_number();
        if are_names && (!has_heading || below.len() > 1 || second.eq_ignore_ascii_case("value")) {
            let pairs = if has_heading { below } else { &table };
            return Ok(vec![pairs.iter().map(|row| (row[0].clone(), value(&row[1]))).collect()]);
        }
    }
    // pandas leaves its index unnamed, and a spreadsheet may leave columns empty.
    let lacks_name = |column: usize| match names[column].as_str() {
        "" => column > 0 && below.iter().any(|row| !row[column].is_empty()),
        name => name.parse::<f64>().is_ok(),
    };
    if (0..names.len()).any(lacks_name) {
        return Err("its first line does not name every column".to_owned());
    }
    // In a log whose rows each fill only some columns, an empty cell is no missing value.
    let has_gap =
        |row: &Vec<String>| row.iter().zip(names).any(|it| it.0.is_empty() && !it.1.is_empty());
    let is_sparse = below.iter().rev().skip(1).any(has_gap);
    let row = |(place, cells): (usize, &Vec<String>)| {
        let cells = names.iter().zip(cells);
        let filled = cells.filter(|(name, cell)| {
            !name.is_empty() && (place == 0 || !is_sparse || !cell.is_empty())
        });
        filled.map(|(name, cell)| (name.clone(), value(cell))).collect()
    };
    Ok(below.iter().enumerate().map(row).collect())
}

/// The first of tab, semicolon and comma that the first line has outside quotes.
fn separator(text: &str) -> u8 {
    let first = text.split(['\n', '\r']).next().unwrap_or_default();
    let unquoted: String = first.split('"').step_by(2).collect();
    [b'\t', b';', b','].into_iter().find(|&it| unquoted.contains(char::from(it))).unwrap_or(b';')
}

/// Reads a cell. A comma in a number is a decimal one, unless it could as well be between
/// thousands.
fn reading(text: &str, separator: u8) -> Reading {
    let could_group = text.split_once(',').is_some_and(|(whole, rest)| {
        separator != b';' && rest.len() == 3 && whole.trim_start_matches('-') != "0"
    });
    match Reading::of(&text.replacen(',', ".", 1)) {
        number @ Reading::Number(_) if !could_group => number,
        _ => Reading::of(text),
    }
}
