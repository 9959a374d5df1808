//! Python programs and other commands, probed as they are.

mod bad_input;
mod calling;
mod faults;
mod head_start;
mod media_libraries;
mod numpy;
mod outputs;
mod torch;
mod trust;
mod unwatched;

pub use crate::programs::{python, renderer, script};
