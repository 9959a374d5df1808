//! The tests of `report` that need nothing private.

mod diagnostic;
mod progress;
mod schemas;
mod text;

pub use super::summary::verdict_in_words;
