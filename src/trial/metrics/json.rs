//! Metrics in JSON: one object, a list of them, or one on each line. Nested keys are joined by dots.

use std::fmt;
use std::iter::from_fn;

use serde::Deserialize;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;

use super::{Reading, Row};
use crate::base::with_bare_words_quoted;

/// A JSON value. Unlike serde_json's own, it keeps a key that comes twice.
enum Value {
    Text(String),
    Array(Vec<Value>),
    Object(Vec<(String, Value)>),
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Builder)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("metrics")
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        Ok(Value::Array(from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>()?))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        Ok(Value::Object(from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>()?))
    }
}

pub fn rows(text: &str) -> Result<Vec<Row>, String> {
    // As strings, numbers come through as they were written.
    let quoted = with_bare_words_quoted(text, |_| true);
    let mut rows = Vec::new();
    for value in Deserializer::from_str(&quoted).into_iter::<Value>() {
        let value =
            value.map_err(|cause| format!("it is not whole JSON at line {}", cause.line()))?;
        let objects = match value {
            Value::Array(items) if items.iter().all(|it| matches!(it, Value::Object(_))) => items,
            other => vec![other],
        };
        for object in objects {
            let mut row = Row::new();
            flatten("", &object, &mut row);
            rows.push(row);
        }
    }
    Ok(rows)
}

fn flatten(name: &str, value: &Value, row: &mut Row) {
    let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
    match value {
        Value::Object(map) => map.iter().for_each(|(key, it)| flatten(&below(key), it, row)),
        Value::Array(items) => {
            (0..).zip(items).for_each(|(i, it): (u32, _)| flatten(&below(&i.to_string()), it, row));
        }
        Value::Text(text) => row.push((name.to_owned(), Reading::of(text))),
    }
}
