//! The settings of libtorch that decide which kernels run.

use std::collections::BTreeMap;
use std::ffi::c_void;

use super::ffi::{self, Bytes};

pub type Settings = BTreeMap<String, String>;

pub fn settings(on_gpu: bool) -> Result<Settings, String> {
    extern "C" fn add(context: *mut c_void, name: Bytes, value: Bytes) {
        // SAFETY: the context is the map below, and the shim holds both texts during this call.
        unsafe { (*context.cast::<Settings>()).insert(name.text(), value.text()) };
    }
    let mut found = Settings::new();
    // SAFETY: the map outlives the call, and only `add` uses it meanwhile.
    unsafe { ffi::seedprobe_settings(on_gpu, (&raw mut found).cast(), add) }.check()?;
    Ok(found)
}
