//! Turns a stack into lines of source, or where a file has no debug information, into functions.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use addr2line::Loader;
use serde_json::{Value, json};

use super::exemptions::is_machinery;
use super::scope::Treatment;
use super::stack::{Frame, Stack};

/// Parts of the paths of source that is not the user's own.
const INSTALLED: [&str; 3] = ["/registry/src/", "/git/checkouts/", "/usr/include/"];

#[derive(Default)]
pub struct Lines {
    loaders: HashMap<PathBuf, Option<Loader>>,
    places: HashMap<(PathBuf, u64), Vec<Place>>,
}

/// One call, which may have been inlined.
#[derive(Clone, Default)]
struct Place {
    function: String,
    file: Option<String>,
    line: u32,
    column: Option<u32>,
}

impl Lines {
    pub fn functions(&mut self, stack: &Stack) -> Vec<String> {
        stack.0.iter().flat_map(|frame| self.places(frame)).map(|place| place.function).collect()
    }

    /// The sites of a chain, without those of the generator itself.
    pub fn sites(&mut self, stack: &Stack) -> Vec<Value> {
        let mut sites = Vec::new();
        for frame in stack.0.iter().filter(|frame| frame.module.treatment == Treatment::Tapped) {
            let own = self.places(frame).into_iter();
            let own = own.filter(|place| !is_machinery(&place.function, place.file.as_deref()));
            sites.extend(own.map(|place| site(place, frame)));
        }
        // Rust's compiler writes a `main` of its own, with no source.
        if sites.iter().any(|site| site["line"] != 0) {
            sites.pop_if(|site| site["line"] == 0 && site["function"] == "main");
        }
        sites
    }

    fn places(&mut self, frame: &Frame) -> Vec<Place> {
        let path = &frame.module.path;
        let look_up = || {
            let loader = self.loaders.entry(path.clone()).or_insert_with(|| Loader::new(path).ok());
            let found = loader.as_ref().map(|loader| places_in(loader, frame.address));
            found.unwrap_or_else(|| vec![Place::default()])
        };
        self.places.entry((path.clone(), frame.address)).or_insert_with(look_up).clone()
    }
}

fn places_in(loader: &Loader, address: u64) -> Vec<Place> {
    let symbol = loader.find_symbol(address).unwrap_or_default();
    let symbol = addr2line::demangle_auto(Cow::Borrowed(symbol), None);
    let mut places = Vec::new();
    let mut frames = loader.find_frames(address).ok();
    while let Some(Ok(Some(frame))) = frames.as_mut().map(addr2line::FrameIter::next) {
        let function = frame.function.as_ref().and_then(|function| function.demangle().ok());
        let location = frame.location.filter(|location| location.line.is_some());
        places.push(Place {
            function: function.unwrap_or_else(|| symbol.clone()).into_owned(),
            file: location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: location.as_ref().and_then(|location| location.line).unwrap_or_default(),
            column: location.and_then(|location| location.column).filter(|&column| column > 0),
        });
    }
    if places.is_empty() {
        places.push(Place { function: symbol.into_owned(), ..Place::default() });
    }
    places
}

/// A site as the protocol has it. One with no source has line 0, and its function may be an address.
fn site(place: Place, frame: &Frame) -> Value {
    let Place { function, file, line, column } = place;
    let function = match function.split('(').next() {
        Some("") if function.is_empty() => format!("{:#x}", frame.address),
        Some(name) if !name.is_empty() => name.to_owned(),
        _ => function,
    };
    let Some(file) = file else {
        let file = frame.module.path.to_string_lossy();
        return json!({"file": file, "line": 0, "function": function, "library": file.starts_with("/usr/lib") || file.contains("-packages/")});
    };
    let source = fs::read(&file).unwrap_or_default();
    let text = String::from_utf8_lossy(&source)
        .lines()
        .nth(line.saturating_sub(1) as usize)
        .map(str::to_owned);
    let library = INSTALLED.iter().any(|part| file.contains(part));
    json!({"file": file, "line": line, "column": column, "function": function, "text": text, "library": library})
}
