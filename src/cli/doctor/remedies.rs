//! The commands that install or mend what `doctor` finds missing.

use std::path::Path;

use crate::target::{has_gpu, on_path};

pub const OTHER_PYTHON: &str = "seedprobe doctor --python /path/to/bin/python";

/// Each release of tch binds one of torch. The last is the one in `Cargo.lock`.
const TCH_FOR_TORCH: [(&str, &str); 3] =
    [("2.11.0", "0.24.0"), ("2.13.0", "0.26.0"), ("2.15.0", "0.27.0")];

const INSTALL_HARNESS: &str = "cargo install --locked --path src/harness";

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
    format!("{} -c 'import torch'", quoted(python))
}

/// Builds the harness: against a Python's torch if a tch binds it, and otherwise against its own.
pub fn harness(torch: Option<(&Path, &str)>) -> String {
    let bound = torch.and_then(|(python, version)| {
        let release = version.split('+').next()?;
        Some((python, TCH_FOR_TORCH.iter().position(|pair| pair.0 == release)?))
    });
    let Some((python, place)) = bound else {
        return format!("make venv\n{INSTALL_HARNESS}");
    };
    let folder = format!("$({} -c 'import torch; print(torch.__path__[0])')", quoted(python));
    let install = format!("LIBTORCH=\"{folder}\" {INSTALL_HARNESS}");
    if place + 1 == TCH_FOR_TORCH.len() {
        return install;
    }
    let pin = |name| format!("cargo update {name} --precise {}", TCH_FOR_TORCH[place].1);
    format!("{} && {}\n{install}", pin("tch"), pin("torch-sys"))
}

/// Finds out why CUDA is not used.
pub fn cuda(python: Option<&Path>) -> String {
    match python.map(quoted) {
        _ if !has_gpu() && std::env::var_os("CUDA_VISIBLE_DEVICES").is_some() => {
            "unset CUDA_VISIBLE_DEVICES".to_owned()
        }
        Some(python) if has_gpu() => {
            format!("{python} -m torch.utils.collect_env    # does its CUDA fit the driver?")
        }
        _ => "nvidia-smi    # lists the GPUs, once NVIDIA's driver is installed".to_owned(),
    }
}

fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}

#[cfg(test)]
#[path = "../../../tests/unit/cli/doctor/remedies.rs"]
mod tests;
