//! Which of the files that a process has mapped are tapped.

use std::path::{Path, PathBuf};

use crate::base::base_name;

/// The beginnings of the names of the languages' own libraries, which draw only for their callers.
const RUNTIMES: &str = "ld- libc. libc- libm. libm- libpthread libdl librt libgcc libstdc++ libc++ libgomp \
    libomp libstd-";
/// The same for libraries of TLS and cryptography, for GPUs' drivers, and for Python.
const UNTOUCHED: &str = "libssl libcrypt libgnutls libnettle libhogweed libgcrypt libnss libfreebl \
    libsoftokn libmbed libwolfssl libsodium libcurl libssh libkrb5 libk5crypto libgssapi libtasn1 \
    libp11-kit libcuda libnv libcublas libcudnn libcufft libcusolver libcusparse libcurand libcupti \
    libcufile libnccl libamdhip libvulkan libpython";
/// The same for libtorch, whose generators a recorder in its process watches.
const TORCH: &str = "libtorch libc10 libshm";

#[derive(Clone)]
pub enum Scope {
    /// All of a native program.
    Program,
    /// All of a renderer in the harness but libtorch.
    BesideHarness,
    /// The libraries of a Python that its agent has asked for.
    Extensions(Vec<Extension>),
}

#[derive(Clone)]
pub struct Extension {
    /// What `--trust` calls it.
    pub package: String,
    /// Its path, or the beginning of its name if the system is to find it.
    pub file: PathBuf,
}

/// How a file that a process has mapped is treated.
#[derive(Clone, Copy, PartialEq)]
pub enum Treatment {
    /// Its generators are watched.
    Tapped,
    /// Only the functions that it offers for drawing are.
    Runtime,
    /// Nothing that it does or asks for is recorded or changed.
    Untouched,
}

impl Scope {
    pub fn treatment_of(&self, path: &Path) -> Treatment {
        let name = base_name(path);
        let is_among = |list: &str| list.split_whitespace().any(|start| name.starts_with(start));
        let is_wanted = match self {
            // A program that embeds Python has the agent in it, which watches Python's modules.
            Self::Program => !name.contains(".cpython-"),
            Self::BesideHarness => !is_among(TORCH),
            Self::Extensions(_) => !is_among(TORCH) && self.package_of(path).is_some(),
        };
        if is_among(RUNTIMES) {
            Treatment::Runtime
        } else if is_wanted && !is_among(UNTOUCHED) {
            Treatment::Tapped
        } else {
            Treatment::Untouched
        }
    }

    /// The package that a file is the extension of, or a library beside that.
    pub fn package_of(&self, path: &Path) -> Option<&str> {
        let Self::Extensions(extensions) = self else { return None };
        let name = base_name(path);
        let has_it = |Extension { file, .. }: &&Extension| match file.is_absolute() {
            true => {
                file == path
                    || (file.parent() == path.parent()
                        && name.starts_with("lib")
                        && !path.starts_with("/usr/lib"))
            }
            false => name.starts_with(&*file.to_string_lossy()),
        };
        extensions.iter().find(has_it).map(|extension| &*extension.package)
    }
}
