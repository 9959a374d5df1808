//! Starts a renderer's processes, sees which programs they run, and ends them.

mod confinement;
pub mod launch;
mod log;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_native.rs")]
mod native;
mod orphan_guard;
mod process_tree;
pub mod programs;
#[expect(unsafe_code, reason = "tracing has no safe interface")]
mod tracer;

pub use self::confinement::{Confinement, SCRATCH_FOLDER};
pub use self::process_tree::{ProcessTree, Supervision, stop_leftovers};
pub use self::tracer::Activity;
