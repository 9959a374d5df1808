//! The edits that remedies are made of. Each leaves the rest of a file as it is, and follows its layout.

use std::ops::Range;
use std::path::PathBuf;

use super::syntax::{Parameter, Syntax};

#[derive(Clone, PartialEq)]
pub struct Edit {
    pub path: PathBuf,
    pub is_in_library: bool,
    range: Range<usize>,
    text: String,
}

impl Edit {
    fn within(syntax: Syntax, range: Range<usize>, text: String) -> Self {
        let module = syntax.module;
        Self { path: module.path.clone(), is_in_library: module.is_library, range, text }
    }

    pub fn replace(syntax: Syntax, text: impl Into<String>) -> Self {
        Self::within(syntax, syntax.range(), text.into())
    }

    pub fn prepend(syntax: Syntax, text: impl Into<String>) -> Self {
        Self::within(syntax, syntax.range().start..syntax.range().start, text.into())
    }

    pub fn append(syntax: Syntax, text: impl Into<String>) -> Self {
        Self::within(syntax, syntax.range().end..syntax.range().end, text.into())
    }

    /// Puts `lines` before a statement that begins its own line.
    pub fn insert_before(statement: Syntax, lines: &[String]) -> Option<Self> {
        let (indentation, newline) = (statement.indentation()?, statement.module.newline());
        let text = lines.iter().map(|line| format!("{line}{newline}{indentation}"));
        Some(Self::prepend(statement, String::from_iter(text)))
    }

    /// Removes a statement that has its lines to itself.
    pub fn remove(statement: Syntax) -> Option<Self> {
        if statement.parent()?.children().count() == 1 {
            return Some(Self::replace(statement, "pass"));
        }
        let Range { start, end } = statement.range();
        let rest = statement.module.text[end..].split_inclusive('\n').next().unwrap_or_default();
        let is_alone = rest.trim().is_empty() || rest.trim().starts_with('#');
        let range = start - statement.indentation()?.len()..end + rest.len();
        is_alone.then(|| Self::within(statement, range, String::new()))
    }

    /// Adds an argument at the end of a call.
    pub fn add_argument(call: Syntax, argument: &str) -> Option<Self> {
        let list = call.field("arguments").filter(|list| list.kind() == "argument_list")?;
        Some(Self::add_item(list, argument))
    }

    /// Has `call` give `value` to a parameter of the function that it calls.
    pub fn set_argument(call: Syntax, parameter: Parameter, value: &str) -> Option<Self> {
        match parameter.argument_in(call) {
            Some(argument) => Some(Self::replace(argument, value)),
            None => Self::add_argument(call, &format!("{}={value}", parameter.name)),
        }
    }

    /// Adds a parameter to a `def`, in a place where no caller has to change.
    pub fn add_parameter(function: Syntax, name: &str, default: &str) -> Option<Self> {
        Some(Self::add_item(function.field("parameters")?, &format!("{name}={default}")))
    }

    /// Adds to a list in brackets, before any `**keywords`. It gets a line of its own if the others do.
    fn add_item(list: Syntax, item: &str) -> Self {
        let Some(last) = list.children().last() else {
            let inside = list.range().start + 1;
            return Self::within(list, inside..inside, item.to_owned());
        };
        let newline = list.module.newline();
        let own_line = last.comma_after().zip(last.indentation());
        match own_line {
            Some((_, lead)) if last.text().starts_with("**") => {
                Self::prepend(last, format!("{item},{newline}{lead}"))
            }
            None if last.text().starts_with("**") => Self::prepend(last, format!("{item}, ")),
            Some((comma, lead)) => {
                let rest = list.module.text[comma.range().end..].lines().next().unwrap_or_default();
                let comment = if rest.trim().starts_with('#') { rest.len() } else { 0 };
                let end = comma.range().end + comment;
                Self::within(list, end..end, format!("{newline}{lead}{item},"))
            }
            None => Self::append(last, format!(", {item}")),
        }
    }

    fn collides_with(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.range, &other.range);
        self != other && self.path == other.path && own.start < theirs.end && theirs.start < own.end
    }
}

/// Adds the edits of one remedy, unless one of them would change text that another has changed.
pub fn add_all(edits: &mut Vec<Edit>, new: Vec<Edit>) {
    if new.iter().any(|edit| edits.iter().any(|known| known.collides_with(edit))) {
        return;
    }
    for edit in new {
        if !edits.contains(&edit) {
            edits.push(edit);
        }
    }
}

pub fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let (mut patched, mut done) = (String::new(), 0);
    for Edit { range, text: new, .. } in edits {
        patched += &text[done..range.start.max(done)];
        patched += &new;
        done = done.max(range.end);
    }
    patched + &text[done..]
}
