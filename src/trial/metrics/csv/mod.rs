//! Metrics in CSV: a row of names above rows of values, or a name and a value on each row.

mod lines;
mod numbers;

use itertools::Itertools;

use self::lines::Line;
use self::numbers::Notation;
use super::{Reading, Row, Unreadable};

/// What people write under a column's name, apart from anything in brackets.
const UNITS: &str =
    "% s sec secs seconds ms min minutes h hours db px fps kb mb gb mib gib percent - –";

pub fn rows(text: &str) -> Result<Vec<Row>, Unreadable> {
    let (lines, separator) = lines::split(text)?;
    let notation = Notation::of(lines.iter().flat_map(|line| &line.cells), separator);
    let read = |line: &Line| -> Result<Vec<Reading>, Unreadable> {
        let readings: Result<_, _> = line.cells.iter().map(|cell| notation.read(cell)).collect();
        readings.map_err(|cause| Unreadable::Ambiguous(format!("on line {}, {cause}", line.number)))
    };
    let Some((heading, below)) = lines.split_first() else { return Ok(Vec::new()) };
    let names = &heading.cells;
    // A file that several runs appended to may have its heading again.
    let below = below.iter().filter(|line| line.cells != *names).collect_vec();
    let mut table: Vec<_> = below.iter().map(|line| read(line)).try_collect()?;
    let mut below = &below[..];
    if has_units(&table) {
        table.remove(0);
        below = &below[1..];
    }

    if let [first_name, second_name] = &names[..] {
        let labels = || below.iter().map(|line| &line.cells[0]);
        let are_names =
            labels().all_unique() && table.iter().all(|row| !row[0].is_meant_as_number());
        let first_value = read(heading)?.remove(1);
        let has_heading = !first_value.is_meant_as_number();
        let is_list = !has_heading || table.len() > 1 || second_name.eq_ignore_ascii_case("value");
        if are_names && is_list {
            let first = (!has_heading).then(|| (first_name.clone(), first_value));
            let rest = labels().cloned().zip(table.iter().map(|row| row[1].clone()));
            return Ok(vec![first.into_iter().chain(rest).collect()]);
        }
    }
    under_names(names, table)
}

/// Gives each value the name of its column.
fn under_names(names: &[String], table: Vec<Vec<Reading>>) -> Result<Vec<Row>, Unreadable> {
    // pandas leaves its index unnamed, and a spreadsheet may leave columns empty.
    let lacks_name = |column: usize| match names[column].as_str() {
        "" => column > 0 && table.iter().any(|row| !row[column].is_empty()),
        name => name.parse::<f64>().is_ok(),
    };
    if (0..names.len()).any(lacks_name) {
        let advice = "begin it with one row of names, and no title";
        return Err(format!("its first line does not name every column; {advice}").into());
    }
    // An unnamed index of words tells the rows apart, as a column of tasks does.
    let has_words = table.len() > 1 && table.iter().all(|row| !row[0].is_meant_as_number());
    let is_kept = |column: usize| !names[column].is_empty() || (column == 0 && has_words);
    let columns = (0..names.len()).filter(|&column| is_kept(column)).collect_vec();
    let named = |row: &Vec<Reading>| {
        columns.iter().map(|&column| (names[column].clone(), row[column].clone())).collect()
    };
    Ok(table.iter().map(named).collect())
}

/// Whether the first row has units: text above columns of numbers, and no number of its own. A row
/// that names a task, and has `failed` for its values, has not.
fn has_units(table: &[Vec<Reading>]) -> bool {
    let [first, rest @ ..] = table else { return false };
    let holds_numbers = |column: usize| {
        let cells = || rest.iter().map(|row| &row[column]);
        cells().any(|cell| cell.number().is_some())
    };
    let (mut units, mut labels) = (Vec::new(), Vec::new());
    for (column, cell) in first.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        match cell {
            Reading::Number(_) => return false,
            Reading::Other(text) if holds_numbers(column) => units.push(text.to_lowercase()),
            Reading::Other(text) => labels.push(text.to_lowercase()),
        }
    }
    let is_unit =
        |text: &String| text.starts_with(['(', '[']) || UNITS.split(' ').any(|unit| unit == text);
    let is_no_task = |text: &String| is_unit(text) || ["unit", "units"].contains(&&**text);
    let is_dash = |text: &String| ["-", "–"].contains(&&**text);
    let has_only_units = units.iter().all(is_unit) && !units.iter().all(is_dash);
    !units.is_empty() && (labels.iter().all(is_no_task) || has_only_units)
}
