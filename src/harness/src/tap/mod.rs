//! Safe wrappers over the C++ shim. All of the crate's `unsafe` is in this module.

pub mod ffi;
mod hooks;
mod script;

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use tch::Device;

use self::ffi::Bytes;
pub use self::ffi::{GeneratorKind, Parameter, ScriptFrame};
pub use self::hooks::SeenGenerators;
pub use self::script::{Held, Module, Value, script_modules, script_stack, script_stack_key};

/// Shows the default generators of the CPU and of `device` to the active session.
///
/// The first call in a process installs the tap, which stays and is idle between sessions. That
/// replaces the CPU's default generator, so it must precede any use of torch that could hold it.
pub fn watch_draws(device: Device) -> Result<(), String> {
    static INSTALLED: OnceLock<Result<(), String>> = OnceLock::new();
    // SAFETY: this runs once, at the start of a session, when no other thread uses torch.
    INSTALLED.get_or_init(|| unsafe { ffi::seedprobe_install_tap() }.check()).clone()?;
    let show = |device| ffi::seedprobe_show_default(gpu_index(device)?).check();
    show(Device::Cpu).and_then(|()| show(device))
}

/// Each setting that decides which kernels run, by its name in the `environment` event.
pub fn settings(on_gpu: bool) -> Result<BTreeMap<String, String>, String> {
    let pair = |[name, value]: &[Bytes; 2]| (name.text(), value.text());
    ffi::collect(pair, |visit| ffi::seedprobe_settings(on_gpu, visit)).map(BTreeMap::from_iter)
}

/// Runs `action` when the process exits. Only the first call counts, and nothing is dropped.
pub fn at_exit(action: impl Fn() + Send + Sync + 'static) {
    static ACTION: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();
    extern "C" fn run() {
        ACTION.wait()();
    }
    if ACTION.set(Box::new(action)).is_ok() {
        // SAFETY: registered after libtorch's generators are made, it runs before they are freed.
        unsafe { nix::libc::atexit(run) };
    }
}

/// The shim's number for a device: a GPU's index, or -1 for the CPU.
pub fn gpu_index(device: Device) -> Result<i32, String> {
    match device {
        Device::Cpu => Ok(-1),
        Device::Cuda(index) if index <= i8::MAX as usize => Ok(index as i32),
        other => Err(format!("{other:?} is not supported; use the CPU or a CUDA device")),
    }
}

/// The folder of the libtorch that this process loaded.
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
