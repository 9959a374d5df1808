//! The renderer under test, and the program that runs it.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use super::settings::{Device, TargetSettings};
use crate::error::{Error, OnFile, Result};
use crate::report::shown_path;

const WORKER: &str = "seedprobe-tch";

#[derive(Debug)]
pub struct Target {
    /// The harness's worker, or the user's own renderer.
    pub program: PathBuf,
    /// The TorchScript model that the worker loads.
    pub model: Option<PathBuf>,
    pub args: BTreeMap<String, String>,
    pub device: Option<Device>,
    /// Where the program runs.
    pub folder: PathBuf,
    /// Render the harness's built-in test in place of anything of the user's.
    pub self_test: bool,
}

impl Target {
    /// Relative paths start from `folder`.
    pub fn resolve(folder: PathBuf, model: Option<&Path>, how: TargetSettings) -> Result<Self> {
        let (program, model) = match (model, &how.harness) {
            (Some(model), None) => {
                let model = existing_model(&folder.join(model))?;
                (find_worker()?, Some(model))
            }
            (None, Some(harness)) => (existing_harness(&folder, harness)?, None),
            (Some(_), Some(_)) => {
                return Err(Error::Input("give a model or a harness, not both".into()));
            }
            (None, None) => {
                return Err(Error::Input("nothing to probe; give a model or a harness".into()));
            }
        };
        let args = how.args.into_iter().collect();
        Ok(Self { program, model, args, device: how.device, folder, self_test: false })
    }

    pub fn name(&self) -> String {
        shown_path(self.model.as_ref().unwrap_or(&self.program))
    }
}

fn existing_model(path: &Path) -> Result<PathBuf> {
    let refuse = |cause| Err(Error::Input(format!("{} {cause}", shown_path(path))));
    if path.try_exists().is_ok_and(|exists| !exists) {
        return refuse(
            "does not exist; give a TorchScript model, a probe file or a folder of them",
        );
    }
    if path.is_dir() {
        return refuse("is a folder; give one model or one probe file");
    }
    if !path.is_file() {
        return refuse("is not a file that can be read for each render; save the model to one");
    }
    std::fs::File::open(path).on_file("read", path)?;
    path.canonicalize().on_file("read", path)
}

fn existing_harness(folder: &Path, harness: &Path) -> Result<PathBuf> {
    let beside_probe = Some(folder.join(harness)).filter(|path| path.is_file());
    let is_bare_name = harness.parent().is_some_and(|parent| parent.as_os_str().is_empty());
    beside_probe.or_else(|| find_program(harness).filter(|_| is_bare_name)).ok_or_else(|| {
        let harness = harness.display();
        Error::Input(format!("the harness {harness} does not exist; build it, and give its path"))
    })
}

pub fn find_worker() -> Result<PathBuf> {
    find_program(Path::new(WORKER)).ok_or_else(|| {
        Error::Input(format!(
            "TorchScript models run in {WORKER}, which is neither beside seedprobe nor on PATH; \
             build it with `make build` in seedprobe's source, and copy it to either place"
        ))
    })
}

/// Looks beside this program, then on `PATH`.
fn find_program(name: &Path) -> Option<PathBuf> {
    let beside = env::current_exe().ok().and_then(|own| Some(own.parent()?.to_owned()));
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = beside.into_iter().chain(env::split_paths(&path));
    folders.find_map(|it| std::path::absolute(it.join(name)).ok().filter(|path| path.is_file()))
}
