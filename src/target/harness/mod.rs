//! Finds the harness's own program, which runs TorchScript models, or builds it for the user's torch.

mod cached_build;
mod torch;

use std::path::{Path, PathBuf};

use self::cached_build::Build;
use self::torch::Torch;
use super::lookup::{beside_or_on_path, find_python};
use crate::base::{Error, Result};

const WORKER: &str = "seedprobe-tch";

/// The harness, if there is one already. A Python that is `named` gets only the one for its torch.
pub fn existing_harness(folder: &Path, named: Option<&Path>) -> Option<PathBuf> {
    installed(named).or_else(|| build_for(folder, named).ok()?.finished())
}

/// The harness, which is built first if need be.
pub fn provide_harness(folder: &Path, named: Option<&Path>) -> Result<PathBuf> {
    let built = || build_for(folder, named)?.run();
    installed(named).map_or_else(built, Ok).map_err(|cause| {
        Error::Input(format!(
            "TorchScript models run in {WORKER}, which is neither beside seedprobe nor on PATH, and \
             cannot be built: {cause}\nWithout it, `--call FILE.py:FUNCTION` can probe a function that \
             calls the model, and `seedprobe doctor` says what else works"
        ))
    })
}

fn installed(named: Option<&Path>) -> Option<PathBuf> {
    beside_or_on_path(Path::new(WORKER)).filter(|_| named.is_none())
}

fn build_for(folder: &Path, named: Option<&Path>) -> Result<Build> {
    Build::new(Torch::of(&find_python(folder, named)?)?)
}
