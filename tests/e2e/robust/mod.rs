//! Large inputs, machines that misbehave, and the run directories that pile up.

mod mishaps;
mod retention;
mod size;
