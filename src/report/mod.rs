//! The result models, which serialise to the JSON output, and their terminal forms.

mod check;
mod diagnostic;
mod diff;
mod draws;
mod streams;
pub mod terminal;
mod text;

pub use check::{Failure, Report};
pub use diff::DiffReport;
pub use draws::DrawReport;
pub use text::{BOLD, counted, printable, shown_path, table};

/// The version of every JSON result. Fields may be added without changing it.
pub const SCHEMA: u32 = 1;
