//! The settings of libtorch that decide which kernels run.

use std::collections::BTreeMap;
use std::ffi::c_void;

use super::ffi::{self, Bytes};

pub type Settings = BTreeMap<String, String>;

/// `flag` is one of seedprobe's names. From then on, tch cannot set it back.
pub fn turn_on(flag: &str, warn_only: bool) -> Result<(), String> {
    extern "C" fn reset(flag: Bytes) {
        // SAFETY: the shim passes a literal.
        super::with_recorder(|recorder| recorder.reset(&unsafe { flag.text() }));
    }
    // SAFETY: the name outlives the call, and `reset` lives forever.
    unsafe { ffi::seedprobe_turn_on(Bytes::of(flag), warn_only, reset) }.check()
}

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
