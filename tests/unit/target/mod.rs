//! The tests of `target`.

mod placeholder;
