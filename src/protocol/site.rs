//! Lines of source, as reports show them.

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Chain;
use crate::base::{secrets, shown_path};

/// One line of source.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Site {
    #[serde(serialize_with = "as_shown")]
    #[schemars(with = "String")]
    pub file: String,
    /// 0 in a native program without debug information. The file is then the program's own.
    pub line: u32,
    /// In bytes, from 1.
    pub column: Option<u32>,
    pub function: String,
    #[serde(default, deserialize_with = "without_secrets")]
    #[schemars(with = "Option<String>", !default)]
    pub text: Option<String>,
    /// In an installed package, not the user's own code.
    pub library: bool,
    /// The function has a `generator` that is not None.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub has_generator: bool,
    /// The line only passes on the `generator=None` that its function was given.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub forwards_none: bool,
}

fn as_shown<S: serde::Serializer>(file: &str, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&shown_path(Path::new(file)))
}

/// A line is cut up and shortened for reports, after which no secret in it could be recognised.
fn without_secrets<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::deserialize(from)?.map(secrets::star_out_source))
}

impl Site {
    /// The path from the top of its package, if it is in one.
    pub fn in_package(&self) -> Option<&str> {
        self.file.rsplit_once("-packages/").filter(|_| self.library).map(|it| it.1)
    }
}

impl Chain {
    /// How many of its innermost lines only pass on a generator that they were not given. Such a helper
    /// is not at fault, so the fix goes where it is called.
    pub fn helpers(&self) -> usize {
        let helpers = self.sites.iter().take_while(|site| site.forwards_none).count();
        if helpers < self.sites.len() { helpers } else { 0 }
    }

    /// Its lines from the innermost of the user's own on, or all of them if it has none of those.
    pub fn own_sites(&self) -> &[Site] {
        &self.sites[self.sites.iter().position(|site| !site.library).unwrap_or(0)..]
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let file = Path::new(self.in_package().unwrap_or(&self.file));
        match self.line {
            0 => write!(f, "{} in {}", self.function, shown_path(file)),
            line => write!(f, "{}:{line}", shown_path(file)),
        }
    }
}
