//! Reads a trial's metrics from JSON or CSV, as programs and spreadsheets really write them.

mod csv;
mod json;
mod labels;

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::labels::name_by_labels;
use crate::base::decode;

const MOST_METRICS: usize = 10_000;

/// How many lines of a scorer's chatter may begin like JSON before its real result.
const MOST_FALSE_STARTS: usize = 20;

/// What stands where a metric's value should.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Reading {
    /// A finite number.
    Number(f64),
    Other(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub values: BTreeMap<String, Reading>,
    /// How many rows the file had. Of several, a metric's last value counts.
    pub rows: usize,
}

type Row = Vec<(String, Reading)>;

/// Why a text gives no metrics.
enum Unreadable {
    /// It is no table and no JSON, so some of it may be a scorer's chatter.
    Malformed(String),
    /// It could mean either of two things, and no part of it may stand in for the whole.
    Ambiguous(String),
}

impl From<String> for Unreadable {
    fn from(cause: String) -> Self {
        Self::Malformed(cause)
    }
}

impl From<Unreadable> for String {
    fn from(unreadable: Unreadable) -> Self {
        match unreadable {
            Unreadable::Malformed(cause) | Unreadable::Ambiguous(cause) => cause,
        }
    }
}

impl Reading {
    pub fn of(text: &str) -> Self {
        const LONGEST: usize = 60;
        match text.trim().parse::<f64>() {
            Ok(number) if number.is_finite() => Self::Number(number),
            _ => Self::Other(text.trim().chars().take(LONGEST).collect()),
        }
    }

    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::Other(text) if text.is_empty())
    }

    /// Whether it is a number or stands for a missing one, and is no label such as a model's name.
    pub fn is_meant_as_number(&self) -> bool {
        match self {
            Self::Number(_) => true,
            Self::Other(text) => {
                let bare = text.trim_start_matches("tensor(").trim_end_matches(['%', ')']);
                ["", "null", "n/a", "na", "#n/a"].contains(&&*text.to_lowercase())
                    || bare.replace(',', "").parse::<f64>().is_ok()
            }
        }
    }
}

impl Metrics {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        Ok(Self::of(rows(bytes)?)?)
    }

    /// Parses a file that held `earlier` before. If that is still its start, only the new rows
    /// count.
    pub fn parse_after(earlier: &[u8], bytes: &[u8]) -> Result<Self, String> {
        let mut found = rows(bytes)?;
        let old =
            if bytes.starts_with(earlier) { rows(earlier).map_or(0, |it| it.len()) } else { 0 };
        Ok(Self::of(if old < found.len() { found.split_off(old) } else { found })?)
    }

    fn of(mut rows: Vec<Row>) -> Result<Self, Unreadable> {
        name_by_labels(&mut rows)?;
        // In a log whose rows each fill only some columns, an empty cell is no missing value.
        let has_gap = |row: &Row| row.iter().any(|(_, cell)| cell.is_empty());
        let is_sparse = rows.iter().rev().skip(1).any(has_gap);
        let mut metrics = Self { values: BTreeMap::new(), rows: rows.len() };
        for row in rows {
            if let Some(twice) = row.iter().map(|cell| &cell.0).duplicates().min() {
                return Err(format!("it has `{twice}` twice").into());
            }
            for (name, cell) in row {
                if !(is_sparse && cell.is_empty() && metrics.values.contains_key(&name)) {
                    metrics.values.insert(name, cell);
                }
            }
        }
        match metrics.values.len() {
            0 => Err("it has no metric; write JSON, or CSV with a row of names".to_owned().into()),
            count if count > MOST_METRICS => {
                Err(format!("it has {count} values; write at most {MOST_METRICS} metrics").into())
            }
            _ => Ok(metrics),
        }
    }

    /// Parses what a scoring command printed, which may have chatter before its JSON or its one
    /// number.
    pub fn parse_printed(bytes: &[u8]) -> Result<Self, String> {
        let mut whole = match rows(bytes).and_then(Self::of) {
            Err(Unreadable::Ambiguous(cause)) => return Err(cause),
            other => other.map_err(String::from),
        };
        // A line of chatter above one number is no heading.
        if let Ok(Self { values, .. }) = &mut whole
            && values.len() == 1
            && let Some(entry) = values.first_entry().filter(|it| it.key().contains(' '))
            && !bytes.contains(&b'{')
        {
            *values = BTreeMap::from([("score".to_owned(), entry.remove())]);
        }
        if whole.as_ref().is_ok_and(|it| it.values.values().all(Reading::is_meant_as_number)) {
            return whole;
        }
        let text = decode(bytes);
        let starts = text.match_indices('{').map(|(at, _)| at);
        let starts: Vec<_> = starts.filter(|&at| at == 0 || text[..at].ends_with('\n')).collect();
        let tried = starts.iter().take(MOST_FALSE_STARTS).chain(starts.last());
        let from_json = tried.map(|&start| Self::parse(&text.as_bytes()[start..]));
        let last = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        let found = from_json.reduce(Result::or).unwrap_or(whole);
        found.or_else(|cause| Self::parse(last.as_bytes()).map_err(|_| cause))
    }
}

fn rows(bytes: &[u8]) -> Result<Vec<Row>, Unreadable> {
    let whole = decode(bytes);
    let text = whole.trim();
    match (text.chars().next(), Reading::of(text)) {
        (None, _) => Err("it is empty".to_owned().into()),
        (Some('{' | '['), _) => Ok(json::rows(text)?),
        (_, alone) if alone.is_meant_as_number() && !text.contains(',') => {
            Ok(vec![vec![("score".to_owned(), alone)]])
        }
        // A tab at either end belongs to an empty cell.
        _ => csv::rows(&whole),
    }
}
