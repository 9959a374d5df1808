//! Connects the shim's view of every op to the locator.

use std::ffi::c_void;
use std::sync::OnceLock;

use tch::Tensor;
use torch_sys::C_tensor;

use super::ffi::{self, Bytes, Use};
use crate::locator::{Locator, Operand};

static LOCATOR: OnceLock<Locator> = OnceLock::new();

pub fn watch_ops(locator: Locator) -> Result<(), String> {
    LOCATOR.set(locator).map_err(|_| "ops are already watched")?;
    // SAFETY: this is the first call, and the hooks are functions that live forever.
    unsafe { ffi::seedprobe_watch_ops(ffi::OpHooks { began, operand, ended, node }) }.check()
}

pub fn locator() -> Option<&'static Locator> {
    LOCATOR.get()
}

/// From the outside in, each as `name(Class)::method`.
pub fn script_modules() -> Vec<String> {
    extern "C" fn add(context: *mut c_void, module: Bytes) {
        // SAFETY: the context is the list below, and the shim holds the text during this call.
        unsafe { (*context.cast::<Vec<String>>()).push(module.text()) };
    }
    let mut modules: Vec<String> = Vec::new();
    // SAFETY: the list outlives the call, and only `add` uses it meanwhile.
    let status = unsafe { ffi::seedprobe_script_modules((&raw mut modules).cast(), add) };
    status.check().map(|()| modules).unwrap_or_default()
}

extern "C" fn began(name: Bytes, sequence: i64) -> bool {
    // SAFETY: the shim holds the name during this call.
    let name = unsafe { name.text() };
    locator().is_some_and(|it| it.began(name.trim_start_matches("aten::"), sequence))
}

extern "C" fn operand(usage: Use, argument: Bytes, tensor: *mut C_tensor, text: Bytes) {
    // SAFETY: the shim holds both texts during this call. It hands over the tensor, which is dense
    // and on the CPU, and which keeps its bytes alive for as long as `operand` lasts.
    let (argument, operand) = unsafe {
        let operand = match tensor.is_null() {
            true => Operand { bytes: text.slice(), tensor: None },
            false => Operand {
                bytes: ffi::seedprobe_tensor_bytes(tensor).slice(),
                tensor: Some(Tensor::from_ptr(tensor)),
            },
        };
        (argument.text(), operand)
    };
    match (locator(), usage) {
        (Some(locator), Use::Input) => locator.input(&argument, &operand),
        (Some(locator), Use::Output) => locator.output(operand),
        (None, _) => {}
    }
}

extern "C" fn ended() {
    locator().into_iter().for_each(Locator::ended);
}

extern "C" fn node(name: Bytes, sequence: i64) {
    // SAFETY: the shim holds the name during this call.
    let name = unsafe { name.text() };
    Locator::enter_node((!name.is_empty()).then_some((name, sequence)));
}
