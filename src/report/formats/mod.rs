//! The files that a result can be written as. Each has an option of its name.

use super::stored::StoredRun;
use crate::base::Result;

/// One kind of file, and how to make it.
pub struct Format {
    pub help: &'static str,
    pub only_for_sweeps: bool,
    /// The endings of its files. A file with any other is not replaced unless it is markup.
    pub endings: &'static [&'static str],
    pub render: fn(&StoredRun) -> Result<Vec<u8>>,
}

/// Declares each format's module, and lists it under that name.
macro_rules! formats {
    ($($name:ident,)*) => {
        $(mod $name;)*

        pub static FORMATS: &[(&str, Format)] = &[$((stringify!($name), $name::FORMAT)),*];
    };
}

formats! {
    html,
    junit,
    csv,
}

pub use self::html::diff_page;
