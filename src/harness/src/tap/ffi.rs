//! The declarations of the C++ shim. The structs mirror those in `cpp` field by field.

use std::ffi::{CStr, c_char, c_void};

use torch_sys::{C_tensor, CIValue};

/// Bytes that the other side lends for the length of one call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bytes {
    data: *const u8,
    size: usize,
}

impl Bytes {
    pub fn of(text: &str) -> Self {
        Self { data: text.as_ptr(), size: text.len() }
    }

    /// # Safety
    /// The lender must still hold the bytes, and keep them for `'a`.
    pub unsafe fn slice<'a>(self) -> &'a [u8] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: non-empty, so not null; alive by the caller's promise.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }

    /// # Safety
    /// The lender must still hold the bytes.
    pub unsafe fn text(self) -> String {
        // SAFETY: the caller's promise, and the slice is copied at once.
        String::from_utf8_lossy(unsafe { self.slice() }).into_owned()
    }
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "C++ constructs the variants")]
pub enum Kind {
    Default,
    Explicit,
    Stateless,
}

#[repr(C)]
pub struct State {
    pub slot: u64,
    pub seed: u64,
    pub engine: Bytes,
    pub gpu: i32,
    pub kind: Kind,
    pub fresh: bool,
}

#[repr(u8)]
pub enum Pick {
    Real,
    Any,
    EachValue,
    WholeDraw,
}

#[repr(C)]
pub struct Redraw {
    pub seed: u64,
    pub pick: Pick,
    pub percentile: u8,
}

#[repr(C)]
pub struct Hooks {
    pub seen: extern "C" fn(&State),
    pub seeded: extern "C" fn(&State, &State),
    pub drew: extern "C" fn(&State, &State, Bytes, u64, Bytes) -> Redraw,
    pub swapped: extern "C" fn(u64, u64),
    pub may_redraw: bool,
    pub wants_noise: bool,
}

#[repr(u8)]
#[allow(dead_code, reason = "C++ constructs the variants")]
pub enum Use {
    Input,
    Output,
}

#[repr(C)]
pub struct OpHooks {
    pub began: extern "C" fn(Bytes, i64) -> bool,
    pub operand: extern "C" fn(Use, Bytes, *mut C_tensor, Bytes),
    pub ended: extern "C" fn(),
    pub node: extern "C" fn(Bytes, i64),
}

#[repr(C)]
pub struct ScriptFrame {
    pub function: Bytes,
    pub file: Bytes,
    pub source: Bytes,
    pub first_line: u64,
    pub offset: u64,
    pub callee: Bytes,
}

/// Null, or the message of a C++ exception.
#[repr(transparent)]
#[must_use]
pub struct Status(*const c_char);

impl Status {
    /// Must be called before this thread's next call into the shim, which may reuse the message.
    pub fn check(self) -> Result<(), String> {
        if self.0.is_null() {
            return Ok(());
        }
        // SAFETY: only the shim makes a `Status`, from a thread-local string that it still holds.
        Err(unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }
}

pub enum Generator {}
pub enum Module {}

unsafe extern "C" {
    pub fn seedprobe_install(hooks: Hooks) -> Status;
    pub safe fn seedprobe_show_default(gpu: i32) -> Status;
    pub safe fn seedprobe_show_all() -> Status;
    pub safe fn seedprobe_seed_defaults(seed: u64) -> Status;
    pub safe fn seedprobe_libtorch_path() -> *const c_char;
    pub fn seedprobe_settings(
        on_gpu: bool,
        context: *mut c_void,
        visit: extern "C" fn(*mut c_void, Bytes, Bytes),
    ) -> Status;
    pub fn seedprobe_turn_on(flag: Bytes, warn_only: bool, reset: extern "C" fn(Bytes)) -> Status;

    pub fn seedprobe_watch_ops(hooks: OpHooks) -> Status;
    pub fn seedprobe_tensor_bytes(tensor: *const C_tensor) -> Bytes;
    pub fn seedprobe_script_modules(
        context: *mut c_void,
        visit: extern "C" fn(*mut c_void, Bytes),
    ) -> Status;

    pub safe fn seedprobe_generator_new(gpu: i32, made: &mut *mut Generator) -> Status;
    pub fn seedprobe_generator_free(generator: *mut Generator);
    pub fn seedprobe_generator_seed(generator: *const Generator, seed: u64) -> Status;
    pub fn seedprobe_generator_swap(generator: *mut Generator) -> Status;
    pub fn seedprobe_generator_value(generator: *const Generator) -> *mut CIValue;

    pub fn seedprobe_script_load(
        path: *const c_char,
        device: *const c_char,
        made: &mut *mut Module,
    ) -> Status;
    pub fn seedprobe_script_free(module: *mut Module);
    pub fn seedprobe_script_parameters(
        module: *const Module,
        context: *mut c_void,
        visit: extern "C" fn(*mut c_void, Bytes, Bytes, bool),
    ) -> Status;
    pub fn seedprobe_script_call(
        module: *mut Module,
        count: usize,
        names: *const Bytes,
        values: *const *mut CIValue,
        context: *mut c_void,
        visit: extern "C" fn(*mut c_void, *mut C_tensor),
    ) -> Status;
    pub fn seedprobe_script_stack_key(
        context: *mut c_void,
        visit: extern "C" fn(*mut c_void, usize),
    ) -> Status;
    pub fn seedprobe_script_stack(
        context: *mut c_void,
        visit: extern "C" fn(*mut c_void, &ScriptFrame),
    ) -> Status;
}
