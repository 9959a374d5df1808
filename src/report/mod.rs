//! The result models, which serialise to the JSON output, and the formats that are made from them.

mod check;
mod compare;
mod diagnostic;
mod diff;
pub mod draft;
mod draws;
mod drift;
mod explain;
mod flags;
mod formats;
mod gaps;
pub mod github;
pub mod node_rows;
mod nodes;
mod overview;
mod patch;
pub mod progress;
mod stored;
mod streams;
mod summary;
mod sweep;
pub mod terminal;
mod text;

pub use self::check::Report;
pub use self::compare::CompareReport;
pub use self::diff::{DiffReport, RunsReport};
pub use self::draws::DrawReport;
pub use self::drift::Gate;
pub use self::explain::explain;
pub use self::flags::FlagsReport;
pub use self::formats::{FORMATS, Format, diff_page};
pub use self::overview::{Case, Failure, Overview, RunInfo};
pub use self::patch::PatchReport;
pub use self::stored::{ProbeResult, Run, StoredRun, case_of};
pub use self::sweep::SweepReport;
pub use self::text::{coloured, printable};

#[cfg(test)]
#[path = "../../tests/unit/report/mod.rs"]
pub mod tests;
