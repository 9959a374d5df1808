//! Call chains: the lines of the renderer that led to a draw or a seeding.

mod native;
mod script;

use std::collections::{HashMap, HashSet};

use crate::protocol::{Event, Events, Role, Site, digest};
use crate::tap;

/// The language that the renderer is written in. A Rust renderer may call TorchScript as well.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    TorchScript,
    Rust,
}

#[derive(Default)]
struct Chain {
    /// Innermost first, without the lines of torch, tch, the standard library and this crate.
    sites: Vec<Site>,
    /// The torch function that the renderer called, such as `randn` or `dropout`.
    api: Option<String>,
    role: Role,
}

/// Names each chain, and reports it the first time that it is seen.
pub struct Chains {
    language: Language,
    known: HashMap<(Vec<usize>, Vec<usize>), String>,
    weights: HashSet<String>,
}

impl Chains {
    pub fn new(language: Language) -> Self {
        Self { language, known: HashMap::new(), weights: HashSet::new() }
    }

    pub fn makes_weights(&self, id: &str) -> bool {
        self.weights.contains(id)
    }

    /// The id of the chain that this thread is in. It is the same in every trial.
    pub fn current(&mut self, events: &Events) -> String {
        let addresses = match self.language {
            Language::Rust => native::addresses(),
            Language::TorchScript => Vec::new(),
        };
        let entry = self.known.entry((tap::script_stack_key(), addresses));
        let id = entry.or_insert_with_key(|(_, addresses)| {
            let mut chain = script::describe(&tap::script_stack());
            let outer = native::describe(addresses);
            // Without debug information, only the addresses tell two Rust call sites apart.
            let unplaced = if outer.sites.is_empty() { &addresses[..] } else { &[] };
            chain.sites.extend(outer.sites);
            let (api, role) = (chain.api.or(outer.api), outer.role);
            let places: Vec<_> =
                chain.sites.iter().map(|site| (&site.file, site.line, site.column)).collect();
            let id = digest(&[format!("{places:?} {api:?} {role:?} {unplaced:?}").as_bytes()]);
            events.emit(&Event::Chain { id: &id, api: api.as_deref(), role, sites: &chain.sites });
            self.weights.extend((role == Role::Weights).then(|| id.clone()));
            id
        });
        id.clone()
    }
}

fn line_of_file(file: &str, line: u32) -> Option<String> {
    let source = std::fs::read_to_string(file).ok()?;
    source.lines().nth((line as usize).checked_sub(1)?).map(str::to_owned)
}
