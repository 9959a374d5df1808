//! TorchScript's values, a loaded module, and the interpreter's stack.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tch::{Device, IValue, Tensor};
use torch_sys as sys;

use super::ffi::{self, Argument, Attribute, Bytes, Parameter, ScriptFrame, Status, collect};
use super::gpu_index;
use crate::device;
use crate::protocol::{Holder, Id, digest};

/// An owned `c10::IValue`. Unlike tch's, it can be a generator.
#[repr(transparent)]
pub struct Value(*mut sys::CIValue);

// SAFETY: it is tied to no thread, and the shim takes a generator's mutex before it uses one.
unsafe impl Send for Value {}
// SAFETY: as above.
unsafe impl Sync for Value {}

impl Value {
    /// Converts one of tch's values, which tch does only for itself.
    pub fn of(value: impl Into<IValue>) -> Result<Self, String> {
        const UNFIT: &str = "TorchScript cannot hold this value";
        let count = |length: usize| i32::try_from(length).or(Err(UNFIT));
        // SAFETY: torch-sys copies what it is given, and each count is that of its array.
        Ok(Self(unsafe {
            match value.into() {
                IValue::None => sys::ati_none(),
                IValue::Int(it) => sys::ati_int(it),
                IValue::Double(it) => sys::ati_double(it),
                IValue::Bool(it) => sys::ati_bool(it.into()),
                IValue::String(it) => sys::ati_string(CString::new(it).or(Err(UNFIT))?.as_ptr()),
                IValue::IntList(it) => sys::ati_int_list(it.as_ptr(), count(it.len())?),
                IValue::DoubleList(it) => sys::ati_double_list(it.as_ptr(), count(it.len())?),
                IValue::Tensor(mut it) => sys::ati_tensor(it.as_mut_ptr()),
                IValue::Device(it) => sys::ati_device(gpu_index(it)?),
                IValue::Tuple(items) => {
                    let items = items.into_iter().map(Self::of).collect::<Result<Vec<_>, _>>()?;
                    sys::ati_tuple(items.as_ptr().cast(), count(items.len())?)
                }
                _ => return Err(UNFIT.into()),
            }
        }))
    }

    /// The value that a function of the shim fills in.
    pub fn made_by(make: impl FnOnce(&mut Self) -> Status) -> Result<Self, String> {
        let mut made = Self::of(IValue::None)?;
        make(&mut made).check().map(|()| made)
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        // SAFETY: it was made with `new` and handed over, and is freed only here.
        unsafe { sys::ati_free(self.0) }
    }
}

/// A value that a model holds from one call to the next.
#[derive(PartialEq)]
pub struct Held {
    pub name: String,
    pub holder: Holder,
    pub digest: Id,
}

/// A loaded TorchScript module.
pub struct Module(Value);

impl Module {
    pub fn load(path: &Path, device: Device) -> Result<Self, String> {
        let device = device::name(device);
        let (path, device) = (Bytes::of(path.as_os_str().as_bytes()), Bytes::of(&device));
        Value::made_by(|it| ffi::seedprobe_script_load(path, device, it)).map(Self)
    }

    /// The parameters of `forward`, without `self`.
    pub fn parameters(&self) -> Result<Vec<Parameter>, String> {
        let owned = |it: &Parameter<Bytes>| Parameter {
            name: it.name.text(),
            annotation: it.annotation.text(),
            has_default: it.has_default,
        };
        collect(owned, |visit| ffi::seedprobe_script_parameters(&self.0, visit))
    }

    /// Each value that it or a module within it holds.
    pub fn attributes(&self) -> Result<Vec<Held>, String> {
        let owned = |it: &Attribute| {
            let holder = match &*it.holder {
                b"parameter" => Holder::Parameter,
                b"buffer" => Holder::Buffer,
                _ => Holder::Attribute,
            };
            Held { name: it.name.text(), holder, digest: digest(&[&it.sample]) }
        };
        collect(owned, |visit| ffi::seedprobe_script_attributes(&self.0, visit))
    }

    /// Calls `forward` and returns the tensors in its result, however they are nested.
    pub fn call(&mut self, arguments: &[(&str, Value)]) -> Result<Vec<Tensor>, String> {
        // SAFETY: each visited tensor is a new one, which is ours to free.
        let owned = |&tensor: &_| unsafe { Tensor::from_ptr(tensor) };
        let all = Vec::from_iter(arguments.iter().map(|it| Argument(Bytes::of(it.0), &it.1)));
        // SAFETY: the count is that of the array.
        collect(owned, |visit| unsafe {
            ffi::seedprobe_script_call(&mut self.0, all.as_ptr(), all.len(), visit)
        })
    }
}

/// Numbers that identify this thread's TorchScript stack within the process.
pub fn script_stack_key() -> Vec<usize> {
    collect(|&part| part, |visit| ffi::seedprobe_script_stack_key(visit)).unwrap_or_default()
}

/// This thread's TorchScript stack from the inside out; empty outside the interpreter.
pub fn script_stack() -> Vec<ScriptFrame> {
    let owned = |frame: &ScriptFrame<Bytes>| ScriptFrame {
        function: frame.function.text(),
        file: frame.file.text(),
        source: frame.source.text(),
        first_line: frame.first_line,
        offset: frame.offset,
        callee: frame.callee.text(),
    };
    collect(owned, |visit| ffi::seedprobe_script_stack(visit)).unwrap_or_default()
}

/// The TorchScript modules that this thread is in, outermost first, each as `name(Class)::method`.
pub fn script_modules() -> Vec<String> {
    collect(Bytes::text, |visit| ffi::seedprobe_script_modules(visit)).unwrap_or_default()
}
