//! Safe wrappers over the C++ shim. All of the crate's `unsafe` is in this module.

mod ffi;
mod generator;
mod hooks;
mod library;
mod ops;
mod script;
mod settings;

pub use ffi::Kind;
pub use generator::{RawGenerator, seed_defaults};
pub use hooks::{at_exit, finish, install, with_recorder};
pub use library::{libtorch_dir, load_cuda};
pub use ops::{locator, script_modules, watch_ops};
pub use script::{Module, Parameter, ScriptFrame, Value, script_stack, script_stack_key};
pub use settings::{Settings, settings, turn_on};

use tch::Device;

/// The shim's number for a device: a GPU's index, or -1 for the CPU.
fn gpu_index(device: Device) -> Result<i32, String> {
    match device {
        Device::Cpu => Ok(-1),
        Device::Cuda(index) if index <= i8::MAX as usize => Ok(index as i32),
        other => Err(format!("{other:?} is not supported; use the CPU or a CUDA device")),
    }
}
