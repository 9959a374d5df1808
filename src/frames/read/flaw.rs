//! What is wrong with a file, in words that follow its name.

use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

pub type Decoded<T> = Result<T, Flaw>;

#[derive(Debug)]
pub struct Flaw(pub String);

macro_rules! flaw {
    ($($words:tt)*) => { $crate::frames::read::flaw::Flaw(format!($($words)*)) };
}
pub(super) use flaw;

impl Flaw {
    /// A decoder would read one of them, and say nothing of the others.
    pub fn joined() -> Self {
        flaw!("it holds several files, one after the other; save each by itself")
    }

    pub fn cut_off() -> Self {
        flaw!("it is cut off; was it still being written or copied?")
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How each library says that a file ended too soon. Most of them have no type for it.
const EARLY_ENDS: [&str; 4] = ["unexpected end", "fill whole buffer", "missing bytes", "find eocd"];

impl<E: std::error::Error> From<E> for Flaw {
    fn from(error: E) -> Self {
        let words = error.to_string();
        if EARLY_ENDS.iter().any(|phrase| words.to_lowercase().contains(phrase)) {
            return Self::cut_off();
        }
        Self(words.trim().to_owned())
    }
}

/// Decoders are other people's code, and some of them panic on a damaged file.
pub fn guarded<T>(decode: impl FnOnce() -> Decoded<T>) -> Decoded<T> {
    thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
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
        Err(flaw!("it is damaged, and the decoder gave up: {words}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_a_decoder_becomes_a_flaw_of_the_file() {
        let flaw = guarded::<()>(|| panic!("row {} is missing", 7)).unwrap_err();
        assert_eq!(flaw.0, "it is damaged, and the decoder gave up: row 7 is missing");
    }
}
