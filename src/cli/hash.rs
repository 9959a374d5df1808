//! `seedprobe hash`: a hash for each frame.

use std::path::PathBuf;

use clap::Args;

use super::{output, progress};
use crate::base::{Exit, Result};
use crate::frames::{Axes, Input, Listing};

#[derive(Args)]
pub struct Arguments {
    /// Pictures, video, sound or tensors: a file, a folder or a glob
    #[arg(required = true)]
    path: Vec<PathBuf>,

    /// What the axes of a tensor mean, such as NCHW or CTHW [default: by their sizes]
    #[arg(long, value_name = "AXES")]
    layout: Option<Axes>,

    /// Print one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let listing = progress::count_frames(|tick| {
        let mut input = Input::open(&arguments.path)?;
        input.axes.clone_from(&arguments.layout);
        Listing::of(&input, |item| {
            tick();
            item.hash().map(|(form, hash)| (form, hash, ()))
        })
    });
    output::listing(arguments.json, listing.map(|it| it.0), Listing::to_string)?;
    Ok(Exit::Passed)
}
