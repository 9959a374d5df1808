//! Why a file cannot be read, and the macros with which the readers say so.

use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

pub type ReadResult<T> = Result<T, ReadError>;

/// What is wrong with a file, in words that follow its name.
#[derive(Debug)]
pub struct ReadError(pub String);

/// Makes a `ReadError` from a format string. Given an error, it is that error.
macro_rules! error {
    ($text:literal $($rest:tt)*) => { $crate::frames::read::ReadError(format!($text $($rest)*)) };
    ($error:expr) => { $error };
}

/// Returns `error!(..)`.
macro_rules! bail {
    ($($error:tt)*) => { return Err(error!($($error)*)) };
}

/// Returns `error!(..)` unless a condition holds.
macro_rules! ensure {
    ($holds:expr, $($error:tt)*) => { $holds.then_some(()).ok_or_else(|| error!($($error)*))? };
}

impl ReadError {
    /// The error for files joined end to end, of which a decoder would silently read only one.
    pub fn joined() -> Self {
        error!("it holds several files, one after the other; save each by itself")
    }

    pub fn cut_off() -> Self {
        error!("it is cut off; was it still being written or copied?")
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How each library says that a file ended too soon. Most of them have no type for it.
const EARLY_ENDS: [&str; 4] = ["unexpected end", "fill whole buffer", "missing bytes", "find eocd"];

impl<E: std::error::Error> From<E> for ReadError {
    fn from(error: E) -> Self {
        let words = error.to_string();
        if EARLY_ENDS.iter().any(|phrase| words.to_lowercase().contains(phrase)) {
            return Self::cut_off();
        }
        Self(words.trim().to_owned())
    }
}

/// Runs a decoder and turns a panic into an error, since some libraries panic on a damaged file.
pub fn guarded<T>(decode: impl FnOnce() -> ReadResult<T>) -> ReadResult<T> {
    thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !GUARDED.get() {
                usual(info);
            }
        }));
    });
    let outer = GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(decode));
    GUARDED.set(outer);
    result.unwrap_or_else(|payload| {
        let words = payload.downcast_ref::<String>().map(String::as_str);
        let words = words.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no reason given");
        Err(error!("it is damaged, and the decoder gave up: {words}"))
    })
}

#[cfg(test)]
#[path = "../../../tests/unit/frames/read_error.rs"]
mod tests;
