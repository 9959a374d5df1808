//! What every layer uses: errors, seeds, names, and plain text and JSON files.

pub mod atomic;
mod error;
mod json;
mod names;
mod natural;
pub mod secrets;
mod seed;
mod shell;
mod text;

pub(crate) use self::{error::*, json::*, names::*, natural::*, seed::*, shell::*, text::*};
