//! The declarations of the C++ shim. The structs mirror those in `cpp` field by field.

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;

use torch_sys::C_tensor;

use super::Value;

/// Bytes that one side lends to the other for the length of a call.
#[repr(C)]
pub struct Bytes<'a> {
    data: *const u8,
    size: usize,
    lender: PhantomData<&'a [u8]>,
}

impl<'a> Bytes<'a> {
    pub fn of(bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { data: bytes.as_ref().as_ptr(), size: bytes.as_ref().len(), lender: PhantomData }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self).into_owned()
    }
}

impl std::ops::Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: it is not empty, so not null. The shim passes `Bytes` only as arguments, and
        // holds what they point to until that call returns.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "C++ constructs the variants")]
pub enum GeneratorKind {
    Default,
    Explicit,
    Stateless,
}

/// A generator at one moment.
#[repr(C)]
pub struct State<'a> {
    pub slot: u64,
    pub seed: u64,
    pub engine: Bytes<'a>,
    pub gpu: i32,
    pub kind: GeneratorKind,
    pub fresh: bool,
}

#[repr(u8)]
pub enum PickCode {
    Real,
    Any,
    EachValue,
    WholeDraw,
    Rarest,
}

#[repr(C)]
pub struct Redraw {
    pub seed: u64,
    pub redraws: u32,
    pub pick: PickCode,
    pub percentile: u8,
}

#[repr(C)]
#[derive(Default)]
pub struct Watching {
    pub draws: bool,
    pub wants_noise: bool,
    pub exchanges_noise: bool,
}

/// A parameter of `forward`. The shim lends it with `Bytes` for its texts.
#[repr(C)]
pub struct Parameter<Text = String> {
    pub name: Text,
    /// Its type as TorchScript writes it, such as `Optional[int]`.
    pub annotation: Text,
    pub has_default: bool,
}

/// A value that a module holds.
#[repr(C)]
pub struct Attribute<'a> {
    pub name: Bytes<'a>,
    pub holder: Bytes<'a>,
    /// Equal for equal values.
    pub sample: Bytes<'a>,
}

/// A keyword argument for `forward`.
#[repr(C)]
pub struct Argument<'a>(pub Bytes<'a>, pub &'a Value);

/// One level of the TorchScript stack: an offset into the text of a function. The shim lends it
/// with `Bytes` for its texts.
#[repr(C)]
pub struct ScriptFrame<Text = String> {
    pub function: Text,
    pub file: Text,
    pub source: Text,
    pub first_line: u64,
    pub offset: u64,
    pub callee: Text,
}

/// The result of a call into the shim: null, or the message of a C++ exception.
#[repr(transparent)]
#[must_use]
pub struct Status(*const c_char);

impl Status {
    /// Copies the message out. This thread's next call into the shim may overwrite it.
    pub fn check(self) -> Result<(), String> {
        if self.0.is_null() {
            return Ok(());
        }
        // SAFETY: only the shim makes a `Status`, from a thread-local string that it still holds.
        Err(unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }
}

/// A closure that the shim calls with each item of a list.
#[repr(C)]
pub struct Visitor<T> {
    closure: *mut c_void,
    call: extern "C" fn(*mut c_void, &T),
}

/// Returns the items that a shim function visits. `convert` must copy whatever an item borrows.
pub fn collect<T, U>(
    convert: impl Fn(&T) -> U,
    function: impl FnOnce(&Visitor<T>) -> Status,
) -> Result<Vec<U>, String> {
    extern "C" fn call<T>(closure: *mut c_void, item: &T) {
        // SAFETY: this is `push` below, which outlives the visitor and is not used meanwhile.
        unsafe { (*closure.cast::<&mut dyn FnMut(&T)>())(item) }
    }
    let mut items = Vec::new();
    let mut push: &mut dyn FnMut(&T) = &mut |item| items.push(convert(item));
    function(&Visitor { closure: (&raw mut push).cast(), call }).check()?;
    Ok(items)
}

unsafe extern "C" {
    pub fn seedprobe_install_tap() -> Status;
    pub safe fn seedprobe_show_default(gpu: i32) -> Status;
    pub safe fn seedprobe_seed_defaults(seed: u64) -> Status;
    pub safe fn seedprobe_libtorch_path() -> *const c_char;

    pub safe fn seedprobe_settings(on_gpu: bool, visit: &Visitor<[Bytes; 2]>) -> Status;
    pub safe fn seedprobe_turn_on(flag: Bytes, warn_only: bool) -> Status;
    pub safe fn seedprobe_watch_ops() -> Status;
    pub safe fn seedprobe_undo_settings() -> Status;

    // A `Value` of the wrong type is an error, and no danger.
    pub safe fn seedprobe_generator_new(gpu: i32, made: &mut Value) -> Status;
    pub safe fn seedprobe_generator_show(generator: &Value) -> Status;
    pub safe fn seedprobe_generator_seed(generator: &Value, seed: u64) -> Status;
    pub safe fn seedprobe_generator_state(generator: &Value, made: &mut Value) -> Status;
    pub safe fn seedprobe_generator_restore(generator: &Value, state: &Value) -> Status;
    pub safe fn seedprobe_generator_swap(generator: &Value) -> Status;

    pub safe fn seedprobe_script_load(path: Bytes, device: Bytes, made: &mut Value) -> Status;
    pub safe fn seedprobe_script_parameters(
        of: &Value,
        visit: &Visitor<Parameter<Bytes>>,
    ) -> Status;
    pub safe fn seedprobe_script_attributes(of: &Value, visit: &Visitor<Attribute>) -> Status;
    pub fn seedprobe_script_call(
        module: &mut Value,
        arguments: *const Argument,
        count: usize,
        visit: &Visitor<*mut C_tensor>,
    ) -> Status;
    pub safe fn seedprobe_script_stack_key(visit: &Visitor<usize>) -> Status;
    pub safe fn seedprobe_script_stack(visit: &Visitor<ScriptFrame<Bytes>>) -> Status;
    pub safe fn seedprobe_script_modules(visit: &Visitor<Bytes>) -> Status;
}
