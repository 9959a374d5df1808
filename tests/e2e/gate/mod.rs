//! `record`, `verify`, and `diff` on run directories.

mod baseline;
mod drift;
mod runs;

pub use crate::driver::gate::*;
