//! The tests of `target`.

mod placeholder;
mod secrets;
