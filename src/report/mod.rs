//! The result models, which serialise to the JSON output, and the formats that are made from them.

mod brief;
mod check;
mod diagnostic;
mod diff;
mod draws;
mod drift;
mod flags;
mod gate;
pub mod github;
pub mod html;
pub mod junit;
#[cfg(test)]
mod schemas;
mod stored;
mod streams;
mod sweep;
pub mod terminal;
mod text;

pub use brief::{Brief, Case};
pub use check::{Failure, Platform, Report};
use diagnostic::Diagnostic;
pub use diff::{DiffReport, RunsReport};
pub use draws::DrawReport;
pub use flags::FlagsReport;
pub use gate::Gate;
pub use stored::{Outcome, Run, Stored, case_of, exit_of};
pub use sweep::{Limit, Precision, Questions, SweepReport};
pub use text::{BOLD, base_name, counted, figure, printable, shown_path, table};

/// The version of every JSON result. Fields may be added without changing it.
pub const SCHEMA: u32 = 1;
