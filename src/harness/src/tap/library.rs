//! The libtorch that this process loaded, and its CUDA half.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use super::ffi;

pub fn libtorch_dir() -> Option<&'static Path> {
    let path = ffi::seedprobe_libtorch_path();
    if path.is_null() {
        return None;
    }
    // SAFETY: the loader owns this string for as long as libtorch is loaded, which is forever.
    let path = unsafe { CStr::from_ptr(path) };
    Path::new(OsStr::from_bytes(path.to_bytes())).parent()
}

/// Loads `libtorch_cuda.so`, or says why not. The linker drops it, since no symbol of it is named.
/// libtorch decides once whether it has CUDA, so this must precede the first question about it.
pub fn load_cuda() -> Result<(), &'static str> {
    static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
    let loaded = LOADED.get_or_init(|| {
        let path = libtorch_dir().map(|dir| dir.join("libtorch_cuda.so"));
        let path = path.filter(|path| path.exists()).ok_or("this libtorch has no CUDA support")?;
        // SAFETY: its initialisers only register kernels with the libtorch that it was shipped
        // beside, and the static keeps it from being unloaded.
        unsafe { Library::open(Some(&path), RTLD_LAZY | RTLD_GLOBAL) }.map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            format!("libtorch_cuda.so does not load: {cause}")
        })
    });
    loaded.as_ref().map(drop).map_err(String::as_str)
}
