//! The plan that a recorder reads and the events that it writes, as
//! `docs/contributing/protocol.md` has them.
//!
//! The harness compiles this folder too, through a link. So it may use nothing of either crate but
//! the `Flag`, `Seed` and `Site` that its parent module supplies.

mod event;
mod plan;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::event::*;
pub use self::plan::*;
use super::{Flag, Seed, Site};

/// The version of the plan and of the events.
pub const PROTOCOL: u32 = 1;

/// The most values that a draw can have and still be a choice among options. Recorders can send a
/// draw of this size to a chosen point of its range.
pub const MOST_VALUES_OF_A_CHOICE: u64 = 256;

/// A recorder's name for a stream, a chain or a state: 16 hexadecimal digits.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize,
)]
#[cfg_attr(not(harness), derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct Id(pub u64);

impl Id {
    /// The stream, and the chain, of the salt in Python's string hashes.
    pub const HASH_SEED: Self = Self(u64::MAX);
    /// The stream, and the chain, of bash's `$RANDOM`.
    pub const SHELL_RANDOM: Self = Self(u64::MAX - 1);

    /// Another id, which depends on both.
    pub fn with(self, text: &str) -> Self {
        let mut head = [0; 8];
        blake3::Hasher::new().update(text.as_bytes()).finalize_xof().fill(&mut head);
        Self(self.0 ^ u64::from_le_bytes(head))
    }
}

impl TryFrom<String> for Id {
    type Error = std::num::ParseIntError;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
