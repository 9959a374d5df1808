//! Judging, tested on facts that are written down by hand.

mod culprits;
mod drift;
mod finding;
mod flags;
mod gate;
pub mod invented;
mod policy;
mod repeats;
mod server;
mod severity;
mod streams;
mod sweep;
mod verdict;
