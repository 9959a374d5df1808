//! Reads a trial's metrics from JSON or CSV, as programs and spreadsheets really write them.

mod csv;
mod json;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_METRICS: usize = 10_000;

/// Lines of a scorer's chatter that may begin like JSON.
const MOST_FALSE_STARTS: usize = 20;

/// What stands where a metric's value should.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Reading {
    /// Finite.
    Number(f64),
    Other(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub values: BTreeMap<String, Reading>,
    /// In a log with several, a metric's last value counts.
    pub rows: usize,
}

type Row = Vec<(String, Reading)>;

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

    /// As against a label, such as a model's name.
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
        Self::of(rows(bytes)?)
    }

    /// Of a file that held `earlier`. If that is still its start, only the new rows count.
    pub fn parse_after(earlier: &[u8], bytes: &[u8]) -> Result<Self, String> {
        let mut found = rows(bytes)?;
        let old =
            if bytes.starts_with(earlier) { rows(earlier).map_or(0, |it| it.len()) } else { 0 };
        Self::of(if old < found.len() { found.split_off(old) } else { found })
    }

    fn of(mut rows: Vec<Row>) -> Result<Self, String> {
        name_by_labels(&mut rows);
        let mut metrics = Self { values: BTreeMap::new(), rows: rows.len() };
        for mut row in rows {
            row.sort_by(|a, b| a.0.cmp(&b.0));
            if let Some(twice) = row.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                return Err(format!("it has `{}` twice", twice[0].0));
            }
            metrics.values.extend(row);
        }
        match metrics.values.len() {
            0 => Err("it has no metric; write JSON, or CSV with a row of names".to_owned()),
            count if count > MOST_METRICS => {
                Err(format!("it has {count} values; write at most {MOST_METRICS} metrics"))
            }
            _ => Ok(metrics),
        }
    }

    /// A scoring command may print other things before a line of JSON, or one number.
    pub fn parse_printed(bytes: &[u8]) -> Result<Self, String> {
        let mut whole = Self::parse(bytes);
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
        let text = crate::encoding::decode(bytes);
        let starts = text.match_indices('{').map(|(at, _)| at);
        let starts: Vec<_> = starts.filter(|&at| at == 0 || text[..at].ends_with('\n')).collect();
        let tried = starts.iter().take(MOST_FALSE_STARTS).chain(starts.last());
        let from_json = tried.map(|&start| Self::parse(&text.as_bytes()[start..]));
        let last = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        let found = from_json.reduce(Result::or).unwrap_or(whole);
        found.or_else(|cause| Self::parse(last.as_bytes()).map_err(|_| cause))
    }
}

fn rows(bytes: &[u8]) -> Result<Vec<Row>, String> {
    let text = crate::encoding::decode(bytes);
    let text = text.trim();
    match (text.chars().next(), Reading::of(text)) {
        (None, _) => Err("it is empty".to_owned()),
        (Some('{' | '['), _) => json::rows(text),
        (_, alone) if alone.is_meant_as_number() && !text.contains(',') => {
            Ok(vec![vec![("score".to_owned(), alone)]])
        }
        _ => csv::rows(text),
    }
}

/// In a table with a row for each task, a later row must not stand for an earlier. So words that
/// tell rows apart go into their metrics' names. A time or a path is no such word.
fn name_by_labels(rows: &mut [Row]) {
    let word = |row: &Row, column: &str| match row.iter().find(|cell| cell.0 == column) {
        Some((_, cell @ Reading::Other(text))) if !cell.is_meant_as_number() => {
            Some(text.clone()).filter(|it| it.starts_with(char::is_alphabetic) && !it.contains('/'))
        }
        _ => None,
    };
    let tells_apart = |column: &String| {
        let words: Option<Vec<_>> = rows.iter().map(|row| word(row, column)).collect();
        words.is_some_and(|words| words.iter().any(|it| *it != words[0]))
    };
    let columns = rows.first().into_iter().flatten().map(|cell| cell.0.clone());
    let labels: Vec<_> = columns.filter(tells_apart).collect();
    for row in rows {
        let prefix: String = labels.iter().filter_map(|it| Some(word(row, it)? + ".")).collect();
        row.retain(|cell| !labels.contains(&cell.0));
        row.iter_mut().for_each(|cell| cell.0.insert_str(0, &prefix));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Vec<(String, Reading)> {
        Metrics::parse(text.as_bytes())
            .unwrap_or_else(|it| panic!("{text}: {it}"))
            .values
            .into_iter()
            .collect()
    }

    #[test]
    fn files_as_people_save_them_read_as_the_clean_one() {
        let clean = read(r#"{"eval.rare": 0.25, "loss": -1500}"#);
        for text in [
            "\u{feff}{\r\n \"eval\": {\"rare\": \"0.25\"},\r\n \"loss\": -1.5e3\r\n}\r\n",
            "{\"eval\": {\"rare\": 9}}\n{\"loss\": -1500}\n{\"eval\": {\"rare\": 0.25}}\n",
            "[{\"loss\": 1}, {\"loss\": -1500, \"eval.rare\": 0.25}]",
            "eval.rare,loss\n0.25,-1500",
            "\u{feff}\"eval.rare\"; loss\r\n0,25; -1500\r\n\r\n",
            "sep=;\neval.rare;loss;\n0.25;-1500;\n",
            "eval.rare\tloss\r0.25\t-1500\r",
            "eval.rare,loss\n\"0,25\",-1500",
            ",eval.rare,loss\n0,0.9,7\n1,0.25,\n2,,-1500\n",
            "metric,value\neval.rare,0.25\nloss,-1500\n",
            "eval.rare;0,25\nloss;-1500\n",
        ] {
            assert_eq!(read(text), clean, "{text}");
        }
        let wide = "\u{feff}eval.rare,loss\r\n0.25,-1500".encode_utf16().flat_map(u16::to_le_bytes);
        assert_eq!(
            Metrics::parse(&Vec::from_iter(wide)).unwrap().values["loss"],
            Reading::Number(-1500.0)
        );
    }

    #[test]
    fn what_is_not_a_finite_number_is_kept_as_it_was_written() {
        let found = read(
            r#"{"a": NaN, "b": -Infinity, "c": 1e999, "d": null, "e": true, "f": "N\"aN", "g": 1}"#,
        );
        let numbers: Vec<_> = found.iter().filter_map(|it| it.1.number()).collect();
        assert_eq!((found.len(), numbers), (7, vec![1.0]));
        assert_eq!(read("a,b\n1,")[1].1, Reading::Other(String::new()));
        assert_eq!(read("a,b\n\"1,500\",2")[0].1, Reading::Other("1,500".to_owned()));
    }

    #[test]
    fn a_file_that_is_cut_off_or_ambiguous_is_refused() {
        for text in [
            "",
            "{\"a\": 1",
            "{}",
            "a,b",
            "a,b\n1",
            "a,a\n1,2",
            "Results,,\na,b,c\n1,2,3",
            "1,2,3\n4,5,6",
            r#"{"a": 1, "a": 2}"#,
            r#"{"a.b": 1, "a": {"b": 2}}"#,
        ] {
            assert!(Metrics::parse(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn no_row_stands_in_for_another_task_an_empty_last_cell_or_an_earlier_trial() {
        let by_task = read(r#"{"rare.acc": 0.1, "common.acc": 0.9}"#);
        assert_eq!(
            read(r#"[{"task": "rare", "acc": 0.1}, {"task": "common", "acc": 0.9}]"#),
            by_task
        );
        assert_eq!(read("epoch,acc\n1,0.9\n2,")[0].1, Reading::Other(String::new()));
        assert_eq!(read("# a log\nacc,epoch\n0.9,1\n#DIV/0!,2")[0].1, Reading::of("#DIV/0!"));
        let appended = Metrics::parse_after(b"{\"a\": 1}\n", b"{\"a\": 1}\n{\"b\": 2}\n").unwrap();
        assert_eq!(Vec::from_iter(appended.values.keys()), ["b"]);
        let printed = Metrics::parse_printed(b"hi\n{\"a\": 1}\n{\"b\": 2, \"c\": \"x\"}").unwrap();
        assert_eq!(printed.values.len(), 3);
    }

    #[test]
    fn a_scorers_chatter_is_passed_over() {
        for text in [
            "0.5",
            "loading, please wait\n0.5\n",
            "[info] ready\n{\n \"score\": 0.5\n}\n",
            "loading\n{\"score\": 0.5}",
        ] {
            let found = Metrics::parse_printed(text.as_bytes()).unwrap().values;
            assert_eq!(
                Vec::from_iter(found),
                [("score".to_owned(), Reading::Number(0.5))],
                "{text}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::damage::seeded())]

        #[test]
        fn no_text_panics_or_gives_a_number_that_is_not_finite(text in r#"[{}\[\]:,;"\\\n\r0-9eaN. é-]{0,40}"#) {
            let values = Metrics::parse_printed(text.as_bytes()).unwrap_or_default().values;
            prop_assert!(values.values().filter_map(Reading::number).all(f64::is_finite));
        }
    }
}
