//! A listing as text: a line for each frame, between a version and a count.

use std::borrow::Cow;
use std::fmt;

use super::{Entry, Listing, Parsed, Skipped, check_version, entry};
use crate::frames::{HASH_VERSION, Label};
use crate::report::counted;

const HEADER: &str = "# seedprobe hash ";

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{HEADER}{HASH_VERSION}")?;
        let widest = |of: fn(&Entry) -> usize| self.entries.iter().map(of).max().unwrap_or(0);
        let types = widest(|entry| entry.form.type_name().len());
        let shapes = widest(|entry| entry.form.shape_name().len());
        for Entry { hash, form, label } in &self.entries {
            writeln!(
                f,
                "{hash}  {:types$}  {:shapes$}  {label}",
                form.type_name(),
                form.shape_name()
            )?;
        }
        let skipped = self.skipped.in_words().map(|words| format!("; {words}")).unwrap_or_default();
        writeln!(f, "# {}{skipped}", counted(self.entries.len(), "frame"))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&word(&self.file))?;
        self.name.iter().try_for_each(|name| write!(f, " {}", word(name)))?;
        self.index.iter().try_for_each(|index| write!(f, " [{index}]"))
    }
}

/// The name itself where that reads as one word, and otherwise a JSON string.
pub fn word(name: &str) -> Cow<'_, str> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control();
    if !name.is_empty() && !name.starts_with(['"', '[']) && !name.contains(is_odd) {
        return name.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c != ' ' && is_odd(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>()).into()
}

pub fn fits(start: &str) -> bool {
    start.trim_start().starts_with(HEADER)
}

pub fn parse(text: &str) -> Parsed<Listing> {
    let lines = text.lines().map(str::trim).zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.is_empty());
    let header = lines.next().and_then(|(line, _)| line.strip_prefix(HEADER));
    check_version(header.ok_or("its first line is missing")?)?;

    let (mut entries, mut ending) = (Vec::new(), None);
    for (line, number) in lines {
        let at_line = |cause: &str| format!("line {number}: {cause}");
        match line.strip_prefix('#') {
            Some(_) if line.starts_with(HEADER) => return Err(at_line("a second listing begins")),
            Some(comment) => ending = totals(comment).or(ending),
            None => entries.push(parse_entry(line).map_err(|cause| at_line(&cause))?),
        }
    }
    match ending {
        Some((count, skipped)) if count == entries.len() => Ok(Listing { entries, skipped }),
        Some((count, _)) => Err(format!(
            "it has {}, but its last line says {count}",
            counted(entries.len(), "frame")
        )),
        None => Err("it is cut off: the last line, which counts the frames, is missing".to_owned()),
    }
}

/// Reads `8 frames; skipped 2 side files and 1 non-tensor value`.
fn totals(comment: &str) -> Option<(usize, Skipped)> {
    let words: Vec<_> = comment.split_whitespace().collect();
    let count = |words: &[&str], noun| {
        words
            .windows(2)
            .find(|pair| pair[1].starts_with(noun))
            .and_then(|pair| pair[0].parse().ok())
    };
    let [files, values] = ["side", "non-tensor"].map(|noun| count(&words, noun).unwrap_or(0));
    Some((count(words.get(..2)?, "frame")?, Skipped { files, values }))
}

fn parse_entry(mut line: &str) -> Parsed<Entry> {
    let (mut words, mut index) = (Vec::new(), None);
    while !line.is_empty() && index.is_none() {
        let mut end = line.find(char::is_whitespace).unwrap_or(line.len());
        if line.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(line).into_iter::<String>();
            words.push(strings.next().and_then(Result::ok).ok_or("a quoted name is damaged")?);
            end = strings.byte_offset();
        } else if let Some(number) = line[..end].strip_prefix('[') {
            let number = number.strip_suffix(']').and_then(|digits| digits.parse().ok());
            index = Some(number.ok_or("a frame's index is damaged")?);
        } else {
            words.push(line[..end].to_owned());
        }
        line = line[end..].trim_start();
    }
    match &words[..] {
        [hash, type_name, shape, file, name @ ..] if name.len() <= 1 && line.is_empty() => {
            let name = name.first().map(|name| name.as_str().into());
            let sizes = shape.split('x').filter(|_| shape != "scalar").map(str::parse);
            let shape =
                sizes.collect::<Result<_, _>>().map_err(|_| format!("{shape} is not a shape"))?;
            entry(hash, type_name, shape, Label { file: file.as_str().into(), name, index })
        }
        _ => Err("expected a hash, a type, a shape and a file".to_owned()),
    }
}
