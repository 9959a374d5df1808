//! Finds the programs that run renderers.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

const WORKER: &str = "seedprobe-tch";

pub fn find_worker() -> Result<PathBuf> {
    beside_or_on_path(Path::new(WORKER)).ok_or_else(|| {
        Error::Input(format!(
            "TorchScript models run in {WORKER}, which is neither beside seedprobe nor on PATH; \
             `seedprobe doctor` gives the command that installs it"
        ))
    })
}

pub fn find_harness(folder: &Path, harness: &Path) -> Result<PathBuf> {
    let beside_probe = Some(folder.join(harness)).filter(|path| path.is_file());
    beside_probe.or_else(|| beside_or_on_path(harness).filter(|_| is_bare(harness))).ok_or_else(
        || {
            let harness = harness.display();
            Error::Input(format!(
                "the harness {harness} does not exist; build it, and give its path"
            ))
        },
    )
}

/// The one that is named; or that of the active environment, of the nearest `.venv`, or on `PATH`.
/// Links are kept, since a virtual environment's Python is one.
pub fn find_python(folder: &Path, named: Option<&Path>) -> Result<PathBuf> {
    let found = match named {
        Some(name) if is_bare(name) && !folder.join(name).exists() => on_path(name),
        Some(path) => [folder.join(path), folder.join(path).join("bin/python")]
            .into_iter()
            .find(|it| it.is_file()),
        None => {
            let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
            let near = folder.ancestors().map(|folder| folder.join(".venv"));
            let mut pythons = active.map(PathBuf::from).chain(near).map(|it| it.join("bin/python"));
            let named = || ["python", "python3"].into_iter().find_map(|it| on_path(Path::new(it)));
            pythons.find(|python| python.is_file()).or_else(named)
        }
    };
    found.ok_or_else(|| {
        let python = named.unwrap_or(Path::new("Python")).display();
        Error::Input(format!("cannot find {python}; give the renderer's Python with `--python`"))
    })
}

fn is_bare(name: &Path) -> bool {
    name.parent().is_some_and(|parent| parent.as_os_str().is_empty())
}

fn beside_or_on_path(name: &Path) -> Option<PathBuf> {
    let beside = env::current_exe().ok().map(|own| own.with_file_name(name));
    beside.filter(|path| path.is_file()).or_else(|| on_path(name))
}

pub fn on_path(name: &Path) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut places =
        env::split_paths(&path).filter_map(|it| std::path::absolute(it.join(name)).ok());
    places.find(|path| path.is_file())
}
