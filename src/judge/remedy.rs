//! What would mend a finding, in terms of the calls that were seen. `patch` turns it into text.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::protocol::{Id, Site};

/// What a finding knows of its cause, beyond what a report shows.
#[derive(Clone, Debug, Default)]
pub struct Repair {
    /// Findings that have the same one are shown as one.
    pub cause: Option<Id>,
    /// How many draws came before its own. Findings with one cause are shown at the first.
    pub position: u64,
    /// The lines of its draw, if it is placed elsewhere. A waiver counts there too.
    pub draw: Vec<Site>,
    /// For each of its draws, the remedies to choose from, with the best first.
    pub remedies: Vec<Vec<Remedy>>,
}

/// One edit, or a few that belong together.
#[derive(Clone, Debug)]
pub struct Remedy {
    pub action: Action,
    /// The calls that lead to the line which it is about, innermost first.
    pub calls: Vec<Call>,
    /// The name of the generator that draws, as in `numpy global`.
    pub generator: String,
    /// Whether a generator of the same library draws from the seed itself, so that this one must get
    /// another value, or it would repeat that noise.
    pub needs_own_seed: bool,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Have the draw use a seeded generator that is in scope. The first `helpers` calls only pass one on.
    PassGenerator { helpers: usize },
    /// Seed the global generator before the draw.
    SeedGlobal,
    /// Move this seeding to before the draw.
    SeedEarlier { seeding: Vec<Call> },
    /// Give the seed to the call that makes or seeds the generator.
    GiveSeed { is_fixed: bool },
    /// Use a seeded generator that is in scope, and not a new one each time.
    ReuseGenerator,
    /// Keep the seeding from replacing the caller's.
    KeepSeed,
    /// Test whether the seed is given, and not whether it is true.
    AcceptZero,
    /// Take the model out of training mode.
    Evaluate,
}

/// A running call, with what was in scope there.
#[derive(Clone, Debug)]
pub struct Call {
    pub site: Site,
    /// The line and the byte at which it ends, if the recorder could tell.
    pub end: Option<(u32, u32)>,
    /// The function that it calls.
    pub callee: String,
    /// The expressions that held the seed.
    pub seeds: Vec<String>,
    /// A call in the same function that gives the seed to a generator.
    pub seeding: Option<Box<Call>>,
    /// An expression that held a seeded generator of the draw's library, and that generator's name.
    pub generator: Option<(String, String)>,
    /// The expressions that held a model in training mode.
    pub training: Vec<String>,
}

impl Call {
    /// Whether its frame is one that Python makes for a part of a function.
    pub fn is_in_comprehension(&self) -> bool {
        ["<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"].contains(&&*self.site.function)
    }
}

/// Lines of a file, and those that take their place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LineChange {
    pub file: String,
    /// The first that is replaced, or the one that the new lines go before.
    pub line: u32,
    pub before: Vec<String>,
    pub after: Vec<String>,
}
