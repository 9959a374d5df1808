//! seedprobe proves whether a renderer is deterministic or ignores its seed.
//!
//! `docs/contributing/architecture.md` says how the modules fit together.

#![deny(unsafe_code)]

mod base;
mod cli;
mod exec;
mod experiment;
mod facts;
mod frames;
mod judge;
mod patch;
mod protocol;
mod report;
mod stats;
mod target;
mod trace;
mod trial;

fn main() -> std::process::ExitCode {
    cli::main().code().into()
}

#[cfg(test)]
#[path = "../tests/unit/damage.rs"]
mod damage;
