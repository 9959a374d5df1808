//! seedprobe proves whether a renderer is deterministic or ignores its seed.
//!
//! `docs/architecture.md` says how the modules fit together.

#![deny(unsafe_code)]

mod agent;
mod atomic;
mod baseline;
mod cli;
#[cfg(test)]
mod damage;
mod diff;
mod encoding;
mod error;
mod experiment;
mod frames;
mod listing;
mod natural;
mod probe;
mod report;
mod stats;
mod sweep;
mod trace;
mod trial;
mod verdict;

fn main() -> std::process::ExitCode {
    cli::main().into()
}
