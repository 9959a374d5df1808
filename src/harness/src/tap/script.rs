//! A loaded TorchScript module, the values that it takes, and the interpreter's stack.

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tch::{Device, Tensor};
use torch_sys::{C_tensor, CIValue};

use super::{RawGenerator, ffi, gpu_index};
use crate::device;

pub struct Module(*mut ffi::Module);

pub struct Parameter {
    pub name: String,
    /// As TorchScript writes it, such as `Optional[int]`.
    pub annotation: String,
    pub has_default: bool,
}

/// One level of the TorchScript stack: an offset into the text of a function.
pub struct ScriptFrame {
    pub function: String,
    pub file: String,
    pub source: String,
    pub first_line: u32,
    pub offset: usize,
    pub callee: String,
}

/// An argument for `forward`.
pub struct Value(*mut CIValue);

// SAFETY, for each constructor: torch-sys copies what it is given into a new `IValue`.
#[allow(clippy::undocumented_unsafe_blocks)]
impl Value {
    pub fn int(value: i64) -> Self {
        Self(unsafe { torch_sys::ati_int(value) })
    }

    pub fn float(value: f64) -> Self {
        Self(unsafe { torch_sys::ati_double(value) })
    }

    pub fn bool(value: bool) -> Self {
        Self(unsafe { torch_sys::ati_bool(value.into()) })
    }

    pub fn text(value: &str) -> Option<Self> {
        let value = CString::new(value).ok()?;
        Some(Self(unsafe { torch_sys::ati_string(value.as_ptr()) }))
    }

    pub fn ints(values: &[i64]) -> Option<Self> {
        let count = values.len().try_into().ok()?;
        Some(Self(unsafe { torch_sys::ati_int_list(values.as_ptr(), count) }))
    }

    pub fn floats(values: &[f64]) -> Option<Self> {
        let count = values.len().try_into().ok()?;
        Some(Self(unsafe { torch_sys::ati_double_list(values.as_ptr(), count) }))
    }

    pub fn tuple(items: &[Self]) -> Option<Self> {
        let items: Vec<_> = items.iter().map(|item| item.0).collect();
        let count = items.len().try_into().ok()?;
        Some(Self(unsafe { torch_sys::ati_tuple(items.as_ptr(), count) }))
    }

    pub fn tensor(mut value: Tensor) -> Self {
        Self(unsafe { torch_sys::ati_tensor(value.as_mut_ptr()) })
    }

    pub fn device(value: Device) -> Result<Self, String> {
        let index = gpu_index(value)?;
        Ok(Self(unsafe { torch_sys::ati_device(index) }))
    }

    pub fn generator(value: &RawGenerator) -> Self {
        Self(unsafe { ffi::seedprobe_generator_value(value.0) })
    }

    pub fn none() -> Self {
        Self(unsafe { torch_sys::ati_none() })
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        // SAFETY: each constructor makes a new `IValue`, which is freed only here.
        unsafe { torch_sys::ati_free(self.0) }
    }
}

/// Runs a shim function that visits items, with a `Vec<T>` as the context for [`push`].
fn collect<T>(call: impl FnOnce(*mut c_void) -> ffi::Status) -> Result<Vec<T>, String> {
    let mut items = Vec::new();
    call((&raw mut items).cast()).check()?;
    Ok(items)
}

/// # Safety
/// `context` must come from a running `collect::<T>`.
unsafe fn push<T>(context: *mut c_void, item: T) {
    // SAFETY: `collect` does not touch its vector until the shim returns.
    unsafe { (*context.cast::<Vec<T>>()).push(item) }
}

impl Module {
    pub fn load(path: &Path, device: Device) -> Result<Self, String> {
        let c_text = |bytes: &[u8]| CString::new(bytes).map_err(|error| error.to_string());
        let path = c_text(path.as_os_str().as_bytes())?;
        let device = c_text(device::name(device).as_bytes())?;
        let mut made = std::ptr::null_mut();
        // SAFETY: both strings outlive the call.
        unsafe { ffi::seedprobe_script_load(path.as_ptr(), device.as_ptr(), &mut made) }.check()?;
        Ok(Self(made))
    }

    /// The parameters of `forward`, without `self`.
    pub fn parameters(&self) -> Result<Vec<Parameter>, String> {
        extern "C" fn visit(to: *mut c_void, name: ffi::Bytes, of: ffi::Bytes, has_default: bool) {
            // SAFETY: called within the `collect` below, with bytes lent for this call.
            unsafe { push(to, Parameter { name: name.text(), annotation: of.text(), has_default }) }
        }
        // SAFETY: the module is valid until `drop`.
        collect(|to| unsafe { ffi::seedprobe_script_parameters(self.0, to, visit) })
    }

    /// Calls `forward` and returns the tensors in its result, however they are nested.
    pub fn call(&mut self, arguments: &[(&str, Value)]) -> Result<Vec<Tensor>, String> {
        extern "C" fn visit(to: *mut c_void, tensor: *mut C_tensor) {
            // SAFETY: called within the `collect` below, with a new tensor that is ours to free.
            unsafe { push(to, Tensor::from_ptr(tensor)) }
        }
        let (names, values): (Vec<_>, Vec<_>) =
            arguments.iter().map(|(name, value)| (ffi::Bytes::of(name), value.0)).unzip();
        // SAFETY: both arrays hold `names.len()` items, which borrow from `arguments`.
        collect(|to| unsafe {
            ffi::seedprobe_script_call(
                self.0,
                names.len(),
                names.as_ptr(),
                values.as_ptr(),
                to,
                visit,
            )
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: made by `seedprobe_script_load`, and freed only here.
        unsafe { ffi::seedprobe_script_free(self.0) }
    }
}

/// Numbers that identify this thread's TorchScript stack within the process.
pub fn script_stack_key() -> Vec<usize> {
    extern "C" fn visit(to: *mut c_void, part: usize) {
        // SAFETY: called within the `collect` below.
        unsafe { push(to, part) }
    }
    // SAFETY: `visit` pushes the type that is collected.
    collect(|to| unsafe { ffi::seedprobe_script_stack_key(to, visit) }).unwrap_or_default()
}

/// This thread's TorchScript stack from the inside out; empty outside the interpreter.
pub fn script_stack() -> Vec<ScriptFrame> {
    extern "C" fn visit(to: *mut c_void, frame: &ffi::ScriptFrame) {
        // SAFETY: called within the `collect` below, with bytes lent for this call.
        unsafe {
            let frame = ScriptFrame {
                function: frame.function.text(),
                file: frame.file.text(),
                source: frame.source.text(),
                first_line: frame.first_line as u32,
                offset: frame.offset as usize,
                callee: frame.callee.text(),
            };
            push(to, frame);
        }
    }
    // SAFETY: `visit` pushes the type that is collected.
    collect(|to| unsafe { ffi::seedprobe_script_stack(to, visit) }).unwrap_or_default()
}
