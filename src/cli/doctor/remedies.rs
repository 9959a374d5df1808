//! The commands that install or mend what `doctor` finds missing.

use std::path::Path;

use crate::base::{shell_option, shell_path};
use crate::target::{has_gpu, on_path};

pub const OTHER_PYTHON: &str = "seedprobe doctor --python /path/to/bin/python";

/// Installs a package with this system's package manager.
pub fn package(name: &str) -> String {
    let managers = [
        ("apt-get", "sudo apt-get install"),
        ("dnf", "sudo dnf install"),
        ("pacman", "sudo pacman -S"),
        ("zypper", "sudo zypper install"),
    ];
    let found = managers.into_iter().find(|manager| on_path(Path::new(manager.0)).is_some());
    format!("{} {name}", found.map_or("conda install -c conda-forge", |manager| manager.1))
}

/// Shows why torch cannot be imported.
pub fn import_torch(python: &Path) -> String {
    format!("{} -c 'import torch'", shell_path(python))
}

/// Builds the harness for a Python's torch.
pub fn harness(python: Option<&Path>) -> String {
    let python = python.unwrap_or(Path::new("/path/to/bin/python"));
    format!("seedprobe doctor --build-harness {}", shell_option("--python", python))
}

/// Finds out why CUDA is not used.
pub fn cuda(python: Option<&Path>) -> String {
    match python.map(shell_path) {
        _ if !has_gpu() && std::env::var_os("CUDA_VISIBLE_DEVICES").is_some() => {
            "unset CUDA_VISIBLE_DEVICES".to_owned()
        }
        Some(python) if has_gpu() => {
            format!("{python} -m torch.utils.collect_env    # does its CUDA fit the driver?")
        }
        _ => "nvidia-smi    # lists the GPUs, once NVIDIA's driver is installed".to_owned(),
    }
}
