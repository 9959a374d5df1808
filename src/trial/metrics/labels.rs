//! Puts the words that tell rows apart into the names of their metrics, so that in a table with a row
//! for each task no row hides another.

use itertools::Itertools;

use super::{Reading, Row, Unreadable};

/// Parts of the names of columns that count the rows of a log.
const COUNTERS: [&str; 3] = ["step", "epoch", "iter"];

pub fn name_by_labels(rows: &mut [Row]) -> Result<(), Unreadable> {
    let mut labels = Vec::new();
    for (column, _) in rows.first().into_iter().flatten() {
        if tells_rows_apart(rows, column)? {
            labels.push(column.clone());
        }
    }
    for row in rows {
        let words = labels.iter().filter_map(|column| text_in(row, column));
        let prefix: String = words.map(|word| format!("{word}.")).collect();
        row.retain(|(column, _)| !labels.contains(column));
        row.iter_mut().for_each(|(name, _)| name.insert_str(0, &prefix));
    }
    Ok(())
}

/// Whether a column has a word for each row, and not one for all. A time or a path is no such word.
fn tells_rows_apart(rows: &[Row], column: &str) -> Result<bool, Unreadable> {
    let texts: Option<Vec<_>> = rows.iter().map(|row| text_in(row, column)).collect();
    let Some(texts) = texts.filter(|texts| !texts.iter().any(|text| is_path(column, text))) else {
        return Ok(false);
    };
    let is_word = |text: &&&str| {
        text.starts_with(char::is_alphabetic) && !Reading::of(text).is_meant_as_number()
    };
    let words = texts.iter().filter(is_word).unique().count();
    match texts.iter().position(|text| text.is_empty()) {
        None => Ok(words > 0 && !texts.iter().all_equal()),
        // In a log, such a column holds remarks.
        Some(_) if words < 2 || is_log(rows) => Ok(false),
        Some(place) => Err(Unreadable::Ambiguous(format!(
            "`{column}` tells its rows apart, and is empty in row {} of the values; fill that cell, \
             or leave the row out",
            place + 1
        ))),
    }
}

/// Whether a step or an epoch tells every row from the others.
fn is_log(rows: &[Row]) -> bool {
    let columns = rows.first().into_iter().flatten().map(|(column, _)| column);
    let is_counter =
        |column: &&String| COUNTERS.iter().any(|word| column.to_lowercase().contains(word));
    columns.filter(is_counter).any(|column| {
        rows.iter().map(|row| cell_in(row, column)?.number().map(f64::to_bits)).all_unique()
    })
}

fn cell_in<'a>(row: &'a Row, column: &str) -> Option<&'a Reading> {
    row.iter().find(|(name, _)| name == column).map(|(_, cell)| cell)
}

fn text_in<'a>(row: &'a Row, column: &str) -> Option<&'a str> {
    match cell_in(row, column)? {
        Reading::Other(text) => Some(text),
        Reading::Number(_) => None,
    }
}

/// Whether a cell names a file, such as each step's checkpoint, where `coco/val` names a kind of row.
fn is_path(column: &str, text: &str) -> bool {
    let is_for_files = ["path", "file", "dir", "folder", "ckpt", "checkpoint"]
        .iter()
        .any(|word| column.to_lowercase().contains(word));
    let ending = text.rsplit_once('.').map(|(_, ending)| ending);
    text.contains('/')
        && (is_for_files || ending.is_some_and(|ending| ending.chars().all(char::is_alphabetic)))
}
