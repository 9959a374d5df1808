//! Finds the programs that run renderers, and whether there is a GPU for them.

use std::env;
use std::path::{Path, PathBuf};

use crate::base::{Error, Result};

/// The program that `--harness` names: in `folder`, beside seedprobe, or on `PATH`.
pub fn find_harness(folder: &Path, harness: &Path) -> Result<PathBuf> {
    let in_folder = first_file([folder.join(harness)]);
    let found = in_folder.or_else(|| beside_or_on_path(harness).filter(|_| is_bare(harness)));
    let name = harness.display();
    let missing = format!("the harness {name} does not exist; build it, and give its path");
    found.ok_or(Error::Input(missing))
}

/// The Python that is named; or that of the active environment, of the nearest `.venv`, or on
/// `PATH`. Links are kept, since a virtual environment's Python is one.
pub fn find_python(folder: &Path, named: Option<&Path>) -> Result<PathBuf> {
    let found = match named {
        Some(name) if is_bare(name) && !folder.join(name).exists() => on_path(name),
        Some(path) => first_file([folder.join(path), folder.join(path).join("bin/python")]),
        None => {
            let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
            let near = folder.ancestors().map(|folder| folder.join(".venv"));
            let pythons = active.map(PathBuf::from).chain(near).map(|it| it.join("bin/python"));
            let named = || ["python", "python3"].into_iter().find_map(|it| on_path(Path::new(it)));
            first_file(pythons).or_else(named)
        }
    };
    let python = named.unwrap_or(Path::new("Python")).display();
    let missing = format!("cannot find {python}; give the renderer's Python with `--python`");
    found.ok_or(Error::Input(missing))
}

fn first_file(paths: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    paths.into_iter().find(|path| path.is_file())
}

fn is_bare(name: &Path) -> bool {
    name.parent().is_some_and(|parent| parent.as_os_str().is_empty())
}

pub fn beside_or_on_path(name: &Path) -> Option<PathBuf> {
    first_file(env::current_exe().map(|own| own.with_file_name(name))).or_else(|| on_path(name))
}

pub fn on_path(name: &Path) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    first_file(env::split_paths(&path).flat_map(|folder| std::path::absolute(folder.join(name))))
}

/// Whether NVIDIA's driver offers a GPU, natively or under WSL. A recorder asks torch instead.
pub fn has_gpu() -> bool {
    let is_hidden = env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|it| it.is_empty() || it == "-1");
    !is_hidden && ["/dev/nvidiactl", "/dev/dxg"].iter().any(|device| Path::new(device).exists())
}
