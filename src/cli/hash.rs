//! `seedprobe hash`: a hash for each frame.

use std::path::PathBuf;

use clap::Args;

use super::{output, progress};
use crate::base::{Exit, Result};
use crate::frames::{Input, Listing};

#[derive(Args)]
pub struct Arguments {
    /// Pictures, video or tensors: a file, a folder or a glob
    #[arg(required = true)]
    path: Vec<PathBuf>,

    /// Print one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let listing = progress::count_frames(|tick| {
        Listing::of(&Input::open(&arguments.path)?, |item| {
            tick();
            item.hash().map(|(form, hash)| (form, hash, ()))
        })
    });
    output::listing(arguments.json, listing.map(|it| it.0), Listing::to_string)?;
    Ok(Exit::Passed)
}
